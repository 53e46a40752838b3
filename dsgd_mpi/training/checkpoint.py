"""What a checkpoint holds, and when one is written. A new field of a stored class needs a default."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from itertools import chain, pairwise
from typing import Any

import numpy as np

from ..arrays import Array
from ..comm.communicator import Communicator
from ..data.readers.files import Location
from ..errors import InputError
from ..models.protocol import Buffers
from ..runs import Recorder
from ..runs.archive import Format, Streamed
from .engine import Engine
from .evaluation import Check, Evaluation
from .newton import NewtonSearch
from .problem import Problem
from .schedule import Schedule
from .spec import RunSpec
from .stopping import StoppingState


@dataclass
class LoopState:
    """Where the loop stands: in an epoch, or at its end with the check still to come."""

    step_size: float
    period: float
    step: int = 0
    epoch_end: int = 0
    judged_at: float = -math.inf
    checks: int = 0
    checked_rows: int = 0
    seconds: float = 0.0
    largest_norm: float = 0.0


@dataclass(frozen=True)
class Checkpoint:
    spec: RunSpec = field(metadata={"stored_as": "recipe"})
    loop: LoopState = field(metadata={"stored_as": "position"})
    stopping: StoppingState | None = field(metadata={"stored_as": "memory"})
    """None before the first check."""
    state: dict[str, Any] = field(metadata={"stays_on_disk": True})
    """The method's arrays, with a row for each worker."""
    buffers: Any = field(default_factory=list, metadata={"stays_on_disk": True})
    """A list of each worker's, if the model has any."""

    def arguments(self, needs_data: bool, changes: dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
        return self.spec.arguments(needs_data, changes)


FORMAT = Format(
    "training",
    {
        "Checkpoint": Checkpoint,
        "Recipe": RunSpec,
        "Place": Location,
        "Position": LoopState,
        "Memory": StoppingState,
        "Schedule": Schedule,
        "NewtonSearch": NewtonSearch,
        "Check": Check,
        "Evaluation": Evaluation,
    },
)


class _Request(Enum):
    """What the coordinator may ask a rank for, besides an array of the state by its name."""

    BUFFERS, DONE = range(2)


class Checkpointer:
    """Moves the workers' state to and from the coordinator, which alone has a folder and `resumed`.

    It handles one rank's share at a time, so its memory does not grow with the ranks.
    """

    def __init__(
        self, problem: Problem, comm: Communicator, recorder: Recorder, spec: RunSpec, resumed: Checkpoint | None
    ) -> None:
        self._comm, self._recorder, self._spec, self._resumed = comm, recorder, spec, resumed
        self._blocks = comm.blocks(problem.topology.workers)
        interval = problem.options.checkpoint_seconds
        self._interval = None if interval == "off" or not problem.options.out else interval
        self._saved_step, self._due = -1, math.inf

    @property
    def is_due(self) -> bool:
        return self._comm.is_root and time.monotonic() >= self._due

    def save(self, engine: Engine, loop: LoopState, stopping: StoppingState | None) -> None:
        if self._interval is None or loop.step == self._saved_step:
            return
        comm, state, buffers = self._comm, engine.stepper.state, engine.buffers.own()
        # After a blow-up, the checkpoint that is there leads to the same bits and holds only numbers.
        if all(comm.allgather(np.isfinite(engine.stepper.parameters).all())):
            comm.on_each(
                lambda: self._write(loop, stopping, state, buffers) if comm.is_root else self._serve(state, buffers)
            )
        self._saved_step, self._due = loop.step, time.monotonic() + self._interval

    def restore(self, engine: Engine) -> tuple[LoopState, StoppingState | None] | None:
        """None for a new run."""
        resumed, comm = self._resumed, self._comm
        loop = comm.bcast(resumed.loop if resumed else None)
        if loop is None:
            return None
        state, buffers = comm.scatter(self._shares(resumed) if resumed else ())
        if state:  # none, if the run goes on with another method
            engine.stepper.load(state)
        engine.buffers.load(buffers)
        return loop, resumed.stopping if resumed else None

    def _write(
        self, loop: LoopState, stopping: StoppingState | None, state: dict[str, Array], buffers: list[Buffers]
    ) -> None:
        comm, workers = self._comm, int(self._blocks[-1])

        def by_rank(own: Any, request: object) -> Iterator[Any]:
            yield own
            for rank in range(1, comm.size):
                comm.send(request, rank)
                yield comm.receive(rank)

        rows = {
            name: Streamed((workers, *own.shape[1:]), own.dtype, by_rank(own, name))
            for name, own in sorted(state.items())
        }
        by_worker = chain.from_iterable(by_rank(buffers, _Request.BUFFERS) if buffers else ())
        try:
            self._recorder.save_checkpoint(Checkpoint(self._spec, loop, stopping, rows, by_worker))
        except InputError:  # any other error ends the job
            self._dismiss()
            raise
        self._dismiss()

    def _dismiss(self) -> None:
        for rank in range(1, self._comm.size):
            self._comm.send(_Request.DONE, rank)

    def _serve(self, state: dict[str, Array], buffers: list[Buffers]) -> None:
        """A rank sends only what it is asked for, so it is never left sending to a write that has failed."""
        while (request := self._comm.receive(0)) is not _Request.DONE:
            self._comm.send(buffers if request is _Request.BUFFERS else np.ascontiguousarray(state[request]), 0)

    def _shares(self, resumed: Checkpoint) -> Iterator[tuple[dict[str, Array], list[Buffers]]]:
        for start, stop in pairwise(self._blocks):
            buffers = [{name: np.asarray(each) for name, each in own.items()} for own in resumed.buffers[start:stop]]
            yield {name: rows[start:stop] for name, rows in resumed.state.items()}, buffers
