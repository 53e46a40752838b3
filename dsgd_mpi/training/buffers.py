"""State that each worker's module changes by itself, outside the flat vector: a PyTorch module's buffers."""

from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from ..arrays import Array
from ..comm.communicator import Communicator
from ..comm.tree import Tree
from ..models.protocol import Buffers
from .problem import Problem

if TYPE_CHECKING:
    from ..models.pytorch.architecture import Torch
    from ..models.pytorch.steps import TorchModel


class WorkersBuffers:
    """Of a model that has none. Every rank calls these in the same order."""

    def restart(self, buffers: Buffers) -> None:
        """Give every worker these."""

    def evaluate_with(self, buffers: Buffers) -> None:
        """In checks and predictions from now on."""

    def average(self) -> Buffers:
        return {}

    def own(self) -> list[Buffers]:
        """Those of each of this rank's workers."""
        return []

    def load(self, own: list[Buffers]) -> None:
        """Undo `own`."""


class ModulesBuffers(WorkersBuffers):
    def __init__(self, problem: Problem, comm: Communicator) -> None:
        self._architecture = cast("Torch", problem.architecture)
        self._model = cast("TorchModel", problem.training_model)
        self._comm, self._workers = comm, problem.topology.workers
        self._tree = Tree.of_workers(comm, self._workers)
        self._initial = comm.bcast(self._architecture.initial_buffers)

    def restart(self, buffers: Buffers) -> None:
        self._model.start_workers([self._initial | buffers] * len(self._comm.share(self._workers)))

    def evaluate_with(self, buffers: Buffers) -> None:
        self._architecture.buffers = self._initial | buffers

    def average(self) -> Buffers:
        """Worker 0's where there is no mean."""
        own, average = self.own(), {}
        if means := self._tree.reduce_each(lambda worker: _means_of(own[worker]), _merged):
            average = {
                name: first if means[name].values is None else means[name].values for name, first in own[0].items()
            }
        return self._comm.bcast(cast(Buffers, average))

    def own(self) -> list[Buffers]:
        return self._comm.on_each(self._model.workers_buffers)

    def load(self, own: list[Buffers]) -> None:
        self._model.start_workers([self._initial | buffers for buffers in own])


def workers_buffers(problem: Problem, comm: Communicator) -> WorkersBuffers:
    return ModulesBuffers(problem, comm) if problem.architecture.has_buffers else WorkersBuffers()


class _Mean(NamedTuple):
    """Of one buffer, over the workers that have it."""

    values: Array | None
    """None for whole numbers, which may be indices, and for different shapes."""
    workers: int

    def merge(self, other: "_Mean") -> "_Mean":
        a, b, workers = self.values, other.values, self.workers + other.workers
        if a is None or b is None or a.shape != b.shape:
            return _Mean(None, workers)
        return _Mean(np.where(a == b, a, self.workers / workers * a + other.workers / workers * b), workers)


def _means_of(buffers: Buffers) -> dict[str, _Mean]:
    return {name: _Mean(each if np.issubdtype(each.dtype, np.inexact) else None, 1) for name, each in buffers.items()}


def _merged(left: dict[str, _Mean], right: dict[str, _Mean]) -> dict[str, _Mean]:
    return left | {name: left[name].merge(mean) if name in left else mean for name, mean in right.items()}
