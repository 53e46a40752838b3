from dataclasses import dataclass
from typing import NamedTuple, Self, cast

import numpy as np

from .._jit import method
from .._jit.vectors import copy
from ..arrays import Array
from ..options import Options
from .adapt_combine import AdaptCombine, UpdateRule
from .preconditioners import AdamMoments, Preconditioner
from .stepper import MethodContext


class SharingRule(NamedTuple):
    """Diffusion of the parameters and of Adam's second moments."""

    mean_square: Array

    @classmethod
    def starting(cls, x: Array, preconditioner: Preconditioner) -> Self:
        return cls(cast(AdamMoments, preconditioner).mean_square)

    @staticmethod
    def message_at_rest(x: Array) -> Array:
        return np.append(x, np.zeros_like(x))

    @method
    def adapt(self, w: int, x: Array, g: Array, eta: float, message: Array) -> None:
        for j in range(len(x)):
            message[j] = x[j] - eta * g[j]
        copy(self.mean_square[w], message[len(x) :])

    @method
    def combine(self, w: int, message: Array, mixed: Array, eta: float) -> None:
        copy(mixed[len(mixed) // 2 :], self.mean_square[w])


@dataclass(frozen=True)
class Adam(AdaptCombine):
    """Decentralized Adam. Each worker keeps its own moments.

        m <- beta1 m + (1 - beta1) g        v <- beta2 v + (1 - beta2) g^2        x <- W (x - eta m / (sqrt(v) + 1e-8))

    m and v are corrected for their start at zero, as usual. Workers with unlike rows would get unlike v, and so
    agree on another point than the optimum; then v is mixed too, unless messages are compressed.

    Args:
        momentum: beta1.
        beta2: The weight of the past in v.

    References:
        Kingma and Ba, "Adam: a method for stochastic optimization", 2015. Nazari, Tarzanagh and Michailidis,
        "DADAM: a consensus-based distributed adaptive gradient method for online optimization", 2019.
    """

    momentum: float = 0.9
    beta2: float = 0.999

    is_scale_free = True

    def __post_init__(self) -> None:
        for weight in (self.momentum, self.beta2):
            Options.of(momentum=weight)

    def rule_for(self, context: MethodContext) -> type[UpdateRule]:
        return SharingRule if context.has_unlike_shards and not context.mixer.compress else self.rule

    def preconditioner(self, x: Array, context: MethodContext) -> Preconditioner:
        mean, mean_square = np.zeros((2, *x.shape), x.dtype)
        return AdamMoments(mean, mean_square, np.zeros((len(x), 1), np.int64), float(self.momentum), float(self.beta2))
