"""An epoch in slices, because Python sees neither the clock nor a signal inside compiled code."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..comm.communicator import Communicator

_SLICE_SECONDS = 0.05
_MOST_DRAWS = 1 << 16  # a slice's row numbers should stay in cache


class Interrupts(NamedTuple):
    """Reasons to pause. What one rank has noticed holds for all."""

    signal: int = 0
    is_late: bool = False
    checkpoint_is_due: bool = False


class Pacer:
    """Ranks agree on the slices' length, and on the news, without waiting for each other:
    a vote is cast after one slice and counted after the next. Slicing never changes a result.
    """

    def __init__(self, comm: Communicator, draws_per_step: int, notice: Callable[[], Interrupts]) -> None:
        self._comm, self._notice = comm, notice
        self._longest = max(1, _MOST_DRAWS // draws_per_step)
        self._length = 1
        self.interrupts = Interrupts()

    def slices(self, start: int, stop: int) -> Iterator[range]:
        """The steps from `start` on, up to `stop` or until there is news. No vote is left open afterwards."""
        ballot, self.interrupts = None, Interrupts()
        while start < stop:
            steps, began = range(start, min(stop, start + self._length)), time.perf_counter()
            yield steps
            start, seconds_a_step = steps.stop, (time.perf_counter() - began) / len(steps)
            if ballot and self._count(ballot()):
                return
            ballot = self._comm.start_max(np.array([seconds_a_step, *self._notice()]))
        if ballot:
            self._count(ballot())

    def _count(self, votes: Array) -> bool:
        slowest, signal, is_late, is_due = votes.tolist()
        self._length = max(1, min(self._longest, int(_SLICE_SECONDS / max(slowest, 1e-9))))
        self.interrupts = Interrupts(int(signal), bool(is_late), bool(is_due))
        return any(self.interrupts)
