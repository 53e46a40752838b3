"""Feature matrices and targets, as a compiled model sees them: one row at a time.

A row stands for its stored values minus a `center` that all rows share. Dense rows were centred
when they were read. Sparse ones cannot be, so a model accounts for the centre once in each batch.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import CACHE_LINE, Array, Matrix, is_sparse
from ..compiled import kernel, method, prefetch
from .vectors import add_scaled, dot, fill

# Past this the processor's own prefetcher has recognised the row.
_PREFETCHED_BYTES = 16 * CACHE_LINE


class DenseRows(NamedTuple):
    values: Array
    width: int

    @method
    def dot(self, i: int, weights: Array) -> float:
        return dot(self.values[i], weights)

    @method
    def add_to(self, i: int, scale: float, out: Array) -> None:
        add_scaled(self.values[i], scale, out)

    @method
    def center_dot(self, weights: Array) -> float:
        return 0.0

    @method
    def add_center_to(self, scale: float, out: Array) -> None:
        pass

    @method
    def prefetch(self, i: int) -> None:
        _prefetch_span(self.values[i])


class SparseRows(NamedTuple):
    """CSR. Unsigned indices spare numba the test for negative ones."""

    values: Array
    columns: Array
    starts: Array
    center: Array
    """Empty if it is zero."""
    width: int

    @method
    def dot(self, i: int, weights: Array) -> float:
        total = 0.0
        for entry in range(self.starts[i], self.starts[i + 1]):
            total += self.values[entry] * weights[self.columns[entry]]
        return total

    @method
    def add_to(self, i: int, scale: float, out: Array) -> None:
        for entry in range(self.starts[i], self.starts[i + 1]):
            out[self.columns[entry]] += scale * self.values[entry]

    @method
    def center_dot(self, weights: Array) -> float:
        return dot(self.center, weights)

    @method
    def add_center_to(self, scale: float, out: Array) -> None:
        add_scaled(self.center, scale, out)

    @method
    def prefetch(self, i: int) -> None:
        start, stop = self.starts[i], self.starts[i + 1]
        _prefetch_span(self.values[start:stop])
        _prefetch_span(self.columns[start:stop])


Rows = DenseRows | SparseRows


class Targets(NamedTuple):
    values: Array
    weights: Array
    """Empty if all rows count the same."""

    @method
    def weight(self, i: int) -> float:
        return self.weights[i] if len(self.weights) else 1.0

    @method
    def prefetch(self, i: int) -> None:
        prefetch(self.values.ctypes.data + i * self.values.itemsize)
        if len(self.weights):
            prefetch(self.weights.ctypes.data + i * self.weights.itemsize)


def rows_of(features: Matrix, center: Array) -> Rows:
    if not is_sparse(features):
        return DenseRows(features, features.shape[1])
    columns, starts = (
        features.indices.astype(np.int32, copy=False).view(np.uint32),
        features.indptr.astype(np.uint64),
    )
    return SparseRows(features.data, columns, starts, center if center.any() else center[:0], features.shape[1])


@kernel
def gather(rows: Rows, batch: Array, out: Array) -> None:
    """Write a batch's centred rows one after another."""
    for i in range(len(batch)):
        row = out[i * rows.width : (i + 1) * rows.width]
        fill(row, 0)
        rows.add_to(batch[i], 1.0, row)
        rows.add_center_to(-1.0, row)


@kernel
def _prefetch_span(span: Array) -> None:
    for offset in range(0, min(span.size * span.itemsize + CACHE_LINE - 1, _PREFETCHED_BYTES), CACHE_LINE):
        prefetch(span.ctypes.data + offset)
