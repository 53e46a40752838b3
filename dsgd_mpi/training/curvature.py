"""A linear model's Hessian, estimated by the coordinator from a weighted sample of the training rows."""

from collections.abc import Callable
from functools import partial
from operator import add
from typing import NamedTuple, cast

import numpy as np

from ..arrays import Array
from ..comm.communicator import Communicator
from ..comm.tree import Tree
from ..methods.preconditioners import InverseHessian
from ..models.linear import Linear
from .problem import Problem
from .sample import Sample, Sums, draw, offset_of

_ROWS_A_FEATURE, _LEAST_ROWS, _ROWS_FOR_A_DIAGONAL = 40, 4000, 1000
_ALWAYS_FULL, _NEVER_FULL = 50_000, 400_000
"""Entries of the Hessian's blocks. Between these, they are full if that costs no more than a few passes."""
_FLEETING_SHARE = 0.3

Question = Callable[[Sample], Sums]


class Hessian(NamedTuple):
    """Of the mean loss, with a block for each output: in its weights once the rows are centred, and in its bias."""

    blocks: Array
    """A block of a single row stands for a diagonal."""
    means: Array
    of_biases: Array
    version: int
    """Of the sampled rows' curvatures, which stay with each `Sample`."""


class Curvature:
    """For each output, H = sum_i c_i a_i a_i' + l2, where c_i is the curvature of row i's loss in that score.

    With many features only the diagonal is kept. Every rank takes part in making this, and only the coordinator can
    use it. It gathers the sample, unless the workers have files of their own. Then each keeps its part, and whenever
    the coordinator needs sums over them it calls `summon`, which must make the other ranks call `answer`.
    """

    def __init__(self, problem: Problem, comm: Communicator, summon: Callable[[], object]) -> None:
        self._comm, self._summon, self._l2 = comm, summon, problem.l2
        self._is_sparse, self._offset = problem.data.encoding.columns.sparse, offset_of(problem)
        self._columns, layer = problem.data.column_sizes, cast(Linear, problem.training_model).layer
        self.width, self.outputs, self._has_biases = layer.rows.width, layer.size, layer.biases_at > 0
        self.has_convex_loss = problem.architecture.is_convex
        self._jitter = 1e3 * float(np.finfo(problem.start.dtype).eps)  # keeps equal columns from making H singular
        self.is_full = _affords_full_blocks(problem, self.width, self.outputs)
        self._last: tuple[Hessian, float, InverseHessian] | None = None
        count = max(_LEAST_ROWS, _ROWS_A_FEATURE * self.width) if self.is_full else _ROWS_FOR_A_DIAGONAL
        drawn = list(draw(problem, comm.rank, count))
        self._tree: Tree | None = None
        if problem.data.has_own_files:
            self._tree = Tree(comm, problem.data.training.blocks_by_rank)
            self._samples = [Sample(problem, [rows]) for rows in drawn]
        elif by_rank := comm.gather(drawn):
            self._samples = [Sample(problem, [rows for own in by_rank for rows in own])]

    @property
    def is_exact(self) -> bool:
        """Whether it is the Hessian itself, up to the sample's noise."""
        return self.is_full and self.outputs == 1

    @property
    def changes_quickly(self) -> bool:
        """A row with a far cell can gain or lose nearly all of a column's curvature in one step."""
        return self._columns.has_far_cells

    def at(self, x: Array, reach: float) -> Hessian:
        """With slopes that are compared over some `reach` of the scores."""
        self._ask(partial(Sample.weigh, x=x, reach=reach))
        return self._hessian(0)

    def without_fleeting_rows(self, hessian: Hessian, x: Array, step: Array) -> Hessian | None:
        """Without the rows whose curvature a step from x would lower. None unless they matter in some column.

        `hessian` is the latest from `at`, or comes from that one.
        """
        version, mean = hessian.version, hessian.means[0]
        (theirs,) = self._ask(partial(Sample.drop_fleeting_rows, version=version, x=x, step=step, mean=mean))
        if np.all(theirs <= _FLEETING_SHARE * (hessian.blocks[0].diagonal() + self._l2)):
            return None
        return self._hessian(version + 1)

    def answer(self, question: Question | None = None) -> Sums | None:
        """Add the workers' sums for the coordinator's question."""
        assert self._tree
        asked = cast(Question, self._comm.bcast(question))
        return self._tree.reduce_each(lambda own: asked(self._samples[own]), lambda a, b: tuple(map(add, a, b)))

    def _ask(self, question: Question) -> Sums:
        if not self._tree:
            return question(self._samples[0])
        self._summon()
        return cast(Sums, self.answer(question))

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
        """The median change that a step makes to the scores; with several samples, the mean of their medians."""
        ((medians, count),) = self._ask(partial(Sample.median_change, step=step))
        return float(medians / count)

    def _inverse(self, blocks: Array, hessian: Hessian) -> InverseHessian:
        return InverseHessian(blocks, hessian.means, 1 / hessian.of_biases if self._has_biases else np.empty(0))

    def _hessian(self, version: int) -> Hessian:
        totals, sums = self._ask(Sample.first_moments if self.is_full else Sample.squares)
        totals = totals + self._jitter**2
        if not self.is_full:
            return Hessian(
                self._diagonals(sums, totals), np.tile(self._columns.mean, (self.outputs, 1)), totals, version
            )
        means = sums / totals[:, None] if self._has_biases else np.zeros((self.outputs, self.width))
        (blocks,) = self._ask(partial(Sample.second_moments, means=means))
        if self._is_sparse:
            blocks -= totals[:, None, None] * (means[:, :, None] * means[:, None])
        return Hessian(blocks, np.ascontiguousarray(means - self._offset), totals, version)

    def _diagonals(self, squares: Array, totals: Array) -> Array:
        """Each column's spread over all rows, times its mean curvature in the sample."""
        spread = self._columns.variance if self._has_biases else self._columns.mean_square
        prior = 1e-9 * spread + 1e-300  # a column that the sample has missed gets the curvature of all rows
        diagonals = (squares[1:] + np.outer(totals, prior)) * (spread / (squares[0] + prior))
        return np.ascontiguousarray(diagonals[:, None])


def _affords_full_blocks(problem: Problem, width: int, outputs: int) -> bool:
    rows, entries = problem.data.training.total, outputs * width**2
    blocks_cost = (min(rows, _ROWS_A_FEATURE * width) + 2 * width) * entries
    pass_cost = rows * problem.data.column_sizes.stored_a_row * outputs
    return entries <= _ALWAYS_FULL or (entries <= _NEVER_FULL and blocks_cost <= 150 * pass_cost)
