"""The outer loop that every method and model shares: take an epoch of steps, check the average, decide."""

import math
import time
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..comm.communicator import Communicator
from ..errors import counted
from ..runs.life_cycle import BY_SIGNAL
from ..runs.progress import Callback, Progress
from .checkpoint import Checkpointer, LoopState
from .curvature import Curvature
from .engine import Engine
from .evaluation import Check, Evaluation
from .pacing import Interrupts, Pacer
from .stopping import Ending, StoppingState, StopRules


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    steps: int
    tau: int
    checks: int
    ifo_calls: int
    rounds: int
    bytes_sent: int
    step_size: float
    optimality_gap: float | None
    seconds: float
    largest_norm: float | None


class Decision(NamedTuple):
    """What the coordinator broadcasts after a check. It travels as an array, in one small message."""

    stops: bool = False
    restarts: bool = False
    """Whether all workers go to a point that the coordinator sends."""
    step_size: float = 0.0
    period: float = 0.0
    needs_a_pass: bool = False
    """If so, nothing is decided until the training rows have been evaluated at one more point."""
    needs_curvature: bool = False
    """Likewise, until the ranks have answered a question about their samples."""

    def broadcast(self, comm: Communicator) -> "Decision":
        comm.bcast_array(message := np.array(self))
        return Decision(*message.tolist())


