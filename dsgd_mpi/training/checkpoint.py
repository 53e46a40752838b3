"""What a checkpoint holds, and when one is written.

The fields of the classes in `CLASSES` are the stored format: a new one needs a default, and none may be renamed.
"""

import math
import time
from dataclasses import dataclass, field

import numpy as np

from ..arrays import Array
from ..data.place import Place
from ..methods import Method
from ..models.protocol import Buffers
from ..network.base import Network
from ..store import Recorder
from .buffers import WorkersBuffers
from .check import Check, Evaluation
from .problem import Problem
from .recipe import Recipe
from .schedule import Schedule
from .stopping import Memory


@dataclass
class Position:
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
    recipe: Recipe
    position: Position
    memory: Memory | None
    """None before the first check."""
    state: dict[str, Array]
    """The method's, with a row for each worker."""
    buffers: list[Buffers] = field(default_factory=list)
    """Each worker's, if the model has any."""


CLASSES = (Checkpoint, Recipe, Place, Position, Memory, Schedule, Check, Evaluation)


class Keeper:
    """Moves the workers' state to and from the coordinator, which alone has a folder and `resumed`."""

    def __init__(
        self, problem: Problem, network: Network, recorder: Recorder, recipe: Recipe, resumed: Checkpoint | None
    ) -> None:
        self._network, self._recorder, self._recipe, self._resumed = network, recorder, recipe, resumed
        self._blocks = network.blocks(problem.topology.workers)
        interval = problem.options.checkpoint_seconds
        self._interval = None if interval == "off" or not problem.options.out else interval
        self._saved_step, self._due = -1, math.inf

    @property
    def is_due(self) -> bool:
        return self._network.coordinates and time.monotonic() >= self._due

    def save(self, position: Position, memory: Memory | None, method: Method, buffers: WorkersBuffers) -> None:
        if self._interval is None or position.step == self._saved_step:
            return
        network, counts = self._network, np.diff(self._blocks).tolist()
        state = {name: network.gather(rows.reshape(len(rows), -1), counts) for name, rows in method.state.items()}
        checkpoint = Checkpoint(self._recipe, position, memory, state, buffers.collect())
        # After a blow-up, the checkpoint that is there leads to the same bits and holds only numbers.
        is_finite = all(np.isfinite(rows).all() for rows in state.values())
        network.on_each(lambda: self._recorder.save_checkpoint(checkpoint) if is_finite else None)
        self._saved_step, self._due = position.step, time.monotonic() + self._interval

    def restore(self, method: Method, buffers: WorkersBuffers) -> tuple[Position, Memory | None] | None:
        """None for a new run."""
        resumed, network = self._resumed, self._network
        if (position := network.announce(resumed.position if resumed else None)) is None:
            return None
        for name, rows in method.state.items():
            own = network.deal(np.split(resumed.state[name], self._blocks[1:-1]) if resumed else [])
            rows[:] = own.reshape(rows.shape)
        buffers.deal(resumed.buffers if resumed else [])
        return position, resumed.memory if resumed else None
