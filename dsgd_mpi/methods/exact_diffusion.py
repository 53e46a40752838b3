from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from .._jit import method
from ..arrays import Array
from .adapt_combine import AdaptCombine
from .preconditioners import Preconditioner


class ExactDiffusionRule(NamedTuple):
    correction: Array
    """(x - psi) / eta, which stays right when the step size changes."""

    @classmethod
    def starting(cls, x: Array, preconditioner: Preconditioner) -> Self:
        return cls(np.zeros(x.shape, x.dtype))

    @staticmethod
    def message_at_rest(x: Array) -> Array:
        return x

    @method
    def adapt(self, w: int, x: Array, g: Array, eta: float, message: Array) -> None:
        c = self.correction[w]
        for j in range(len(x)):
            message[j] = x[j] - eta * (g[j] - c[j])

    @method
    def combine(self, w: int, message: Array, mixed: Array, eta: float) -> None:
        c, half, per_step = self.correction[w], mixed.dtype.type(0.5), mixed.dtype.type(1 / eta)
        for j in range(len(c)):
            pull = half * (mixed[j] - message[j])
            mixed[j], c[j] = message[j] + pull, c[j] + per_step * pull


@dataclass(frozen=True)
class ExactDiffusion(AdaptCombine):
    """Like gradient tracking it has no bias on unlike shards, and only one vector travels. W must stay the same.

        psi' = x - eta g        phi = psi' + x - psi        x <- (phi + W phi) / 2

    Args:
        momentum: The weight of heavy-ball momentum, such as 0.9.

    References:
        Yuan, Ying, Zhao and Sayed, "Exact diffusion for distributed optimization and learning", 2019.
    """

    rule = ExactDiffusionRule
    supports = frozenset({"workers"})  # the correction adds up compression's errors until they blow up
