"""Imputing and standardising, from statistics that add up over chunks and over workers' files."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from ...arrays import Array, Matrix, aligned_zeros, is_sparse, padded
from .outliers import Bulk


@dataclass(frozen=True)
class Moments:
    """Of each column, over the cells that are present."""

    rows: int
    nonzeros: Array
    present: Array
    mean: Array
    squares: Array
    """The sum of squared distances from the mean."""
    low: Array
    high: Array
    two_valued: Array

    @classmethod
    def of(cls, chunk: Matrix, rows: Array | None = None) -> Self:
        """Of some of its `rows`, or of all."""
        from .kernels import scan_dense, scan_sparse

        rows = np.arange(chunk.shape[0]) if rows is None else rows
        statistics = aligned_zeros((7, padded(chunk.shape[1], float)), float)
        statistics[4:] = [[np.inf], [-np.inf], [1]]
        if is_sparse(chunk):
            scan_sparse(chunk.data, chunk.indices, chunk.indptr, rows, by_column := statistics.T.copy())
            statistics[:] = by_column.T
        else:
            scan_dense(_readable(chunk), rows, statistics)
        nonzeros, present, mean, squares, low, high, two_valued = statistics[:, : chunk.shape[1]]
        return cls(len(rows), nonzeros.astype(int), present.astype(int), mean, squares, low, high, two_valued > 0)

    def __add__(self, other: Self) -> "Moments":
        """Chan, Golub and LeVeque's update, which never subtracts large sums."""
        present = self.present + other.present
        share, shift = other.present / np.maximum(present, 1), other.mean - self.mean
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        ends = np.array([self.low, self.high, other.low, other.high])
        return Moments(
            self.rows + other.rows,
            self.nonzeros + other.nonzeros,
            present,
            self.mean + share * shift,
            self.squares + other.squares + shift**2 * self.present * share,
            low,
            high,
            self.two_valued & other.two_valued & ((ends == low) | (ends == high) | np.isinf(ends)).all(axis=0),
        )

    @property
    def variance(self) -> Array:
        """After the missing cells are filled with the mean."""
        return np.asarray(self.squares / self.rows)


class ColumnSizes(NamedTuple):
    """Of the training rows, as the model sees them."""

    mean: Array
    variance: Array
    mean_square: Array
    largest: Array
    """In magnitude."""
    stored_a_row: float
    has_far_cells: bool


@dataclass(frozen=True)
class Scaling:
    """A missing value becomes `fill`, and then each value becomes (value - center) * factor."""

    fill: Array
    center: Array
    factor: Array

    @classmethod
    def fit(cls, moments: Moments, bulk: Bulk | None, standardize: bool, intercept: bool) -> Self:
        """Dividing by the deviation alone would blow up rare values, and with them the safe step size. But a column
        with a far cell goes by its `bulk`, which is None only under the rules of format 1.

        Without an intercept nothing is centred, because that would bring one in by the back door.
        """
        middle, zeros = moments.mean.copy(), np.zeros_like(moments.mean)
        if intercept:
            spread, variance = np.maximum(moments.high - moments.low, 0), moments.variance
        else:
            spread = np.maximum(moments.high, 0) - np.minimum(moments.low, 0)
            variance = moments.variance + moments.mean**2
        is_rare = np.full(len(zeros), moments.nonzeros.sum() < 0.05 * moments.rows * len(zeros))
        if bulk:
            is_rare &= 2 * moments.nonzeros < moments.rows
        scale = np.where(moments.two_valued | is_rare, spread / 2, np.maximum(np.sqrt(variance), spread / 8))
        if bulk:
            middle[bulk.columns] = bulk.median
            scale[bulk.columns] = bulk.deviation if intercept else np.hypot(bulk.deviation, bulk.median)
        if not standardize:
            return cls(middle, zeros, zeros + 1)
        # A constant column gets the factor 0, and so keeps the weight 0.
        factor = np.divide(1, scale, out=zeros.copy(), where=scale > 1e-14 * np.abs(middle))
        return cls(middle, middle if intercept else zeros, factor)

    @property
    def offset(self) -> Array:
        """What `apply` leaves for the model to subtract from a sparse row, which would stop being sparse."""
        return np.asarray(self.center * self.factor)

    def column_sizes(self, moments: Moments, bulk: Bulk, are_sparse: bool) -> ColumnSizes:
        mean, variance = (moments.mean - self.center) * self.factor, moments.variance * self.factor**2
        largest = np.maximum(np.maximum(moments.high - self.center, self.center - moments.low), 0) * self.factor
        stored = moments.nonzeros.sum() / moments.rows if are_sparse else len(mean)
        return ColumnSizes(mean, variance, variance + mean**2, largest, float(stored), bool(len(bulk.columns)))

    def write(self, chunk: Array, rows: Array, out: Array, places: Array) -> None:
        """out[places] = apply(chunk[rows]), for dense rows."""
        from .kernels import write_scaled

        write_scaled(_readable(chunk), rows, self.fill, self.center, self.factor, out, places)

    def apply(self, chunk: Matrix, dtype: DTypeLike) -> Matrix:
        if is_sparse(chunk):
            values, missing = self.factor.take(chunk.indices), np.isnan(chunk.data)
            values *= np.where(missing, self.fill[chunk.indices], chunk.data) if missing.any() else chunk.data
            return type(chunk)((values, chunk.indices, chunk.indptr), chunk.shape)
        missing = np.isnan(chunk)
        scaled = (np.where(missing, self.fill, chunk) if missing.any() else chunk) - self.center
        scaled *= self.factor
        return scaled.astype(dtype, copy=False)


def _readable(chunk: Array) -> Array:
    """In the one form that the kernels are compiled for."""
    view = np.ascontiguousarray(chunk, float).view()
    view.flags.writeable = False
    return view
