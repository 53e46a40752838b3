"""The coordinator's check: the workers' average, and the exact gradients there."""

import math
from dataclasses import dataclass, field

import numpy as np

from .._jit import kind_of, warm_up
from ..arrays import Array
from ..comm.communicator import Communicator
from ..comm.tree import Tree
from ..data.sharding import ShardedRows
from ..models.full_pass import Pass, block_sums
from ..models.penalties import add_penalty_gradient
from ..models.protocol import Buffers
from ..runs.progress import Progress
from ..threads import ALONE, Threads
from .problem import Problem
from .reductions import Average, Sums, compile_reductions

_GROUPS = 32


@dataclass(frozen=True)
class Evaluation:
    """A point on one set of rows. `objective` and `gradient` include the penalty; the others do not."""

    loss: float
    loss_gradient: Array
    objective: float
    gradient: Array
    gradient_sq: float
    group_losses: Array | None = None
    """The parts of `loss` that some groups of the rows bring, if the stop rules compare those."""


_UNKNOWN = Evaluation(math.nan, np.empty(0), math.nan, np.empty(0), math.nan)
"""What the ranks other than the coordinator get."""


@dataclass(frozen=True)
class Check:
    step: int
    average: Array
    consensus_error: float
    validation: Evaluation
    training: Evaluation | None
    buffers: Buffers = field(default_factory=dict)
    """Those with which the average was evaluated."""

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.validation.objective + self.validation.gradient_sq + self.consensus_error)

    def on(self, rows: str) -> Evaluation:
        evaluation: Evaluation = getattr(self, rows)
        return evaluation


class Evaluator:
    """Every rank takes part in a check, and the coordinator alone gets the answer."""

    def __init__(self, problem: Problem, comm: Communicator, progress: Progress, threads: Threads = ALONE) -> None:
        self.problem, self.comm = problem, comm
        self._workers = Tree.of_workers(comm, problem.topology.workers)
        model, no_blocks = problem.training_model, problem.data.training.blocks[:0]
        warm_up(
            kind_of((model, problem.start)), lambda: block_sums(model, problem.start, no_blocks), progress.compiling
        )
        if problem.topology.workers > 1:
            kind = "reductions", kind_of((problem.start,))
            warm_up(kind, lambda: compile_reductions(problem.start), progress.compiling)

        training, validation = problem.data.training, problem.data.validation
        groups = math.ceil(_GROUPS / len(validation.sizes)) if problem.judges_training else 1
        turn = math.ceil(validation.sizes.max() / groups)
        self._passes = {
            "training": (
                Pass(model, training.blocks, problem.start, threads),
                Tree(comm, training.blocks_by_rank),
                training,
            ),
            "validation": (
                Pass(problem.validation_model, validation.blocks, problem.start, threads, groups, turn),
                Tree(comm, validation.blocks_by_rank),
                validation,
            ),
        }

    def check(self, step: int, parameters: Array, with_training: bool) -> Check:
        problem, data = self.problem, self.problem.data
        if pooled := self._workers.reduce(lambda own: Average.of(parameters[own]), Average.merge):
            average, consensus_error = pooled.point, pooled.squares / pooled.workers
        else:
            average, consensus_error = np.empty_like(problem.start), math.nan
        if _is_distributed(data.validation) or (with_training and _is_distributed(data.training)):
            self.comm.bcast_array(average)

        validation = self._evaluate("validation", average)
        training = validation if data.validation is data.training else None
        if with_training and training is None:
            training = self.on_training(average)
        return Check(step, average, consensus_error, validation, training)

    def on_training(self, x: Array) -> Evaluation:
        return self._evaluate("training", x)

    def _evaluate(self, which: str, x: Array) -> Evaluation:
        own_pass, tree, rows = self._passes[which]
        blocks = own_pass.sums(x)
        sums = tree.reduce(lambda own: Sums.of(blocks[own], len(x)), Sums.merge)
        if sums is None:
            return _UNKNOWN
        loss_gradient, losses, penalty = sums.gradient / rows.total, sums.losses / rows.total, self.problem.penalty
        loss = float(losses.sum())
        add_penalty_gradient(penalty, x, gradient := loss_gradient.copy())
        by_group = losses if which == "validation" else None
        return Evaluation(loss, loss_gradient, loss + penalty.value(x), gradient, float(gradient @ gradient), by_group)


def _is_distributed(rows: ShardedRows) -> bool:
    return any(rows.blocks_by_rank[1:])
