"""Feature matrices and targets, as a compiled model sees them: one row at a time.

A row stands for its stored values minus a `center` that all rows share. Dense rows were centred
when they were read. Sparse ones cannot be, so a model accounts for the centre once in each batch.
"""

from typing import NamedTuple

import numpy as np

from .._jit import kernel, method, prefetch
from .._jit.vectors import add_scaled, dot, fill
from ..arrays import CACHE_LINE, Array, Matrix, is_sparse
from .protocol import STAGES

# Past this the processor's own prefetcher has recognised the row.
_PREFETCHED_LINES = 32
_MOST_COPIED = 1 << 27
"""More column indices than this may lie on a disk, and leave no room for a narrower copy."""


class DenseRows(NamedTuple):
    values: Array
    """One row after another."""
    width: int

    @property
    def center(self) -> Array:
        return np.empty(0)

    @method
    def row(self, i: int) -> slice:
        return slice(i * self.width, (i + 1) * self.width)

    @method
    def dot(self, i: int, weights: Array) -> float:
        return dot(self.values[self.row(i)], weights)

    @method
    def add_to(self, i: int, scale: float, out: Array) -> None:
        add_scaled(self.values[self.row(i)], scale, out)

    @method
    def center_dot(self, weights: Array) -> float:
        return 0.0

    @method
    def dot_center(self, i: int) -> float:
        return 0.0

    @method
    def add_center_to(self, scale: float, out: Array) -> None:
        pass

    @method
    def prefetch(self, i: int, stage: int) -> None:
        _prefetch_part(self.values[self.row(i)], stage, STAGES)


class SparseRows(NamedTuple):
    """CSR. Unsigned indices spare numba the test for negative ones."""

    values: Array
    columns: Array
    starts: Array
    center: Array
    """Empty if it is zero."""
    dots_center: Array
    width: int

    @method
    def dot(self, i: int, weights: Array) -> float:
        values, columns = self.values[self.starts[i] : self.starts[i + 1]], self.columns[self.starts[i] :]
        # Four sums, so that an addition need not wait for the one before.
        a = b = c = d = 0.0
        for quarter in range(len(values) >> 2):
            j = 4 * quarter
            a += values[j] * weights[columns[j]]
            b += values[j + 1] * weights[columns[j + 1]]
            c += values[j + 2] * weights[columns[j + 2]]
            d += values[j + 3] * weights[columns[j + 3]]
        for j in range(len(values) & ~3, len(values)):
            a += values[j] * weights[columns[j]]
        return (a + b) + (c + d)

    @method
    def add_to(self, i: int, scale: float, out: Array) -> None:
        for entry in range(self.starts[i], self.starts[i + 1]):
            out[self.columns[entry]] += scale * self.values[entry]

    @method
    def center_dot(self, weights: Array) -> float:
        return dot(self.center, weights)

    @method
    def dot_center(self, i: int) -> float:
        return self.dots_center[i] if len(self.center) else 0.0

    @method
    def add_center_to(self, scale: float, out: Array) -> None:
        add_scaled(self.center, scale, out)

    @method
    def prefetch(self, i: int, stage: int) -> None:
        if stage == 0:  # the later stages have to read where the row starts
            _prefetch_entry(self.starts, i)
            if len(self.center):
                _prefetch_entry(self.dots_center, i)
        elif stage == 1:
            _prefetch_part(self.columns[self.starts[i] : self.starts[i + 1]], 0, 1)
        else:
            _prefetch_part(self.values[self.starts[i] : self.starts[i + 1]], stage - 2, STAGES - 2)


CompiledRows = DenseRows | SparseRows


class Targets(NamedTuple):
    values: Array
    weights: Array
    """Empty if all rows count the same."""

    @method
    def weight(self, i: int) -> float:
        return self.weights[i] if len(self.weights) else 1.0

    @method
    def prefetch(self, i: int, stage: int) -> None:
        if stage == 0:
            _prefetch_entry(self.values, i)
            if len(self.weights):
                _prefetch_entry(self.weights, i)


def rows_of(features: Matrix, center: Array) -> CompiledRows:
    if not is_sparse(features):
        return DenseRows(features.ravel(), features.shape[1])
    columns, starts = features.indices.view(f"u{features.indices.itemsize}"), features.indptr.astype(np.uint64)
    if features.shape[1] <= 1 << 16 and features.nnz <= _MOST_COPIED:  # a step's time is mostly memory traffic
        columns = columns.astype(np.uint16)
    center, dots_center = (center, features @ center) if center.any() else (np.empty(0), np.empty(0))
    return SparseRows(features.data, columns, starts, center, dots_center, features.shape[1])


@kernel
def gather(rows: CompiledRows, batch: Array, out: Array) -> None:
    """Write a batch's centred rows one after another."""
    for i in range(len(batch)):
        row = out[i * rows.width : (i + 1) * rows.width]
        fill(row, 0)
        rows.add_to(batch[i], 1.0, row)
        rows.add_center_to(-1.0, row)


@kernel
def _prefetch_entry(vector: Array, i: int) -> None:
    prefetch(vector.ctypes.data + i * vector.itemsize)


@kernel
def _prefetch_part(span: Array, part: int, parts: int) -> None:
    lines = min((span.size * span.itemsize + 2 * CACHE_LINE - 2) // CACHE_LINE, _PREFETCHED_LINES)
    for line in range(lines * part // parts, lines * (part + 1) // parts):
        prefetch(span.ctypes.data + line * CACHE_LINE)
