"""Encode each rank's pieces a chunk at a time, and bring every row to the rank that needs it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..arrays import Array, Matrix, is_sparse, stacked
from ..comm.communicator import Communicator
from .partition import Layout
from .parts import Part, Parts
from .preprocessing.encoding import Encoding
from .storage import Storage, is_on_disk, request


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

    @cached_property
    def _on_disk(self) -> list[Matrix]:
        return [*filter(is_on_disk, self.held)]

    def request(self, rows: Array) -> None:
        """Say which scattered rows of `held` are read next, in case they lie on a disk."""
        for each in self._on_disk:
            request(each, rows.ravel())

    def gathered(self, comm: Communicator) -> "ShardedRows":
        """On rank 0, the set as one process would hold it."""
        held = self.held
        if comm.bcast(len(held.targets)) < self.total and (parts := comm.gather(held)):
            held = _stacked(parts)
        return ShardedRows(held, _bounds(self.sizes), [len(self.sizes)], self.sizes)


class Destination:
    """One set of rows, training or validation, as this rank's share of it fills."""

    def __init__(
        self, parts: Parts[Part], role: int, layout: Layout, encoding: Encoding, dtype: DTypeLike, storage: Storage
    ) -> None:
        self._role, self._layout, self._scaling, self._storage = role, layout, encoding.scaling, storage
        self._comm = comm = parts.comm
        self._starts, self._stops = layout.held_by_rank(comm)
        self._start = self._starts[comm.rank]
        self._firsts = parts.offsets(lambda part: part.count(role))[0]
        self._has_weights = parts.first(lambda part: part.weights is not None)
        self._is_sparse, self._width = encoding.columns.sparse, encoding.columns.width
        self._sparse_chunks: list[tuple[Array, Matrix]] = []

        rows = int(self._stops[comm.rank] - self._start)
        self._targets = comm.on_each(lambda: storage.zeros((rows,), float))
        self._weights = comm.on_each(lambda: storage.zeros((rows if self._has_weights else 0,), float))
        self._features = comm.on_each(lambda: storage.zeros((0 if self._is_sparse else rows, self._width), dtype))

    def places(self, part: Part, number: int) -> tuple[Array, Array]:
        """Those rows of this rank's piece `number` that belong to this set, and their places in the layout."""
        rows, first = part.rows(self._role), self._firsts[number]
        return rows, self._layout.places(np.arange(first, first + len(rows)))

    def keeps_all(self, part: Part, number: int) -> bool:
        """Whether no other rank needs any of a piece's rows."""
        places = self.places(part, number)[1]
        if not len(places):
            return True
        needing = (self._starts <= places.max()) & (places.min() < self._stops) & (self._starts < self._stops)
        return np.flatnonzero(needing).tolist() == [self._comm.rank]

    def keep(self, chunk: "_Chunk") -> None:
        """Rows that all belong here."""
        if self._is_sparse:
            self._store(chunk.places, self._encoded(chunk))
            return
        places = chunk.places - self._start
        self._scaling.write(chunk.cells, chunk.rows, self._features, places)
        self._store_labels(places, chunk.targets, chunk.weights)

    def exchange(self, chunk: "_Chunk | None") -> None:
        """Every rank calls this, with None if it has no more rows to send."""
        comm, chunk = self._comm, (chunk or self._no_rows()).by_place()
        features, targets, weights = self._encoded(chunk)
        runs = np.searchsorted(chunk.places, self._starts), np.searchsorted(chunk.places, self._stops)
        features = _alltoall_sparse(features, *runs, comm) if self._is_sparse else comm.alltoall(features, *runs)
        weights = comm.alltoall(weights, *runs) if self._has_weights else weights
        self._store(comm.alltoall(chunk.places, *runs), LocalRows(features, comm.alltoall(targets, *runs), weights))

    def finished(self) -> ShardedRows:
        sizes, first_blocks, rank = self._layout.sizes, self._layout.first_blocks(self._comm), self._comm.rank
        blocks = _bounds(sizes)[first_blocks[rank] : first_blocks[rank + 1]] - self._start
        features = self._assembled() if self._is_sparse else self._features
        return ShardedRows(
            LocalRows(features, self._targets, self._weights), blocks, np.diff(first_blocks).tolist(), sizes
        )

    def _no_rows(self) -> "_Chunk":
        cells, numbers = np.empty((0, self._width)), np.empty(0, np.int64)
        if self._is_sparse:
            from scipy import sparse

            cells = sparse.csr_array(cells)
        return _Chunk(cells, numbers, numbers, np.empty(0), np.empty(0))

    def _encoded(self, chunk: "_Chunk") -> LocalRows:
        if self._is_sparse:
            features = self._scaling.apply(chunk.cells[chunk.rows], float)
        else:
            features = np.empty((len(chunk.rows), self._width), self._features.dtype)
            self._scaling.write(chunk.cells, chunk.rows, features, np.arange(len(chunk.rows)))
        return LocalRows(features, chunk.targets, chunk.weights)

    def _store(self, places: Array, rows: LocalRows) -> None:
        places = places - self._start
        if self._is_sparse:
            self._sparse_chunks.append((places, self._storage.keep_sparse(rows.features)))
        else:
            self._features[places] = rows.features
        self._store_labels(places, rows.targets, rows.weights)

    def _store_labels(self, places: Array, targets: Array, weights: Array) -> None:
        self._targets[places] = targets
        if self._has_weights:
            self._weights[places] = weights

    def _assembled(self) -> Matrix:
        """A sparse row's place among the values is known only once all rows have come."""
        from scipy import sparse

        from .preprocessing.kernels import place_sparse

        width, cells = self._width, sum(chunk.nnz for _, chunk in self._sparse_chunks)
        self._storage.release(12 * cells)
        index_type = sparse.get_index_dtype(maxval=max(width, cells))
        starts = np.zeros(len(self._targets) + 1, index_type)
        for places, chunk in self._sparse_chunks:
            starts[places + 1] = np.diff(chunk.indptr)
        np.cumsum(starts, out=starts)
        values, columns = self._storage.zeros((cells,), float), self._storage.zeros((cells,), index_type)
        while self._sparse_chunks:
            places, chunk = self._sparse_chunks.pop()
            place_sparse(chunk.data, chunk.indices, chunk.indptr, places, values, columns, starts)
        return sparse.csr_array((values, columns, starts), (len(self._targets), width))


