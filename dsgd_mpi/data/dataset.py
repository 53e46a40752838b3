"""From a data set's name to this rank's training and validation rows, with notes on what was done to them."""

import hashlib
import socket
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from ..arrays import Array
from ..comm.communicator import Communicator
from ..errors import InputError, counted, listing
from ..memory import require_memory
from ..models.catalogue import TargetKind, is_robust
from ..options import Options
from .far_cells import describe_far_cells
from .parts import Part, Parts, read_parts
from .preprocessing.column_types import learn_kinds
from .preprocessing.encoding import Encoding, Schema, find_all, pandas_index
from .preprocessing.features import FeatureEncoder, learn_encoder, learn_moments
from .preprocessing.identifiers import numeric_identifiers
from .preprocessing.scaling import ColumnSizes, Moments, Scaling
from .preprocessing.spellings import count_spellings, group_alike, merges
from .preprocessing.target import Target, learn_target, refuse_identifier, row_weights, standardized, weigh
from .readers.source import Given, Reader, Source, is_name, read
from .sharding import ShardedRows, Sharder, hold_out, pass_blocks, shards
from .table import Table

# Each use of the seed draws from a stream of its own.
_SPLIT_STREAM, _PARTITION_STREAM = 1, 2

_BYTES_A_FEATURE = 130  # measured: its moments and scaling, and their temporaries

_FEW_ROWS = 5


@dataclass(frozen=True)
class Dataset:
    training: ShardedRows
    validation: ShardedRows
    shards: Array
    """For each of this rank's workers, the start and stop of the training rows that it samples."""
    shard_weights: Array
    """And the factor on its loss that keeps the objective the mean over all rows."""
    is_shared: bool
    """Whether every worker samples all rows. Otherwise worker i has the i-th block."""
    encoding: Encoding
    column_sizes: ColumnSizes
    digests: list[tuple[str, str]]
    """If the run has a folder, the name and SHA-256 of each source of rows."""
    weight_digests: list[str]
    notes: list[str] = field(default_factory=list)
    far_cells: list[str] = field(default_factory=list)
    has_own_files: bool = False
    """Whether each worker has a file of its own, whose rows must not leave its rank."""

    @property
    def mean_squared_length(self) -> float:
        return float(self.column_sizes.mean_square.sum())

    @property
    def digest(self) -> str:
        """A lone file's own SHA-256, or else that of all the sources' digests."""
        joined = "".join(digest for _, digest in self.digests)
        return joined if len(self.digests) == 1 else hashlib.sha256(joined.encode()).hexdigest()


def load(
    given: Given, options: Options, task: TargetKind | None, workers: int, comm: Communicator, reader: Reader = read
) -> Dataset:
    """Read, type the columns, split, scale and shard, on every rank. `task` is None for a model without a target."""
    sources = read_parts(given, options, workers, comm, reader)
    schemas = sources.allgather(lambda source: Schema.of(source, options, task is not None))
    schema = schemas[0].widened(schemas)
    parts = sources.map(lambda source: _part(source, schema, given, task is not None))
    categorical = sources.allgather(lambda source: find_all(source.table, options.categorical))[0]
    kept = sources.allgather(lambda source: find_all(source.table, options.keep))[0]

    # A bare array is taken to be features that the caller has chosen.
    is_table = comm.bcast(schema.names is not None or is_name(given.data))

    target, other_task = None, ""
    if task is not None:
        targets = parts.map(lambda part: cast(Table, part.target))
        if is_table and schema.target is not None and options.target is None and options.encoding_version > 1:
            refuse_identifier(targets)
        target, other_task = learn_target(targets, task, schema.target in categorical, options)
    parts.map(lambda part: _split(part, target, options))
    if target is not None and target.classes is None and task != "as given" and options.standardize:
        target = standardized(target, parts, options.intercept, is_robust(options) and options.encoding_version > 1)
        parts.map(lambda part: _encode_targets(part, target))

    schema, columns = _learn_features(parts, schema, categorical, kept, is_table, options)
    is_shared = options.partition == "shared" and not parts.per_worker
    _require_room(parts, columns, options, is_shared, workers)
    moments, bulk = learn_moments(parts, columns)
    heeded = bulk if options.encoding_version > 1 else None
    scaling = Scaling.fit(moments, heeded, bool(options.standardize), options.intercept)
    encoding = Encoding(schema, columns, scaling, target)

    checked = parts
    digested = [sources]
    if not isinstance(options.validation, float) and not _validates_on_training(options):
        checked, other_sources = _validation_parts(encoding, options, workers, comm, reader)
        digested.append(other_sources)
    digests, weight_digests = [], []
    if options.out:
        for each in digested:
            digests += each.allgather(lambda source: (source.table.source, source.digest()))
        weight_digests = parts.sum(_weight_digests) + checked.sum(_weight_digests)
    weigh(parts, checked, target, options)

    sharder = Sharder(encoding, "float64" if columns.sparse else np.dtype(options.dtype).name, workers)
    own = comm.share(workers)
    if is_shared:
        training = sharder.replicate(parts)
        own_shards, shard_weights = np.tile([0, training.total], (len(own), 1)), np.ones(len(own))
    else:
        training = sharder.scatter(parts, lambda part: _shards(part, parts.per_worker, target, options, workers))
        own_shards, shard_weights = training.blocks, training.sizes[own] * workers / training.total
    validation = training
    if not _validates_on_training(options):
        most_blocks = 1 if checked.per_worker else workers
        validation = sharder.scatter(checked, lambda part: pass_blocks(part.validation, most_blocks))
        if not validation.total:
            comm.refuse("there are too few rows to hold any out for validation; pass --validation train")

    sizes = scaling.column_sizes(moments, bulk, columns.sparse)
    data = Dataset(
        training,
        validation,
        own_shards,
        shard_weights,
        is_shared,
        encoding,
        sizes,
        digests,
        weight_digests,
        has_own_files=parts.per_worker,
    )
    data.notes.extend(_describe_rows(str(given.data) if is_name(given.data) else "X", parts, data, other_task))
    if parts.own:  # only rank 0's notes are shown, and it has a file
        data.notes.extend(_describe_columns(parts.own[0].features, columns, moments))
    data.far_cells.extend(describe_far_cells(parts, checked, encoding, moments, bulk))
    data.notes.extend(_describe_merges([parts] if checked is parts else [parts, checked], encoding))
    return data


