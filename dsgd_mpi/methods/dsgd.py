"""The paper's method, and its fused loop, which computes while the messages travel."""

from dataclasses import dataclass

import numpy as np

from .._jit import kernel, specialised
from ..arrays import Array, aligned_zeros, padded
from ..comm.requests import Requests
from ..gossip.mixing import Mixing
from ..models.penalties import Penalty, descend
from ..models.protocol import Model
from . import lazy
from .adapt_combine import AdaptCombine
from .barrier import SpinBarrier
from .sampling import prefetch_after
from .stepper import MethodContext, Stepper


@dataclass(frozen=True)
class Dsgd(AdaptCombine):
    """Decentralized SGD. Each worker's gradient is taken at its own parameters, before they are mixed.

        x <- W x - eta g

    Momentum and compression are defined on the other order, x <- W (x - eta g), and so with either it is that.

    Args:
        momentum: The weight of quasi-global momentum, such as 0.9. With compression it is heavy-ball momentum.

    Example:
        >>> import dsgd_mpi
        >>> dsgd_mpi.train("example:iris", algorithm=Dsgd(momentum=0.9), workers=4, quiet=True).algorithm
        'dsgd(momentum=0.9)'

    References:
        Algorithm 2 of Flynn et al., "Bounding the expected run-time of nonconvex optimization with early
        stopping", 2020.
    """

    has_quasi_global_momentum = True

    def stepper(self, context: MethodContext) -> Stepper:
        if self.momentum or context.mixer.compress:
            return super().stepper(context)
        return lazy.LazyStepper(context, is_anchored=False) if lazy.applies_to(context) else FusedStepper(context)


@dataclass(frozen=True)
class Sgd(Dsgd):
    """`Dsgd` on one worker: x <- x - eta g, the paper's Algorithm 1."""

    supports = Dsgd.supports - {"workers"}


@kernel
def _mix_and_shrink(
    mixing: Mixing, step: int, r: int, w: int, x: Array, step_size: float, penalty: Penalty, out: Array
) -> None:
    """`mixing.mix`, and in the same pass over memory a step along the penalty's gradient."""
    own_weight, own, eta = mixing.own_weights[r, w], x[w], out.dtype.type(step_size)
    a, left, b, right = mixing.pair(step, mixing.starts[r, w], w, x)
    for j in range(penalty.reach):
        out[j] = own_weight * own[j] + a * left[j] + b * right[j] - eta * penalty.slope_at(own[j])
    for j in range(np.uint64(penalty.reach), np.uint64(len(out))):
        out[j] = own_weight * own[j] + a * left[j] + b * right[j]
    mixing.add_later_pairs(step, r, w, x, out)


@kernel
def _steps(
    model: Model,
    penalty: Penalty,
    mixing: Mixing,
    requests: Requests,
    barrier: SpinBarrier,
    first_step: int,
    batches: Array,
    step_size: float,
    shard_weights: Array,
    buffers: Array,
    current: int,
    factors: Array,
) -> int:
    steps, workers, batch_size = batches.shape
    for t in range(steps):
        following = len(buffers) - 1 - current
        x, x_next = buffers[current], buffers[following]
        r = mixing.round_at(first_step + t)
        requests.post(2 * r + current)
        for i in range(workers):
            w = barrier.first_worker + i
            prefetch_after(model, batches, t, i)
            model.differentiate(x[w], batches[t, i], factors[w], False)
        requests.wait(2 * r + current)
        barrier.await_others()
        for i in range(workers):
            w = barrier.first_worker + i
            if following == current:
                descend(penalty, x[w], step_size)
            else:
                _mix_and_shrink(mixing, first_step + t, r, w, x, step_size, penalty, x_next[w])
            model.accumulate(batches[t, i], factors[w], -step_size / batch_size * shard_weights[w], x_next[w])
        barrier.arrive()
        current = following
    barrier.await_others()  # so that all have read `current` before any writes it
    return current


class FusedStepper(Stepper):
    """Steps alternate between two buffers, because neighbours read the old one. A lone worker needs only one."""

    def __init__(self, context: MethodContext) -> None:
        self.context, mixer, dtype = context, context.mixer, context.dtype
        self._mixing, routes, rows = mixer.mixing(dtype)
        self._buffers = aligned_zeros((min(2, mixer.topology.workers), rows, padded(context.size, dtype)), dtype)
        self._current = 0
        self._factors = aligned_zeros((context.own_workers, context.factor_count), dtype)
        exchanges = [(buffer, each) for each in routes for buffer in self._buffers]
        self._links = mixer.comm.init_exchanges(exchanges, context.size)

    @property
    def parameters(self) -> Array:
        return self._buffers[self._current, : self.context.own_workers, : self.context.size]

    def restart(self, x: Array, step: int, step_size: float) -> None:
        self._buffers[self._current] = 0  # a diverged run leaves NaN in the padding too
        self.parameters[:] = x

    def advance(self, first_step: int, batches: Array, step_size: float, barrier: SpinBarrier) -> None:
        context = self.context
        self._current = specialised(_steps, context.model)(
            context.model,
            context.penalty,
            self._mixing,
            self._links,
            barrier,
            first_step,
            batches,
            step_size,
            context.shard_weights,
            self._buffers,
            self._current,
            self._factors,
        )
