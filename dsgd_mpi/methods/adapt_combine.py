"""The one compiled loop of every method that adapts, exchanges and combines.

    estimator -> preconditioner -> rule.adapt -> exchange (perhaps compressed) -> rule.combine

Each part is a NamedTuple, so numba inlines any combination of them.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from .._jit import kernel, method, specialised
from .._jit.vectors import copy
from ..arrays import Array, aligned_zeros, padded
from ..gossip.exchanges import Exchange
from ..models.penalties import Penalty
from ..models.protocol import Model
from ..options import Options
from .barrier import SpinBarrier
from .base import Method
from .gradients import GradientEstimator, estimate_gradient
from .preconditioners import Curved, HeavyBall, Identity, Preconditioner, QuasiGlobalMomentum
from .sampling import prefetch_after
from .stepper import Anchor, MethodContext, Stepper


class UpdateRule(Protocol):
    """A NamedTuple. Its arrays, with a row for each worker, are its state."""

    @classmethod
    def starting(cls, x: Array, preconditioner: Preconditioner) -> Self: ...

    @staticmethod
    def message_at_rest(x: Array) -> Array:
        """What a worker at x would send if its gradient were zero."""

    def adapt(self, w: int, x: Array, g: Array, eta: float, message: Array) -> None:
        """From worker w's parameters and its direction, write its message."""

    def combine(self, w: int, message: Array, mixed: Array, eta: float) -> None:
        """`mixed` is the weighted average of the messages. Make its first numbers the worker's next parameters."""


class Diffusion(NamedTuple):
    """x <- W (x - eta g)."""

    unused: int = 0  # a compiled tuple needs a field

    @classmethod
    def starting(cls, x: Array, preconditioner: Preconditioner) -> Self:
        return cls()

    @staticmethod
    def message_at_rest(x: Array) -> Array:
        return x

    @method
    def adapt(self, w: int, x: Array, g: Array, eta: float, message: Array) -> None:
        for j in range(len(x)):
            message[j] = x[j] - eta * g[j]

    @method
    def combine(self, w: int, message: Array, mixed: Array, eta: float) -> None:
        pass


@dataclass(frozen=True)
class AdaptCombine(Method):
    """A compiled method, which is only its `rule`. Ranks, threads, momentum and compression come with the loop."""

    momentum: float | None = None

    rule: ClassVar[type[UpdateRule]] = Diffusion
    has_quasi_global_momentum: ClassVar[bool] = False

    def __post_init__(self) -> None:
        Options.of(momentum=self.momentum)

    def preconditioner(self, x: Array, context: MethodContext) -> Preconditioner:
        if not self.momentum:
            return Identity()
        is_quasi_global = self.has_quasi_global_momentum and not context.mixer.compress
        kind = QuasiGlobalMomentum if is_quasi_global else HeavyBall
        return kind(np.zeros(x.shape, x.dtype), x.dtype.type(self.momentum))

    def rule_for(self, context: MethodContext) -> type[UpdateRule]:
        return self.rule

    def stepper(self, context: MethodContext) -> Stepper:
        return AdaptCombineStepper(context, self)


class _Parts(NamedTuple):
    estimator: GradientEstimator
    preconditioner: Preconditioner
    rule: UpdateRule
    exchange: Exchange


@kernel
def _steps(
    model: Model,
    penalty: Penalty,
    parts: _Parts,
    barrier: SpinBarrier,
    first_step: int,
    batches: Array,
    step_size: float,
    shard_weights: Array,
    x: Array,
    size: int,
    scratch: tuple[Array, ...],
) -> None:
    estimator, preconditioner, rule, exchange = parts
    factors, g, mixed = scratch
    steps, workers, batch_size = batches.shape
    eta = x.dtype.type(step_size)
    for t in range(steps):
        for i in range(workers):
            w = barrier.first_worker + i
            prefetch_after(model, batches, t, i)
            scale = shard_weights[w] / batch_size
            estimate_gradient(estimator, model, penalty, w, x[w], batches[t, i], scale, factors, g)
            preconditioner.precondition(w, g)
            if i == 0:
                barrier.await_others()  # who may still be reading the last messages
            rule.adapt(w, x[w][:size], g, eta, exchange.messages[w])
        barrier.meet()
        if barrier.thread == 0:
            exchange.communicate(first_step + t)
        barrier.meet()
        for w in range(barrier.first_worker, barrier.first_worker + workers):
            exchange.average(first_step + t, w, mixed)
            rule.combine(w, exchange.messages[w], mixed, eta)
            preconditioner.observe(w, x[w], mixed, eta)
            copy(mixed[:size], x[w])
        barrier.arrive()


class AdaptCombineStepper(Stepper):
    def __init__(self, context: MethodContext, method: AdaptCombine) -> None:
        dtype, width = context.dtype, padded(context.size, context.dtype)
        self._rule = method.rule_for(context)
        self._message_size = message_size = len(self._rule.message_at_rest(np.zeros(context.size)))
        self.context, self._method = context, method
        self._exchange = context.mixer.exchange(message_size, dtype)
        self._x = aligned_zeros((context.own_workers, width), dtype)
        self._parts = self._fresh_parts()
        self.gradients_a_step = 2 if method.is_anchored else 1
        sizes = context.factor_count, width, message_size
        self._scratch_by_thread: dict[int, tuple[Array, ...]] = defaultdict(
            lambda: tuple(aligned_zeros((size,), dtype) for size in sizes)
        )

    @property
    def parameters(self) -> Array:
        return self._x[:, : self.context.size]

    @property
    def state(self) -> dict[str, Array]:
        own_parts: tuple[Any, ...] = self._parts[:-1]
        fields = {name: value for part in own_parts for name, value in part._asdict().items()}
        arrays = {name: value for name, value in fields.items() if isinstance(value, np.ndarray) and len(value)}
        arrays.pop("scratch", None)
        return {"x": self.parameters} | arrays | self._exchange.state

    @property
    def message_bytes(self) -> list[int]:
        return [self.context.mixer.message_bytes(self._message_size, self.context.dtype)]

    @property
    def compiled_parts(self) -> tuple[object, ...]:
        return self._parts

    def restart(self, x: Array, step: int, step_size: float) -> None:
        self.parameters[:] = x
        self._parts = self._fresh_parts()
        for known_to_neighbours in self._exchange.state.values():
            known_to_neighbours[:] = self._rule.message_at_rest(x)

    def _fresh_parts(self) -> _Parts:
        x, method = self.parameters, self._method
        estimator = GradientEstimator.starting(x, method.is_anchored)
        preconditioner = method.preconditioner(x, self.context)
        return _Parts(estimator, preconditioner, self._rule.starting(x, preconditioner), self._exchange)

    def begin_epoch(self, anchor: Anchor | None) -> None:
        if anchor:
            self._parts.estimator.snapshot[:] = anchor.point
            self._parts.estimator.full_gradient[:] = anchor.loss_gradient
        if anchor and (inverse := anchor.inverse_hessian):
            scratch = aligned_zeros((self.context.own_workers, padded(inverse.means.shape[1], float)), float)
            self._parts = self._parts._replace(preconditioner=Curved(inverse, float(anchor.decrement), scratch))

    def advance(self, first_step: int, batches: Array, step_size: float, barrier: SpinBarrier) -> None:
        context = self.context
        specialised(_steps, context.model)(
            context.model,
            context.penalty,
            self._parts,
            barrier,
            first_step,
            batches,
            step_size,
            context.shard_weights,
            self._x,
            context.size,
            self._scratch_by_thread[barrier.thread],
        )
