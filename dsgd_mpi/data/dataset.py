"""From a data set's name to this rank's training and validation rows, with notes on what was done to them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np

from ..arrays import Array
from ..comm.communicator import Communicator
from ..errors import InputError, listing
from ..memory import require_memory
from ..models.catalogue import TargetKind, is_builtin, is_robust
from ..options import Options
from ..threads import Threads
from . import notes, partition
from .far_cells import Statistics, describe_far_cells
from .parts import TRAINING, UNUSED, VALIDATION, Part, Parts
from .preprocessing.column_types import learn_kinds
from .preprocessing.encoding import Encoding, Schema, find_all, pandas_index
from .preprocessing.features import FeatureEncoder, Summary, learn_encoder, scan, summarise
from .preprocessing.identifiers import numeric_identifiers
from .preprocessing.scaling import ColumnSizes, Scaling
from .preprocessing.target import Target, learn_target, refuse_identifier, standardized, target_statistics
from .preprocessing.weights import apply_sample_weight, weigh, weight_digests
from .readers.dialect import ModelHints
from .readers.files import is_name, joined_digest
from .readers.pieces import Source
from .readers.source import Given
from .reading import Digests, Reader, storage_for
from .sharding import Destination, ShardedRows, distribute
from .sparse_columns import used_columns
from .storage import Storage, scratch_folder
from .table import Table

_BYTES_A_FEATURE = 200  # measured: its moments and scaling, and their temporaries

Read = Callable[[Reader, Given, ModelHints | None], tuple[Parts[Source], Digests]]
"""`Reader.read`, or something that remembers what it gave."""


@dataclass(frozen=True)
class Dataset:
    training: ShardedRows
    validation: ShardedRows
    shards: Array
    """For each of this rank's workers, the start and stop of the training rows that it samples."""
    shard_weights: Array
    """And the factor on its loss that keeps the objective the mean over all rows."""
    partition: str
    """The rule that was used, or "files" if each worker has its own."""
    encoding: Encoding
    column_sizes: ColumnSizes
    digests: Digests
    """Only a run that has a folder needs them."""
    weight_digests: list[str]
    notes: list[str]
    far_cells: list[str]

    @property
    def is_shared(self) -> bool:
        """Whether every worker samples all rows. Otherwise worker i has the i-th block."""
        return self.partition == "shared"

    @property
    def has_own_files(self) -> bool:
        return self.partition == "files"

    @property
    def has_unlike_shards(self) -> bool:
        """Whether the workers' rows may differ by more than chance."""
        return (
            self.partition not in ("shared", "interleaved", "iid", partition.UNMOVED) and len(self.training.sizes) > 1
        )

    @property
    def mean_squared_length(self) -> float:
        return float(self.column_sizes.mean_square.sum())

    @property
    def digest(self) -> str:
        return joined_digest(digest for _, digest in self.digests)


def load(
    given: Given,
    options: Options,
    task: TargetKind | None,
    workers: int,
    comm: Communicator,
    threads: int = 1,
    read: Read = Reader.read,
) -> Dataset:
    """Read, type the columns, split, scale and shard, on every rank. `task` is None for a model without a target."""
    with Threads(threads) as pool:
        reader = Reader(options, workers, comm, pool, storage_for(comm, pool), needs_digests=bool(options.out))
        return _Loader(reader, task, read).load(given)


