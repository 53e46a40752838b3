"""Several ranks, over an MPI communicator.

A blocking MPI call has no deadline, and it spins, which starves the ranks that share a core with the
caller. So whatever may have to wait is started without blocking and then awaited by `wait`.
"""

import ctypes
import math
import os
import pickle
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, Any, NoReturn, cast

import numpy as np
from mpi4py import MPI
from mpi4py.util import dtlib

from ..arrays import Array
from ..errors import InputError
from .communicator import Communicator, Route, T, Tag
from .departures import publish_exit, watch_next_rank
from .failure import abort, end_job
from .shared_memory import list_segments_for_parent
from .watch import Watch, unlike_calls

if TYPE_CHECKING:
    from .requests import Requests

# How long a wait polls before it starts to sleep, which would slow a large message that is on its way.
_FOR_A_RANK = 0.02
_FOR_A_TRANSFER = 1.0
_FOR_A_BYTE = 1e-8
_QUICK_POLLS = 50
_LONGEST_MESSAGE = 1 << 30  # in bytes; before MPI 4, counts have 32 bits
_LONGEST_COPY = 1 << 13  # a longer array in an object is sent from where it lies


class MpiCommunicator(Communicator):
    def __init__(self, comm: MPI.Intracomm) -> None:
        self.rank, self.size = comm.rank, comm.size
        self.allows_threads = MPI.Query_thread() == MPI.THREAD_MULTIPLE
        self._callers_comm = comm
        self._agreed_error: BaseException | None = None
        self._watch: Watch | None = None
        self._cleanup = ExitStack()

    @contextmanager
    def running(self) -> Iterator[None]:
        self.mpi, duplicated = self._callers_comm.Idup()  # our messages never meet the caller's
        departure = watch_next_rank(self._callers_comm)

        def all_have_joined() -> bool:
            if duplicated.Test():
                return True
            if message := departure(1):
                abort(1, f"error: {message}\n")
            return False

        self._until(all_have_joined, _FOR_A_RANK)
        list_segments_for_parent()
        self._cleanup.callback(self.mpi.Free)
        self.mpi.Set_errhandler(MPI.ERRORS_ARE_FATAL)  # compiled code reads no return codes
        with self._cleanup:
            try:
                yield
            except BaseException as error:
                if error is not self._agreed_error:
                    end_job(self.mpi, error)
                raise

    @contextmanager
    def watched(self, seconds: float, advice: str = "") -> Iterator[None]:
        hosts, times = zip(*self.allgather((MPI.Get_processor_name(), time.time_ns())), strict=True)
        began = times[0]
        self._watch = Watch(self.mpi, hosts, seconds, advice, began, watch_next_rank(self.mpi, began))
        try:
            yield
        finally:
            if not threading.main_thread().is_alive():  # the program ends with a Gossip still open
                publish_exit(began, self.calls)
            self._watch = None

    def wait(self, requests: Sequence[MPI.Request], patience: float = _FOR_A_RANK) -> None:
        # One by one, because MPICH's Testall reports a finished persistent collective as failed.
        self._until(lambda: all(request.Test() for request in requests), patience)

    def on_each(self, task: Callable[[], T]) -> T:
        message = None
        try:
            result = task()
        except InputError as error:
            message = str(error)
        for theirs in self.allgather(message):
            if theirs is not None:
                self.refuse(theirs)
        return result

    def refuse(self, message: str) -> NoReturn:
        self._agreed_error = InputError(message)
        raise self._agreed_error

    def fail_together(self, error: BaseException, seconds: float) -> None:
        request, are_same = self._compare("fails")
        deadline = time.monotonic() + seconds
        while not (has_finished := request.Test()) and time.monotonic() < deadline:
            time.sleep(0.01)
        self._agreed_error = error if has_finished and are_same() else None

    def require_same_call(self, label: str) -> None:
        self.begin_call(label)
        request, are_same = self._compare(label)
        self.wait([request])
        if not are_same():
            labels = self.allgather(label)
            other = next(rank for rank, theirs in enumerate(labels) if theirs != labels[0])
            self.refuse(unlike_calls({0: labels[0], other: labels[other]}))

    def _compare(self, label: str) -> tuple[MPI.Request, Callable[[], bool]]:
        digest = zlib.crc32(label.encode())
        extremes = np.array([digest, -digest])  # one MAX finds both the largest and the smallest
        return self.mpi.Iallreduce(MPI.IN_PLACE, extremes, MPI.MAX), lambda: bool(extremes[0] == -extremes[1])

    def bcast(self, value: T) -> T:
        return self._bcast_from(0, value)

    def allgather(self, value: T) -> list[T]:
        own = pickle.dumps(value)
        size, sizes = np.array([len(own)]), np.empty(self.size, np.int64)
        self.wait([self.mpi.Iallgather(size, sizes)])
        if sizes.sum() > _LONGEST_MESSAGE:
            return [pickle.loads(self._bcast_from(rank, own)) for rank in range(self.size)]
        gathered = np.empty(sizes.sum(), np.uint8)
        self.wait([self.mpi.Iallgatherv([own, MPI.BYTE], [gathered, sizes.tolist(), MPI.BYTE])], _FOR_A_TRANSFER)
        return [pickle.loads(each.data) for each in np.split(gathered, np.cumsum(sizes)[:-1])]

    def scatter(self, values: Iterable[T]) -> T:
        if not self.is_root:
            return cast(T, self.receive(0))
        remaining = iter(values)
        own = next(remaining)
        for rank, value in enumerate(remaining, start=1):
            self.send(value, rank)
        return own

    def gather(self, value: T) -> list[T]:
        if self.is_root:
            return [value, *map(self.receive, range(1, self.size))]
        self.send(value, 0)
        return []

    def alltoall(self, rows: Array, starts: Array, stops: Array) -> Array:
        counts, arriving = np.asarray(stops - starts, np.int64), np.empty(self.size, np.int64)
        self.wait([self.mpi.Ialltoall(counts, arriving)])
        sent, received = np.ascontiguousarray(rows), np.empty((arriving.sum(), *rows.shape[1:]), rows.dtype)
        row = MPI.BYTE.Create_contiguous(rows.itemsize * math.prod(rows.shape[1:])).Commit()  # so counts stay small
        outgoing, incoming = [sent, (counts.tolist(), starts.tolist()), row], [received, arriving.tolist(), row]
        self.wait([self.mpi.Ialltoallv(outgoing, incoming)], _FOR_A_TRANSFER)
        row.Free()
        return received

    def stream(self, values: Iterable[T]) -> Iterator[T]:
        if not self.is_root:
            sends = [self.mpi.isend([value], 0, Tag.STREAM) for value in values]
            self.wait([*sends, self.mpi.isend([], 0, Tag.STREAM)])
            return
        sending = self.size - 1

        def arrived() -> Iterator[T]:
            nonlocal sending
            while message := self.mpi.improbe(MPI.ANY_SOURCE, Tag.STREAM):
                received = message.recv()
                if not received:  # an empty list is a rank's last message
                    sending -= 1
                yield from received

        for value in values:
            yield value
            yield from arrived()
        while sending:
            self._until(lambda: self.mpi.Iprobe(MPI.ANY_SOURCE, Tag.STREAM), _FOR_A_RANK)
            yield from arrived()

    def send(self, value: object, rank: int) -> None:
        self._send_object(value, lambda piece: self.mpi.Isend(piece, rank, Tag.OBJECT))

    def receive(self, rank: int) -> Any:
        return self._receive_object(lambda piece: self.mpi.Irecv(piece, rank, Tag.OBJECT))

    def reduce_sum(self, values: Array) -> Array:
        def start(piece: Array) -> MPI.Request:
            return self.mpi.Ireduce(MPI.IN_PLACE, piece) if self.is_root else self.mpi.Ireduce(piece, None)

        self._transfer([values], start, _FOR_A_RANK)
        return values

    def allreduce_sum(self, values: Array) -> None:
        self._transfer([values], lambda piece: self.mpi.Iallreduce(MPI.IN_PLACE, piece), _FOR_A_TRANSFER)

    def bcast_array(self, values: Array) -> None:
        self._transfer([values], self.mpi.Ibcast, _FOR_A_RANK)

    def start_max(self, values: Array) -> Callable[[], Array]:
        request = self.mpi.Iallreduce(MPI.IN_PLACE, values, MPI.MAX)

        def collect() -> Array:
            self.wait([request])
            return values

        return collect

    def init_exchanges(self, exchanges: list[tuple[Array, list[Route]]], size: int, label: str = "") -> "Requests":
        element = dtlib.from_numpy_dtype(exchanges[0][0].dtype)
        self._cleanup.callback(element.Free)

        def message(buffer: Array, rows: Array, first: int, count: int) -> tuple[Array, int, MPI.Datatype]:
            """Some columns of several rows, which MPI takes from where they lie."""
            if len(rows) == 1:
                return buffer[rows[0], first:], count, element
            places = rows * buffer.strides[0] + first * buffer.itemsize
            row_type = element.Create_hindexed_block(count, places.tolist()).Commit()
            self._cleanup.callback(row_type.Free)
            return buffer, 1, row_type

        def requests_for(buffer: Array, routes: list[Route]) -> list[MPI.Prequest]:
            sends = [(self.mpi.Send_init, route.sent, route.rank) for route in routes if len(route.sent)]
            receives = [(self.mpi.Recv_init, route.received, route.rank) for route in routes if len(route.received)]
            requests = []
            for make, rows, rank in sends + receives:
                columns = max(1, _LONGEST_MESSAGE // (len(rows) * buffer.itemsize))
                for first in range(0, size, columns):
                    tag = _tag_of(f"{label} from {first}")  # MPI may start the pieces in any order
                    requests.append(make(message(buffer, rows, first, min(columns, size - first)), rank, tag))
            return requests

        return self._for_compiled_code([requests_for(*exchange) for exchange in exchanges])

    def start_transfers(self, label: str, sent: Array, receivers: list[int], rows: Array, senders: list[int]) -> Any:
        tag = _tag_of(label)
        receives = [self.mpi.Irecv(rows[number], rank, tag) for number, rank in enumerate(senders)]
        return receives + [self.mpi.Isend(sent, rank, tag) for rank in receivers]

    def wait_for_transfers(self, transfers: Any) -> None:
        for _ in range(_QUICK_POLLS):
            if MPI.Request.Testall(transfers):
                return
        self.wait(transfers, _FOR_A_TRANSFER)

    def init_allreduce(self, values: Array) -> "Requests":
        try:
            return self._for_compiled_code(
                [[self.mpi.Allreduce_init(MPI.IN_PLACE, piece) for piece in _pieces(values)]]
            )
        except NotImplementedError:  # before MPI 4: an exchange with nobody, whose start does the work
            add_up = self._callback(lambda _: self.allreduce_sum(values))
            return self._for_compiled_code([[self.mpi.Send_init(b"", MPI.PROC_NULL)]])._replace(mpi_startall=add_up)

    def _for_compiled_code(self, requests: list[list[MPI.Prequest]]) -> "Requests":
        from .requests import Requests

        for request in chain(*requests):
            self._cleanup.callback(request.Free)
        counts = np.array([len(each) for each in requests], np.int32)
        handles = np.zeros((len(counts), counts.max()), np.uintp)
        handles[np.arange(counts.max()) < counts[:, None]] = [request.handle for request in chain(*requests)]
        handles = handles.astype(f"i{MPI._sizeof(MPI.Request)}")  # an int in MPICH, a pointer in Open MPI
        return Requests(
            counts=counts,
            handles=handles[..., None].view(np.uint8),
            status=np.zeros(MPI._sizeof(MPI.Status), np.uint8),
            arrived=np.zeros(1, np.int32),
            mpi_startall=address_of("MPI_Startall"),
            mpi_test=address_of("MPI_Test"),
            long_wait=self._callback(lambda exchange: self.wait(requests[exchange], _FOR_A_TRANSFER)),
        )

    def _callback(self, task: Callable[[int], None]) -> int:
        """An address at which compiled code can call the task."""

        def guarded(number: int) -> None:
            try:
                task(number)
            except BaseException as error:  # which could not pass through the compiled caller
                end_job(self.mpi, error)

        function = ctypes.CFUNCTYPE(None, ctypes.c_int)(guarded)
        self._cleanup.callback(lambda: function)  # keeps it alive
        return ctypes.cast(function, ctypes.c_void_p).value or 0

    def _bcast_from(self, root: int, value: T) -> T:
        def start(piece: Array) -> MPI.Request:
            return self.mpi.Ibcast(piece, root)

        if self.rank != root:
            return cast(T, self._receive_object(start))
        self._send_object(value, start)
        return value

    def _send_object(self, value: object, start: Callable[[Array], MPI.Request]) -> None:
        """As its pickle's length and the number of its long arrays; the pickle and their lengths; and those arrays."""
        arrays: list[Array] = []

        def is_copied(buffer: pickle.PickleBuffer) -> bool:
            if (view := buffer.raw()).nbytes <= _LONGEST_COPY:
                return True
            arrays.append(np.frombuffer(view, np.uint8))
            return False

        pickled = np.frombuffer(pickle.dumps(value, 5, buffer_callback=is_copied), np.uint8)
        counts, lengths = np.array([len(pickled), len(arrays)]), np.array([len(each) for each in arrays], np.int64)
        self._transfer([counts, pickled, lengths, *arrays], start, _FOR_A_TRANSFER)

    def _receive_object(self, start: Callable[[Array], MPI.Request]) -> Any:
        self._transfer([counts := np.empty(2, np.int64)], start, _FOR_A_RANK)
        pickled, lengths = np.empty(counts[0], np.uint8), np.empty(counts[1], np.int64)
        self._transfer([pickled, lengths], start, _FOR_A_TRANSFER)
        arrays = [np.empty(length, np.uint8) for length in lengths.tolist()]
        self._transfer(arrays, start, _FOR_A_TRANSFER)
        return pickle.loads(pickled.data, buffers=arrays)

    def _transfer(self, arrays: Sequence[Array], start: Callable[[Array], MPI.Request], patience: float) -> None:
        for array in arrays:
            for piece in _pieces(array):
                self.wait([start(piece)], patience + piece.nbytes * _FOR_A_BYTE)

    def _until(self, done: Callable[[], bool], patience: float) -> None:
        waited, then = 0.0, time.perf_counter()
        while not done():
            now = time.perf_counter()
            waited += min(now - then, 0.5)  # a job that was suspended has not been waiting
            then = now
            if self._watch and waited > _FOR_A_RANK:
                self._watch.poll(waited, self.calls, self.call)
            if waited < patience and self.is_awaited:
                os.sched_yield()
            else:
                time.sleep(2e-4)


def _pieces(values: Array) -> list[Array]:
    """Views of a contiguous array, each short enough for one message."""
    flat, count = values.ravel(), _LONGEST_MESSAGE // values.itemsize
    return [flat[start : start + count] for start in range(0, len(flat), count)]


@cache
def _tag_of(label: str) -> int:
    largest = cast(int, MPI.COMM_WORLD.Get_attr(MPI.TAG_UB))
    return Tag.FIRST_EXCHANGE + zlib.crc32(label.encode()) % (largest - Tag.FIRST_EXCHANGE)


def address_of(function: str) -> int:
    """Where a function lies in the MPI library that mpi4py loaded."""
    return ctypes.cast(ctypes.CDLL(MPI.__file__)[function], ctypes.c_void_p).value or 0
