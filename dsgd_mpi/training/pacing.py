"""How the clock divides an epoch: into slices, and among threads. Neither changes a result."""

import math
import time
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..arrays import Array, even_blocks
from ..comm.communicator import Communicator
from ..methods.barrier import SpinBarrier
from ..threads import Threads

_SLICE_SECONDS = 0.05
_MOST_DRAWS = 1 << 16  # a slice's row numbers should stay in cache

# What a thread needs to be worth its while: in each step, and in each call.
_LEAST_STEP_SECONDS, _LEAST_CALL_SECONDS = 1e-6, 2e-4
_TRIAL_SECONDS = 0.002
_MOST_STEPS = 2000  # a step can take 0.3 ms if the cores are suddenly taken
_PATIENCE = 50  # the pause after a failed trial, as a multiple of the time that it lost

TakeSteps = Callable[[range, range, SpinBarrier], None]
"""Takes some steps, for some workers."""


class Interrupts(NamedTuple):
    """Reasons to pause. What one rank has own_interruptsd holds for all."""

    signal: int = 0
    is_late: bool = False
    checkpoint_is_due: bool = False


class Pacer:
    """Cuts an epoch into slices, because Python sees neither the clock nor a signal inside compiled code.

    Ranks agree on the slices' length and on interrupts by a non-blocking reduction, which starts
    after one slice and is read after the next.
    """

    def __init__(self, comm: Communicator, draws_per_step: int) -> None:
        self._comm = comm
        self._longest = max(1, _MOST_DRAWS // draws_per_step)
        self._length = 1
        self.interrupts = Interrupts()

    def slices(self, start: int, stop: int, own_interrupts: Callable[[], Interrupts]) -> Iterator[range]:
        """The steps from `start` on, up to `stop` or until there is an interrupt. No reduction is left pending."""
        pending = None
        self.interrupts = Interrupts()
        while start < stop:
            steps = range(start, min(stop, start + self._length))
            began = time.perf_counter()
            yield steps
            seconds_a_step = (time.perf_counter() - began) / len(steps)
            start = steps.stop
            if pending and self._apply(pending()):
                return
            pending = self._comm.start_max(np.array([seconds_a_step, *own_interrupts()]))
        if pending:
            self._apply(pending())

    def _apply(self, maxima: Array) -> bool:
        slowest, signal, is_late, is_due = maxima.tolist()
        self._length = max(1, min(self._longest, int(_SLICE_SECONDS / max(slowest, 1e-9))))
        self.interrupts = Interrupts(int(signal), bool(is_late), bool(is_due))
        return any(self.interrupts)


class ThreadScheduler:
    """Shares one process's workers among threads, for as long as the clock says that this is faster."""

    def __init__(self, threads: Threads, workers: int) -> None:
        self._threads, self._workers = threads, workers
        self._most = min(threads.most, workers)
        (self._lone,) = SpinBarrier.team([0])
        self._step_seconds_alone, self._portion_seconds = math.inf, _TRIAL_SECONDS
        self._seconds_to_next_trial = 5 * _TRIAL_SECONDS

    def take(self, steps: range, take_steps: TakeSteps) -> None:
        while (size := self._team_size(steps)) > 1:
            count = min(math.ceil(self._portion_seconds / self._step_seconds_alone), _MOST_STEPS)
            self._together(steps[:count], take_steps, size)
            steps = steps[count:]
            if not steps:
                return
        self._alone(steps, take_steps)

    def _team_size(self, steps: range) -> int:
        if self._most == 1 or self._seconds_to_next_trial > 0:
            return 1
        worth = self._step_seconds_alone * min(1 / _LEAST_STEP_SECONDS, len(steps) / _LEAST_CALL_SECONDS)
        return min(self._most, int(worth))

    def _alone(self, steps: range, take_steps: TakeSteps) -> None:
        began = time.perf_counter()
        take_steps(steps, range(self._workers), self._lone)
        if steps:
            seconds = time.perf_counter() - began
            self._step_seconds_alone = min(self._step_seconds_alone, seconds / len(steps))
            self._seconds_to_next_trial -= seconds

    def _together(self, steps: range, take_steps: TakeSteps, size: int) -> None:
        shares = [range(*ends) for ends in pairwise(even_blocks(self._workers, size))]
        team = SpinBarrier.team([share.start for share in shares])
        began = time.perf_counter()
        self._threads.at_once(size, lambda n: take_steps(steps, shares[n], team[n]), on_failure=team[0].disband)
        lost = time.perf_counter() - began - len(steps) * self._step_seconds_alone
        if lost < 0:
            self._portion_seconds = min(2 * self._portion_seconds, 1)
        else:
            self._portion_seconds = _TRIAL_SECONDS
            self._seconds_to_next_trial = _PATIENCE * max(lost, _LEAST_CALL_SECONDS)
