"""The cost and its gradient. The coordinator optimises, and the other ranks serve it with their pairs."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..errors import InputError
from .kernels.forces import FAR, PULL, Z
from .pairs import Pairs

_DISMISS, _CALIBRATE, _GRADIENT, _COST, _TIMES = range(5)


@dataclass(frozen=True)
class Forces:
    """At one embedding. With P exaggerated by a, the cost is sum p ln p + a pull + ln Z."""

    kl: float
    pull: float
    attraction: Array
    repulsion: Array

    def cost(self, exaggeration: float) -> float:
        return self.kl + (exaggeration - 1) * self.pull

    def gradient(self, exaggeration: float) -> Array:
        return 4 * (exaggeration * self.attraction - self.repulsion)


class Objective:
    def __init__(self, pairs: Pairs, dimensions: int, signals: list[int]) -> None:
        self._pairs, self._comm, self._signals = pairs, pairs.comm, signals
        self._order = np.zeros(3 + dimensions * pairs.n)  # what to do, two numbers, and an array
        self._array = self._order[3:].reshape(dimensions, pairs.n)
        self.perplexity = self._p_log_p = math.nan
        self.signal = self.costs = self.gradients = 0

    def calibrate(self, perplexity: float, neighbours: int = 0) -> tuple[Array, Array]:
        """Each row's excess entropy, and its nearest `neighbours`."""
        self._ask(_CALIBRATE, perplexity, neighbours)
        self._p_log_p, misses, nearest = self._pairs.calibrate(perplexity, neighbours)
        self.perplexity = perplexity
        return misses, nearest

    def at(self, y: Array, with_cost: bool) -> Forces:
        """Without the cost, which is then NaN, this is twice as fast."""
        self._array[:] = y
        self._ask(_COST if with_cost else _GRADIENT)
        attraction, repulsion, sums = self._forces(with_cost)
        self.costs, self.gradients = self.costs + with_cost, self.gradients + 1
        pairs = self._pairs.n * (self._pairs.n - 1)
        log_Z = np.log(pairs) + np.log1p(-sums[FAR] / pairs) if sums[FAR] < pairs / 2 else np.log(sums[Z])
        kl = float(self._p_log_p + log_Z + sums[PULL]) if with_cost else math.nan
        return Forces(kl, float(sums[PULL]), attraction, repulsion / sums[Z])

    def times(self, v: Array) -> Array:
        """P v."""
        self._array[0] = v / (size := abs(v).max())
        self._ask(_TIMES)
        return np.asarray(size * self._pairs.times(self._array[0]))

    @contextmanager
    def leading(self) -> Iterator[None]:
        """On the coordinator, while the others `serve`. After any other error, the job is aborted."""
        try:
            yield
        except InputError:
            self._ask(_DISMISS)
            raise
        self._ask(_DISMISS)

    def serve(self) -> None:
        while True:
            self._comm.bcast_array(self._order)
            if (task := self._order[0]) == _DISMISS:
                return
            if task == _CALIBRATE:
                self._pairs.calibrate(self._order[1], int(self._order[2]))
            elif task == _TIMES:
                self._pairs.times(self._array[0])
            else:
                self._forces(bool(task == _COST))

    def _ask(self, *order: float) -> None:
        self._order[: len(order)] = order
        self._comm.bcast_array(self._order)

    def _forces(self, with_cost: bool) -> tuple[Array, Array, Array]:
        ballot = self._comm.start_max(np.array([max(self._signals, default=0)]))
        found = self._pairs.forces(self._array, with_cost)
        self.signal = int(ballot()[0])
        return found
