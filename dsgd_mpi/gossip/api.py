"""`Gossip`: the exchange by itself, with one worker on each rank."""

import weakref
from concurrent import futures
from contextlib import ExitStack
from types import TracebackType
from typing import Any, Self

import numpy as np

from ..arrays import Array
from ..comm.communicator import Communicator
from ..comm.connect import connect
from ..errors import InputError, counted
from ..options import Options
from ..topology import Topology, make_topology
from ..topology.weights import balanced
from .mixer import Channel, Mixer
from .streaming import Stream

_STREAM_FROM_BYTES = 1 << 15
_SECONDS_TO_FAIL_TOGETHER = 2.0


class Gossip:
    """Neighbour averaging of float arrays, with one worker on each MPI rank.

    A round replaces rank i's array x_i with

        sum_j W_ij x_j

    where W is the topology's mixing matrix. The mean over the ranks is kept, and repeated rounds converge to it.
    Every rank must make the same calls in the same order, on arrays of the same shape and type.

    Args:
        topology: Any that `train` takes: a family's name, a file, a networkx graph or a matrix.
        comm: An mpi4py communicator. By default, all ranks that the launcher started; without one, a single rank.
        weights: How a graph becomes a matrix: `metropolis`, `max-degree` or `optimal`.
        compress: `top-k:F` or `quantize:B`. What a round leaves out is sent later, so give each array that you
            follow a shape, or a `Gossip`, of its own.
        consensus_step: With `compress`, how far a round moves towards the neighbours.
        seed: Draws random graphs.
        stall_seconds: A rank that has waited this long for another ends the job.

    Attributes:
        rank, size: This process's number, and how many there are.
        topology: The `Topology`, whose `rounds` are the matrices in use.
        rounds: How many rounds have been started.

    Raises:
        InputError: On every rank, if an argument is bad or differs between ranks.

    Example:
        >>> with Gossip("ring") as gossip:
        ...     gossip.average([1.0, 2.0])
        array([1., 2.])

    References:
        Xiao and Boyd, "Fast linear iterations for distributed averaging", 2004.
    """

    def __init__(
        self,
        topology: Any = "ring",
        *,
        comm: Any = None,
        weights: str = "metropolis",
        compress: str | None = None,
        consensus_step: float | None = None,
        seed: int = 0,
        stall_seconds: float = Options.stall_seconds,
    ) -> None:
        self._comm = ranks = connect(comm, with_threads=True)
        self.rank, self.size, self.rounds = ranks.rank, ranks.size, 0
        given = {"weights": weights, "compress": compress, "consensus_step": consensus_step, "seed": seed}
        with ExitStack() as stack:
            stack.enter_context(ranks.running())
            options = ranks.on_each(lambda: Options.of(**given, stall_seconds=stall_seconds))
            stack.enter_context(ranks.watched(options.stall_seconds))
            self.topology = _agreed_topology(topology, options, ranks)
            self._mixer = ranks.on_each(lambda: Mixer.of(options, self.topology, ranks))
            self._session = stack.pop_all()
        self._channels: dict[tuple[Any, ...], Channel | Stream] = {}
        self._background = futures.ThreadPoolExecutor(1)
        self._started: Pending | None = None
        self._release = weakref.finalize(self, self._session.close)

    def average(self, x: Any) -> Array:
        """One round of neighbour averaging. Returns a new array of x's shape and type; whole numbers become floats."""
        if self._started:
            self._finish_started()
        x = np.asarray(x)
        if channel := self._channels.get((x.shape, x.dtype)):  # the usual case, in which a microsecond counts
            out = np.empty(x.shape, x.dtype)
            channel.average(self.rounds, x, out)
            self.rounds += 1
            return out
        return self._begin(x, in_background=False).wait()

    def start(self, x: Any) -> "Pending":
        """Start a round that travels while you compute. It takes a copy, so you may change x at once."""
        self._started = self._begin(np.asarray(x), in_background=self._comm.allows_threads)
        return self._started

    def mean(self, x: Any) -> Array:
        """The mean of x over all ranks, by an all-reduce, and never compressed."""
        self._finish_started()
        values, dtype = self._copied(np.asarray(x))
        self._comm.require_same_call(f"takes the mean of {_described(values)}")
        self._comm.allreduce_sum(values)
        values /= self.size
        return values.astype(dtype, copy=False)

    def close(self) -> None:
        """Wait for all ranks, and free what MPI holds. Leaving a `with` block does this."""
        self.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        """An exception goes on its way if every rank has one. Otherwise it ends the job. `sys.exit(0)` is none."""
        if not self._release.detach():
            return
        self._channels.clear()
        self._background.shutdown(wait=False)
        if error is None or (isinstance(error, SystemExit) and error.code in (None, 0)):
            with self._session:
                self._finish_started()
                self._comm.require_same_call("closes the Gossip")
            return
        if not self._started or self._started.finishes_within(_SECONDS_TO_FAIL_TOGETHER):
            self._comm.fail_together(error, _SECONDS_TO_FAIL_TOGETHER)
        self._session.__exit__(kind, error, trace)

    def _begin(self, x: Array, in_background: bool) -> "Pending":
        values, dtype = self._copied(x)
        step = self.rounds
        self.rounds += 1
        if self.size == 1:
            return Pending(self, values, dtype, None)
        channel, out, future = self._channel_for(values), np.empty_like(values), None
        if in_background:
            self._comm.is_awaited = False
            future = self._background.submit(channel.average, step, values, out)
        else:
            channel.average(step, values, out)
        return Pending(self, out, dtype, future)

    def _finish_started(self) -> None:
        if self._started:
            self._started.wait()
        self._started = None

    def _copied(self, x: Array) -> tuple[Array, np.dtype[Any]]:
        """x in a type that the kernels take, and the type of the result."""
        if not self._release.alive:
            raise InputError("this Gossip is closed")
        if x.dtype.kind not in "biuf" or x.itemsize > 8:
            raise InputError(f"Gossip averages real numbers of up to 64 bits, not {x.dtype}")
        dtype = np.dtype(x.dtype.type if x.dtype.kind == "f" else float)
        return np.array(x, np.promote_types(dtype, np.float32), order="C"), dtype

    def _channel_for(self, x: Array) -> Channel | Stream:
        if (key := (x.shape, x.dtype)) not in self._channels:
            kind = Stream if x.nbytes >= _STREAM_FROM_BYTES and not self._mixer.compress else Channel
            self._channels[key] = kind(self._mixer, f"averages {_described(x)}", x.size, x.dtype.name)
        return self._channels[key]