class _Chunk(NamedTuple):
    """Some `rows` of a few expanded `cells`, and what goes with each of those rows."""

    cells: Matrix
    rows: Array
    places: Array
    targets: Array
    weights: Array

    def by_place(self) -> "_Chunk":
        order = np.argsort(self.places, kind="stable")
        return _Chunk(self.cells, *(each[order] if len(each) else each for each in self[1:]))


def distribute(parts: Parts[Part], destinations: list[Destination], encoding: Encoding) -> None:
    """In one pass, which drops each piece as soon as it is encoded."""
    comm, waiting = parts.comm, dict(enumerate(parts))
    parts.own.clear()

    def chunks_of(number: int) -> Iterator[list[_Chunk]]:
        """For each chunk of a piece, each destination's rows."""
        part = waiting.pop(number)
        placed = [destination.places(part, number) for destination in destinations]
        for numbers, cells in encoding.columns.expand(part.features, is_checked=True):
            cells, chunks = cells if is_sparse(cells) else np.ascontiguousarray(cells), []
            for rows, places in placed:
                own = slice(*np.searchsorted(rows, [numbers[0], numbers[-1] + 1]))
                weights = np.empty(0) if part.weights is None else part.weights[rows[own]]
                chunks.append(_Chunk(cells, rows[own] - numbers[0], places[own], part.targets[rows[own]], weights))
            yield chunks

    def keep(number: int) -> None:
        for chunks in chunks_of(number):
            for destination, chunk in zip(destinations, chunks, strict=True):
                destination.keep(chunk)

    if comm.size > 1:
        # These first, because an exchange needs all ranks at once.
        leaving = [k for k in waiting if not all(each.keeps_all(waiting[k], k) for each in destinations)]
        outgoing = (chunks for number in leaving for chunks in chunks_of(number))
        while comm.start_max(np.array([float((chunks := next(outgoing, None)) is not None)]))()[0]:
            for k, destination in enumerate(destinations):
                destination.exchange(chunks[k] if chunks else None)
    Parts([*waiting], comm, parts.threads).map(keep)


def _alltoall_sparse(matrix: Matrix, starts: Array, stops: Array, comm: Communicator) -> Matrix:
    runs = matrix.indptr[starts], matrix.indptr[stops]
    lengths = comm.alltoall(np.diff(matrix.indptr).astype(np.int32), starts, stops)
    values, columns = comm.alltoall(matrix.data, *runs), comm.alltoall(matrix.indices.astype(np.int32), *runs)
    row_starts = np.append(0, np.cumsum(lengths)).astype(np.int32 if len(values) < 2**31 else np.int64)
    return type(matrix)((values, columns, row_starts), (len(lengths), matrix.shape[1]))


def _bounds(sizes: Array) -> Array:
    ends = np.cumsum(sizes)
    return np.column_stack([ends - sizes, ends])


def _stacked(parts: list[LocalRows]) -> LocalRows:
    if len(parts) == 1:
        return parts[0]
    features, targets, weights = zip(*parts, strict=True)
    return LocalRows(stacked(features), np.concatenate(targets), np.concatenate(weights))
