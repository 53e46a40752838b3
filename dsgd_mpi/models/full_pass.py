"""A model's loss and gradient over whole blocks of rows."""

import numpy as np

from ..arrays import Array, aligned_zeros, padded
from ..compiled import kernel, specialised
from .protocol import STAGES, Model

_LOOKAHEAD = 6


@kernel
def _sum_blocks(
    model: Model, x: Array, blocks: Array, batch: Array, factors: Array, gradients: Array, losses: Array
) -> None:
    for block in range(len(blocks)):
        start, stop = blocks[block, 0], blocks[block, 1]
        for first in range(start, stop, len(batch)):
            rows = batch[: stop - first]
            for i in range(len(rows)):
                rows[i] = first + i
            for row in range(first + _LOOKAHEAD, min(first + _LOOKAHEAD + min(len(rows), 8), stop)):
                for stage in range(STAGES):
                    model.prefetch(row, stage)
            losses[block] += model.differentiate(x, rows, factors, True)
            model.accumulate(rows, factors, 1.0, gradients[block])


def block_sums(model: Model, x: Array, blocks: Array) -> Array:
    """A row for each (start, stop) in `blocks`: its summed gradient, and then its summed loss."""
    batch = np.empty(min(model.chunk, np.ptp(blocks, axis=1).max(initial=1)), np.int64)
    factors = np.empty(model.factor_count(len(batch)), x.dtype)
    gradients, losses = aligned_zeros((len(blocks), padded(len(x), x.dtype)), x.dtype), np.zeros(len(blocks))
    specialised(_sum_blocks, model)(model, x, blocks, batch, factors, gradients, losses)
    return np.column_stack([gradients[:, : len(x)], losses])
