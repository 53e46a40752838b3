"""A user's own model: an object with `initial`, `loss` and `gradient`. See docs/models.md."""

import copy
import inspect
import sys
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from ..arrays import Array, Matrix, dense
from ..declaring import import_object
from ..errors import InputError
from .architectures import Architecture
from .protocol import Model
from .randomness import START_STREAM, Seeded, seeded

_METHODS = ("initial", "loss", "gradient")


def import_model(spec: Any, fresh: bool = False) -> Any:
    """The object itself, or the one that `module:object` or `file.py:object` names. A class is instantiated.

    A `fresh` model is a copy that no other run uses. Every run copies a PyTorch module anyway.
    """
    model = import_object(spec, "model") if isinstance(spec, str) else spec
    if is_pytorch(model):
        if not find_spec("torch"):
            raise InputError("a function as the model must build a PyTorch module: pip install 'dsgd-mpi[torch]'")
        return model
    if isinstance(model, type):
        model = model()
    elif fresh and not isinstance(model, ModuleType):
        model = _copied(model)
    if absent := [method for method in _METHODS if not callable(getattr(model, method, None))]:
        raise InputError(
            f"the model {spec!r} lacks {' and '.join(absent)}. A model needs initial(features), "
            "loss(parameters, X, y) and gradient(parameters, X, y)"
        )
    return model


def is_pytorch(model: Any) -> bool:
    """A module, its class, or a function that builds one. This does not import torch."""
    torch = sys.modules.get("torch")
    kind = model if isinstance(model, type) else type(model)
    return isinstance(model, FunctionType | partial) or (torch is not None and issubclass(kind, torch.nn.Module))


def _copied(model: Any) -> Any:
    try:
        return copy.deepcopy(model)
    except TypeError as error:
        raise InputError(
            f"each run needs a model of its own, but {model!r} cannot be copied ({error}); give its class instead"
        ) from error


def _takes_rng(function: Any) -> bool:
    try:
        return "rng" in inspect.signature(function).parameters
    except ValueError:  # an extension's function may have no signature
        return False


def _taking_seed(function: Any) -> Callable[..., Any]:
    """The function with a seed as its first argument, from which it gets a new `rng` if it has that parameter."""
    if _takes_rng(function):
        return lambda seed, *arguments: function(*arguments, rng=np.random.default_rng(seed))
    return lambda seed, *arguments: function(*arguments)


def _call(function: Any, seed: int, *arguments: Any) -> Any:
    with seeded(seed):
        return _taking_seed(function)(seed, *arguments)


