"""A linear model's Hessian, estimated by the coordinator from a weighted sample of the training rows."""

from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from ..arrays import Array, Matrix, dense, is_sparse, stacked
from ..comm.communicator import Communicator
from ..methods.preconditioners import InverseHessian
from ..models.linear import Linear
from ..models.rows import Targets
from .problem import Problem

_SAMPLE_STREAM = 7
_ROWS_A_FEATURE, _LEAST_ROWS, _ROWS_FOR_A_DIAGONAL = 40, 4000, 1000
_ALWAYS_FULL, _NEVER_FULL = 50_000, 400_000
"""Entries of the Hessian's blocks. Between these, they are full if that costs no more than a few passes."""
_HEAVY = 6.0
"""A column needs care if it has a value this many times its root mean square."""
_FLEETING, _FLEETING_SHARE = 0.8, 0.3


class Hessian(NamedTuple):
    """Of the mean loss, with a block for each output: in its weights once the rows are centred, and in its bias."""

    blocks: Array
    """A block of a single row stands for a diagonal."""
    means: Array
    of_biases: Array
    of_rows: Array
    """Each sampled row's weighted curvature in each of its scores."""


class Curvature:
    """For each output, H = sum_i c_i a_i a_i' + l2, where c_i is the curvature of row i's loss in that score.

    With many features only the diagonal is kept. Every rank takes part in making the sample, and only the
    coordinator can use it.
    """

    def __init__(self, problem: Problem, comm: Communicator) -> None:
        self._model, self._l2 = cast(Linear, problem.training_model), problem.l2
        self._columns, layer = problem.data.column_sizes, self._model.layer
        self.width, self.outputs, self._has_biases = layer.rows.width, layer.size, layer.biases_at > 0
        self.has_convex_loss = problem.architecture.is_convex
        self._jitter = 1e3 * float(np.finfo(problem.start.dtype).eps)  # keeps equal columns from making H singular
        self.is_full = _affords_full_blocks(problem, self.width, self.outputs)
        self._last: tuple[Hessian, float, InverseHessian] | None = None
        count = max(_LEAST_ROWS, _ROWS_A_FEATURE * self.width) if self.is_full else _ROWS_FOR_A_DIAGONAL
        pieces = [piece for own in comm.gather(_sample(problem, comm, count)) for piece in own]
        if not comm.is_root:
            return
        features, targets, weights = zip(*pieces, strict=True)
        self._targets = Targets(np.concatenate(targets), np.concatenate(weights))
        self._rows = stacked(features).astype(float, copy=False)
        self._offset = problem.data.encoding.scaling.offset if is_sparse(self._rows) else np.zeros(self.width)

    @property
    def is_exact(self) -> bool:
        """Whether it is the Hessian itself, up to the sample's noise."""
        return self.is_full and self.outputs == 1

    @property
    def changes_quickly(self) -> bool:
        """A row with a far cell can gain or lose nearly all of a column's curvature in one step."""
        return self._columns.has_far_cells

    def at(self, x: Array, reach: float) -> Hessian:
        """For one score, a difference of slopes serves every loss. Taking it over some `reach` smooths a kink."""
        z = self._scores(x)
        if self.outputs == 1:
            return self._hessian(self._secants(z - reach, z + reach))
        # Softmax's slope is the probability p, less 1 for the row's own class, and its curvature p (1 - p).
        weights = self._targets.weights[:, None]
        slopes = abs(self._slopes(z))
        return self._hessian(np.maximum(slopes * (1 - slopes / weights), 0))

    def without_fleeting_rows(self, hessian: Hessian, x: Array, step: Array) -> Hessian | None:
        """Without the rows whose curvature a step from x would lower. None unless they matter in some column."""
        z = self._scores(x)
        is_fleeting = self._secants(z, z + self._scores(step)) < _FLEETING * hessian.of_rows
        rows = np.flatnonzero(is_fleeting)
        theirs = hessian.of_rows[rows, 0] @ (dense(self._rows[rows], self._offset) - hessian.means[0]) ** 2
        if np.all(theirs <= _FLEETING_SHARE * (hessian.blocks[0].diagonal() + self._l2)):
            return None
        return self._hessian(np.where(is_fleeting, 0.0, hessian.of_rows))

    def inverse(self, hessian: Hessian, damping: float = 0.0) -> InverseHessian:
        """With the penalty and the damping, which leave the biases alone."""
        shift = self._l2 + (damping if damping > self._l2 / 2 else 0.0) + self._jitter**2
        if self._last is None or self._last[0] is not hessian or self._last[1] != shift:
            self._last = hessian, shift, self._inverse(self._inverted(hessian, shift), hessian)
        return self._last[2]

    def _inverted(self, hessian: Hessian, shift: float) -> Array:
        if not self.is_full:
            return 1 / (hessian.blocks + shift)
        blocks, diagonal = hessian.blocks.copy(), np.arange(self.width)
        blocks[:, diagonal, diagonal] = (1 + self._jitter) * blocks[:, diagonal, diagonal] + shift
        return np.linalg.inv(blocks)

    def largest_gain(self, gradient: Array, hessian: Hessian) -> float:
        """What is left if no direction is flatter than the penalty. Without one, this takes a vast margin instead."""
        flattest = max(self._l2, 1e-9 * hessian.of_biases.mean())
        # A bias has no penalty, but a change in it can be made up for by the weights of a row.
        of_biases = np.minimum(hessian.of_biases, flattest / (1 + self._columns.stored_a_row))
        blocks = np.full((self.outputs, 1, self.width), 1 / flattest)
        return self._inverse(blocks, hessian._replace(of_biases=of_biases)).square(gradient) / 2

    def size_of(self, step: Array) -> float:
        """The median change that a step makes to the scores."""
        return float(np.median(abs(self._scores(step))))

    def _inverse(self, blocks: Array, hessian: Hessian) -> InverseHessian:
        return InverseHessian(blocks, hessian.means, 1 / hessian.of_biases if self._has_biases else np.empty(0))

    def _hessian(self, of_rows: Array) -> Hessian:
        totals = of_rows.sum(axis=0) + self._jitter**2
        if not self.is_full:
            return Hessian(
                self._diagonals(of_rows, totals), np.tile(self._columns.mean, (self.outputs, 1)), totals, of_rows
            )
        means = of_rows.T @ self._rows / totals[:, None] if self._has_biases else np.zeros((self.outputs, self.width))
        blocks = np.array([self._block(*each) for each in zip(of_rows.T, means, totals, strict=True)])
        return Hessian(blocks, np.ascontiguousarray(means - self._offset), totals, of_rows)

    def _block(self, of_rows: Array, mean: Array, total: float) -> Array:
        if is_sparse(self._rows):  # which centring would fill
            scaled = self._rows.copy()
            scaled.data *= np.repeat(of_rows, np.diff(scaled.indptr))
            return np.asarray((self._rows.T @ scaled).toarray() - total * np.outer(mean, mean))
        scaled = self._rows - mean
        scaled *= np.sqrt(of_rows)[:, None]
        return np.asarray(scaled.T @ scaled)

    def _diagonals(self, of_rows: Array, totals: Array) -> Array:
        """Each column's spread over all rows, times its mean curvature in the sample."""
        spread = self._columns.variance if self._has_biases else self._columns.mean_square
        prior = 1e-9 * spread + 1e-300  # a column that the sample has missed gets the curvature of all rows
        sums = np.column_stack([self._targets.weights, of_rows]).T @ self._squares
        return np.ascontiguousarray(((sums[1:] + np.outer(totals, prior)) * (spread / (sums[0] + prior)))[:, None])

    @cached_property
    def _squares(self) -> Matrix:
        return self._rows**2

    def _scores(self, x: Array) -> Array:
        weights, biases = x[: self.outputs * self.width].reshape(self.outputs, -1), x[self.outputs * self.width :]
        return np.asarray(self._rows @ weights.T + ((biases if self._has_biases else 0) - weights @ self._offset))

    def _secants(self, low: Array, high: Array) -> Array:
        at_low, at_high = self._slopes(low), self._slopes(high)
        secants = abs(at_high - at_low) / np.maximum(abs(high - low), 1e-300)
        if self.has_convex_loss:
            return np.asarray(secants)
        # From a point of inflection Newton's step is endless, and ends where a bounded loss is flat for good.
        return np.asarray(np.maximum(secants, abs(at_low + at_high) / 2))

    def _slopes(self, z: Array) -> Array:
        room = np.append(z, np.empty(len(z)))
        self._model.loss.to_slopes(room, self._targets, np.arange(len(z)), False)
        return room[: z.size].reshape(z.shape)


