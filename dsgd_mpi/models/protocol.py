"""What the engine asks of a model."""

from collections.abc import Mapping
from typing import Protocol

from ..arrays import Array

STAGES = 4

Buffers = dict[str, Array]
"""By name, the state that a model changes by itself and that no gradient reaches."""

SAVED_BUFFER = "buffer:"
"""What precedes a buffer's name in `model.npz`."""


def buffers_among(arrays: Mapping[str, Array]) -> Buffers:
    return {name.removeprefix(SAVED_BUFFER): arrays[name] for name in arrays if name.startswith(SAVED_BUFFER)}


class Model(Protocol):
    """A loss on a set of rows. A `batch` holds row numbers; the method adds the penalty.

    A batch's gradient is taken in two halves, so that messages can arrive between them. The first
    leaves it as `factors`: the gradient itself, or for a linear model just a slope for each row.
    """

    @property
    def chunk(self) -> int:
        """The batch size at which a pass over all rows is fastest."""

    def factor_count(self, batch_size: int) -> int: ...

    def prefetch(self, row: int, stage: int) -> None:
        """Start loading a row, in `STAGES` parts some time apart: memory serves a burst of requests badly."""

    def differentiate(self, x: Array, batch: Array, factors: Array, with_loss: bool) -> float:
        """Write the factors of the batch's summed gradient at x. Return its summed loss, or else 0."""

    def accumulate(self, batch: Array, factors: Array, scale: float, out: Array) -> None:
        """Add `scale` times the gradient that has these factors to `out`."""
