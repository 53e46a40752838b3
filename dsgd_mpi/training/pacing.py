"""An epoch in slices, because Python sees neither the clock nor a signal inside compiled code."""

import time
from collections.abc import Callable, Iterator

import numpy as np

from ..arrays import Array
from ..network.base import Network

_SLICE_SECONDS = 0.05
_MOST_DRAWS = 1 << 16  # a slice's row numbers should stay in cache


class Pacer:
    """Ranks agree on the slices' length, and on running out of time, without waiting for each other:
    a vote is cast after one slice and counted after the next. Slicing never changes a result.
    """

    def __init__(self, network: Network, draws_per_step: int, is_late: Callable[[], bool]) -> None:
        self._network, self._is_late = network, is_late
        self._longest = max(1, _MOST_DRAWS // draws_per_step)
        self._length = 1
        self._ballot: Callable[[], Array] | None = None

    def slices(self, start: int, stop: int) -> Iterator[range]:
        """The steps from `start` on, up to `stop` unless time runs out."""
        while start < stop:
            steps, began = range(start, min(stop, start + self._length)), time.perf_counter()
            yield steps
            start = steps.stop
            seconds_a_step = (time.perf_counter() - began) / len(steps)
            if self._count_votes():
                return
            if start < stop:
                self._ballot = self._network.vote(np.array([seconds_a_step, self._is_late()], float))

    def _count_votes(self) -> bool:
        """Whether time has run out. No vote is left open after an epoch's last slice."""
        if self._ballot is None:
            return False
        (slowest, late), self._ballot = self._ballot(), None
        self._length = int(np.clip(_SLICE_SECONDS / max(slowest, 1e-9), 1, self._longest))
        return bool(late)