class Trainer:
    """Every rank runs this. Only the coordinator has `rules`, and only its checks have values."""

    def __init__(self, engine: Engine, progress: Progress, observe: Callback, checkpointer: Checkpointer) -> None:
        self.engine, self.progress, self.observe, self.checkpointer = engine, progress, observe, checkpointer
        self.problem, self.comm = engine.problem, engine.comm
        draws_per_step = math.ceil(self.problem.topology.workers / self.comm.size) * self.problem.batch_size
        self.pacer = Pacer(self.comm, draws_per_step)
        self.at = LoopState(self.problem.first_step_size, self.problem.period)
        self.rules: StopRules | None = None
        self._curvature: Curvature | None = None

    def run(self, signals: list[int]) -> Outcome:
        """`signals` collects those that reach this rank."""
        is_first = self._start(signals)
        while True:
            self._take_epoch()
            before_check = self._snapshot()
            check, is_judged = self._check()
            if is_first:
                self.rules = self.comm.on_each(lambda: self._first_rules(check))  # noqa: B023
                self.checkpointer.save(self.engine, *before_check)
                is_first = False
            ending, decision = self._decide(check, is_judged)
            if decision.stops:
                break
            self._begin_epoch(decision)
        seconds, ending = self._seconds(), self.comm.bcast(ending)
        assert ending
        # A longer run might not have made this last check, so a resumed one goes on from just before it.
        if ending.reason != "diverged":
            self.checkpointer.save(self.engine, *before_check)
        return self.comm.bcast(self._outcome(self._with_training(ending), seconds))

    def _start(self, signals: list[int]) -> bool:
        """Whether the stop rules have yet to see a check."""
        problem = self.problem
        if problem.method.uses_curvature or (problem.is_convex and problem.options.epsilon is None):
            self._curvature = Curvature(
                problem, self.comm, partial(Decision(needs_curvature=True).broadcast, self.comm)
            )
        self.engine.restart(problem.start, {}, 0, self.at.step_size)
        stopping = None
        if restored := self.checkpointer.restore(self.engine):
            self.at, stopping = restored
        self.rules = self._rules_with(stopping) if stopping else None
        self._serve_until(Decision())  # the rules may have asked for a Hessian
        is_new = self.comm.bcast(stopping is None)
        if self.problem.method.uses_curvature and not is_new:  # a checkpoint holds no Hessian
            self.engine.stepper.begin_epoch(self.comm.bcast(self.rules.anchor if self.rules else None))
        self._signals, self._began = signals, time.perf_counter() - self.at.seconds
        self.pacer.interrupts = Interrupts(is_late=self.at.seconds >= (self.problem.options.max_seconds or math.inf))
        if self.at.checks:  # with the options that the resumed run has now
            self.checkpointer.save(self.engine, *self._snapshot())
        return is_new

    def _take_epoch(self) -> None:
        """The rest of the epoch, unless the budget or a signal ends it sooner. The first epoch has no steps."""
        at, pacer, budget = self.at, self.pacer, self.problem.max_steps
        stop = at.epoch_end if budget is None else min(at.epoch_end, budget)
        while at.step < stop and not (pacer.interrupts.signal or pacer.interrupts.is_late):
            for steps in pacer.slices(at.step, stop, self._own_interrupts):
                self.engine.advance(steps, at.step_size)
                at.step = steps.stop
                self.progress.advanced(at.step)
            if pacer.interrupts.signal or pacer.interrupts.checkpoint_is_due:  # before the check: a kill may follow
                self.checkpointer.save(self.engine, *self._snapshot())

    def _check(self) -> tuple[Check, bool]:
        problem, data = self.problem, self.problem.data
        # The step size is judged by the period, however short the epochs: one step says too little.
        is_judged = problem.judges_training and self.at.step >= self.at.judged_at + self.at.period
        if is_judged:
            self.at.judged_at = self.at.step
        with_training = is_judged or problem.check == "training" or problem.method.is_anchored
        check = self.engine.check(self.at.step, with_training)

        # Validation counts as oracle calls only where a rule reads it, and not just the history.
        with_validation = problem.check == "validation" or is_judged
        if with_training or data.validation is data.training:
            self.at.checked_rows += data.training.total
        if with_validation and data.validation is not data.training:
            self.at.checked_rows += data.validation.total
        self.at.checks += 1
        return check, is_judged

    def _first_rules(self, first: Check) -> StopRules | None:
        return self._rules_with(StoppingState.starting(self.problem, first)) if self.comm.is_root else None

    def _rules_with(self, state: StoppingState) -> StopRules:
        return StopRules(self.problem, state, self._curvature)

    def _decide(self, check: Check, is_judged: bool) -> tuple[Ending | None, Decision]:
        """The coordinator's ending, if it has one, and on every rank its decision."""
        ending, decision = None, Decision()
        if rules := self.rules:
            callback_stops = self.observe(self._history_row(check), check.average)
            if self.pacer.interrupts.signal:  # the rules never see a check that an unbroken run would not make
                ending = rules.interrupt(check, BY_SIGNAL)
            else:
                ending = rules.decide(check, is_judged, self._spent_budget(), self._ask_for_a_pass)
            if callback_stops and not ending:
                ending = rules.interrupt(check, "the callback ended the run")
            schedule = rules.schedule
            decision = Decision(ending is not None, rules.restart is not None, schedule.step_size, schedule.period)
        return ending, self._serve_until(decision)

    def _serve_until(self, decision: Decision) -> Decision:
        """The coordinator's decision. While it is being made, the other ranks do what it needs."""
        while True:
            decision = decision.broadcast(self.comm)
            if decision.needs_a_pass:
                self._extra_pass(np.empty_like(self.problem.start))
            elif decision.needs_curvature:
                assert self._curvature
                self._curvature.answer()
            else:
                return decision

    def _ask_for_a_pass(self, x: Array) -> Evaluation:
        Decision(needs_a_pass=True).broadcast(self.comm)
        return self._extra_pass(x)

    def _extra_pass(self, x: Array) -> Evaluation:
        self.comm.bcast_array(x)
        self.at.checked_rows += self.problem.data.training.total
        return self.engine.evaluator.on_training(x)

    def _begin_epoch(self, decision: Decision) -> None:
        at, rules = self.at, self.rules
        at.step_size, at.period = decision.step_size, decision.period
        at.epoch_end = at.step + self.problem.epoch_length
        restart, anchor = None, None
        if decision.restarts or self.problem.method.is_anchored:
            restart, anchor = self.comm.bcast((rules.restart, rules.anchor) if rules else (None, None))
        if restart:
            self.engine.restart(*restart, at.step, at.step_size)
        self.engine.stepper.begin_epoch(anchor)

    def _with_training(self, ending: Ending) -> Ending:
        """The ending with its point evaluated on the training rows, and with the better of two rivals."""
        returned, rival = ending.returned, ending.rival
        if returned.training is None:
            self.engine.buffers.evaluate_with(returned.buffers)
            returned = replace(returned, training=self.engine.evaluator.on_training(returned.average))
        if rival and not returned.on("training").objective <= rival.on("training").objective:
            returned = rival
        return replace(ending, returned=returned, rival=None)

    def _outcome(self, ending: Ending, seconds: float) -> Outcome:
        at, counts = self.at, self.engine.stepper.counts(self.at.step)
        return Outcome(
            ending,
            steps=at.step,
            tau=self.problem.method.tau(at.step, at.checks),
            checks=at.checks,
            ifo_calls=at.checked_rows + counts.row_gradients,
            rounds=counts.rounds,
            bytes_sent=counts.bytes_sent,
            step_size=at.step_size,
            optimality_gap=self.rules.gap_of(ending.returned.on("training").objective) if self.rules else None,
            seconds=seconds,
            largest_norm=at.largest_norm if self.engine.is_watched else None,
        )

    def _snapshot(self) -> tuple[LoopState, StoppingState | None]:
        self.at.seconds = self._seconds()
        if self.engine.is_watched:
            self.at.largest_norm = max(self.at.largest_norm, self.engine.largest_norm())
        return LoopState(**vars(self.at)), self.rules.state.copy() if self.rules else None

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

    def _own_interrupts(self) -> Interrupts:
        return Interrupts(max(self._signals, default=0), self._is_late(), self.checkpointer.is_due)

    def _spent_budget(self) -> str | None:
        if self.problem.max_steps is not None and self.at.step >= self.problem.max_steps:
            return counted(self.problem.max_steps, "step")
        return f"{self.problem.options.max_seconds:g} seconds" if self._is_late() else None

    def _is_late(self) -> bool:
        return self.comm.is_root and self._seconds() >= (self.problem.options.max_seconds or math.inf)

    def _seconds(self) -> float:
        return time.perf_counter() - self._began
