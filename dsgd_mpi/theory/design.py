"""The rows a that a linear model sees, with the bias's 1, and their second moments."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..arrays import Array, Matrix, dense, is_sparse, lengths_sq

_DENSE_UP_TO, _CHUNK_CELLS = 600, 1 << 22


@dataclass(frozen=True)
class Design:
    """Sparse `features` still have `center` to be subtracted. `weights` multiply the rows' losses."""

    features: Matrix
    center: Array
    intercept: bool
    labels: Array
    weights: Array

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def width(self) -> int:
        return int(self.features.shape[1]) + self.intercept

    def shard(self, start: int, stop: int, factor: float) -> Self:
        rows = slice(start, stop)
        return replace(
            self, features=self.features[rows], labels=self.labels[rows], weights=factor * self.weights[rows]
        )

    @cached_property
    def r_sq(self) -> Array:
        """|a|^2 for each row."""
        shift = self._shift @ self._shift - 2 * (self.features @ self._shift)
        return np.asarray(np.maximum(lengths_sq(self.features) + shift, 0) + self.intercept)

    def largest_norms(self) -> tuple[float, float]:
        """At least the largest |a|_1 and the largest |a|_inf."""
        sizes, shift = abs(self.features), abs(self._shift)
        total, entry = sizes.sum(axis=1).max() + shift.sum(), sizes.max() + shift.max()
        return float(total + self.intercept), float(max(entry, self.intercept))

    def times(self, x: Array) -> Array:
        """a . x for each row."""
        weights = x[: len(self._shift)]
        bias = x[-1] if self.intercept else 0.0
        return np.asarray(self.features @ weights + (bias - self._shift @ weights))

    def mean(self, factors: Array) -> Array:
        """The mean of factor a."""
        total = factors.sum()
        sums: Array = np.append(factors @ self.features - total * self._shift, [total] if self.intercept else [])
        return sums / len(self)

    def moment(self, factors: Array) -> Array:
        """The mean of factor a a^T."""
        return np.asarray(sum(chunk.T @ chunk for chunk in self._scaled_chunks(factors)))

    def top(self, factors: Array) -> float:
        """The largest eigenvalue of `moment`."""
        if len(self) < min(self.width, _DENSE_UP_TO) and len(self) * self.width <= _CHUNK_CELLS:
            (rows,) = self._scaled_chunks(factors)
            return float(np.linalg.eigvalsh(rows @ rows.T)[-1])
        if self.width <= _DENSE_UP_TO:
            return float(np.linalg.eigvalsh(self.moment(factors))[-1])
        from scipy.sparse.linalg import LinearOperator, eigsh

        # Shifted, because ARPACK cannot start on the zero operator; and it converges from below.
        trace = float(np.mean(factors * self.r_sq)) or 1.0
        shifted = LinearOperator(
            (self.width,) * 2, lambda x: self.mean(factors * self.times(x)) / trace + x, dtype=float
        )
        (value,), _ = eigsh(shifted, 1, which="LA", v0=np.random.default_rng(0).standard_normal(self.width), tol=1e-10)
        return float(value - 1 + 1e-8) * trace

    @cached_property
    def _shift(self) -> Array:
        return self.center if is_sparse(self.features) else np.zeros(self.features.shape[1])

    def _scaled_chunks(self, factors: Array) -> Iterator[Array]:
        height = max(1, _CHUNK_CELLS // self.width)
        for start in range(0, len(self), height):
            rows = dense(self.features[start : start + height], self.center)
            rows = np.column_stack([rows, np.ones((len(rows), int(self.intercept)))])
            yield rows * np.sqrt(factors[start : start + height, None] / len(self))
