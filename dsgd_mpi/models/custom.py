"""A user's own model: an object with `initial`, `loss` and `gradient`. See docs/models.md."""

import importlib
import runpy
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..arrays import Array, Matrix, is_sparse
from ..errors import InputError
from .protocol import Model

_METHODS = ("initial", "loss", "gradient")


def import_model(spec: Any) -> Any:
    """The object itself, or the one that `module:object` or `file.py:object` names. A class is instantiated."""
    model = spec
    if isinstance(spec, str):
        where, _, name = spec.rpartition(":")
        names = _import(where)
        if name not in names:
            raise InputError(f"--model {spec}: {where} has nothing named {name!r}")
        model = names[name]
    model = model() if isinstance(model, type) else model
    if absent := [method for method in _METHODS if not callable(getattr(model, method, None))]:
        raise InputError(
            f"the model {spec!r} lacks {' and '.join(absent)}. A model needs initial(features), "
            "loss(parameters, X, y) and gradient(parameters, X, y)"
        )
    return model


def _import(where: str) -> dict[str, Any]:
    is_file = where.endswith(".py")
    if is_file and not Path(where).is_file():
        raise InputError(f"--model: there is no file {where}")
    # As under `python script.py`; an installed command does not have the current folder on its path.
    if (folder := str(Path(where).resolve().parent if is_file else Path.cwd())) not in sys.path:
        sys.path.append(folder)
    if is_file:
        return runpy.run_path(where)
    try:
        return vars(importlib.import_module(where or "?"))
    except ModuleNotFoundError as error:
        raise InputError(f"--model: cannot import {where!r} from {folder}: {error}") from error


@dataclass(frozen=True)
class Custom:
    """The `Architecture` of a user's model."""

    model: Any
    start: Array

    @classmethod
    def of(cls, model: Any, features: int) -> Self:
        start = np.array(model.initial(features), float)
        if start.ndim != 1 or not start.size:
            raise InputError(f"the model's initial() must return a flat vector, not the shape {start.shape}")
        return cls(model, start)

    @property
    def size(self) -> int:
        return len(self.start)

    @property
    def penalised(self) -> int:
        return self.size

    def initial(self, random: np.random.Generator) -> Array:
        return self.start

    def bind(self, features: Matrix, center: Array, targets: Array, weights: Array) -> Model:
        if len(weights):
            raise InputError("class and sample weights need a built-in model; weigh the rows in your own loss")
        if all(hasattr(getattr(self.model, name), "py_func") for name in ("loss", "gradient")):
            from .jitted import Jitted

            return Jitted.of(self.model, self.size, features, center, targets)
        return Interpreted(self.model, self.size, features, center, targets)

    def scores(self, x: Array, features: Matrix, center: Array) -> Array:
        if not hasattr(self.model, "predict"):
            raise InputError("to predict, give your model a method predict(parameters, X)")
        return np.asarray(self.model.predict(x, dense(features, center)))

    def check_gradient(self, x: Array, features: Array, targets: Array) -> None:
        """Compare the gradient with differences of the loss, near x and along a few directions."""
        random = np.random.default_rng(0)
        features, slopes = features.astype(float), []
        for _ in range(3):
            # Not at x itself, where zeros hide mistakes and kinks lie.
            point, direction = x + 0.01 * random.standard_normal(self.size), random.standard_normal(self.size)
            direction /= np.linalg.norm(direction)
            gradient = np.asarray(self.model.gradient(point.copy(), features.copy(), targets.copy()))
            if gradient.shape != x.shape:
                raise InputError(f"the model's gradient has the shape {gradient.shape}, but its parameters {x.shape}")
            for h in (1e-5, 1e-7, 1e-3):  # a kink needs a small one, and single precision a large one
                ahead, behind = (
                    self.model.loss(point + s * direction, features.copy(), targets.copy()) for s in (h, -h)
                )
                if np.ndim(ahead):
                    raise InputError("the model's loss must return one number, the mean over the rows")
                slopes.append(((ahead - behind) / (2 * h), gradient @ direction))
                if abs(slopes[-1][0] - slopes[-1][1]) <= 5e-3 * np.linalg.norm(gradient) / self.size**0.5 + 1e-9:
                    slopes.clear()
                    break
            if slopes:
                raise InputError(
                    f"the model's gradient does not match its loss: along a random direction the loss has the slope "
                    f"{slopes[0][0]:.6g}, but the gradient gives {slopes[0][1]:.6g}. Both must be means over the rows. "
                    "If that is intended, set check_gradient = False on the model"
                )


@dataclass(frozen=True)
class Interpreted:
    """A `Model` in plain numpy, whose factors are its gradient."""

    model: Any
    size: int
    features: Matrix
    center: Array
    targets: Array

    @property
    def chunk(self) -> int:
        return max(1, (1 << 18) // int(self.features.shape[1]))

    def factor_count(self, batch_size: int) -> int:
        return self.size

    def prefetch(self, row: int, stage: int) -> None:
        pass

    def differentiate(self, x: Array, batch: Array, factors: Array, with_loss: bool) -> float:
        def call(function: Any) -> Any:  # on copies, which the model is free to change
            return len(batch) * function(
                x[: self.size].copy(), dense(self.features[batch], self.center), self.targets[batch]
            )

        factors[:] = call(lambda *arguments: np.asarray(self.model.gradient(*arguments)))
        return float(call(self.model.loss)) if with_loss else 0.0

    def accumulate(self, batch: Array, factors: Array, scale: float, out: Array) -> None:
        out[: self.size] += scale * factors


def dense(features: Matrix, center: Array) -> Array:
    return np.asarray(features.toarray() - center if is_sparse(features) else features)
