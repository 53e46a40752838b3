from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from .._jit import method
from ..arrays import Array
from .adapt_combine import AdaptCombine
from .preconditioners import Preconditioner


class GradientTrackingRule(NamedTuple):
    correction: Array
    """y - g."""

    @classmethod
    def starting(cls, x: Array, preconditioner: Preconditioner) -> Self:
        return cls(np.zeros(x.shape, x.dtype))

    @staticmethod
    def message_at_rest(x: Array) -> Array:
        return np.append(x, np.zeros_like(x))

    @method
    def adapt(self, w: int, x: Array, g: Array, eta: float, message: Array) -> None:
        c, y = self.correction[w], message[len(x) :]
        for j in range(len(x)):
            y[j] = c[j] + g[j]
            message[j], c[j] = x[j] - eta * y[j], -g[j]

    @method
    def combine(self, w: int, message: Array, mixed: Array, eta: float) -> None:
        c = self.correction[w]
        y = mixed[len(c) :]
        for j in range(len(c)):
            c[j] += y[j]


@dataclass(frozen=True)
class GradientTracking(AdaptCombine):
    """y tracks the mean gradient over all workers, so unlike shards leave no bias. Both x and y travel.

        x <- W (x - eta y)        y <- W y + g(new x) - g(old x)

    Args:
        momentum: The weight of heavy-ball momentum, such as 0.9.

    References:
        DSGT of Pu and Nedic, "Distributed stochastic gradient tracking methods", 2021.
    """

    rule = GradientTrackingRule