class _Loader:
    def __init__(self, reader: Reader, task: TargetKind | None, read: Read) -> None:
        self.reader, self.task, self.read = reader, task, read
        self.options, self.comm, self.workers = reader.options, reader.comm, reader.workers
        self.digests: Digests = []
        self.notes: list[str] = []

    def load(self, given: Given) -> Dataset:
        options, comm = self.options, self.comm
        parts, schema, categorical, kept = self._read_training(given)
        # A bare array is taken to be features that the caller has chosen.
        is_table = comm.bcast(schema.names is not None or is_name(given.data))
        target, other_task, of_target = self._learn_target(parts, is_table, schema, schema.target in categorical)
        schema, columns = self._learn_features(parts, schema, categorical, kept, is_table)
        comm.on_each(lambda: require_memory(_BYTES_A_FEATURE * columns.width, f"{columns.width:,} features", "fewer"))
        summary, bulk = summarise(parts, columns)
        moments, in_validation = summary.training, summary.validation
        heeded = bulk if options.encoding_version > 1 else None
        encoding = Encoding(
            schema, columns, Scaling.fit(moments, heeded, bool(options.standardize), options.intercept), target
        )

        checked, data_sets = parts, [parts]
        if not isinstance(options.validation, float) and not self._validates_on_training:
            data_sets.append(checked := self._read_validation(encoding))
            in_validation = checked.sum(lambda part: scan(part, columns, np.empty(0, int))[0].validation)
        weights = weight_digests(parts) + weight_digests(checked) if options.out else []
        weigh(parts, checked, target, options)

        name = str(given.data) if is_name(given.data) else "X"
        said = [
            *notes.describe_rows(name, parts, None if self._validates_on_training else checked, encoding, other_task)
        ]
        said += self.notes + parts.first(lambda part: notes.describe_columns(part.features, columns, moments, heeded))
        said += notes.describe_merges(data_sets, encoding)
        far_cells = [*describe_far_cells(data_sets, columns, Statistics(moments, bulk, in_validation), of_target)]

        rule = self._partition(parts, summary)
        training, validation = self._distribute(parts, checked, rule, encoding)
        own = comm.share(self.workers)
        if rule == "shared":
            shards, shard_weights = np.tile([0, training.total], (len(own), 1)), np.ones(len(own))
        else:
            shards, shard_weights = training.blocks, training.sizes[own] * self.workers / training.total
            said += notes.describe_shards(training.sizes.min())
        if on_disk := max(comm.allgather(self.reader.storage.disk_bytes)):
            said.append(f"{on_disk / 1e9:,.2g} GB of rows do not fit in memory, and are mapped from {scratch_folder()}")
        sizes = encoding.scaling.column_sizes(moments, bulk, columns.sparse)
        return Dataset(
            training, validation, shards, shard_weights, rule, encoding, sizes, self.digests, weights, said, far_cells
        )

    @property
    def _validates_on_training(self) -> bool:
        return isinstance(self.options.validation, str) and self.options.validation == "train"

    def _read_training(self, given: Given) -> tuple[Parts[Part], Schema, list[int], list[int]]:
        """Also the columns that --categorical and --keep name."""
        options, needs_target = self.options, self.task is not None
        sources, digests = self.read(self.reader, given, None)
        self.digests += digests
        used = used_columns(sources.map(lambda source: source.table)) if self._may_skip_empty_columns(sources) else None
        schema = sources.first(lambda source: Schema.of(source, options, needs_target, used))
        self.notes += notes.describe_reading(sources)
        if {*sources.first(lambda source: pandas_index(source.table))} & {*schema.ignored}:
            self.notes.append("left out the index")
        categorical = sources.first(lambda source: find_all(source.table, options.categorical))
        kept = sources.first(lambda source: find_all(source.table, options.keep))
        return _parts(sources, schema, given, needs_target), schema, categorical, kept

    def _may_skip_empty_columns(self, sources: Parts[Source]) -> bool:
        """Not if an option or the user's own model refers to columns by their places."""
        options = self.options
        has_own_target = sources.first(lambda source: source.target is not None)
        names_columns = options.target or options.ignore or options.keep or options.categorical
        is_ours = self.comm.bcast(is_builtin(options.model))
        return bool(self.task and has_own_target and is_ours and not names_columns and options.encoding_version > 2)

    def _read_validation(self, encoding: Encoding) -> Parts[Part]:
        given = Given.of(self.options.validation)
        sources, digests = self.read(self.reader, given, encoding.known)
        self.digests += digests
        parts = _parts(sources, encoding.schema, given, encoding.target is not None)
        _encode_targets(parts, encoding.target, VALIDATION, self.reader.storage)
        return parts

    def _learn_target(
        self, parts: Parts[Part], is_table: bool, schema: Schema, is_categorical: bool
    ) -> tuple[Target | None, str, Statistics | None]:
        """This also splits the rows, since a quantity is scaled by the training rows alone."""
        options, target, other_task = self.options, None, ""
        if self.task is not None:
            targets = parts.map(lambda part: cast(Table, part.target))
            if is_table and schema.target is not None and options.target is None and options.encoding_version > 1:
                refuse_identifier(targets)
            target, other_task = learn_target(targets, self.task, is_categorical, options)
        _encode_targets(parts, target, TRAINING, self.reader.storage)
        if isinstance(share := options.validation, float):
            span_rows = partition.SPAN_ROWS if options.encoding_version > 2 else math.inf
            has_classes = bool(target and target.classes)
            parts.in_each_file(lambda file: partition.split(file, share, has_classes, options.seed, span_rows))
        if target is None or target.classes is not None:
            return target, other_task, None
        statistics = target_statistics(parts)
        if self.task != "as given" and options.standardize:
            target = standardized(
                target, statistics, options.intercept, is_robust(options) and options.encoding_version > 1
            )
            for part in parts:
                part.targets -= target.center
                part.targets /= target.scale
        return target, other_task, Statistics(*statistics)

    def _learn_features(
        self, parts: Parts[Part], schema: Schema, categorical: list[int], keep: list[int], is_table: bool
    ) -> tuple[Schema, FeatureEncoder]:
        """How to encode the features, once those that only identify a row are left out."""
        options, features = self.options, schema.features
        as_categories, to_keep = (set(np.flatnonzero(np.isin(features, each)).tolist()) for each in (categorical, keep))
        settled = {}
        if not is_table:
            to_keep |= parts.union(lambda part: part.features.code_like())
        elif options.encoding_version > 1:
            numbering = numeric_identifiers(parts.map(lambda part: part.features)) - to_keep
            if len(numbering) < len(features):  # with nothing else to learn from, they are meant as features
                settled = dict.fromkeys(sorted(numbering), "identifier")
        kinds = learn_kinds(parts, settled | dict.fromkeys(as_categories, "category"), to_keep, options)
        if identifiers := [j for j in sorted(kinds) if kinds[j] == "identifier"]:
            kept = np.delete(np.arange(len(features)), identifiers)
            left_out = features[identifiers].tolist()
            names = listing(map(schema.name, left_out))
            self.notes.append(f"left out, as nearly every row differs: {names} (--keep overrides)")
            schema = parts.first(lambda part: schema.ignoring(left_out, part.features.source))
            kinds = {new: kinds[old] for new, old in enumerate(kept.tolist()) if old in kinds}
            for part in parts:
                part.features = part.features.select(kept)
        return schema, learn_encoder(parts, kinds, options)

    def _partition(self, parts: Parts[Part], summary: Summary) -> str:
        options = self.options
        if parts.per_worker:
            if options.partition not in ("auto", "shared"):
                self.comm.refuse("each worker's file is already its shard; leave --partition out")
            return "files"
        return (
            partition.automatic_rule(parts, summary, self.workers) if options.partition == "auto" else options.partition
        )

    def _distribute(
        self, parts: Parts[Part], checked: Parts[Part], rule: str, encoding: Encoding
    ) -> tuple[ShardedRows, ShardedRows]:
        options, comm, storage, workers = self.options, self.comm, self.reader.storage, self.workers
        storage.start_encoding()

        def destination(rows: Parts[Part], role: int, layout: partition.Layout) -> Destination:
            return Destination(rows, role, layout, encoding, np.dtype(options.dtype), storage)

        has_classes = bool(encoding.classes)
        training = destination(
            parts, TRAINING, partition.training_layout(parts, rule, has_classes, workers, options.seed)
        )
        if self._validates_on_training:
            distribute(parts, [training], encoding)
            return (rows := comm.on_each(training.finished)), rows
        layout = partition.validation_layout(checked, workers)
        if not layout.sizes.sum():
            comm.refuse("there are too few rows to hold any out for validation; pass --validation train")
        validation = destination(checked, VALIDATION, layout)
        if checked is parts:
            distribute(parts, [training, validation], encoding)
        else:
            distribute(parts, [training], encoding)
            distribute(checked, [validation], encoding)
        return comm.on_each(lambda: (training.finished(), validation.finished()))


