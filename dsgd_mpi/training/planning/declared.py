"""The constants that a user's model states about itself, in its attribute `constants`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

from ...errors import InputError, unknown
from ...theory.constants import Constants

_NAMES = ("L", "G", "sigma2", "zeta2", "f_star", "alpha", "beta", "R")


@dataclass(frozen=True)
class Declared:
    values: dict[str, float]
    is_biased: bool
    has_true_gradient: bool

    @classmethod
    def of(cls, model: Any) -> Self:
        values = getattr(model, "constants", {})
        if not isinstance(values, Mapping):
            raise InputError("the model's constants must be a dict, such as {'L': 1, 'sigma2': 0.25, 'f_star': 0}")
        for name, value in values.items():
            if name not in _NAMES:
                raise unknown("constant", name, _NAMES)
            least = -math.inf if name == "f_star" else 0
            most = 1 if name == "alpha" else math.inf
            if not (isinstance(value, Real) and math.isfinite(value) and least <= float(value) < most):
                raise InputError(f"the model's constant {name} must be a number in [{least}, {most}), not {value!r}")
        is_biased = hasattr(model, "direction") or bool(values.get("beta") or values.get("R"))
        numbers = {name: float(value) for name, value in values.items()}
        return cls(numbers, is_biased, getattr(model, "check_gradient", True))

    @property
    def bias(self) -> tuple[float, float, float] | None:
        """alpha, beta and R, for a bias that drifts with beta + eta R. None if a bias has no stated size."""
        if self.is_biased and not self.values.keys() & {"beta", "R"}:
            return None
        return self.values.get("alpha", 0), self.values.get("beta", 0), self.values.get("R", 0)

    def constants(self, objective: float, shards: int, k: float) -> Constants:
        """k is the largest factor on a shard's loss, which makes up for its size."""
        L, G, sigma2, zeta2 = (self.values.get(name, math.inf) for name in ("L", "G", "sigma2", "zeta2"))
        F = objective - self.values.get("f_star", -math.inf)
        return Constants(k * L, L, k * L, L, G, k * sigma2, zeta2 if shards > 1 else 0, F=F)

    def require_small_bias(self, seen_sq: float) -> None:
        """At the start, Assumption 9 allows a squared bias of beta, and no step is longer than 1 / L."""
        if self.bias is None:
            return
        _, beta, R = self.bias
        most = beta + R / (self.values.get("L") or 1e-300)
        if seen_sq > 1.1 * most + 1e-20:
            raise InputError(
                f"the model's constants cannot be right: they allow a squared bias of {most:.3g} at the start, "
                f"but its direction is off by {seen_sq:.3g}"
            )

    def require_consistent(self, claimed: Constants, seen: Constants) -> None:
        """What was seen at a few points can only be below a true bound, give or take the sampling of rows."""
        for name in ("L", "G", "sigma2", "zeta2", "F"):
            if getattr(seen, name) > 1.1 * getattr(claimed, name) + 1e-6:
                origin = " (from f_star)" if name == "F" else ""
                raise InputError(
                    f"the model's constants cannot be right: they give {name} = {getattr(claimed, name):.3g}"
                    f"{origin}, but on this data it reaches {getattr(seen, name):.3g}"
                )
