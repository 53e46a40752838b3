"""The losses, as functions of one row's score z and target y. A class here is all that a new one needs.

This file imports neither numpy nor numba, because the command's help and predictions read it.
`batch_losses.py` compiles `value` and `slope` when a run needs them.
"""

import math
from typing import ClassVar, Literal, NamedTuple

LOSSES: dict[str, type["Loss"]] = {}
"""Every subclass of `Loss`, by its name."""


class LossBounds(NamedTuple):
    """What the theory needs of a loss l(z, y), for all z and y."""

    least: float
    """l >= least."""
    slope: float
    """|dl/dz| <= slope."""
    curvature: float
    """|d2l/dz2| <= curvature."""
    mixed: float
    """|d2l/dz dy| <= mixed."""


class _Fields(NamedTuple):
    width: float


class Loss(_Fields):
    """`value` and `slope` may use arithmetic, `math`, and the functions at the end of this file."""

    name: ClassVar[str]
    """For `--model`."""
    task: ClassVar[Literal["classes", "quantity"]]
    """A loss of one score takes two classes, as y = 0 and 1."""
    takes_width: ClassVar[bool] = False
    """Whether `--loss-width` may set `width`, which is otherwise 1."""
    is_convex: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        LOSSES[cls.name] = cls

    def value(self, z: float, y: float) -> float:
        raise NotImplementedError

    def slope(self, z: float, y: float) -> float:
        """The derivative of `value` in z."""
        raise NotImplementedError

    def bounds(self) -> LossBounds:
        return LossBounds(least=-math.inf, slope=math.inf, curvature=math.inf, mixed=math.inf)

    @property
    def has_bounds(self) -> bool:
        """Whether the theory covers it."""
        return all(map(math.isfinite, self.bounds()))


class Logistic(Loss):
    """log(1 + e^z) - y z."""

    name = "logistic"
    task = "classes"
    is_convex = True

    def value(self, z: float, y: float) -> float:
        return max((1 - 2 * y) * z, 0.0) + log1p(exp(-abs(z)))

    def slope(self, z: float, y: float) -> float:
        return sigmoid(z) - y

    def bounds(self) -> LossBounds:
        return LossBounds(least=0, slope=1, curvature=1 / 4, mixed=1)


class Softmax(Loss):
    """log(sum_k e^z_k) - z_y. It has a score for each class, and so a kernel of its own in `batch_losses.py`."""

    name = "softmax"
    task = "classes"
    is_convex = True

    def bounds(self) -> LossBounds:
        return LossBounds(least=0, slope=math.sqrt(2), curvature=1 / 2, mixed=1)


class LeastSquares(Loss):
    """(z - y)^2 / 2."""

    name = "least-squares"
    task = "quantity"
    is_convex = True
    has_bounds = True  # its slope has none, but theory/least_squares.py does without

    def value(self, z: float, y: float) -> float:
        return float(z - y) ** 2 / 2

    def slope(self, z: float, y: float) -> float:
        return z - y

    def bounds(self) -> LossBounds:
        return LossBounds(least=0, slope=math.inf, curvature=1, mixed=1)


class Huber(Loss):
    """r^2 / 2 for a residual r = z - y within the width c, and c |r| - c^2 / 2 beyond."""

    name = "huber"
    task = "quantity"
    takes_width = True
    is_convex = True

    def value(self, z: float, y: float) -> float:
        within = min(abs(z - y), self.width)
        return within * (abs(z - y) - within / 2)

    def slope(self, z: float, y: float) -> float:
        return min(max(z - y, -self.width), self.width)

    def bounds(self) -> LossBounds:
        return LossBounds(least=0, slope=self.width, curvature=1, mixed=1)


class GemanMcClure(Loss):
    """c^2 r^2 / (2 (c^2 + r^2)), for the residual r = z - y and the width c."""

    name = "geman-mcclure"
    task = "quantity"
    takes_width = True

    def value(self, z: float, y: float) -> float:
        return (z - y) ** 2 / (2 * (1 + ((z - y) / self.width) ** 2))

    def slope(self, z: float, y: float) -> float:
        return (z - y) / (1 + ((z - y) / self.width) ** 2) ** 2

    def bounds(self) -> LossBounds:
        return LossBounds(least=0, slope=math.sqrt(27) * self.width / 16, curvature=1, mixed=1)


class Sigmoid(Loss):
    """y + (1 - 2y) sigmoid(z): a smooth error rate."""

    name = "sigmoid"
    task = "classes"

    def value(self, z: float, y: float) -> float:
        return sigmoid((1 - 2 * y) * z)

    def slope(self, z: float, y: float) -> float:
        return (1 - 2 * y) * sigmoid(z) * (1 - sigmoid(z))

    def bounds(self) -> LossBounds:
        return LossBounds(least=0, slope=1 / 4, curvature=1 / math.sqrt(108), mixed=1 / 2)


def exp(x: float) -> float:
    """Only for x <= 0: compiled code calls `batch_losses.exp` instead, which vectorises."""
    return math.exp(x)


def log1p(x: float) -> float:
    """Only for 0 <= x <= 1: compiled code calls `batch_losses.log1p` instead."""
    return math.log1p(x)


def sigmoid(z: float) -> float:
    small = exp(-abs(z))
    return (small if z < 0 else 1.0) / (1 + small)
