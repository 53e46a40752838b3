"""Who averages with whom, at which steps and how precisely; and the compiled exchanges that do so."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from .._jit import entry_point, kernel
from .._jit.splitmix import stream_key
from .._jit.vectors import copy
from ..arrays import Array, aligned_zeros, padded
from ..comm.communicator import Communicator, Route
from ..errors import ImpossibleError
from ..options import Options
from ..topology import Topology
from .compression import make_compressor
from .exchanges import Compressed, Everyone, Exchange, Neighbours
from .mixing import Mixing, mixing_tables

_ROUND_STREAM, _FAILURE_STREAM = 4, 5


@dataclass(frozen=True)
class Mixer:
    topology: Topology
    comm: Communicator
    seed: int = 0
    local_steps: int = 1
    link_failure: float = 0.0
    compress: str | None = None
    consensus_step: float | None = None
    all_reduce: bool = False
    """If so, the topology only says how many workers there are."""

    @classmethod
    def of(cls, options: Options, topology: Topology, comm: Communicator, all_reduce: bool = False) -> Self:
        if options.consensus_step and not options.compress:
            raise ImpossibleError("--consensus-step needs --compress")
        if options.link_failure and not topology.is_two_way:
            raise ImpossibleError(f"--link-failure drops links both ways, but those of {topology.name} go one way")
        # Each worker keeps a running sum over its neighbours, who must therefore stay the same.
        if options.compress and options.link_failure:
            raise ImpossibleError("--compress does not work with --link-failure; leave one out")
        if options.compress and not (topology.is_fixed and topology.is_two_way):
            raise ImpossibleError(f"--compress needs a fixed graph with two-way links, which {topology.name} is not")
        timing = options.seed, options.local_steps or 1, options.link_failure or 0.0
        return cls(topology, comm, *timing, options.compress, options.consensus_step, all_reduce)

    @cached_property
    def own_workers(self) -> range:
        return self.comm.share(self.topology.workers)

    def mixing(self, dtype: str) -> tuple[Mixing, list[list[Route]], int]:
        """This rank's tables, each round's routes, and the rows that a buffer needs."""
        topology, blocks = self.topology, tuple(self.comm.blocks(self.topology.workers))
        arrays, routes, rows = mixing_tables(topology, blocks, self.comm.rank, dtype, self.local_steps > 1)
        mixing = Mixing(
            *arrays,
            possible_edges=topology.workers**2,
            is_random=topology.is_random,
            round_key=stream_key(self.seed, _ROUND_STREAM),
            local_steps=self.local_steps,
            link_failure=self.link_failure,
            failure_key=stream_key(self.seed, _FAILURE_STREAM),
        )
        return mixing, routes, rows

    def exchange(self, size: int, dtype: str, label: str = "") -> Exchange:
        """For messages of `size` numbers, which only an exchange with the same `label` on another rank receives."""
        own, width = len(self.own_workers), padded(size, dtype)
        if self.all_reduce:
            messages, total = aligned_zeros((own, width), dtype), aligned_zeros((width,), dtype)
            requests = self.comm.init_allreduce(total[:size])
            return Everyone(messages, total, requests, self.topology.workers, self.local_steps)
        mixing, routes, rows = self.mixing(dtype)
        if not self.compress:
            messages = aligned_zeros((rows, width), dtype)
            requests = self.comm.init_exchanges([(messages, each) for each in routes], size, label)
            return Neighbours(messages, mixing, requests)
        compressor = make_compressor(self.compress, size)
        encoded = np.zeros((rows, compressor.words), np.int32)
        requests = self.comm.init_exchanges([(encoded, routes[0])], compressor.words, label)
        messages, decoded, public, mixed_public = (aligned_zeros((own, size), dtype) for _ in range(4))
        gamma = np.dtype(dtype).type(self.consensus_step or compressor.consensus_step)
        return Compressed(messages, mixing, requests, compressor, encoded, decoded, public, mixed_public, gamma)

    def message_bytes(self, size: int, dtype: str) -> int:
        """Of `size` numbers, as they travel."""
        return 4 * make_compressor(self.compress, size).words if self.compress else size * np.dtype(dtype).itemsize

    def traffic(self, steps: int) -> tuple[int, int]:
        """The rounds, and the messages of all workers together, of one exchange in each of the first `steps`."""
        rounds, by_round = steps // self.local_steps, self._messages_by_round
        periods, rest = divmod(rounds, len(by_round))
        return rounds, periods * sum(by_round) + sum(by_round[:rest])

    def messages_at(self, step: int) -> int | None:
        """Those of all workers together, or None at a local step."""
        if (step + 1) % self.local_steps:
            return None
        return self._messages_by_round[step // self.local_steps % len(self._messages_by_round)]

    @cached_property
    def _messages_by_round(self) -> list[int]:
        """All rounds of a random graph have as many, so it does not matter which is drawn."""
        if self.all_reduce:
            return [2 * (self.topology.workers - 1)]  # in whole vectors, on a ring or a tree
        return [int(degrees.sum()) for degrees in self.topology.degrees_by_round]


@kernel
def _average(exchange: Exchange, step: int, workers: int, x: Array, out: Array) -> None:
    size = len(x) // workers
    for w in range(workers):
        copy(x[w * size : (w + 1) * size], exchange.messages[w])
    exchange.communicate(step)
    for w in range(workers):
        exchange.average(step, w, out[w * size : (w + 1) * size])


class Channel:
    """An exchange for Python's use, of an array of `size` numbers for each worker.

    `label` says what the caller is doing. Ranks that make one call under unlike labels end the job with both.
    """

    def __init__(self, mixer: Mixer, label: str, size: int, dtype: str) -> None:
        self.exchange, self.message_bytes = mixer.exchange(size, dtype, label), mixer.message_bytes(size, dtype)
        self.label, self._comm, self._workers = label, mixer.comm, len(mixer.own_workers)
        self._kernel = entry_point(_average, self.exchange, 0, 0, flat := np.empty(0, dtype), flat)

    def average(self, step: int, x: Array, out: Array) -> None:
        """`out` is contiguous. Both must have the channel's type and size."""
        self._comm.begin_call(self.label)
        self._kernel(self.exchange, step, self._workers, x.ravel(), out.ravel())
