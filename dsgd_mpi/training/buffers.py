"""State that each worker's module changes by itself, outside the flat vector: a PyTorch module's buffers."""

from itertools import pairwise
from typing import TYPE_CHECKING, cast

import numpy as np

from ..arrays import Array
from ..comm.communicator import Communicator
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

    def gather(self) -> list[Buffers]:
        """On the coordinator, each worker's."""
        return []

    def scatter(self, by_worker: list[Buffers]) -> None:
        """Undo `gather`."""


class ModulesBuffers(WorkersBuffers):
    def __init__(self, problem: Problem, comm: Communicator) -> None:
        self._architecture = cast("Torch", problem.architecture)
        self._model = cast("TorchModel", problem.training_model)
        self._comm, self._workers = comm, problem.topology.workers
        self._initial = comm.bcast(self._architecture.initial_buffers)

    def restart(self, buffers: Buffers) -> None:
        self._model.start_workers([self._initial | buffers] * len(self._comm.share(self._workers)))

    def evaluate_with(self, buffers: Buffers) -> None:
        self._architecture.buffers = self._initial | buffers

    def average(self) -> Buffers:
        by_worker, average = self.gather(), {}
        if self._comm.is_root:
            average = {name: _average([own[name] for own in by_worker if name in own]) for name in by_worker[0]}
        return self._comm.bcast(average)

    def gather(self) -> list[Buffers]:
        by_rank = self._comm.gather(self._comm.on_each(self._model.workers_buffers))
        return [own for ranks in by_rank for own in ranks]

    def scatter(self, by_worker: list[Buffers]) -> None:
        shares = (by_worker[start:stop] for start, stop in pairwise(self._comm.blocks(self._workers)))
        self._model.start_workers([self._initial | own for own in self._comm.scatter(shares)])


def workers_buffers(problem: Problem, comm: Communicator) -> WorkersBuffers:
    return ModulesBuffers(problem, comm) if problem.architecture.has_buffers else WorkersBuffers()


def _average(values: list[Array]) -> Array:
    """Worker 0's where there is no mean: of whole numbers, which may be indices, or of different shapes."""
    first = values[0]
    if not np.issubdtype(first.dtype, np.inexact) or any(each.shape != first.shape for each in values):
        return first
    return np.where(np.all(np.equal(values, first), axis=0), first, np.mean(values, axis=0))
