"""A round for one large array on each rank: sent from where it lies, and averaged piece by piece as it arrives."""

import numpy as np

from .._jit import entry_point, kernel
from .._jit.vectors import add_scaled
from ..arrays import Array, aligned_zeros
from .mixer import Mixer
from .mixing import Mixing

_PIECE_BYTES = 1 << 19  # so that a piece is still in cache when it is averaged
_PIECES_AHEAD = 4  # so that a link with some latency stays busy


@kernel
def _round_at(mixing: Mixing, step: int) -> int:
    return mixing.round_at(step)


@kernel
def _weigh(own_weight: float, own: Array, weights: Array, received: Array, out: Array) -> None:
    weight, first = weights[0], received[0]
    for j in range(len(out)):
        out[j] = own_weight * own[j] + weight * first[j]
    for neighbour in range(1, len(weights)):
        add_scaled(received[neighbour][: len(out)], weights[neighbour], out)


class Stream:
    """Takes the place of a `Channel` where copying the array into a message would cost more than Python's calls."""

    def __init__(self, mixer: Mixer, label: str, size: int, dtype: str) -> None:
        self._comm, self._label = mixer.comm, label
        self._mixing, routes, rows = mixer.mixing(dtype)
        self._receivers = [[route.rank for route in each if len(route.sent)] for each in routes]
        self._senders = [[route.rank for route in each if len(route.received)] for each in routes]
        width = min(size, _PIECE_BYTES // np.dtype(dtype).itemsize)
        self._pieces = [slice(first, first + width) for first in range(0, size, width)]
        self._buffers = list(aligned_zeros((min(len(self._pieces), _PIECES_AHEAD), rows - 1, width), dtype))
        row = np.empty(0, dtype)
        self._round_at = entry_point(_round_at, self._mixing, 0)
        self._weigh = entry_point(_weigh, row.dtype.type(0), row, row, self._buffers[0], row)

    def receivers_at(self, step: int) -> list[int]:
        return self._receivers[self._round_at(self._mixing, step)]

    def average(self, step: int, x: Array, out: Array, less_own: bool = False) -> None:
        """W x, or W x - x. `out` is contiguous, and may be x, since a piece is written only once it has been sent."""
        comm, mixing, label, x, out = self._comm, self._mixing, self._label, x.ravel(), out.ravel()
        comm.begin_call(label)
        r = self._round_at(mixing, step) if len(self._senders) > 1 else 0
        senders, receivers, ahead = self._senders[r], self._receivers[r], len(self._buffers)
        weights = mixing.weights[mixing.starts[r, 0] :][: len(senders)]
        own_weight = mixing.own_weights[r, 0] - less_own
        travelling: dict[int, object] = {}
        for number in range(-ahead, len(self._pieces)):
            received = self._buffers[number % ahead]
            if number >= 0:
                comm.wait_for_transfers(travelling.pop(number))
                piece = self._pieces[number]
                if senders:
                    self._weigh(own_weight, x[piece], weights, received, out[piece])
                else:
                    out[piece] = 0 if less_own else x[piece]
            if number + ahead < len(self._pieces):
                sent = x[self._pieces[number + ahead]]
                travelling[number + ahead] = comm.start_transfers(label, sent, receivers, received, senders)