class Custom(Architecture):
    is_thread_safe = False  # it may not expect to be called twice at once
    gives_scores = False

    def __init__(self, model: Any, features: int, seed: int) -> None:
        self.user_model, self.seed = model, seed
        # Not the seed itself, from which the user may have drawn the data.
        start_seed = int(np.random.default_rng([seed, START_STREAM]).integers(2**63))
        self.start = np.array(_call(model.initial, start_seed, features), float)
        if self.start.ndim != 1 or not self.start.size:
            raise InputError(f"the model's initial() must return a flat vector, not the shape {self.start.shape}")
        self.size = self.penalised = len(self.start)

    def initial(self, random: np.random.Generator) -> Array:
        return self.start

    def bind(self, features: Matrix, center: Array, targets: Array, weights: Array) -> Model:
        if len(weights):
            raise InputError("class and sample weights need a built-in model; weigh the rows in your own loss")
        direction = getattr(self.user_model, "direction", self.user_model.gradient)
        functions: tuple[Any, ...] = self.user_model.loss, self.user_model.gradient, direction
        if all(hasattr(function, "py_func") and not _takes_rng(function) for function in functions):
            from .jitted import Jitted, draws_at_random, seeding_numba

            if not draws_at_random(functions, features.dtype):
                return Jitted.of(functions, self.size, features, center, targets)
            functions = tuple(map(seeding_numba, functions))
        return Interpreted(functions, self.size, self.seed, features, center, targets)

    def scores(self, x: Array, features: Matrix, center: Array) -> Array:
        if not hasattr(self.user_model, "predict"):
            raise InputError("to predict, give your model a method predict(parameters, X)")
        return np.asarray(_call(self.user_model.predict, self.seed, x, dense(features, center)))

    def verify(self, x: Array, features: Matrix, center: Array, targets: Array) -> None:
        features = dense(features, center)

        def on_rows(function: Any, point: Array, repeats: int = 1) -> Array:
            rows = features.astype(float).repeat(repeats, 0)
            return np.asarray(_call(function, self.seed, point.copy(), rows, targets.repeat(repeats)))

        loss, gradient = partial(on_rows, self.user_model.loss), partial(on_rows, self.user_model.gradient)
        for name in filter(partial(hasattr, self.user_model), ("gradient", "direction")):
            if (shape := on_rows(getattr(self.user_model, name), x).shape) != x.shape:
                raise InputError(f"the model's {name} has the shape {shape}, but its parameters {x.shape}")
        if (at_start := loss(x)).shape:
            raise InputError("the model's loss must return one number, the mean over the rows")
        if not getattr(self.user_model, "check_gradient", True):
            return
        if at_start != 0 and np.isclose(loss(x, 2), 2 * at_start, rtol=1e-4, atol=0):
            raise InputError("the model's loss is a sum over the rows; it and the gradient must be means")
        random = np.random.default_rng(0)
        for _ in range(3):
            # Near x but not at it, where zeros hide mistakes and kinks lie; in proportion, to keep signs.
            scale = np.where(x == 0, 1, np.minimum(1, abs(x)))
            point = x + 0.01 * scale * random.standard_normal(self.size)
            direction = scale * random.standard_normal(self.size)
            slopes = gradient(point)
            claimed = slopes @ direction
            tolerance = 5e-3 * np.linalg.norm(slopes * scale) + 1e-9
            # A kink needs a small difference, and single precision a large one.
            found = [(loss(point + h * direction) - loss(point - h * direction)) / (2 * h) for h in (1e-5, 1e-7, 1e-3)]
            if all(abs(slope - claimed) > tolerance for slope in found):
                raise InputError(
                    "the model's gradient does not match its loss: along a random direction the loss has the slope "
                    f"{found[0]:.6g}, but the gradient gives {claimed:.6g}. Both must be means over the rows. "
                    "To step along a biased direction, give the model a method direction; "
                    "to skip this test, set check_gradient = False on it"
                )


class Interpreted(Seeded):
    """A `Model` in plain numpy, whose factors are its gradient. Steps, which need no loss, follow `direction`."""

    def __init__(
        self, functions: tuple[Any, ...], size: int, seed: int, features: Matrix, center: Array, targets: Array
    ) -> None:
        super().__init__(seed)
        self.loss, self.gradient, self.direction = map(_taking_seed, functions)
        self.size, self.features, self.center, self.targets = size, features, center, targets
        self.chunk = max(1, (1 << 18) // int(features.shape[1]))

    def factor_count(self, batch_size: int) -> int:
        return self.size

    def differentiate(self, x: Array, batch: Array, factors: Array, with_loss: bool) -> float:
        rows = dense(self.features[batch], self.center)
        _, seed = self.next_turn(rows)

        def call(function: Any, rows: Array) -> Any:  # on copies, which the model is free to change
            with self.drawing_from(seed):
                return len(batch) * np.asarray(function(seed, x[: self.size].copy(), rows, self.targets[batch]))

        if not with_loss:
            factors[:] = call(self.direction, rows)
            return 0.0
        factors[:] = call(self.gradient, rows.copy())
        return float(call(self.loss, rows))

    def accumulate(self, batch: Array, factors: Array, scale: float, out: Array) -> None:
        out[: self.size] += scale * factors
