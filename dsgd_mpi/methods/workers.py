"""What a method in plain numpy can ask of the workers."""

from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Array

if TYPE_CHECKING:
    from .interpreted import NumpyStepper

_RNG_STREAM = 6


class Workers:
    """This rank's workers, as a method's `init` and `step` see them. Every array has a row for each.

    Attributes:
        t: The step, from 0.
        step_size: Its size.
        ids: The numbers of this rank's workers, as an array.
        count: The number of workers on all ranks.
        topology: The `Topology`. If it varies, all rounds of one step use the same matrix.
    """

    def __init__(self, stepper: "NumpyStepper") -> None:
        mixer = stepper.context.mixer
        self.t, self.step_size = 0, 0.0
        self.ids, self.count, self.topology = np.array(mixer.own_workers), mixer.topology.workers, mixer.topology
        self._stepper, self._seed = stepper, mixer.seed

    def gradient(self, x: Array) -> Array:
        """Each worker's gradient on this step's batch, penalty included. A second call uses the same batch."""
        return self._stepper.gradients(self._checked(x, "gradient", are_parameters=True), on_all_rows=False)

    def full_gradient(self, x: Array) -> Array:
        """Each worker's gradient on all of its rows, penalty included."""
        return self._stepper.gradients(self._checked(x, "full_gradient", are_parameters=True), on_all_rows=True)

    def mix(self, x: Array) -> Array:
        """W x, in one round. The rows may have any shape."""
        return self._stepper.mix(self._checked(x, "mix"))

    def neighbours(self, x: Array) -> list[tuple[Array, Array]]:
        """For each worker, its neighbours' rows and their weights in W, in one round. Its own row is not among them."""
        return self._stepper.neighbours(self._checked(x, "neighbours"))

    def rng(self, i: int) -> np.random.Generator:
        """A new generator that depends only on the seed, the step and the worker i, which is one of `ids`."""
        return np.random.default_rng([self._seed, _RNG_STREAM, i, self.t])

    def _checked(self, x: Array, function: str, are_parameters: bool = False) -> Array:
        x = np.asarray(x)
        if are_parameters and x.shape != (expected := self._stepper.parameters.shape):
            raise ValueError(f"workers.{function} takes the shape of x, {expected}, but got {x.shape}")
        if x.shape[:1] != self.ids.shape:
            raise ValueError(f"workers.{function} takes a row for each of {len(self.ids)} workers, but got {x.shape}")
        if x.dtype.kind not in "biuf":
            raise ValueError(f"workers.{function} takes real numbers, but got {x.dtype}")
        return x if x.dtype == np.float32 else x.astype(float, copy=False)
