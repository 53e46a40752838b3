"""Imputing and standardising, from statistics that add up over chunks and over workers' files."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from ...arrays import Array, Matrix, is_sparse


@dataclass(frozen=True)
class Moments:
    """Of each column, over the cells that are present."""

    rows: int
    nonzeros: int
    present: Array
    mean: Array
    squares: Array
    """The sum of squared distances from the mean."""
    low: Array
    high: Array
    two_valued: Array

    @classmethod
    def of(cls, chunk: Matrix) -> Self:
        if is_sparse(chunk):
            return cls._of_sparse(chunk)
        if len(chunk) > 8 * chunk.shape[1]:
            chunk = np.asfortranarray(chunk)  # numpy's inner loops should be the long ones
        missing = np.isnan(chunk)
        gaps = bool(missing.any())
        present = len(chunk) - missing.sum(axis=0) if gaps else np.full(chunk.shape[1], len(chunk))
        mean = (np.where(missing, 0, chunk) if gaps else chunk).sum(axis=0) / np.maximum(present, 1)
        distance = np.where(missing, 0, chunk - mean) if gaps else chunk - mean
        low, high = np.fmin.reduce(chunk, initial=np.inf), np.fmax.reduce(chunk, initial=-np.inf)
        two_valued = ((chunk == low) | (chunk == high) | missing).all(axis=0)
        squares = np.einsum("ij,ij->j", distance, distance)
        return cls(len(chunk), int(np.count_nonzero(chunk != 0)), present, mean, squares, low, high, two_valued)

    @classmethod
    def _of_sparse(cls, chunk: Matrix) -> Self:
        rows, width = chunk.shape
        values, columns = chunk.data, chunk.indices.astype(np.intp)
        zeros, present = rows - np.bincount(columns, minlength=width), np.full(width, rows)
        if (missing := np.isnan(values)).any():
            present -= np.bincount(columns[missing], minlength=width)
            values, columns = values[~missing], columns[~missing]
        mean = np.bincount(columns, values, width) / np.maximum(present, 1)
        squares = np.bincount(columns, (values - mean[columns]) ** 2, width) + zeros * mean**2
        low, high = np.where(zeros > 0, 0, np.inf), np.where(zeros > 0, 0, -np.inf)
        np.minimum.at(low, columns, values)
        np.maximum.at(high, columns, values)
        two_valued = (zeros == 0) | (low == 0) | (high == 0)
        if two_valued.any():
            two_valued[columns[(values != low[columns]) & (values != high[columns])]] = False
        return cls(rows, int(np.count_nonzero(chunk.data)), present, mean, squares, low, high, two_valued)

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


@dataclass(frozen=True)
class Scaling:
    """A missing value becomes `fill`, and then each value becomes (value - center) * factor."""

    fill: Array
    center: Array
    factor: Array

    @classmethod
    def fit(cls, moments: Moments, standardize: bool, intercept: bool) -> Self:
        """Dividing by the deviation alone would blow up rare values, and with them the safe step size.

        Without an intercept nothing is centred, because that would bring one in by the back door.
        """
        zeros = np.zeros_like(moments.mean)
        if not standardize:
            return cls(moments.mean, zeros, zeros + 1)
        if intercept:
            spread, variance = np.maximum(moments.high - moments.low, 0), moments.variance
        else:
            spread = np.maximum(moments.high, 0) - np.minimum(moments.low, 0)
            variance = moments.variance + moments.mean**2
        mostly_zero = moments.nonzeros < 0.05 * moments.rows * len(zeros)
        scale = np.where(moments.two_valued | mostly_zero, spread / 2, np.maximum(np.sqrt(variance), spread / 8))
        # A constant column gets the factor 0, and so keeps the weight 0.
        factor = np.divide(1, scale, out=zeros.copy(), where=scale > 1e-14 * np.abs(moments.mean))
        return cls(moments.mean, moments.mean if intercept else zeros, factor)

    @property
    def offset(self) -> Array:
        """What `apply` leaves for the model to subtract from a sparse row, which would stop being sparse."""
        return np.asarray(self.center * self.factor)

    def mean_squared_length(self, moments: Moments) -> float:
        return float(np.sum((moments.variance + (moments.mean - self.center) ** 2) * self.factor**2))

    def apply(self, chunk: Matrix, dtype: DTypeLike) -> Matrix:
        if is_sparse(chunk):
            values, missing = self.factor.take(chunk.indices), np.isnan(chunk.data)
            values *= np.where(missing, self.fill[chunk.indices], chunk.data) if missing.any() else chunk.data
            return type(chunk)((values, chunk.indices, chunk.indptr), chunk.shape)
        missing = np.isnan(chunk)
        scaled = (np.where(missing, self.fill, chunk) if missing.any() else chunk) - self.center
        scaled *= self.factor
        return scaled.astype(dtype, copy=False)
