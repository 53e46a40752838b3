"""A weighted sample of a linear model's training rows, and the sums over it from which a Hessian is estimated."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import cast

import numpy as np

from ..arrays import Array, Matrix, dense, is_sparse, stacked
from ..data.sharding import LocalRows, ShardedRows
from ..models.linear import Linear
from ..models.rows import Targets
from .problem import Problem

_SAMPLE_STREAM = 7
_LEAST_ROWS_OF_A_FILE = 64
"""Sums over one or two rows would give those rows away."""
_HEAVY = 6.0
"""A column needs care if it has a value this many times its root mean square."""
_CHUNK_ROWS, _CHUNK_CELLS = 1 << 16, 1 << 17
_FLEETING = 0.8

Sums = tuple[Array, ...]
"""Those of several samples add up, part by part."""
_SCATTERED = 50
"""With fewer than one row in so many, asking a disk for each beats reading all."""


class Sample:
    """It remembers each row's curvature in each score, from `weigh` on. What it returns are sums over all its rows.

    There is a `version` of those curvatures for each time that fleeting rows were dropped since.
    """

    def __init__(self, problem: Problem, drawn: Sequence[LocalRows]) -> None:
        features, targets, weights = zip(*drawn, strict=True)
        self._architecture, self._loss = problem.architecture, cast(Linear, problem.training_model).loss
        self._targets = Targets(np.concatenate(targets), np.concatenate(weights))
        self._rows = stacked(features).astype(float, copy=False)
        self._offset = offset_of(problem)
        self._curvatures: list[Array] = []

    def weigh(self, x: Array, reach: float) -> Sums:
        """For one score, a difference of slopes serves every loss. Taking it over some `reach` smooths a kink."""
        z = self._scores(x)
        if z.shape[1] == 1:
            self._curvatures = [self._secants(z - reach, z + reach)]
            return ()
        # Softmax's slope is the probability p, less 1 for the row's own class, and its curvature p (1 - p).
        slopes = abs(self._slopes(z))
        self._curvatures = [np.maximum(slopes * (1 - slopes / self._targets.weights[:, None]), 0)]
        return ()

    def drop_fleeting_rows(self, version: int, x: Array, step: Array, mean: Array) -> Sums:
        """Make the next version, without the rows whose curvature a step from x would lower. Their diagonal."""
        z, curvatures = self._scores(x), self._curvatures[version]
        is_fleeting = self._secants(z, z + self._scores(step)) < _FLEETING * curvatures
        self._curvatures[version + 1 :] = [np.where(is_fleeting, 0.0, curvatures)]
        rows = np.flatnonzero(is_fleeting)
        return (curvatures[rows, 0] @ (dense(self._rows[rows], self._offset) - mean) ** 2,)

    def first_moments(self) -> Sums:
        """For each output, in the latest version: the curvatures, and the rows weighted by them."""
        curvatures = self._curvatures[-1]
        return curvatures.sum(axis=0), curvatures.T @ self._rows

    def second_moments(self, means: Array) -> Sums:
        """A block for each output. Dense rows are centred on its mean; sparse ones are not, which would fill them."""
        return (np.array([self._block(*each) for each in zip(self._curvatures[-1].T, means, strict=True)]),)

    def squares(self) -> Sums:
        """The curvatures; and each column's squares, by the rows' weights and then by each output's curvatures."""
        curvatures = self._curvatures[-1]
        return curvatures.sum(axis=0), np.column_stack([self._targets.weights, curvatures]).T @ self._squares

    def median_change(self, step: Array) -> Sums:
        """That a step makes to the scores, and a count of 1. An empty sample has neither."""
        changes = abs(self._scores(step))
        return (np.array([np.median(changes), 1]) if changes.size else np.zeros(2),)

    def _block(self, curvatures: Array, mean: Array) -> Array:
        if is_sparse(self._rows):
            scaled = self._rows.copy()
            scaled.data *= np.repeat(curvatures, np.diff(scaled.indptr))
            return np.asarray((self._rows.T @ scaled).toarray())
        scaled = self._rows - mean
        scaled *= np.sqrt(curvatures)[:, None]
        return np.asarray(scaled.T @ scaled)

    @cached_property
    def _squares(self) -> Matrix:
        return self._rows**2

    def _scores(self, x: Array) -> Array:
        return self._architecture.scores(x, self._rows, self._offset)

    def _secants(self, low: Array, high: Array) -> Array:
        at_low, at_high = self._slopes(low), self._slopes(high)
        secants = abs(at_high - at_low) / np.maximum(abs(high - low), 1e-300)
        if self._architecture.is_convex:
            return np.asarray(secants)
        # From a point of inflection Newton's step is endless, and ends where a bounded loss is flat for good.
        return np.asarray(np.maximum(secants, abs(at_low + at_high) / 2))

    def _slopes(self, z: Array) -> Array:
        room = np.append(z, np.empty(len(z)))
        self._loss.to_slopes(room, self._targets, np.arange(len(z)), False)
        return room[: z.size].reshape(z.shape)


