"""Why a run of any kind ends, and what its caller then sees."""

import math
import warnings
from typing import Protocol

from .. import signals
from ..errors import DivergenceError, StopWarning

EXIT_CODES = {"floor": 3, "budget": 3, "diverged": 4, "interrupted": 5}
BY_SIGNAL = "a signal ended the run"


class Ended(Protocol):
    @property
    def message(self) -> str: ...
    @property
    def exit_code(self) -> int: ...
    @property
    def signal(self) -> int: ...


def meets_epsilon(which: str, gradient_sq: float, epsilon: float | None) -> str | None:
    """The message, if it does. An epsilon of 0 is never met."""
    if epsilon and gradient_sq <= epsilon:
        return f"the squared {which} is {gradient_sq:.3g}, at most epsilon = {epsilon:.3g}"
    return None


def out_of(budget: str, which: str, lowest_sq: float, epsilon: float | None) -> str:
    missed = (
        f"; the squared {which} fell to {lowest_sq:.3g}, not {epsilon:.3g}" if epsilon and lowest_sq < math.inf else ""
    )
    return f"the budget of {budget} is spent{missed}"


def raise_for(run: Ended) -> None:
    """In Python, what the exit code stands for."""
    if run.signal:  # it was meant for the whole program
        signals.pass_on(run.signal, EXIT_CODES["interrupted"])
    if run.exit_code == EXIT_CODES["diverged"]:
        raise DivergenceError(run.message)
    if run.exit_code == EXIT_CODES["budget"]:
        warnings.warn(run.message, StopWarning, stacklevel=3)
