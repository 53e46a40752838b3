"""Preconditioners: how a worker turns its gradient into the direction of its step."""

from typing import NamedTuple, Protocol

from .._jit import method
from ..arrays import Array


class Preconditioner(Protocol):
    """A NamedTuple. Its arrays, with a row for each worker, are its state."""

    def precondition(self, step: int, w: int, g: Array) -> None:
        """Overwrite worker w's gradient with its direction."""

    def observe(self, w: int, x: Array, x_next: Array, eta: float) -> None:
        """Learn from the move that the worker then made, mixing included."""


class Identity(NamedTuple):
    unused: int = 0  # a compiled tuple needs a field

    @method
    def precondition(self, step: int, w: int, g: Array) -> None:
        pass

    @method
    def observe(self, w: int, x: Array, x_next: Array, eta: float) -> None:
        pass


class HeavyBall(NamedTuple):
    """direction = m <- beta m + g."""

    velocity: Array
    beta: float

    @method
    def precondition(self, step: int, w: int, g: Array) -> None:
        m = self.velocity[w]
        for j in range(len(m)):
            g[j] = m[j] = self.beta * m[j] + g[j]

    @method
    def observe(self, w: int, x: Array, x_next: Array, eta: float) -> None:
        pass


class QuasiGlobalMomentum(NamedTuple):
    """Of Lin, Karimireddy, Stich and Jaggi (2021), with their mu = beta.

        direction = beta m + g        m <- beta m + (1 - beta) (x - x_next) / eta

    m follows the mixed parameters and not the worker's own gradients, so it holds up on unlike shards. But it thereby
    amplifies the mixing, which makes compression, tracking and push-sum unstable at any step size.
    """

    velocity: Array
    beta: float

    @method
    def precondition(self, step: int, w: int, g: Array) -> None:
        m = self.velocity[w]
        for j in range(len(m)):
            g[j] = self.beta * m[j] + g[j]

    @method
    def observe(self, w: int, x: Array, x_next: Array, eta: float) -> None:
        m, rate = self.velocity[w], x.dtype.type((1 - self.beta) / eta)
        for j in range(len(m)):
            m[j] = self.beta * m[j] + rate * (x[j] - x_next[j])
