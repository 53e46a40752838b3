"""What a checkpoint holds, and when one is written. A new field of a stored class needs a default."""

import math
import time
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from ..arrays import Array
from ..comm.communicator import Communicator
from ..data.readers.files import Location
from ..models.protocol import Buffers
from ..runs import Recorder
from ..runs.archive import Format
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
    state: dict[str, Array]
    """The method's, with a row for each worker."""
    buffers: list[Buffers] = field(default_factory=list)
    """Each worker's, if the model has any."""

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


class Checkpointer:
    """Moves the workers' state to and from the coordinator, which alone has a folder and `resumed`."""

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
        comm, counts = self._comm, np.diff(self._blocks).tolist()
        state = {name: comm.gather_rows(rows, counts) for name, rows in sorted(engine.stepper.state.items())}
        checkpoint = Checkpoint(self._spec, loop, stopping, state, engine.buffers.gather())
        # After a blow-up, the checkpoint that is there leads to the same bits and holds only numbers.
        if all(comm.allgather(np.isfinite(engine.stepper.parameters).all())):
            comm.on_each(lambda: self._recorder.save_checkpoint(checkpoint))
        self._saved_step, self._due = loop.step, time.monotonic() + self._interval

    def restore(self, engine: Engine) -> tuple[LoopState, StoppingState | None] | None:
        """None for a new run."""
        resumed, comm = self._resumed, self._comm
        loop = comm.bcast(resumed.loop if resumed else None)
        if loop is None:
            return None
        state = resumed.state if resumed else {}
        shares = ({name: rows[start:stop] for name, rows in state.items()} for start, stop in pairwise(self._blocks))
        if own := comm.scatter(shares):  # none, if the run goes on with another method
            engine.stepper.load(own)
        engine.buffers.scatter(resumed.buffers if resumed else [])
        return loop, resumed.stopping if resumed else None
