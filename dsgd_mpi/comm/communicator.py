"""The ranks of a run, in the case where there is one. `mpi.py` has the general case."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, TypeVar, cast

import numpy as np

from ..arrays import Array, even_blocks
from ..errors import InputError

if TYPE_CHECKING:
    from .requests import Requests

T = TypeVar("T")


class Tag(IntEnum):
    """The kinds of point-to-point message. Every tag from FIRST_EXCHANGE up belongs to an exchange."""

    OBJECT, FAILURE, CALL, ANSWER, WAITING, PROBE, STREAM, FIRST_EXCHANGE = range(8)


class Route(NamedTuple):
    """The rows of a buffer that go to one neighbouring rank in a step, and the rows that it fills."""

    rank: int
    sent: Array
    received: Array


class Communicator:
    """Every rank calls these in the same order. Rank 0 is the coordinator."""

    rank = 0
    size = 1
    allows_threads = False
    """Whether a thread of ours may communicate while the caller does."""
    is_awaited = True
    """False while the caller computes, so that waiting should leave it the core."""
    calls = 0
    call = ""

    @property
    def is_root(self) -> bool:
        return self.rank == 0

    def blocks(self, workers: int) -> Array:
        """Rank r holds the workers from blocks[r] up to blocks[r + 1]."""
        return even_blocks(workers, self.size)

    def share(self, workers: int) -> range:
        return range(*self.blocks(workers)[self.rank : self.rank + 2])

    def running(self) -> AbstractContextManager[None]:
        """Span a run. An exception that the ranks did not agree on ends the whole job."""
        return nullcontext()

    def watched(self, seconds: float, advice: str = "") -> AbstractContextManager[None]:
        """Within this, a rank that has waited `seconds` ends the job, with `advice` in its message."""
        return nullcontext()

    def on_each(self, task: Callable[[], T]) -> T:
        """Run a task on every rank. If it meets bad input on any, all raise the same `InputError`."""
        return task()

    def on_root(self, task: Callable[[], T]) -> T:
        """Run a task on the coordinator, and give every rank its result or its `InputError`."""
        return self.bcast(self.on_each(lambda: task() if self.is_root else cast(T, None)))

    def refuse(self, message: str) -> NoReturn:
        """Raise an `InputError` that every rank has found for itself."""
        raise InputError(message)

    def fail_together(self, error: BaseException, seconds: float) -> None:
        """Keep `error` from ending the job, if every rank calls this within some seconds."""

    def begin_call(self, label: str) -> None:
        """Say what this rank does next. If ranks wait long in one call under unlike labels, the job ends."""
        self.calls += 1
        self.call = label

    def require_same_call(self, label: str) -> None:
        """Wait for all ranks, and raise an `InputError` on each if their labels differ."""

    def bcast(self, value: T) -> T:
        """The coordinator's value. This and the next three take any object, and are not for the hot path."""
        return value

    def allgather(self, value: T) -> list[T]:
        """Every rank's value."""
        return [value]

    def scatter(self, values: Iterable[T]) -> T:
        """This rank's one of the coordinator's values, which are produced one at a time in rank order."""
        return next(iter(values))

    def gather(self, value: T) -> list[T]:
        """On the coordinator, every rank's value."""
        return [value]

    def alltoall(self, rows: Array, starts: Array, stops: Array) -> Array:
        """Send rank r the `rows[starts[r] : stops[r]]`, which may overlap, and return what arrives, in rank order."""
        return rows[starts[0] : stops[0]]

    def stream(self, values: Iterable[T]) -> Iterator[T]:
        """On the coordinator, all ranks' values as they come. No rank waits for another to take its next."""
        return iter(values)

    def send(self, value: object, rank: int) -> None:
        """Any object to another rank, which calls `receive`. Only those two take part."""
        raise NotImplementedError

    def receive(self, rank: int) -> Any:
        raise NotImplementedError

    def reduce_sum(self, values: Array) -> Array:
        """On the coordinator, the sum over ranks, in an order that MPI chooses."""
        return values

    def allreduce_sum(self, values: Array) -> None:
        """Overwrite `values` with their sum over all ranks."""

    def bcast_array(self, values: Array) -> None:
        """Overwrite `values` with the coordinator's."""

    def start_max(self, values: Array) -> Callable[[], Array]:
        """Start taking the maximum over ranks, without blocking. Call the result to collect it."""
        return lambda: values

    def init_exchanges(self, exchanges: list[tuple[Array, list[Route]]], size: int, label: str = "") -> "Requests":
        """Persistent requests for some exchanges, each of the first `size` numbers of a buffer's rows along its routes.

        Their messages match only those with the same `label`.
        """
        from .requests import Requests

        return Requests(np.zeros(len(exchanges), np.int32))

    def start_transfers(self, label: str, sent: Array, receivers: list[int], rows: Array, senders: list[int]) -> Any:
        """Start sending one array to some ranks, and receiving a row from each of some, under that label."""

    def wait_for_transfers(self, transfers: Any) -> None:
        """For what `start_transfers` returned."""

    def init_allreduce(self, values: Array) -> "Requests":
        """Persistent requests for one exchange, which replaces `values` with their sum over all ranks."""
        return self.init_exchanges([(values, [])], 0)