class Pending:
    """A round that `Gossip.start` has begun."""

    def __init__(
        self, gossip: Gossip, values: Array, dtype: np.dtype[Any], future: futures.Future[None] | None
    ) -> None:
        self._gossip, self._values, self._dtype, self._future = gossip, values, dtype, future

    def wait(self) -> Array:
        """The average, as `Gossip.average` would have returned it."""
        if self._future:
            comm = self._gossip._comm
            comm.is_awaited = True
            self._future.result()
            comm.is_awaited = self._gossip._started in (None, self) or self._gossip._started.finishes_within(0)
        return self._values.astype(self._dtype, copy=False)

    def finishes_within(self, seconds: float) -> bool:
        return not self._future or not futures.wait([self._future], seconds).not_done


def _agreed_topology(spec: Any, options: Options, comm: Communicator) -> Topology:
    """Rank 0's, if all ranks describe the same one and will use it alike."""
    own = comm.on_each(lambda: make_topology(spec, weights=options.weights, seed=options.seed, default=comm.size))
    first, first_options = comm.bcast((own, options))

    def require_same() -> None:
        for name in ("seed", "compress", "consensus_step"):
            if (theirs := getattr(first_options, name)) != (ours := getattr(options, name)):
                raise InputError(f"rank 0 passes {name}={theirs!r}, but rank {comm.rank} passes {ours!r}")
        if not own.is_like(first):
            raise InputError(f"the topology of rank {comm.rank} ({own.name}) is not that of rank 0 ({first.name})")
        if own.workers != comm.size:
            raise InputError(
                f"the topology {own.name} has {counted(own.workers, 'node')}, but there must be one for each rank, "
                f"and this job has {comm.size}"
            )

    comm.on_each(require_same)
    if first.is_fixed and not first.is_two_way:
        return comm.on_root(lambda: Topology(first.name, *balanced(first.matrix, first.name)))
    return first


def _described(x: Array) -> str:
    return f"{x.dtype}{list(x.shape)}"
