"""The coordinator's check: the workers' average, and the exact gradients there."""

import math
from dataclasses import dataclass, field

import numpy as np

from .._jit import kind_of, warm_up
from ..arrays import Array
from ..comm.communicator import Communicator
from ..data.sharding import ShardedRows
from ..models.full_pass import Pass, block_sums
from ..models.penalties import add_penalty_gradient
from ..models.protocol import Buffers
from ..runs.progress import Progress
from ..threads import ALONE, Threads
from .problem import Problem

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
        self.workers_by_rank = np.diff(comm.blocks(problem.topology.workers)).tolist()
        model, no_blocks = problem.training_model, problem.data.training.blocks[:0]
        warm_up(
            kind_of((model, problem.start)), lambda: block_sums(model, problem.start, no_blocks), progress.compiling
        )

        training, validation = problem.data.training, problem.data.validation
        groups = math.ceil(_GROUPS / len(validation.sizes)) if problem.judges_training else 1
        turn = math.ceil(validation.sizes.max() / groups)
        self._passes = {
            "training": (Pass(model, training.blocks, problem.start, threads), training),
            "validation": (
                Pass(problem.validation_model, validation.blocks, problem.start, threads, groups, turn),
                validation,
            ),
        }

    def check(self, step: int, parameters: Array, with_training: bool) -> Check:
        problem, data = self.problem, self.problem.data
        all_workers = self.comm.gather_rows(parameters, self.workers_by_rank)
        average, consensus_error = np.empty_like(problem.start), 0.0
        if len(all_workers) == 1 == problem.topology.workers:
            average[:] = all_workers[0]
        elif self.comm.is_root:
            # Measured from worker 0, so that workers who agree average to exactly their point.
            spread = all_workers - all_workers[0]
            shift = spread.sum(axis=0) / len(spread)
            spread -= shift
            average = all_workers[0] + shift
            consensus_error = float(np.vdot(spread, spread)) / len(spread)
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
        own_pass, rows = self._passes[which]
        sums = own_pass.sums(x)
        if _is_distributed(rows):
            sums = self.comm.gather_rows(sums, rows.blocks_by_rank)
        mean, penalty = sums.sum(axis=0) / rows.total, self.problem.penalty
        loss_gradient, loss = mean[: len(x)], float(mean[len(x) :].sum())
        add_penalty_gradient(penalty, x, gradient := loss_gradient.copy())
        by_group = sums[:, len(x) :].ravel() / rows.total if which == "validation" else None
        return Evaluation(loss, loss_gradient, loss + penalty.value(x), gradient, float(gradient @ gradient), by_group)


def _is_distributed(rows: ShardedRows) -> bool:
    return any(rows.blocks_by_rank[1:])
