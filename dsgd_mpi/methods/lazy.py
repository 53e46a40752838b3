"""SGD and SVRG for one worker's linear model on sparse rows, at a cost that follows the non-zeros.

A step changes every weight, through the L2 penalty, the rows' centre mu and SVRG's full gradient G,
but always along the same few vectors. So for each output the weights are kept as

    w = shrink v + along_center mu + along_gradient G

and a step updates three numbers, and v where the batch has non-zeros. The steps are those of
`dsgd.py` and `svrg.py`, up to rounding.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..compiled import kernel, method, prefetch
from ..models.linear import Linear
from ..models.losses import scores_to_slopes
from ..models.penalties import Ridge
from ..models.rows import SparseRows
from ..models.vectors import add_scaled, dot
from .protocol import Method, Setting
from .sampling import LOOKAHEAD, prefetch_after

_V, _SNAPSHOT, _GRADIENT = range(3)
_SHRINK, _ALONG_GRADIENT = range(2)


class _Weights(NamedTuple):
    vectors: Array
    """v, the snapshot and G, for each output. Without variance reduction, only v."""
    biases: Array
    """Likewise: the bias itself, the snapshot's and its gradient."""
    on_center: Array
    """Likewise: the products with mu of w, of the snapshot and of G."""
    along_center: Array
    scalars: Array

    @method
    def fold(self, rows: SparseRows) -> None:
        """Make v the weights themselves."""
        for k in range(len(self.along_center)):
            v = self.vectors[_V, k]
            for j in range(len(v)):
                v[j] *= self.scalars[_SHRINK]
            rows.add_center_to(self.along_center[k], v)
            if len(self.vectors) > 1:
                add_scaled(self.vectors[_GRADIENT, k], self.scalars[_ALONG_GRADIENT], v)
            self.along_center[k] = 0
        self.scalars[_SHRINK], self.scalars[_ALONG_GRADIENT] = 1, 0


@kernel
def _steps(
    model: Linear,
    rows: SparseRows,
    w: _Weights,
    row_on_center: Array,
    center_sq: float,
    l2: float,
    batches: Array,
    step_size: float,
    z: Array,
) -> None:
    outputs, reduced, keep = model.loss.outputs, len(w.vectors) > 1, 1 - step_size * l2
    for t in range(len(batches)):
        batch = batches[t, 0]
        prefetch_after(model, batches, t, 0)
        for i in range(len(batch)):
            if t + 2 * LOOKAHEAD < len(batches):  # a row's own prefetch has to read where it starts
                later = batches[t + 2 * LOOKAHEAD, 0, i]
                prefetch(rows.starts[later:].ctypes.data)
                prefetch(row_on_center[later:].ctypes.data)
            for k in range(outputs):
                score = w.scalars[_SHRINK] * rows.dot(batch[i], w.vectors[_V, k])
                score += w.along_center[k] * row_on_center[batch[i]] - w.on_center[_V, k] + w.biases[_V, k]
                if reduced:
                    score += w.scalars[_ALONG_GRADIENT] * rows.dot(batch[i], w.vectors[_GRADIENT, k])
                    shift = w.biases[_SNAPSHOT, k] - w.on_center[_SNAPSHOT, k]
                    z[1, i * outputs + k] = rows.dot(batch[i], w.vectors[_SNAPSHOT, k]) + shift
                z[0, i * outputs + k] = score
        scores_to_slopes(model.loss, model.targets, batch, z[0], False)
        if reduced:
            scores_to_slopes(model.loss, model.targets, batch, z[1], False)
            add_scaled(z[1], -1.0, z[0])

        w.scalars[_SHRINK] *= keep
        w.scalars[_ALONG_GRADIENT] = keep * w.scalars[_ALONG_GRADIENT] - step_size
        for k in range(outputs):
            w.along_center[k] *= keep
            w.on_center[_V, k] *= keep
            if reduced:
                w.on_center[_V, k] -= step_size * w.on_center[_GRADIENT, k]
                w.biases[_V, k] -= step_size * w.biases[_GRADIENT, k]
        if not 1e-100 < abs(w.scalars[_SHRINK]) < 1e100:
            w.fold(rows)
        for i in range(len(batch)):
            for k in range(outputs):
                move = -step_size / len(batch) * z[0, i * outputs + k]
                rows.add_to(batch[i], move / w.scalars[_SHRINK], w.vectors[_V, k])
                w.along_center[k] -= move
                w.on_center[_V, k] += move * (row_on_center[batch[i]] - center_sq)
                w.biases[_V, k] += move * model.intercept


@kernel
def _products_with_center(rows: SparseRows, out: Array) -> float:
    if len(rows.center):
        for i in range(len(out)):
            out[i] = rows.dot(i, rows.center)
    return dot(rows.center, rows.center)


def applies_to(setting: Setting) -> bool:
    model = setting.model
    is_sparse_and_linear = isinstance(model, Linear) and isinstance(model.rows, SparseRows)
    return is_sparse_and_linear and isinstance(setting.penalty, Ridge) and setting.mixing.shape[0] == 1


class LazySgd(Method):
    def __init__(self, setting: Setting) -> None:
        model = setting.model
        assert isinstance(model, Linear)
        assert isinstance(model.rows, SparseRows)
        self.model, self.rows, self.l2 = model, model.rows, float(setting.penalty.l2[0])
        shape = 3 if self.variance_reduced else 1, model.loss.outputs
        vectors = np.zeros((*shape, self.rows.width))
        self.w = _Weights(vectors, np.zeros(shape), np.zeros(shape), np.zeros(shape[1]), np.array([1.0, 0.0]))
        self.scores = np.zeros((2, model.factor_count(setting.batch_size)))
        self.row_on_center = np.zeros(len(model.targets.values))
        self.center_sq: float | None = None

    @property
    def parameters(self) -> Array:
        self.w.fold(self.rows)
        return np.append(self.w.vectors[_V], self.w.biases[_V] if self.model.intercept else [])[np.newaxis]

    def restart(self, x: Array) -> None:
        self.w.fold(self.rows)
        self._set(_V, x)

    def begin_epoch(self, loss_gradient: Array | None) -> None:
        x = self.parameters[0]
        for which, vector in enumerate([x, x, loss_gradient][: len(self.w.vectors)]):
            self._set(which, np.asarray(vector))

    def advance(self, batches: Array, step_size: float) -> None:
        if self.center_sq is None:
            self.center_sq = _products_with_center(self.rows, self.row_on_center)
        _steps(
            self.model, self.rows, self.w, self.row_on_center, self.center_sq, self.l2, batches, step_size, self.scores
        )

    def _set(self, which: int, flat: Array) -> None:
        weights = self.w.vectors[which]
        weights[:] = flat[: weights.size].reshape(weights.shape)
        self.w.biases[which] = flat[weights.size :] if self.model.intercept else 0
        self.w.on_center[which] = weights @ self.rows.center if len(self.rows.center) else 0


class LazySvrg(LazySgd):
    variance_reduced = True
    gradients_per_sample = 2