def _parts(sources: Parts[Source], schema: Schema, given: Given, needs_target: bool) -> Parts[Part]:
    def part(source: Source) -> Part:
        features, target = schema.match(source)
        if needs_target and target is None:
            raise InputError(f"{features.source} has no target column")
        return Part(features, target, None if source.weights is None else source.weights.copy())

    parts = sources.map(part)
    apply_sample_weight(parts, given.sample_weight)
    return parts


def _encode_targets(parts: Parts[Part], target: Target | None, role: int, storage: Storage) -> None:
    """Give that role to every row that can be used."""

    def encode(part: Part) -> None:
        targets = np.zeros(len(part.features)) if target is None or part.target is None else target.encode(part.target)
        is_usable = ~np.isnan(targets) & (True if part.weights is None else part.weights > 0)
        part.targets, part.roles = storage.keep_array(targets), np.where(is_usable, np.int8(role), np.int8(UNUSED))

    def require_a_row(file: Parts[Part]) -> None:
        if not file.sum(lambda part: part.count(role)):
            source, has_weights = file.first(lambda part: (part.features.source, part.weights is not None))
            file.comm.refuse(f"{source} has no row with a target{' and a weight' if has_weights else ''}")

    parts.map(encode)
    parts.in_each_file(require_a_row)
