"""Several ranks, over an MPI communicator.

A blocking MPI call has no deadline, and it spins, which starves the ranks that share a core with the
caller. So whatever may have to wait is started without blocking and then awaited by `wait`.
"""

import ctypes
import os
import pickle
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import TYPE_CHECKING, Any, NoReturn, cast

import numpy as np
from mpi4py import MPI
from mpi4py.util import dtlib, pkl5

from ..arrays import Array
from ..errors import InputError
from . import tags
from .base import Network, Route, T
from .departures import watch_next_rank
from .failure import abort, end_job
from .shared_memory import list_segments_for_parent
from .watch import Watch

if TYPE_CHECKING:
    from .links import Links

# How long a wait polls before it starts to sleep, which would slow a large message that is on its way.
_FOR_A_RANK, _FOR_A_TRANSFER = 0.02, 1.0
_LONGEST_MESSAGE = 1 << 30  # MPI counts in 32 bits


class MpiNetwork(Network):
    def __init__(self, comm: MPI.Intracomm) -> None:
        self.rank, self.size = comm.rank, comm.size
        self._callers_comm = comm
        self._agreed_error: InputError | None = None
        self._watch: Watch | None = None
        self._cleanup = ExitStack()

    @contextmanager
    def running(self) -> Iterator[None]:
        self.comm, duplicated = self._callers_comm.Idup()  # our messages never meet the caller's
        departure = watch_next_rank(self._callers_comm)

        def all_have_come() -> bool:
            if duplicated.Test():
                return True
            if message := departure():
                abort(1, f"error: {message}\n")
            return False

        self._until(all_have_come, _FOR_A_RANK)
        list_segments_for_parent()
        self._cleanup.callback(self.comm.Free)
        self.comm.Set_errhandler(MPI.ERRORS_ARE_FATAL)  # compiled code reads no return codes
        with self._cleanup:
            try:
                yield
            except BaseException as error:
                if error is not self._agreed_error:
                    end_job(self.comm, error)
                raise

    @contextmanager
    def watched(self, seconds: float, advice: str = "") -> Iterator[None]:
        self._watch = Watch(self.comm, self.exchange(MPI.Get_processor_name()), seconds, advice)
        try:
            yield
        finally:
            self._watch = None

    def wait(self, requests: Sequence[MPI.Request], patience: float = _FOR_A_RANK) -> None:
        # One by one, because MPICH's Testall reports a finished persistent collective as failed.
        self._until(lambda: all(request.Test() for request in requests), patience)

    def on_each(self, task: Callable[[], T]) -> T:
        complaint = None
        try:
            result = task()
        except InputError as error:
            complaint = str(error)
        for theirs in self.exchange(complaint):
            if theirs is not None:
                self.refuse(theirs)
        return result

    def refuse(self, message: str) -> NoReturn:
        self._agreed_error = InputError(message)
        raise self._agreed_error

    def announce(self, value: T) -> T:
        arrays: list[pickle.PickleBuffer] = []  # sent from where they lie
        outline = pickle.dumps(value if self.coordinates else None, 5, buffer_callback=arrays.append)
        outline, sizes = self.exchange((outline, [array.raw().nbytes for array in arrays]))[0]
        buffers = [array.raw() for array in arrays] if self.coordinates else [np.empty(n, np.uint8).data for n in sizes]
        for view in buffers:
            for start in range(0, len(view), _LONGEST_MESSAGE):
                self.wait([self.comm.Ibcast(view[start : start + _LONGEST_MESSAGE])], _FOR_A_TRANSFER)
        return value if self.coordinates else cast(T, pickle.loads(outline, buffers=buffers))

    def exchange(self, value: T) -> list[T]:
        own, sizes = pickle.dumps(value), np.empty(self.size, np.int64)
        size = np.array([len(own)])
        self.wait([self.comm.Iallgather(size, sizes)])
        everyones = np.empty(sizes.sum(), np.uint8)
        self.wait([self.comm.Iallgatherv([own, MPI.BYTE], [everyones, sizes.tolist(), MPI.BYTE])], _FOR_A_TRANSFER)
        return [pickle.loads(each.data) for each in np.split(everyones, np.cumsum(sizes)[:-1])]

    def deal(self, values: Iterable[T]) -> T:
        if not self.coordinates:
            return cast(T, self._receive(0))
        remaining = iter(values)
        own = next(remaining)
        for rank, value in enumerate(remaining, start=1):
            self._send(value, rank)
        return own

    def collect(self, value: T) -> list[T]:
        if self.coordinates:
            return [value, *map(self._receive, range(1, self.size))]
        self._send(value, 0)
        return []

    def stream(self, values: Iterable[T]) -> Iterator[T]:
        if not self.coordinates:
            sends = [self.comm.isend([value], 0, tags.STREAM) for value in values]
            self.wait([*sends, self.comm.isend([], 0, tags.STREAM)])
            return
        sending = self.size - 1

        def arrived() -> Iterator[T]:
            nonlocal sending
            while message := self.comm.improbe(MPI.ANY_SOURCE, tags.STREAM):
                sending -= not (parcel := message.recv())
                yield from parcel

        for value in values:
            yield value
            yield from arrived()
        while sending:
            self._until(lambda: self.comm.Iprobe(MPI.ANY_SOURCE, tags.STREAM), _FOR_A_RANK)
            yield from arrived()

    def gather(self, rows: Array, counts: Sequence[int]) -> Array:
        width = rows.shape[1]
        everyones = np.empty((sum(counts) if self.coordinates else 0, width), rows.dtype)
        own, sizes = np.ascontiguousarray(rows), [count * width for count in counts]
        self.wait([self.comm.Igatherv(own, (everyones, sizes) if self.coordinates else None)])
        return everyones

    def total(self, values: Array) -> Array:
        self.wait([self.comm.Ireduce(*((MPI.IN_PLACE, values) if self.coordinates else (values, None)))])
        return values

    def broadcast(self, values: Array) -> None:
        self.wait([self.comm.Ibcast(values)])

    def vote(self, values: Array) -> Callable[[], Array]:
        request = self.comm.Iallreduce(MPI.IN_PLACE, values, MPI.MAX)

        def collect() -> Array:
            self.wait([request])
            return values

        return collect

    def link(self, exchanges: list[tuple[Array, list[Route]]], size: int) -> "Links":
        number = dtlib.from_numpy_dtype(exchanges[0][0].dtype)
        self._cleanup.callback(number.Free)

        def rows_of(buffer: Array, rows: Array) -> tuple[Array, int, MPI.Datatype]:
            """One message of several rows, which MPI takes from where they lie."""
            layout = number.Create_hindexed_block(size, (rows * buffer.strides[0]).tolist()).Commit()
            self._cleanup.callback(layout.Free)
            return buffer, 1, layout

        def requests_for(buffer: Array, routes: list[Route]) -> list[MPI.Prequest]:
            sends = [(self.comm.Send_init, route.sent, route.rank) for route in routes]
            receives = [(self.comm.Recv_init, route.received, route.rank) for route in routes]
            return [make(rows_of(buffer, rows), rank, tags.STEP) for make, rows, rank in sends + receives if len(rows)]

        return self._links([requests_for(*exchange) for exchange in exchanges])

    def link_all(self, values: Array) -> "Links":
        try:
            return self._links([[self.comm.Allreduce_init(MPI.IN_PLACE, values)]])
        except NotImplementedError:  # before MPI 4: an exchange with nobody, whose start does the work
            add_up = self._callback(lambda _: self.wait([self.comm.Iallreduce(MPI.IN_PLACE, values)], _FOR_A_TRANSFER))
            return self._links([[self.comm.Send_init(b"", MPI.PROC_NULL)]])._replace(mpi_startall=add_up)

    def _links(self, requests: list[list[MPI.Prequest]]) -> "Links":
        from .links import Links

        for request in chain(*requests):
            self._cleanup.callback(request.Free)
        counts = np.array([len(each) for each in requests], np.int32)
        handles = np.zeros((len(counts), counts.max()), np.uintp)
        handles[np.arange(counts.max()) < counts[:, None]] = [request.handle for request in chain(*requests)]
        handles = handles.astype(f"i{MPI._sizeof(MPI.Request)}")  # an int in MPICH, a pointer in Open MPI
        return Links(
            counts=counts,
            handles=handles[..., None].view(np.uint8),
            status=np.zeros(MPI._sizeof(MPI.Status), np.uint8),
            arrived=np.zeros(1, np.int32),
            mpi_startall=address_of("MPI_Startall"),
            mpi_test=address_of("MPI_Test"),
            linger=self._callback(lambda exchange: self.wait(requests[exchange], _FOR_A_TRANSFER)),
        )

    def _callback(self, task: Callable[[int], None]) -> int:
        """An address at which compiled code can call the task."""

        def guarded(number: int) -> None:
            try:
                task(number)
            except BaseException as error:  # which could not pass through the compiled caller
                end_job(self.comm, error)

        function = ctypes.CFUNCTYPE(None, ctypes.c_int)(guarded)
        self._cleanup.callback(lambda: function)  # keeps it alive
        return ctypes.cast(function, ctypes.c_void_p).value or 0

    def _send(self, value: object, rank: int) -> None:
        pkl5.Intracomm(self.comm).send(value, rank, tags.OBJECT)  # no copies of arrays, and no 2 GB limit

    def _receive(self, rank: int) -> Any:
        self._until(lambda: self.comm.Iprobe(rank, tags.OBJECT), _FOR_A_RANK)
        return pkl5.Intracomm(self.comm).recv(source=rank, tag=tags.OBJECT)

    def _until(self, done: Callable[[], bool], patience: float) -> None:
        waited, then = 0.0, time.perf_counter()
        while not done():
            now = time.perf_counter()
            waited, then = waited + min(now - then, 0.5), now  # a job that was suspended has not been waiting
            if self._watch and waited > _FOR_A_RANK:
                self._watch.look(waited)
            if waited < patience:
                os.sched_yield()
            else:
                time.sleep(2e-4)


def address_of(function: str) -> int:
    """Where a function lies in the MPI library that mpi4py loaded."""
    return ctypes.cast(ctypes.CDLL(MPI.__file__)[function], ctypes.c_void_p).value or 0
