from dataclasses import dataclass

from . import lazy
from .adapt_combine import AdaptCombine
from .stepper import MethodContext, Stepper


@dataclass(frozen=True)
class Svrg(AdaptCombine):
    """Stochastic variance-reduced gradient, which converges at a constant step size.

        x <- W (x - eta (grad f(batch, x) - grad f(batch, s) + grad f(all training rows, s)))

    The snapshot s is the workers' average at the last check.

    Args:
        momentum: The weight of heavy-ball momentum, such as 0.9.

    References:
        With one worker, Algorithm 3 of Flynn et al., "Bounding the expected run-time of nonconvex optimization
        with early stopping", 2020.
    """

    is_anchored = True

    def tau(self, steps: int, checks: int) -> int:
        return checks

    def stepper(self, context: MethodContext) -> Stepper:
        if lazy.applies_to(context) and not (self.momentum or context.mixer.compress):
            return lazy.LazyStepper(context, is_anchored=True)
        return super().stepper(context)
