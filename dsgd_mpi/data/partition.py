"""Which rows are held out, and which worker gets which of the rest. Both go by the rows' numbers, not by pieces."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..arrays import Array, even_blocks
from ..comm.communicator import Communicator
from ..errors import ImpossibleError, InputError, counted, unknown
from .parts import TRAINING, UNUSED, VALIDATION, Part, Parts
from .preprocessing.features import Summary
from .preprocessing.scaling import Moments

PARTITIONS = ("auto", "shared", "interleaved", "iid", "contiguous", "by-label", "dirichlet")

UNMOVED = "contiguous and alike"
_SHARE_OF_A_TREND = 0.01
"""Of a column's variance."""

SPAN_ROWS = 1 << 20
"""So many rows are split at a time, so that no rank needs all the labels."""
_LEAST_SHARD = 100
"""A network overfits smaller ones, and so few rows cost nothing to share."""

# Each use of the seed draws from a stream of its own.
_SPLIT_STREAM, _PARTITION_STREAM = 1, 2
# A block of a full pass is worth a message only if it has this many rows.
_LEAST_BLOCK = 256


class Layout(NamedTuple):
    """Blocks of rows, end to end."""

    sizes: Array
    workers: int
    places: Callable[[Array], Array] = lambda numbers: numbers
    """Where rows lie in them, from their numbers in the order of the file."""
    is_shared: bool = False

    def first_blocks(self, comm: Communicator) -> Array:
        """Block j belongs to worker j M / blocks. For each rank, its first block; and then the end."""
        blocks = len(self.sizes)
        return np.searchsorted(np.arange(blocks) * self.workers // blocks, comm.blocks(self.workers))

    def held_by_rank(self, comm: Communicator) -> tuple[Array, Array]:
        """For each rank, the place at which its rows start; and at which they stop."""
        ends = np.cumsum([0, *self.sizes])[self.first_blocks(comm)]
        return (np.zeros(comm.size, int), np.full(comm.size, ends[-1])) if self.is_shared else (ends[:-1], ends[1:])


def split(parts: Parts[Part], share: float, has_classes: bool, seed: int, span_rows: float) -> None:
    """Make that share of the rows that can be used the validation rows."""
    comm = parts.comm

    def strata_of(part: Part) -> Array:
        usable = part.roles != UNUSED
        return part.targets[usable].astype(np.int16) if has_classes else np.zeros(np.count_nonzero(usable), np.int16)

    own = parts.map(strata_of)
    firsts, by_rank = own.offsets(len)
    spans = even_blocks(by_rank[-1], max(1, math.ceil(by_rank[-1] / span_rows)))
    # Each rank gets the labels of all the spans that its rows reach into.
    first_spans = np.searchsorted(spans, by_rank[:-1], "right") - 1
    stop_spans = np.where(np.diff(by_rank), np.searchsorted(spans, by_rank[1:]), first_spans)
    strata = np.concatenate([np.empty(0, np.int16), *own])
    starts, stops = (np.clip(spans[ends] - by_rank[comm.rank], 0, len(strata)) for ends in (first_spans, stop_spans))
    strata, base = comm.alltoall(strata, starts, stops), spans[first_spans[comm.rank]]

    def of_span(k: int) -> Array:
        random = np.random.default_rng([seed, _SPLIT_STREAM, k])
        return hold_out(strata[spans[k] - base : spans[k + 1] - base], share, random)

    own_spans = range(first_spans[comm.rank], stop_spans[comm.rank])
    held = np.concatenate([np.empty(0, bool), *parts.threads.in_order(of_span, own_spans)])
    for part, first, labels in zip(parts, firsts, own, strict=True):
        part.roles[part.roles != UNUSED] = np.where(held[first - base :][: len(labels)], VALIDATION, TRAINING)


def hold_out(strata: Array, share: float, random: np.random.Generator) -> Array:
    """A mask of that share of the rows, and of each stratum. Every stratum keeps a row for training."""
    order = random.permutation(len(strata))
    strata = strata.astype(np.int16)  # which numpy sorts by radix
    order = order[np.argsort(strata[order], kind="stable")]
    count = max(1, round(share * len(order)))
    # Evenly spaced along the strata, so that each gives its share to within a row.
    held = np.zeros(len(order), bool)
    midpoints = ((np.arange(count) + 0.5) * len(order) / count).astype(int)
    held[order[midpoints]] = True
    sizes = np.bincount(strata)
    is_wholly_held = (sizes > 0) & (np.bincount(strata[order[midpoints]], minlength=len(sizes)) == sizes)
    held[order[(np.cumsum(sizes) - sizes)[is_wholly_held]]] = False
    return held


def parse_partition(spec: str) -> tuple[str, float]:
    name, colon, text = spec.partition(":")
    if name not in PARTITIONS or (colon and name != "dirichlet"):
        raise unknown("partition", spec, [*PARTITIONS[:-1], "dirichlet:A"])
    try:
        concentration = float(text) if name == "dirichlet" else 1.0
    except ValueError:
        concentration = math.nan
    if not 0 < concentration < math.inf:
        raise InputError("dirichlet takes a concentration above 0, as in dirichlet:0.5; smaller is more unlike")
    return name, concentration


def automatic_rule(parts: Parts[Part], features: Summary, workers: int) -> str:
    """Every shard should be a fair sample. If the file's order shows no trend, runs of it are, and no row need move."""
    pieces, rows = parts.sum(lambda _: 1), features.training.rows
    if workers == 1 or rows < _LEAST_SHARD * workers:
        return "shared"
    if pieces < workers:
        return "interleaved"

    def of_targets(part: Part) -> tuple[Moments, float]:
        moments = Moments.of(part.targets[:, np.newaxis], part.rows(TRAINING))
        return moments, moments.squares[0]

    # Analysis of variance. The target is held to what chance explains, since even a rare class should be spread.
    targets, within_pieces = parts.sum(of_targets, lambda a, b: (a[0] + b[0], a[1] + b[1]))
    is_target_alike = targets.squares[0] - within_pieces <= (3 * pieces + 10) * targets.variance[0]
    are_features_alike = features.within_pieces >= (1 - _SHARE_OF_A_TREND) * features.training.squares
    return UNMOVED if is_target_alike and are_features_alike.all() else "interleaved"


def training_layout(parts: Parts[Part], spec: str, has_classes: bool, workers: int, seed: int) -> Layout:
    """A block for each worker, unless they share all rows."""
    if parts.per_worker:
        return _by_file(parts, TRAINING)
    rows, random = parts.sum(lambda part: part.count(TRAINING)), np.random.default_rng([seed, _PARTITION_STREAM])
    if spec == "shared":
        return Layout(_pass_blocks(rows, workers), workers, is_shared=True)
    if rows < workers:
        parts.comm.on_each(lambda: _refuse_empty_shards(rows, workers))
    sizes = _even_sizes(rows, workers)
    if spec in ("contiguous", UNMOVED):
        return Layout(sizes, workers)
    if spec == "interleaved":
        return Layout(sizes, workers, partial(_dealt, sizes, random.integers(2**64, dtype=np.uint64)))
    found = shards(spec, parts.joined(lambda part: part.targets[part.rows(TRAINING)]), has_classes, workers, random)
    places = np.empty(rows, np.int64)
    places[np.concatenate(found)] = np.arange(rows)
    return Layout(np.array([*map(len, found)]), workers, places.take)


def _refuse_empty_shards(rows: int, workers: int) -> None:
    raise ImpossibleError(
        f"{counted(rows, 'training row')} cannot give each of {workers:,} workers a shard; "
        "use fewer workers, or --partition shared"
    )


def validation_layout(parts: Parts[Part], workers: int) -> Layout:
    if parts.per_worker:
        return _by_file(parts, VALIDATION)
    return Layout(_pass_blocks(parts.sum(lambda part: part.count(VALIDATION)), workers), workers)


def _by_file(parts: Parts[Part], role: int) -> Layout:
    sizes = parts.in_each_file(lambda file: file.sum(lambda part: part.count(role)))
    return Layout(np.array(sizes), len(sizes))


def _pass_blocks(rows: int, workers: int) -> Array:
    """At most one for each worker."""
    return _even_sizes(rows, max(1, min(workers, rows // _LEAST_BLOCK)))


def _even_sizes(rows: int, blocks: int) -> Array:
    return np.asarray(rows // blocks + (np.arange(blocks) < rows % blocks))


def _dealt(sizes: Array, key: np.uint64, numbers: Array) -> Array:
    """As cards are: a row to each worker in turn. So every shard samples the whole file, however that is sorted.

    Each round begins at another worker, or labels that repeat with the number of workers would stay together.
    """
    rounds, turns = np.divmod(numbers, len(sizes))
    mixed = (rounds.astype(np.uint64) + key) * np.uint64(0x9E3779B97F4A7C15)  # multiples of the golden ratio
    first = ((mixed >> np.uint64(32)) * np.uint64(len(sizes)) >> np.uint64(32)).astype(np.int64)
    first[rounds == sizes[-1]] = 0  # a last round that does not reach everyone
    return np.asarray((np.cumsum(sizes) - sizes)[(first + turns) % len(sizes)] + rounds)


def shards(spec: str, targets: Array, are_classes: bool, workers: int, random: np.random.Generator) -> list[Array]:
    """Each worker's rows, as positions in `targets`, under the rules that need to see all rows at once."""
    name, concentration = parse_partition(spec)
    if name == "dirichlet":
        deciles = np.quantile(targets, np.linspace(0.1, 0.9, 9))
        return _dirichlet(targets if are_classes else np.searchsorted(deciles, targets), concentration, workers, random)
    order = np.argsort(targets, kind="stable") if name == "by-label" else random.permutation(len(targets))
    return np.array_split(order, workers)


def _dirichlet(labels: Array, concentration: float, workers: int, random: np.random.Generator) -> list[Array]:
    """Each label's rows are divided in proportions drawn from Dirichlet(concentration), as in Hsu et al. (2019)."""
    owner = np.empty(len(labels), int)
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        owner[rows] = random.choice(workers, len(rows), p=random.dirichlet(np.full(workers, concentration)))
    # A worker left with nothing takes a row that is not some other worker's first.
    empty = np.setdiff1d(np.arange(workers), owner)
    spare = np.delete(np.arange(len(labels)), np.unique(owner, return_index=True)[1])
    owner[random.choice(spare, len(empty), replace=False)] = empty
    return np.split(np.argsort(owner, kind="stable"), np.cumsum(np.bincount(owner))[:-1])