def offset_of(problem: Problem) -> Array:
    """What is still to be subtracted from the stored rows."""
    encoding = problem.data.encoding
    return encoding.scaling.offset if encoding.columns.sparse else np.zeros(encoding.columns.width)


def draw(problem: Problem, rank: int, count: int) -> Iterator[LocalRows]:
    """From each of that rank's blocks its share of about `count` rows, with the weights that make sums into means."""
    rows, leverage = problem.data.training, _Leverage(problem)
    for number, (start, stop) in enumerate(rows.blocks.tolist(), sum(rows.blocks_by_rank[:rank])):
        rate = count / rows.total
        if problem.data.has_own_files:
            rate = max(rate, _LEAST_ROWS_OF_A_FILE / (stop - start))
        random = np.random.default_rng([problem.options.seed, _SAMPLE_STREAM, number])
        chunks = (range(first, min(first + _CHUNK_ROWS, stop)) for first in range(start, stop, _CHUNK_ROWS))
        by_chunk = [_draw_chunk(rows, chunk, rate, leverage, random) for chunk in chunks]
        drawn, weights = map(np.concatenate, zip(*by_chunk, strict=True))
        yield LocalRows(rows.held.features[drawn], rows.held.targets[drawn], weights / rows.total)


class _Leverage:
    """A row's mean square in the heavy columns, relative to each column's.

    A row with a far or a rare value carries much of the curvature, and so is likely or sure to be drawn.
    """

    def __init__(self, problem: Problem) -> None:
        columns, self._features = problem.data.column_sizes, problem.data.training.held.features
        heavy = np.flatnonzero(columns.largest**2 > _HEAVY**2 * columns.mean_square)
        factors = np.zeros(len(columns.largest))
        factors[heavy] = 1 / columns.mean_square[heavy] / max(1, len(heavy))
        self.most = float((columns.largest + abs(offset_of(problem)))[heavy] ** 2 @ factors[heavy])
        # Picking a cell costs several times as much as copying it with its row.
        self._picked = None if is_sparse(self._features) or 4 * len(heavy) > len(factors) else heavy
        self._factors = factors if self._picked is None else factors[heavy]
        self._rows_at_once = max(1, int(_CHUNK_CELLS / max(1, columns.stored_a_row)))

    def of(self, rows: Array) -> Array:
        leverage = np.zeros(len(rows))
        for first in range(0, len(rows) if self.most else 0, self._rows_at_once):
            part = slice(first, first + self._rows_at_once)
            index = rows[part] if self._picked is None else (rows[part, None], self._picked)
            squares = self._features[index].astype(float, copy=False)
            cells = squares.data if is_sparse(squares) else squares
            np.square(cells, out=cells)
            leverage[part] = squares @ self._factors
        return leverage


def _draw_chunk(
    training: ShardedRows, chunk: range, rate: float, leverage: _Leverage, random: np.random.Generator
) -> tuple[Array, Array]:
    """Some rows' numbers, and their weights over their chances. A row that no leverage could get drawn is not read."""
    held = training.held
    weights = held.weights[chunk.start : chunk.stop] if len(held.weights) else np.ones(len(chunk))
    if rate >= 1:
        return np.arange(chunk.start, chunk.stop), weights
    lots = random.random(len(chunk))
    possible = np.flatnonzero(lots < rate * (1 + leverage.most) * (weights if len(held.weights) else 1))
    rows, weights = chunk.start + possible, weights[possible]
    if _SCATTERED * len(rows) < len(chunk):
        training.request(rows)
    chances = np.minimum(1, rate * weights * (1 + leverage.of(rows)))
    is_drawn = lots[possible] < chances
    return rows[is_drawn], weights[is_drawn] / chances[is_drawn]
