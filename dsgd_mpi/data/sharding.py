"""Which rows are held out, which worker gets which of the rest, and how they reach its rank."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Array, Matrix, aligned_zeros, stacked
from ..comm.communicator import Communicator
from ..errors import ImpossibleError, InputError, counted, unknown
from .parts import Part, Parts
from .preprocessing.encoding import Encoding

PARTITIONS = ("shared", "iid", "contiguous", "by-label", "dirichlet")

# A block of a full pass is worth a message only if it has this many rows.
_LEAST_BLOCK = 256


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


def shards(spec: str, targets: Array, are_classes: bool, workers: int, random: np.random.Generator) -> list[Array]:
    """Each worker's rows, as positions in `targets`."""
    name, concentration = parse_partition(spec)
    rows = len(targets)
    if rows < workers:
        raise ImpossibleError(
            f"{counted(rows, 'training row')} cannot give each of {workers:,} workers a shard; "
            "use fewer workers, or --partition shared"
        )
    if name == "dirichlet":
        deciles = np.quantile(targets, np.linspace(0.1, 0.9, 9))
        return _dirichlet(targets if are_classes else np.searchsorted(deciles, targets), concentration, workers, random)
    if name == "by-label":
        return np.array_split(np.argsort(targets, kind="stable"), workers)
    return np.array_split(random.permutation(rows) if name == "iid" else np.arange(rows), workers)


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


class LocalRows(NamedTuple):
    features: Matrix
    targets: Array
    weights: Array
    """Empty if all rows count the same."""


@dataclass(frozen=True)
class ShardedRows:
    """This rank's share of a set of rows.

    A full pass adds up fixed blocks in order. The blocks depend on the workers but not on the ranks,
    and so the sum does not either.
    """

    held: LocalRows
    blocks: Array
    """The start and stop of each of this rank's blocks, within `held`."""
    blocks_by_rank: list[int]
    sizes: Array
    """The number of rows in every block, this rank's or not."""

    @cached_property
    def total(self) -> int:
        return int(self.sizes.sum())

    def gathered(self, comm: Communicator) -> "ShardedRows":
        """On rank 0, the set as one process would hold it."""
        held = self.held
        if comm.bcast(len(held.targets)) < self.total and (parts := comm.gather(held)):
            held = _stacked(parts)
        return ShardedRows(held, _bounds(self.sizes), [len(self.sizes)], self.sizes)


