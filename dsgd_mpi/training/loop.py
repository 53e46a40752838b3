"""The outer loop that every method and model shares: check, decide, take an epoch of steps."""

import math
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..endings import BY_SIGNAL
from ..errors import counted
from .check import Check
from .checkpoint import Keeper, Position
from .pacing import News, Pacer
from .progress import Callback, Progress
from .stopping import Ending, Memory, Rules, judges_training
from .workers import Workers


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
    largest_norm: float | None


class Loop:
    def __init__(self, workers: Workers, progress: Progress, observe: Callback, keeper: Keeper) -> None:
        self.workers, self.progress, self.observe, self.keeper = workers, progress, observe, keeper
        problem, network = self.problem, self.network = workers.problem, workers.network
        self.method, self.checker = workers.method, workers.checker
        draws_per_step = math.ceil(problem.topology.workers / network.size) * problem.batch_size
        self.pacer = Pacer(network, draws_per_step, self._notice)
        restored = keeper.restore(self.method, workers.buffers)
        self.at, memory = restored or (Position(problem.first_step_size, problem.pass_length), None)
        self.rules = Rules(problem, memory) if memory else None

    def run(self, signals: list[int]) -> Outcome:
        """`signals` collects those that reach this rank."""
        self._signals, self._began = signals, time.perf_counter() - self.at.seconds
        self.pacer.news = News(is_late=self.at.seconds >= (self.problem.options.max_seconds or math.inf))
        if self.at.checks:
            self._save(*self._snapshot())  # with the options that the resumed run has now
        ending = None
        while not ending:
            self._epoch()
            before = self._snapshot()
            check, is_judged = self._check()
            if self.at.checks == 1:
                self.rules = self.network.on_each(lambda: self._first_rules(check))  # noqa: B023
                self._save(*before)
            ending = self._decide(check, is_judged)
        seconds = self._seconds()
        # A longer run might not have made this last check, so that is where it goes on from.
        if ending.reason != "diverged":
            self._save(*before)
        return self.network.announce(self._outcome(self._with_training(ending), seconds))

    def _outcome(self, ending: Ending, seconds: float) -> Outcome:
        problem, method = self.problem, self.method
        samples = self.at.step * problem.batch_size * problem.topology.workers
        return Outcome(
            ending,
            self.at.step,
            tau=self.at.checks if method.variance_reduced else self.at.step + 1,
            checks=self.at.checks,
            ifo_calls=self.at.checked_rows + samples * method.gradients_per_sample,
            bytes_sent=self.workers.bytes_sent(self.at.step),
            step_size=self.at.step_size,
            epsilon=self.rules.epsilon if self.rules else math.nan,
            seconds=seconds,
            largest_norm=self.at.largest_norm if self.workers.is_watched else None,
        )

    def _first_rules(self, first: Check) -> Rules | None:
        if not self.network.coordinates:
            return None
        return Rules(self.problem, Memory.starting(self.problem, first, not self.method.variance_reduced))

    def _snapshot(self) -> tuple[Position, Memory | None]:
        self.at.seconds = self._seconds()
        if self.workers.is_watched:
            self.at.largest_norm = max(self.at.largest_norm, self.workers.largest_norm())
        return Position(**vars(self.at)), self.rules.memory.copy() if self.rules else None

    def _save(self, position: Position, memory: Memory | None) -> None:
        self.keeper.save(position, memory, self.method, self.workers.buffers)

    def _check(self) -> tuple[Check, bool]:
        problem, data = self.problem, self.problem.data
        # The step size is judged by the period, however short the epochs: one step says too little.
        is_judged = judges_training(problem) and self.at.step >= self.at.judged_at + self.at.period
        if is_judged:
            self.at.judged_at = self.at.step
        with_training = is_judged or problem.check == "training" or self.method.variance_reduced
        check = self.workers.check(self.at.step, with_training)

        # Validation counts as oracle calls only where a rule reads it, and not just the history.
        with_validation = problem.check == "validation" or is_judged
        if data.validation is data.training:
            self.at.checked_rows += data.training.total
        else:
            self.at.checked_rows += with_training * data.training.total + with_validation * data.validation.total
        self.at.checks += 1
        return check, is_judged

    def _decide(self, check: Check, is_judged: bool) -> Ending | None:
        """The coordinator decides and broadcasts; then all ranks end, or get ready for the next epoch."""
        rules, ending, verdict = self.rules, None, np.zeros(4)
        if rules:
            wants_out = self.observe(self._history_row(check), check.average)
            if self.pacer.news.signal:  # the rules never see a check that an unbroken run would not make
                ending = rules.interrupt(check, BY_SIGNAL)
            elif not (ending := rules.decide(check, is_judged, self._spent())) and wants_out:
                ending = rules.interrupt(check, "the callback ended the run")
            verdict[:] = ending is not None, rules.goes_back, rules.schedule.step_size, rules.schedule.period
        self.network.broadcast(verdict)
        ends, goes_back, step_size, self.at.period = verdict.tolist()
        if ends:
            return self.network.announce(ending)
        if goes_back:
            check = rules.schedule.best if rules else check
            self.network.broadcast(check.average)
            self.workers.restart(check.average, self.network.announce(check.buffers))
        self.at.step_size, self.at.epoch_end = step_size, self.at.step + self.problem.epoch_length
        self.method.begin_epoch(check.training.loss_gradient if check.training else None)
        return None

    def _epoch(self) -> None:
        """The rest of the epoch, unless the budget or a signal ends it sooner."""
        at, pacer, budget = self.at, self.pacer, self.problem.max_steps
        stop = at.epoch_end if budget is None else min(at.epoch_end, budget)
        while at.step < stop and not (pacer.news.signal or pacer.news.is_late):
            for steps in pacer.slices(at.step, stop):
                self.workers.advance(steps, at.step_size)
                at.step = steps.stop
                self.progress.advanced(at.step)
            if pacer.news.signal or pacer.news.checkpoint_is_due:  # ahead of the check, as a kill may follow
                self._save(*self._snapshot())

    def _notice(self) -> News:
        return News(max(self._signals, default=0), self._is_late(), self.keeper.is_due)

    def _with_training(self, ending: Ending) -> Ending:
        """The ending with its point evaluated on the training rows, and with the better of two rivals."""
        returned, rival = ending.returned, ending.rival
        if returned.training is None:
            self.workers.buffers.evaluate_with(returned.buffers)
            returned = replace(returned, training=self.checker.on_training(returned.average))
        if rival and not returned.on("training").objective <= rival.on("training").objective:
            returned = rival
        return replace(ending, returned=returned, rival=None)

    def _history_row(self, check: Check) -> dict[str, Any]:
        return {
            "step": check.step,
            "seconds": self._seconds(),
            "step_size": self.at.step_size,
            "validation_gradient_sq": check.validation.gradient_sq,
            "validation_loss": check.validation.loss,
            "consensus_error": check.consensus_error,
            "training_loss": check.training.loss if check.training else math.nan,
            "training_gradient_sq": check.training.gradient_sq if check.training else math.nan,
        }

    def _spent(self) -> str | None:
        if self.problem.max_steps is not None and self.at.step >= self.problem.max_steps:
            return counted(self.problem.max_steps, "step")
        return f"{self.problem.options.max_seconds:g} seconds" if self._is_late() else None

    def _is_late(self) -> bool:
        return self.network.coordinates and self._seconds() >= (self.problem.options.max_seconds or math.inf)

    def _seconds(self) -> float:
        return time.perf_counter() - self._began
