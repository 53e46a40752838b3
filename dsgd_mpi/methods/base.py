"""A method: its hyperparameters, its traits, and its step."""

from collections.abc import Sequence
from dataclasses import Field, fields, is_dataclass
from inspect import Parameter, signature
from numbers import Real
from typing import Any, ClassVar

from ..arrays import Array
from .interpreted import NumpyStepper
from .stepper import MethodContext, Stepper
from .workers import Workers

State = dict[str, Array]


class Method:
    """The base of every method. For your own, write `step` in plain numpy, and `init` if it has a state.

    Both get `x`, with a row for each of this rank's workers, and `workers`, which takes gradients and exchanges
    rows. The class then runs in one process, over MPI, in a study and from a checkpoint. As a dataclass, its
    fields are its hyperparameters. Whatever changes from step to step belongs in the state, not in the object.

    Attributes:
        supports: Which of `workers` (several), `varying` and `directed` (graphs), `local_steps`, `link_failure` and
            `compress` it works with. By default all but `directed`, where W is only column stochastic.

    Example:
        DIGing (Nedic, Olshevsky and Shi, 2017), x <- W x - eta y and y <- W y + g(new x) - g(old x):

        >>> import dsgd_mpi
        >>> class Diging(dsgd_mpi.Method):
        ...     def init(self, x, workers):
        ...         g = workers.gradient(x)
        ...         return {"y": g, "g": g}
        ...
        ...     def step(self, x, state, workers):
        ...         x = workers.mix(x) - workers.step_size * state["y"]
        ...         g = workers.gradient(x)
        ...         return x, {"y": workers.mix(state["y"]) + g - state["g"], "g": g}
        >>> result = dsgd_mpi.train("example:iris", algorithm=Diging(), workers=4, step_size=0.1, quiet=True)
        >>> result.rounds == 2 * result.steps
        True
    """

    supports: ClassVar[frozenset[str]] = frozenset({"workers", "varying", "local_steps", "link_failure", "compress"})
    uses_graph: ClassVar[bool] = True
    """If not, all workers average with each other."""
    is_anchored: ClassVar[bool] = False
    """Whether each check hands it the average and the full training gradient there."""
    uses_curvature: ClassVar[bool] = False
    """Whether it also gets the Hessian, and each epoch starts with the coordinator's Newton step."""
    is_scale_free: ClassVar[bool] = False
    """Whether its step size is a distance in the parameters, whatever the size of the gradient."""

    def init(self, x: Array, workers: Workers) -> State:
        """The state at the start: a dict of arrays, each with a row for each worker."""
        return {}

    def step(self, x: Array, state: State, workers: Workers) -> tuple[Array, State]:
        """The next parameters and state. Every rank must make the same exchanges in the same order."""
        raise NotImplementedError

    def stepper(self, context: MethodContext) -> Stepper:
        """The method at work on one problem. A compiled method overrides this in place of `init` and `step`."""
        return NumpyStepper(context, self.init, self.step)

    def tau(self, steps: int, checks: int) -> int:
        """The run's length, as the paper's bounds count it."""
        return steps + 1

    @property
    def builtin_name(self) -> str | None:
        """The value of `--algorithm` that stands for its class, if there is one."""
        from .registry import METHODS

        return next((name for name, kind in METHODS.items() if kind is type(self)), None)

    def __str__(self) -> str:
        """As `--algorithm` takes it, but for a file's name. A hyperparameter that is no number or text is `...`."""
        arguments = []
        for field in hyperparameters(self):
            value = getattr(self, field.name, ...)
            if not self.builtin_name or value != field.default:
                shown = repr(value) if isinstance(value, str | None) else value if isinstance(value, Real) else "..."
                arguments.append(f"{field.name}={shown}")
        name = self.builtin_name or type(self).__name__
        return f"{name}({', '.join(arguments)})" if arguments else name


def hyperparameters(method: Any) -> Sequence[Field[Any] | Parameter]:
    """Of a method or its class: a dataclass's fields, or else the named arguments of `__init__`."""
    if is_dataclass(method):
        return fields(method)
    arguments = signature(method if isinstance(method, type) else type(method)).parameters.values()
    return [each for each in arguments if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