def pass_blocks(rows: Array, workers: int) -> list[Array]:
    """Blocks for a full pass: at most one for each worker."""
    return np.array_split(rows, max(1, min(workers, len(rows) // _LEAST_BLOCK)))


@dataclass(frozen=True)
class Sharder:
    """Brings each rank its rows, encoded a chunk at a time, so that no rank holds more than its share."""

    encoding: Encoding
    dtype: str
    workers: int

    def scatter(self, parts: Parts[Part], blocks_of: Callable[[Part], list[Array]]) -> ShardedRows:
        """Each block on one rank: its worker's, which for a worker's own file is where it was read."""
        comm = parts.comm
        blocks = parts.map(blocks_of)
        sizes = np.concatenate(blocks.allgather(lambda each: [len(block) for block in each]))
        firsts = self._first_blocks(len(sizes), comm)
        if parts.per_worker:
            pairs = zip(parts.own, blocks.own, strict=True)
            held = _stacked([self._scatter_rows(part, [np.concatenate(own)], Communicator()) for part, own in pairs])
        else:
            ends = np.append(0, np.cumsum(sizes))[firsts[1:-1]]
            wanted = np.split(np.concatenate(blocks.own[0]), ends) if comm.is_root else []
            held = self._scatter_rows(parts.own[0] if comm.is_root else None, wanted, comm)
        own_sizes = sizes[firsts[comm.rank] : firsts[comm.rank + 1]]
        return ShardedRows(held, _bounds(own_sizes), np.diff(firsts).tolist(), sizes)

    def replicate(self, parts: Parts[Part]) -> ShardedRows:
        """All training rows on every rank."""
        comm = parts.comm
        alone = replace(parts, comm=Communicator())
        rows = comm.on_root(lambda: self.scatter(alone, lambda part: pass_blocks(part.training, self.workers)))
        firsts = self._first_blocks(len(rows.sizes), comm)
        own = rows.blocks[firsts[comm.rank] : firsts[comm.rank + 1]]
        return replace(rows, blocks=own, blocks_by_rank=np.diff(firsts).tolist())

    def _first_blocks(self, blocks: int, comm: Communicator) -> Array:
        """Block j belongs to worker j M / blocks. For each rank, its first block; and then the end."""
        return np.searchsorted(np.arange(blocks) * self.workers // blocks, comm.blocks(self.workers))

    def _scatter_rows(self, part: Part | None, wanted: list[Array], comm: Communicator) -> LocalRows:
        """Give rank r the rows `wanted[r]` of a file that only rank 0 has."""

        def labels(rows: Array) -> tuple[Array, Array]:
            assert part is not None
            return part.targets[rows], np.empty(0) if part.weights is None else part.weights[rows]

        targets, weights = comm.scatter(map(labels, wanted))
        if self.encoding.columns.sparse:
            return LocalRows(self._scatter_sparse(part, wanted, comm), targets, weights)
        features = aligned_zeros((len(targets), self.encoding.columns.width), self.dtype)
        for places, scaled in _received(comm) if part is None else ():
            features[places] = scaled
        for chunk, (own, *others) in self._chunks_by_rank(part, wanted, comm) if part else ():
            self.encoding.scaling.write(chunk, own[0], features, own[1])
            comm.scatter([None, *((places, self._scaled(chunk, rows)) for rows, places in others)])
        return LocalRows(features, targets, weights)

    def _scatter_sparse(self, part: Part | None, wanted: list[Array], comm: Communicator) -> Matrix:
        from scipy import sparse

        pieces = list(_received(comm)) if part is None else []
        for chunk, shares in self._chunks_by_rank(part, wanted, comm) if part else ():
            pieces.append(comm.scatter((places, self._scaled(chunk, rows)) for rows, places in shares))
        no_rows = np.empty(0, int), sparse.csr_array((0, self.encoding.columns.width))
        places, chunks = zip(*pieces or [no_rows], strict=True)
        features, order = stacked(chunks), np.concatenate(places)
        return features[np.argsort(order)] if (np.diff(order) < 0).any() else features

    def _scaled(self, chunk: Matrix, rows: Array) -> Matrix:
        return self.encoding.scaling.apply(chunk if len(rows) == chunk.shape[0] else chunk[rows], self.dtype)

    def _chunks_by_rank(
        self, part: Part, wanted: list[Array], comm: Communicator
    ) -> Iterator[tuple[Matrix, list[tuple[Array, Array]]]]:
        """Each chunk of the file, and for each rank its rows of it and their places among all of its rows.

        Afterwards the other ranks are told that no more will come.
        """
        owner, place = np.full(len(part.features), -1, np.int32), np.empty(len(part.features), np.int64)
        for rank, rows in enumerate(wanted):
            owner[rows], place[rows] = rank, np.arange(len(rows))
        for rows, chunk in self.encoding.columns.expand(part.features, is_checked=True):
            span = slice(rows[0], rows[-1] + 1)
            shares = [np.flatnonzero(owner[span] == rank) for rank in range(comm.size)]
            yield chunk, [(own, place[span][own]) for own in shares]
        comm.scatter([None] * comm.size)


def _received(comm: Communicator) -> Iterator[tuple[Array, Matrix]]:
    return iter(lambda: comm.scatter([]), None)


def _bounds(sizes: Array) -> Array:
    ends = np.cumsum(sizes)
    return np.column_stack([ends - sizes, ends])


def _stacked(parts: list[LocalRows]) -> LocalRows:
    if len(parts) == 1:
        return parts[0]
    features, targets, weights = zip(*parts, strict=True)
    return LocalRows(stacked(features), np.concatenate(targets), np.concatenate(weights))
