"""The outer loop that every method and model shares: check, decide, take an epoch of steps."""

import math
import time
from dataclasses import dataclass, replace
from typing import Any

import numba
import numpy as np

from ..compiled import first_use
from ..errors import counted
from ..methods import Sampler, Setting, make_method
from ..models.full_pass import block_sums
from ..network.base import Network
from .check import Check, Checker
from .pacing import Pacer
from .problem import Problem
from .progress import Callback, Progress
from .stopping import Ending, Rules, judges_training


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    steps: int
    tau: int
    checks: int
    ifo_calls: int
    bytes_sent: int
    step_size: float
    epsilon: float
    seconds: float


class Loop:
    def __init__(self, problem: Problem, network: Network, progress: Progress, observe: Callback) -> None:
        self.problem, self.network, self.progress, self.observe = problem, network, progress, observe
        data, start, workers = problem.data, problem.start, problem.topology.workers
        setting = Setting(
            problem.training_model,
            problem.penalty,
            len(start),
            start.dtype.name,
            problem.batch_size,
            data.shard_weights,
            problem.topology.matrix,
            network,
        )
        self.method = make_method(problem.options.algorithm, setting)
        self.sampler = Sampler.of(problem.options.seed, network.share(workers), data.shards, problem.batch_size)
        self.checker = Checker(problem, network)
        self.pacer = Pacer(network, math.ceil(workers / network.size) * problem.batch_size, self._is_late)
        self.step = self.checks = self.checked_rows = 0
        self.step_size = problem.first_step_size
        self._judged_at, self._period = -math.inf, float(problem.pass_length)

    def run(self) -> Outcome:
        self._compile()
        self._began = time.perf_counter()
        check, is_judged = self._check()
        rules = self.network.on_each(lambda: self._rules(check))
        while not (ending := self._decide(rules, check, is_judged)):
            self._epoch()
            check, is_judged = self._check()
        seconds = self._seconds()
        ending = self._with_training(ending)

        problem, method = self.problem, self.method
        samples = self.step * problem.batch_size * problem.topology.workers
        outcome = Outcome(
            ending,
            self.step,
            tau=self.checks if method.variance_reduced else self.step + 1,
            checks=self.checks,
            ifo_calls=self.checked_rows + samples * method.gradients_per_sample,
            bytes_sent=self.step * method.vectors_per_step * problem.start.nbytes,
            step_size=self.step_size,
            epsilon=rules.epsilon if rules else math.nan,
            seconds=seconds,
        )
        return self.network.announce(outcome)

    def _compile(self) -> None:
        """Call each kernel on no rows, so that neither the clock nor a neighbour waits for numba."""
        problem, method = self.problem, self.method
        model = problem.training_model
        kind = type(method), numba.typeof((problem.penalty, model if isinstance(model, tuple) else 0)).name
        with first_use(kind, self.progress.compiling):
            method.restart(problem.start)
            method.advance(self.sampler.batches(0, 0), self.step_size)
            block_sums(model, problem.start, problem.data.training.blocks[:0])
        self.network.exchange(None)

    def _rules(self, first: Check) -> Rules | None:
        return Rules(self.problem, first, not self.method.variance_reduced) if self.network.coordinates else None

    def _check(self) -> tuple[Check, bool]:
        problem, data = self.problem, self.problem.data
        # The step size is judged by the period, however short the epochs: one step says too little.
        is_judged = judges_training(problem) and self.step >= self._judged_at + self._period
        if is_judged:
            self._judged_at = self.step
        with_training = is_judged or problem.check == "training" or self.method.variance_reduced
        check = self.checker.check(self.step, self.method.parameters, with_training)

        # Validation counts as oracle calls only where a rule reads it, and not just the history.
        with_validation = problem.check == "validation" or is_judged
        if data.validation is data.training:
            self.checked_rows += data.training.total
        else:
            self.checked_rows += with_training * data.training.total + with_validation * data.validation.total
        self.checks += 1
        return check, is_judged

    def _decide(self, rules: Rules | None, check: Check, is_judged: bool) -> Ending | None:
        """The coordinator decides and broadcasts; then all ranks end, or get ready for the next epoch."""
        ending, verdict = None, np.zeros(4)
        if rules:
            wants_out = self.observe(self._history_row(check), check.average)
            ending = rules.decide(check, is_judged, self._spent())
            if wants_out and not ending:
                ending = Ending(
                    "interrupted",
                    "the callback ended the run",
                    check,
                    None if check.is_finite else rules.fallback,
                )
            verdict[:] = ending is not None, rules.goes_back, rules.schedule.step_size, rules.schedule.period
        self.network.broadcast(verdict)
        ends, goes_back, step_size, self._period = verdict.tolist()
        if ends:
            return self.network.announce(ending)
        if goes_back:
            check = rules.schedule.best if rules else check
            self.network.broadcast(check.average)
            self.method.restart(check.average)
        self.step_size = step_size
        self.method.begin_epoch(check.training.loss_gradient if check.training else None)
        return None

    def _epoch(self) -> None:
        stop = self.step + self.problem.epoch_length
        for steps in self.pacer.slices(self.step, min(stop, self.problem.max_steps or stop)):
            self.method.advance(self.sampler.batches(steps.start, len(steps)), self.step_size)
            self.step = steps.stop
            self.progress.advanced(self.step)

    def _with_training(self, ending: Ending) -> Ending:
        """The ending with its point evaluated on the training rows, and with the better of two rivals."""
        returned, rival = ending.returned, ending.rival
        if returned.training is None:
            returned = replace(returned, training=self.checker.on_training(returned.average))
        if rival and not returned.on("training").objective <= rival.on("training").objective:
            returned = rival
        return replace(ending, returned=returned, rival=None)

    def _history_row(self, check: Check) -> dict[str, Any]:
        return {
            "step": check.step,
            "seconds": self._seconds(),
            "step_size": self.step_size,
            "validation_gradient_sq": check.validation.gradient_sq,
            "validation_loss": check.validation.loss,
            "consensus_error": check.consensus_error,
            "training_loss": check.training.loss if check.training else math.nan,
            "training_gradient_sq": check.training.gradient_sq if check.training else math.nan,
        }

    def _spent(self) -> str | None:
        if self.problem.max_steps is not None and self.step >= self.problem.max_steps:
            return counted(self.step, "step")
        return f"{self.problem.options.max_seconds:g} seconds" if self._is_late() else None

    def _is_late(self) -> bool:
        return self.network.coordinates and self._seconds() >= (self.problem.options.max_seconds or math.inf)

    def _seconds(self) -> float:
        return time.perf_counter() - self._began