def _affords_full_blocks(problem: Problem, width: int, outputs: int) -> bool:
    rows, entries = problem.data.training.total, outputs * width**2
    blocks_cost = (min(rows, _ROWS_A_FEATURE * width) + 2 * width) * entries
    pass_cost = rows * problem.data.column_sizes.stored_a_row * outputs
    return entries <= _ALWAYS_FULL or (entries <= _NEVER_FULL and blocks_cost <= 150 * pass_cost)


def _sample(problem: Problem, comm: Communicator, count: int) -> list[tuple[Matrix, Array, Array]]:
    """About `count` rows in all, from each of this rank's blocks, with the weights that make sums into means.

    A row with a far or a rare value carries much of the curvature, and so is likely or sure to be drawn.
    """
    rows, columns = problem.data.training, problem.data.column_sizes
    heavy = np.flatnonzero(columns.largest**2 > _HEAVY**2 * columns.mean_square)
    pieces = []
    for number, (start, stop) in enumerate(rows.blocks, sum(rows.blocks_by_rank[: comm.rank])):
        features = rows.held.features if stop - start == len(rows.held.targets) else rows.held.features[start:stop]
        weights = rows.held.weights[start:stop] if len(rows.held.weights) else np.ones(stop - start)
        chances = np.ones(stop - start)
        if count < rows.total:
            leverage = _weighted_lengths_sq(features, heavy, 1 / columns.mean_square[heavy] / max(1, len(heavy)))
            chances = np.minimum(1, count / rows.total * weights * (1 + leverage))
        random = np.random.default_rng([problem.options.seed, _SAMPLE_STREAM, number])
        drawn = np.flatnonzero(random.random(stop - start) < chances)
        pieces.append((features[drawn], rows.held.targets[start + drawn], weights[drawn] / chances[drawn] / rows.total))
    return pieces


def _weighted_lengths_sq(features: Matrix, columns: Array, weights: Array) -> Array:
    if not is_sparse(features):
        return np.asarray(features[:, columns] ** 2 @ weights)
    squares = type(features)(
        (features.data**2, features.indices, features.indptr), features.shape
    )  # shares the indices
    return np.asarray(squares @ np.bincount(columns, weights, features.shape[1]))