def _validates_on_training(options: Options) -> bool:
    return isinstance(options.validation, str) and options.validation == "train"


def _part(source: Source, schema: Schema, given: Given, needs_target: bool) -> Part:
    features, target = schema.match(source)
    if needs_target and target is None:
        raise InputError(f"{features.source} has no target column")
    if {*pandas_index(source.table)} & {*schema.ignored}:
        features = replace(features, notes=[*features.notes, "left out the index"])
    return Part(features, target, row_weights(given.sample_weight, features, source.weights))


def _encode_targets(part: Part, target: Target | None) -> Array:
    """Set `part.targets`, and return the rows that can be used."""
    part.targets = np.zeros(len(part.features)) if target is None or part.target is None else target.encode(part.target)
    usable = np.flatnonzero(~np.isnan(part.targets) & (True if part.weights is None else part.weights > 0))
    if not len(usable):
        needed = "a target" if part.weights is None else "a target and a weight"
        raise InputError(f"{part.features.source} has no row with {needed}")
    return usable


def _split(part: Part, target: Target | None, options: Options) -> None:
    rows = _encode_targets(part, target)
    held = np.zeros(len(rows), bool)
    if isinstance(options.validation, float):
        strata = part.targets[rows] if target and target.classes else np.zeros(len(rows))
        held = hold_out(strata, options.validation, np.random.default_rng([options.seed, _SPLIT_STREAM]))
    part.training, part.validation = rows[~held], rows[held]


def _learn_features(
    parts: Parts[Part], schema: Schema, categorical: list[int], keep: list[int], is_table: bool, options: Options
) -> tuple[Schema, FeatureEncoder]:
    """How to encode the features, once those that only identify a row are left out."""
    features = schema.features
    as_categories, to_keep = (set(np.flatnonzero(np.isin(features, each)).tolist()) for each in (categorical, keep))
    settled = {}
    if not is_table:
        to_keep = to_keep.union(*parts.allgather(lambda part: part.features.code_like()))
    elif options.encoding_version > 1:
        numbering = set.intersection(*parts.allgather(lambda part: numeric_identifiers(part.features))) - to_keep
        if len(numbering) < len(features):  # with nothing else to learn from, they are meant as features
            settled = dict.fromkeys(sorted(numbering), "identifier")
    kinds = learn_kinds(parts, settled | dict.fromkeys(as_categories, "category"), to_keep, options)
    if identifiers := [j for j in sorted(kinds) if kinds[j] == "identifier"]:
        kept = np.delete(np.arange(len(features)), identifiers)
        left_out = features[identifiers].tolist()
        note = f"left out, as nearly every row differs: {listing(map(schema.name, left_out))} (--keep overrides)"
        schema = parts.allgather(lambda part: schema.ignoring(left_out, part.features.source))[0]
        kinds = {new: kinds[old] for new, old in enumerate(kept.tolist()) if old in kinds}
        for part in parts.own:
            part.features = replace(part.features.select(kept), notes=[*part.features.notes, note])
    return schema, learn_encoder(parts, kinds, options)


