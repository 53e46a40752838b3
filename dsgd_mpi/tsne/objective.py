"""The cost and its gradient. The coordinator optimises, and the other ranks evaluate their pairs on its command."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..errors import InputError
from .kernels import FAR, PULL, Z
from .pairs import Pairs

_STOP, _CALIBRATE, _GRADIENT, _COST, _TIMES = range(5)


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
        self._command = np.zeros(3 + dimensions * pairs.n)  # the operation, two arguments, and an array
        self._array = self._command[3:].reshape(dimensions, pairs.n)
        self.perplexity = self._p_log_p = math.nan
        self.signal = self.costs = self.gradients = 0

    def calibrate(self, perplexity: float, neighbours: int = 0) -> tuple[Array, Array]:
        """Each row's excess entropy, and its nearest `neighbours`."""
        self._broadcast(_CALIBRATE, perplexity, neighbours)
        self._p_log_p, excess_entropy, nearest = self._pairs.calibrate(perplexity, neighbours)
        self.perplexity = perplexity
        return excess_entropy, nearest

    def at(self, y: Array, with_cost: bool) -> Forces:
        """Without the cost, which is then NaN, this is twice as fast."""
        self._array[:] = y
        self._broadcast(_COST if with_cost else _GRADIENT)
        attraction, repulsion, sums = self._forces(with_cost)
        self.costs += int(with_cost)
        self.gradients += 1
        pairs = self._pairs.n * (self._pairs.n - 1)
        log_Z = np.log(pairs) + np.log1p(-sums[FAR] / pairs) if sums[FAR] < pairs / 2 else np.log(sums[Z])
        kl = float(self._p_log_p + log_Z + sums[PULL]) if with_cost else math.nan
        return Forces(kl, float(sums[PULL]), attraction, repulsion / sums[Z])

    def times(self, v: Array) -> Array:
        """P v."""
        size = abs(v).max()
        self._array[0] = v / size
        self._broadcast(_TIMES)
        return np.asarray(size * self._pairs.times(self._array[0]))

    @contextmanager
    def directing(self) -> Iterator[None]:
        """On the coordinator, while the others `serve`. After any other error, the job is aborted."""
        try:
            yield
        except InputError:
            self._broadcast(_STOP)
            raise
        self._broadcast(_STOP)

    def serve(self) -> None:
        while True:
            self._comm.bcast_array(self._command)
            operation = self._command[0]
            if operation == _STOP:
                return
            if operation == _CALIBRATE:
                self._pairs.calibrate(self._command[1], int(self._command[2]))
            elif operation == _TIMES:
                self._pairs.times(self._array[0])
            else:
                self._forces(bool(operation == _COST))

    def _broadcast(self, *command: float) -> None:
        self._command[: len(command)] = command
        self._comm.bcast_array(self._command)

    def _forces(self, with_cost: bool) -> tuple[Array, Array, Array]:
        wait_for_signal = self._comm.start_max(np.array([max(self._signals, default=0)]))
        found = self._pairs.forces(self._array, with_cost)
        self.signal = int(wait_for_signal()[0])
        return found
