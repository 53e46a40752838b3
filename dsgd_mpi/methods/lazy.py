"""SGD and SVRG for one worker's linear model, at a cost that follows the rows' non-zeros.

A step changes every weight, through the L2 penalty, the rows' centre mu and SVRG's full gradient G,
but always along the same few vectors. So for each output the weights are kept as

    w = shrink v + along_center mu + along_gradient G

and a step updates three numbers, and v where the batch has non-zeros. The steps are those of
`dsgd.py` and `svrg.py`, up to rounding.
"""

from typing import NamedTuple

import numpy as np

from .._jit import kernel, method
from .._jit.vectors import add_scaled
from ..arrays import Array, aligned_zeros, padded
from ..models.linear import Linear
from ..models.penalties import Ridge
from ..models.rows import CompiledRows
from .barrier import SpinBarrier
from .sampling import prefetch_after
from .stepper import Anchor, MethodContext, Stepper

_V, _SNAPSHOT, _GRADIENT = range(3)
_SHRINK, _ALONG_GRADIENT = range(2)


class _Weights(NamedTuple):
    vectors: Array
    """v, the snapshot and G, each with one output after another. Without variance reduction, only v."""
    biases: Array
    """Likewise: the bias itself, the snapshot's and its gradient."""
    on_center: Array
    """Likewise: the products with mu of w, of the snapshot and of G."""
    along_center: Array
    scalars: Array
    center_sq: float
    l2: float

    @method
    def expand(self, rows: CompiledRows, v: Array) -> None:
        """Turn v, or a copy of it, into the weights themselves."""
        shrink = self.scalars[_SHRINK]
        for j in range(len(v)):
            v[j] *= shrink
        for k in range(len(self.along_center)):
            rows.add_center_to(self.along_center[k], v[k * rows.width :])
        if len(self.vectors) > 1:
            add_scaled(self.vectors[_GRADIENT], self.scalars[_ALONG_GRADIENT], v)

    @method
    def take_v_for_weights(self) -> None:
        self.along_center[:] = 0
        self.scalars[_SHRINK], self.scalars[_ALONG_GRADIENT] = 1, 0


@kernel
def _steps(model: Linear, w: _Weights, batches: Array, step_size: float, z: Array) -> None:
    layer, rows, outputs = model.layer, model.layer.rows, model.layer.outputs()
    reduced, keep, slopes = len(w.vectors) > 1, 1 - step_size * w.l2, z[_V]
    for t in range(len(batches)):
        batch = batches[t, 0]
        for which in range(len(w.vectors)):
            layer.times(batch, w.vectors[which], z[which])
        for k in range(outputs):
            for i in range(len(batch)):
                at = i * outputs + k
                score = w.along_center[k] * rows.dot_center(batch[i]) - w.on_center[_V, k] + w.biases[_V, k]
                if reduced:
                    score += w.scalars[_ALONG_GRADIENT] * z[_GRADIENT, at]
                    z[_SNAPSHOT, at] += w.biases[_SNAPSHOT, k] - w.on_center[_SNAPSHOT, k]
                z[_V, at] = score + w.scalars[_SHRINK] * z[_V, at]
        for which in range(1 + reduced):
            model.loss.to_slopes(z[which], model.targets, batch, False)
        prefetch_after(model, batches, t, 0)  # here, where the processor waits for the exponential
        w.scalars[_SHRINK] *= keep
        w.scalars[_ALONG_GRADIENT] = keep * w.scalars[_ALONG_GRADIENT] - step_size
        for k in range(outputs):
            w.along_center[k] *= keep
            w.on_center[_V, k] *= keep
            if reduced:
                w.on_center[_V, k] -= step_size * w.on_center[_GRADIENT, k]
                w.biases[_V, k] -= step_size * w.biases[_GRADIENT, k]
        if not 1e-9 < abs(w.scalars[_SHRINK]) < 1e9:
            w.expand(rows, w.vectors[_V])
            w.take_v_for_weights()
        scale = -step_size / len(batch)
        for k in range(outputs):
            moved = along_center = 0.0
            for i in range(len(batch)):
                if reduced:
                    slopes[i * outputs + k] -= z[_SNAPSHOT, i * outputs + k]
                moved += slopes[i * outputs + k]
                along_center += slopes[i * outputs + k] * rows.dot_center(batch[i])
            w.along_center[k] -= scale * moved
            w.on_center[_V, k] += scale * (along_center - moved * w.center_sq)
            w.biases[_V, k] += scale * moved if layer.biases_at else 0.0
        layer.add_outer(batch, slopes, scale / w.scalars[_SHRINK], w.vectors[_V])


def applies_to(context: MethodContext) -> bool:
    is_alone = context.mixer.topology.workers == 1
    return is_alone and isinstance(context.model, Linear) and isinstance(context.penalty, Ridge)


class LazyStepper(Stepper):
    def __init__(self, context: MethodContext, is_anchored: bool) -> None:
        assert isinstance(context.model, Linear)
        self.context, self.gradients_a_step = context, 2 if is_anchored else 1
        self.model, self.rows = context.model, context.model.layer.rows
        shape = 3 if is_anchored else 1, self.model.layer.size
        self.weight_count = shape[1] * self.rows.width
        self.w = _Weights(
            vectors=aligned_zeros((shape[0], padded(self.weight_count, context.dtype)), context.dtype),
            biases=np.zeros(shape),
            on_center=np.zeros(shape),
            along_center=np.zeros(shape[1]),
            scalars=np.array([1.0, 0.0]),
            center_sq=float(self.rows.center @ self.rows.center),
            l2=float(context.penalty.l2),
        )
        self.scores = np.zeros((shape[0], context.factor_count), context.dtype)

    @property
    def parameters(self) -> Array:
        weights = self.w.vectors[_V].copy()
        self.w.expand(self.rows, weights)
        biases = self.w.biases[_V] if self.model.layer.biases_at else []
        return np.atleast_2d(np.concatenate([weights[: self.weight_count], biases], dtype=weights.dtype))

    @property
    def state(self) -> dict[str, Array]:
        parts = {name: getattr(self.w, name) for name in ("biases", "on_center", "along_center", "scalars")}
        return {
            name: part[None] for name, part in (parts | {"vectors": self.w.vectors[:, : self.weight_count]}).items()
        }

    def restart(self, x: Array, step: int = 0, step_size: float = 0.0) -> None:
        self.w.take_v_for_weights()
        self._set(_V, x)

    def begin_epoch(self, anchor: Anchor | None) -> None:
        self.restart(self.parameters[0])
        if anchor:
            self._set(_SNAPSHOT, anchor.point)
            self._set(_GRADIENT, anchor.loss_gradient)

    def advance(self, first_step: int, batches: Array, step_size: float, barrier: SpinBarrier) -> None:
        _steps(self.model, self.w, batches, step_size, self.scores)

    def _set(self, which: int, flat: Array) -> None:
        weights = self.w.vectors[which, : self.weight_count].reshape(-1, self.rows.width)
        weights[:] = flat[: weights.size].reshape(weights.shape)
        self.w.biases[which] = flat[weights.size :] if self.model.layer.biases_at else 0
        self.w.on_center[which] = weights @ self.rows.center if len(self.rows.center) else 0