def _shards(part: Part, per_worker: bool, target: Target | None, options: Options, workers: int) -> list[Array]:
    if per_worker:
        if options.partition != "shared":
            raise InputError("each worker's file is already its shard; leave --partition out")
        return [part.training]
    random = np.random.default_rng([options.seed, _PARTITION_STREAM])
    are_classes = bool(target and target.classes)
    positions = shards(options.partition, part.targets[part.training], are_classes, workers, random)
    return [part.training[shard] for shard in positions]


def _validation_parts(
    encoding: Encoding, options: Options, workers: int, comm: Communicator, reader: Reader
) -> tuple[Parts[Part], Parts[Source]]:
    given = Given.of(options.validation)
    sources = read_parts(given, options, workers, comm, reader, encoding.known)

    def prepared(source: Source) -> Part:
        part = _part(source, encoding.schema, given, encoding.target is not None)
        part.validation = _encode_targets(part, encoding.target)
        encoding.columns.check(part.features)  # now, while all ranks can still agree on the error
        return part

    return sources.map(prepared), sources


def _require_room(parts: Parts[Part], columns: FeatureEncoder, options: Options, is_shared: bool, workers: int) -> None:
    comm = parts.comm
    rows = parts.sum(lambda part: len(part.features))
    share = 1 if is_shared else len(comm.share(workers)) / workers
    row_bytes = 0 if columns.sparse else columns.width * np.dtype(options.dtype).itemsize
    size = rows * share * row_bytes + _BYTES_A_FEATURE * columns.width
    on_host = [size for host, size in comm.allgather((socket.gethostname(), size)) if host == socket.gethostname()]
    remedy = "fewer features" if columns.sparse else "--partition iid on more hosts, or --dtype float32"
    purpose = f"{rows:,} rows of {columns.width:,} features"
    comm.on_each(lambda: require_memory(sum(on_host), purpose, remedy, len(on_host)))


def _weight_digests(part: Part) -> list[str]:
    return [] if part.weights is None else [hashlib.sha256(part.weights.data).hexdigest()]


def _describe_rows(name: str, parts: Parts[Part], data: Dataset, other_task: str) -> Iterator[str]:
    columns, target, training = data.encoding.columns, data.encoding.target, data.training
    rows, unlabelled = parts.sum(lambda part: np.array([len(part.targets), np.isnan(part.targets).sum()]))
    features = counted(columns.width, "feature") + (", sparse" if columns.sparse else "")
    checked = "and also validate" if data.validation is training else f"and {data.validation.total:,} validate"
    yield f"{name}: {counted(rows, 'row')}, {features}; {training.total:,} rows train {checked}"
    if target is not None:
        remedy = f"; if that is wrong, pass --task {other_task}" if other_task else ""
        yield f"target: {target.describe()}{remedy}"
    if unlabelled:
        yield f"left out {counted(unlabelled, 'row')} with no target"
    if not data.is_shared and training.sizes.min() < _FEW_ROWS:
        yield f"warning: the smallest shard has only {counted(training.sizes.min(), 'row')}, so the fit may suffer"


def _describe_columns(table: Table, columns: FeatureEncoder, moments: Moments) -> list[str]:
    gaps = moments.rows - moments.present[: len(columns.numeric)]
    treated = {
        "encoded as categories": [f"{table.name(j)} ({len(names)})" for j, names in columns.categories.items()],
        "spellings that stay apart, unless --spellings merged": [
            f"{table.name(j)} ({' and '.join(map(repr, group))})"
            for j, names in columns.categories.items()
            for group in group_alike(names).values()
            if len(group) > 1
        ],
        "read as dates": [table.name(j) for j in columns.dates],
        f"filled {counted(gaps.sum(), 'empty training cell')} with the mean": [
            table.name(j) for j in columns.numeric[gaps > 0]
        ],
    }
    numbered = "" if table.names else "column "
    return [*table.notes, *(f"{what}: {numbered}{listing(names)}" for what, names in treated.items() if names)]


def _describe_merges(data_sets: list[Parts[Part]], encoding: Encoding) -> list[str]:
    """A line for each column in which a spelling was read as another."""
    target = encoding.target

    def in_file(part: Part) -> list[tuple[str, str]]:
        columns = [(part.features, j, names) for j, names in encoding.columns.categories.items()]
        if target and target.is_text and part.target:
            columns.append((part.target, 0, [str(label) for label in target.classes or ()]))
        return [
            (table.label(j), merge) for table, j, names in columns for merge in merges(count_spellings(table, j), names)
        ]

    by_column = defaultdict(set)
    for parts in data_sets:
        for column, merge in parts.sum(in_file):
            by_column[column].add(merge)
    return [f"merged spellings in {column}: {listing(sorted(found))}" for column, found in by_column.items()]
