from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from .._jit import method
from ..arrays import Array
from .adapt_combine import AdaptCombine
from .preconditioners import Preconditioner


class PushSumRule(NamedTuple):
    mass: Array

    @classmethod
    def starting(cls, x: Array, preconditioner: Preconditioner) -> Self:
        return cls(np.ones((len(x), 1), x.dtype))

    @staticmethod
    def message_at_rest(x: Array) -> Array:
        return np.append(x, 1)

    @method
    def adapt(self, w: int, x: Array, g: Array, eta: float, message: Array) -> None:
        m = message[len(x)] = self.mass[w, 0]
        for j in range(len(x)):
            message[j] = m * x[j] - eta * g[j]

    @method
    def combine(self, w: int, message: Array, mixed: Array, eta: float) -> None:
        size = len(mixed) - 1
        m = self.mass[w, 0] = mixed[size]
        for j in range(size):
            mixed[j] /= m


@dataclass(frozen=True)
class PushSum(AdaptCombine):
    """Stochastic gradient push. W need only be column stochastic, so links may go one way.

        u <- W (u - eta g(x))        m <- W m        x = u / m

    Dividing by the mass m undoes the graph's imbalance.

    Args:
        momentum: The weight of heavy-ball momentum, such as 0.9.

    References:
        Nedic and Olshevsky, 2016, as in Assran, Loizou, Ballas and Rabbat, "Stochastic gradient push for
        distributed deep learning", 2019.
    """

    rule = PushSumRule
    supports = frozenset({"workers", "varying", "directed", "local_steps", "link_failure"})
