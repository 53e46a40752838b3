"""Gossip for one long vector that its owner goes on changing while a round travels."""

from collections import deque
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from ..arrays import Array, aligned_zeros
from ..comm.communicator import Communicator
from .api import Gossip, Pending
from .exchanges import Compressed
from .mixer import Channel, Mixer
from .streaming import Stream

_COMPRESSED_PIECE = 1 << 16
"""So many numbers share a compressor's scale, and one round of its scratch vectors."""
_VOTES_IN_FLIGHT = 64


class Replica(Gossip):
    """A round turns the snapshot s in `vector` into the correction W s - s. The ranks' corrections add up to zero.

    Ranks may start unlike numbers of rounds. With each round a rank votes that it is still busy, and does not wait
    for the count. One that has finished does wait, and takes part in every round that any other has started.
    """

    bytes_sent = 0

    def follow(self, vector: Array) -> None:
        """`vector` has a `padded_length`, and holds the same start on every rank."""
        self.vector = vector
        self._votes: deque[Callable[[], Array]] = deque()
        label = f"averages {len(vector):,} parameters"
        if self._mixer.compress:
            self._exchange: _Whole | _InPieces = _InPieces(self._mixer, label, vector)
        else:
            self._exchange = _Whole(self._mixer, label, vector)

    def padded_length(self, size: int) -> int:
        if not self._mixer.compress:
            return size
        pieces = -(-size // _COMPRESSED_PIECE)
        return pieces * -(-size // pieces)

    @property
    def memory(self) -> dict[str, Array]:
        """What one round leaves for the next."""
        return self._exchange.memory

    def start_round(self) -> None:
        """Leave `vector` alone until `finish_round`."""
        step, future = self._next_round(), None

        def travel() -> None:
            self._votes.append(self._comm.start_max(np.ones(1)))
            self._exchange.correct(step)
            if len(self._votes) > _VOTES_IN_FLIGHT:
                self._votes.popleft()()

        if self._comm.allows_threads:
            self._comm.is_awaited = False
            future = self._background.submit(travel)
        else:
            travel()
        self._started = Pending(self, self.vector, self.vector.dtype, future)

    def finish_round(self) -> None:
        self._finish_started()

    def meet(self, label: str, renew_snapshot: Callable[[], None]) -> None:
        """Wait until every rank is here. For each round that others make meanwhile, first `renew_snapshot`."""
        self.finish_round()
        while self._votes:
            self._votes.popleft()()
        while self._comm.start_max(np.zeros(1))()[0]:
            renew_snapshot()
            self._exchange.correct(self._next_round())
        self._comm.require_same_call(label)

    @property
    def compress(self) -> str | None:
        return self._mixer.compress

    @property
    def ranks(self) -> Communicator:
        """For use between a `meet` and the next round."""
        return self._comm

    def _next_round(self) -> int:
        self.bytes_sent += self._exchange.bytes_at(self.rounds)
        self.rounds += 1
        return self.rounds - 1


class _Whole:
    def __init__(self, mixer: Mixer, label: str, vector: Array) -> None:
        self._stream, self._vector = Stream(mixer, label, len(vector), vector.dtype.name), vector
        self.memory: dict[str, Array] = {}

    def correct(self, step: int) -> None:
        self._stream.average(step, self._vector, self._vector, less_own=True)

    def bytes_at(self, step: int) -> int:
        return len(self._stream.receivers_at(step)) * self._vector.nbytes


class _InPieces:
    """One compressed exchange serves every piece, so only what it must remember is as long as the vector."""

    def __init__(self, mixer: Mixer, label: str, vector: Array) -> None:
        self._pieces = vector.reshape(-(-len(vector) // _COMPRESSED_PIECE), -1)
        self._channel = Channel(mixer, label, self._pieces.shape[1], vector.dtype.name)
        self._mixed = aligned_zeros(self._pieces.shape[1:], vector.dtype)
        self.memory = {name: self._pieces.copy() for name in self._channel.exchange.state}
        neighbours = int(mixer.topology.degrees[mixer.comm.rank])
        self._bytes = neighbours * len(self._pieces) * self._channel.message_bytes

    def correct(self, step: int) -> None:
        for k, piece in enumerate(self._pieces):
            remembered: dict[str, Any] = {name: rows[k : k + 1] for name, rows in self.memory.items()}
            self._channel.exchange = cast(Compressed, self._channel.exchange)._replace(**remembered)
            self._channel.average(step, piece, self._mixed)
            np.subtract(self._mixed, piece, out=piece)

    def bytes_at(self, step: int) -> int:
        return self._bytes
