"""A method at work: what it is given for one problem, and what the trainer asks of it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

from ..arrays import Array
from ..gossip.mixer import Mixer
from ..models.penalties import Penalty
from ..models.protocol import Model
from .barrier import SpinBarrier
from .preconditioners import InverseHessian
from .sampling import Sampler


@dataclass(frozen=True)
class MethodContext:
    model: Model
    penalty: Penalty
    size: int
    dtype: str
    sampler: Sampler
    shard_weights: Array
    """For each of this rank's workers, the factor on its loss."""
    mixer: Mixer
    has_unlike_shards: bool
    """Whether the workers' rows may differ by more than chance."""

    @property
    def own_workers(self) -> int:
        return len(self.shard_weights)

    @property
    def factor_count(self) -> int:
        return self.model.factor_count(self.sampler.batch_size)


class Anchor(NamedTuple):
    """The workers' average at a check, and the mean training loss's gradient there, without the penalty's."""

    point: Array
    loss_gradient: Array
    inverse_hessian: InverseHessian | None = None
    decrement: float = 0.0
    """g' H^-1 g, for the gradient with the penalty's."""


class Counts(NamedTuple):
    """For all workers together."""

    rounds: int
    bytes_sent: int
    row_gradients: int


class Stepper(ABC):
    """The state and the steps of the workers that live on this rank."""

    context: MethodContext
    gradients_a_step = 1
    """On each worker's batch."""
    is_thread_safe = True

    @property
    @abstractmethod
    def parameters(self) -> Array:
        """A row for each worker. Reading them changes nothing."""

    @property
    def state(self) -> dict[str, Array]:
        """All that the next steps depend on, with a row for each worker. The names are stored in checkpoints."""
        return {"x": self.parameters}

    @property
    def message_bytes(self) -> list[int]:
        """For each round of a step, what a worker sends to each neighbour."""
        return [self.context.mixer.message_bytes(self.context.size, self.context.dtype)]

    @property
    def compiled_parts(self) -> tuple[object, ...]:
        """What its machine code depends on, besides the model and the penalty."""
        return ()

    def load(self, saved: dict[str, Array]) -> None:
        for name, rows in self.state.items():
            rows[:] = saved[name].reshape(rows.shape)

    @abstractmethod
    def restart(self, x: Array, step: int, step_size: float) -> None:
        """Put every worker at x, before that step."""

    def begin_epoch(self, anchor: Anchor | None) -> None:  # noqa: B027 (most do nothing)
        """After a check. A method that `is_anchored` gets the anchor."""

    @abstractmethod
    def advance(self, first_step: int, batches: Array, step_size: float, barrier: SpinBarrier) -> None:
        """Take a step for each of `batches`, which is indexed by step, worker and place in the batch.

        Threads call this at once, each with its own workers' batches.
        """

    def compile(self) -> None:
        """Take no steps, so that later neither the clock nor a neighbour waits for numba."""
        self.advance(0, self.context.sampler.batches(range(0)), 0.0, SpinBarrier.team([0])[0])

    def counts(self, steps: int) -> Counts:
        """Of a run that has taken that many. Every rank calls this."""
        mixer = self.context.mixer
        rounds, messages = mixer.traffic(steps)
        rows = steps * self.context.sampler.batch_size * mixer.topology.workers
        return Counts(rounds, messages * self.message_bytes[0], rows * self.gradients_a_step)

    def reset_counts(self) -> None:  # noqa: B027 (they follow from the steps)
        """Forget a trial's steps."""
