"""Several ranks, over an MPI communicator.

Blocking MPI calls spin, which starves the ranks that share a core with the caller. So whatever
may have to wait is started without blocking and then awaited by `_wait`.
"""

import ctypes
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, NoReturn, cast

import numpy as np
from mpi4py import MPI
from mpi4py.util import dtlib, pkl5

from ..arrays import Array
from ..errors import InputError
from .base import Network, Route, T
from .failure import end_job

if TYPE_CHECKING:
    from .links import Links

_STEP_TAG, _DEAL_TAG, _FAILURE_TAG = range(3)


class MpiNetwork(Network):
    def __init__(self, comm: MPI.Intracomm) -> None:
        self.rank, self.size = comm.rank, comm.size
        self._callers_comm = comm
        self._agreed_error: InputError | None = None
        self._cleanup = ExitStack()

    @contextmanager
    def running(self) -> Iterator[None]:
        self._comm, duplicated = self._callers_comm.Idup()  # our messages never meet the caller's
        _wait(duplicated)
        self._cleanup.callback(self._comm.Free)
        self._comm.Set_errhandler(MPI.ERRORS_ARE_FATAL)  # compiled code reads no return codes
        self._objects = pkl5.Intracomm(self._comm)  # no copies of arrays, and no 2 GB limit
        with self._cleanup:
            try:
                yield
            except BaseException as error:
                if error is not self._agreed_error:
                    end_job(self._comm, _FAILURE_TAG, error)
                raise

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
        _wait(self._comm.Ibarrier())
        received = self._objects.bcast(value)
        return value if self.coordinates else cast(T, received)

    def exchange(self, value: T) -> list[T]:
        _wait(self._comm.Ibarrier())
        return self._comm.allgather(value)

    def deal(self, values: Iterable[T]) -> T:
        if not self.coordinates:
            _until(lambda: self._comm.Iprobe(0, _DEAL_TAG))
            return cast(T, self._objects.recv(source=0, tag=_DEAL_TAG))
        remaining = iter(values)
        own = next(remaining)
        for rank, value in enumerate(remaining, start=1):
            self._objects.send(value, rank, _DEAL_TAG)
        return own

    def gather(self, rows: Array, counts: Sequence[int]) -> Array:
        width = rows.shape[1]
        everyones = np.empty((sum(counts) if self.coordinates else 0, width), rows.dtype)
        own, sizes = np.ascontiguousarray(rows), [count * width for count in counts]
        _wait(self._comm.Igatherv(own, (everyones, sizes) if self.coordinates else None))
        return everyones

    def broadcast(self, values: Array) -> None:
        _wait(self._comm.Ibcast(values))

    def vote(self, values: Array) -> Callable[[], Array]:
        request = self._comm.Iallreduce(MPI.IN_PLACE, values, MPI.MAX)

        def collect() -> Array:
            _wait(request)
            return values

        return collect

    def link(self, buffers: Array, size: int, routes: list[Route]) -> "Links":
        from .links import Links

        number = dtlib.from_numpy_dtype(buffers.dtype)
        self._cleanup.callback(number.Free)

        def rows_of(buffer: Array, rows: Array) -> tuple[Array, int, MPI.Datatype]:
            """One message of several rows, which MPI takes from where they lie."""
            layout = number.Create_hindexed_block(size, (rows * buffer.strides[0]).tolist()).Commit()
            self._cleanup.callback(layout.Free)
            return buffer, 1, layout

        def requests(buffer: Array) -> list[MPI.Prequest]:
            comm = self._comm
            sends = [comm.Send_init(rows_of(buffer, to.sent), to.rank, _STEP_TAG) for to in routes]
            return sends + [comm.Recv_init(rows_of(buffer, by.received), by.rank, _STEP_TAG) for by in routes]

        handles = np.array([[each.handle for each in requests(buffer)] for buffer in buffers], np.uintp)
        handles = handles.astype(f"i{MPI._sizeof(MPI.Request)}")  # an int in MPICH, a pointer in Open MPI
        self._cleanup.callback(_free, handles)
        statuses = np.zeros(handles.shape[1] * MPI._sizeof(MPI.Status), np.uint8)
        return Links(
            requests=handles.shape[1],
            handles=handles.view(np.uint8),
            statuses=statuses,
            arrived=np.zeros(1, np.int32),
            mpi_startall=address_of("MPI_Startall"),
            mpi_testall=address_of("MPI_Testall"),
        )


def address_of(function: str) -> int:
    """Where a function lies in the MPI library that mpi4py loaded."""
    return ctypes.cast(ctypes.CDLL(MPI.__file__)[function], ctypes.c_void_p).value or 0


def _free(handles: Array) -> None:
    for handle in handles.astype(np.uintp).flat:
        MPI.Prequest.fromhandle(int(handle)).Free()


def _wait(request: MPI.Request) -> None:
    _until(request.Test)


def _until(done: Callable[[], bool]) -> None:
    patience_ends = time.perf_counter() + 0.02
    while not done():
        if time.perf_counter() < patience_ends:
            os.sched_yield()
        else:
            time.sleep(2e-4)
