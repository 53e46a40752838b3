from dataclasses import dataclass

from ..arrays import Array
from ..errors import ImpossibleError
from .adapt_combine import AdaptCombine
from .preconditioners import Curved, Preconditioner
from .stepper import MethodContext


@dataclass(frozen=True)
class Newton(AdaptCombine):
    """Variance-reduced Newton steps, for a built-in linear model. It needs few rounds, and no step size.

    At a check the coordinator has the average s and the full gradient G there, and estimates the Hessian H. Every
    worker starts at s - H^-1 G, which is where a first step from s would lead on any batch, and goes on with

        x <- W (x - eta H^-1 (grad f(batch, x) - grad f(batch, s) + G))

    `training/newton.py` has the coordinator's part, with the damping and the rule for stopping.

    References:
        Derezinski, "Stochastic variance-reduced Newton: accelerating finite-sum minimization with large
        batches", 2022.
    """

    is_anchored = True
    uses_curvature = True

    def __post_init__(self) -> None:
        if self.momentum:
            raise ImpossibleError("--algorithm newton does not work with --momentum")

    def preconditioner(self, x: Array, context: MethodContext) -> Preconditioner:
        return Curved.unset(x)
