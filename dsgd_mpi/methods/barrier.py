"""How the threads that share one process's workers keep in step."""

from typing import NamedTuple, Self

import numpy as np

from .._jit import call, in_libc, method, observe, publish
from ..arrays import Array, aligned_zeros

_APART = 16  # counters, so that no two share a pair of cache lines
# Longer than the shortest sleep, or one thread's sleep would put the other to sleep, for ever after.
_POLLS_BEFORE_SLEEPING = 400_000


class SpinBarrier(NamedTuple):
    """One thread's end of a barrier that its team shares. Its workers are those from `first_worker` on."""

    thread: int
    first_worker: int
    arrivals: Array
    """For each thread, how often it has arrived, and whether the team is disbanded."""
    usleep: int = in_libc("usleep")

    @classmethod
    def team(cls, first_workers: list[int]) -> list[Self]:
        arrivals = aligned_zeros((len(first_workers), _APART), np.int64)
        return [cls(thread, first, arrivals) for thread, first in enumerate(first_workers)]

    def disband(self) -> None:
        """Nobody waits any more, because a thread has failed or will never start."""
        self.arrivals[:, 1] = 1

    @method
    def arrive(self) -> None:
        if len(self.arrivals) > 1:
            publish(self.arrivals[self.thread].ctypes.data, self.arrivals[self.thread, 0] + 1)

    @method
    def await_others(self) -> None:
        if len(self.arrivals) > 1:
            own, polls = self.arrivals[self.thread, 0], 0
            for other in range(len(self.arrivals)):
                while observe(self.arrivals[other].ctypes.data) < own and not self.arrivals[other, 1]:
                    if (polls := polls + 1) > _POLLS_BEFORE_SLEEPING:
                        call(self.usleep, (np.int32(1),))

    @method
    def meet(self) -> None:
        self.arrive()
        self.await_others()
