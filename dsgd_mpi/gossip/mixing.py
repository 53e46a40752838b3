"""One rank's rows of the mixing matrices, and the routes over which its neighbours' rows arrive."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._jit import method
from .._jit.splitmix import uniform_at
from ..arrays import Array
from ..comm.communicator import Route
from ..topology import Topology

_Tables = tuple[tuple[Array, Array, Array, Array, Array], list[list[Route]], int]


class Mixing(NamedTuple):
    """Each round's matrix, over a buffer whose rows are this rank's workers and then their remote neighbours.

    Worker w's neighbours in round r have the slots `starts[r, w]` to `starts[r, w + 1]`, in worker order wherever
    they live, so a sum does not depend on the number of ranks. Each list is padded with zero weights to whole
    pairs, because a pass over memory takes two neighbours as fast as one.
    """

    own_weights: Array
    starts: Array
    sources: Array
    """For each slot, the neighbour's row in the buffer."""
    weights: Array
    edges: Array
    """For each slot, a number below `possible_edges` that is the same at both ends of the edge."""
    possible_edges: int
    is_random: bool
    round_key: np.uint64
    local_steps: int
    """If above 1, the last round is the identity, for the steps without messages."""
    link_failure: float
    failure_key: np.uint64

    @method
    def round_at(self, step: int) -> int:
        rounds = len(self.starts)
        if self.local_steps > 1:
            rounds -= 1
            if (step + 1) % self.local_steps:
                return rounds
            step //= self.local_steps
        if self.is_random:
            return int(uniform_at(self.round_key, step) * rounds)
        return step % rounds if rounds > 1 else 0

    @method
    def source(self, step: int, slot: int, w: int) -> int:
        """Over a link that has failed, both ends hear only themselves, so the matrix stays doubly stochastic."""
        draw = step * self.possible_edges + self.edges[slot]
        has_failed = self.link_failure > 0 and uniform_at(self.failure_key, draw) < self.link_failure
        return w if has_failed else int(self.sources[slot])

    @method
    def pair(self, step: int, slot: int, w: int, x: Array) -> tuple[float, Array, float, Array]:
        """The weight and the row of two neighbours, from `slot` on."""
        left, right = x[self.source(step, slot, w)], x[self.source(step, slot + 1, w)]
        return self.weights[slot], left, self.weights[slot + 1], right

    @method
    def mix(self, step: int, r: int, w: int, x: Array, out: Array) -> None:
        """out = sum_j a_wj x_j."""
        own_weight, own = self.own_weights[r, w], x[w]
        a, left, b, right = self.pair(step, self.starts[r, w], w, x)
        for j in range(len(out)):
            out[j] = own_weight * own[j] + a * left[j] + b * right[j]
        self.add_later_pairs(step, r, w, x, out)

    @method
    def add_later_pairs(self, step: int, r: int, w: int, x: Array, out: Array) -> None:
        for slot in range(self.starts[r, w] + 2, self.starts[r, w + 1], 2):
            a, left, b, right = self.pair(step, slot, w, x)
            for j in range(len(out)):
                out[j] += a * left[j] + b * right[j]


@lru_cache(maxsize=32)  # for the runs of a study
def mixing_tables(topology: Topology, blocks: tuple[int, ...], rank: int, dtype: str, with_identity: bool) -> _Tables:
    """The first five fields of a `Mixing`, each round's routes, and the rows that a buffer needs.

    They are for the rank that holds the workers from `blocks[rank]` up to `blocks[rank + 1]`.
    """
    matrices = list(topology.rounds)
    if with_identity:
        matrices.append(sparse.eye_array(topology.workers, format="csr"))
    rounds = [_Round(matrix, blocks, rank) for matrix in matrices]
    slots_before = np.cumsum([0, *(len(each.sources) for each in rounds[:-1])])
    arrays = (
        np.array([each.own_weights for each in rounds], dtype),
        np.array([each.starts for each in rounds]) + slots_before[:, None],
        np.concatenate([each.sources for each in rounds]),
        np.concatenate([each.weights for each in rounds]).astype(dtype),
        np.concatenate([each.edges for each in rounds]),
    )
    return arrays, [each.routes for each in rounds], max(each.buffer_rows for each in rounds)


class _Round:
    """One matrix, as one rank sees it. Its entry (i, j) is an edge from the sender j to the receiver i."""

    def __init__(self, matrix: Any, blocks: tuple[int, ...], rank: int) -> None:
        self._blocks, self._rank = blocks, rank
        self._first, self._count = blocks[rank], blocks[rank + 1] - blocks[rank]
        self.own_weights = matrix.diagonal()[self._first : self._first + self._count]

        receivers = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
        is_edge = receivers != matrix.indices
        receivers, senders, weights = receivers[is_edge], matrix.indices[is_edge], matrix.data[is_edge]
        incoming, outgoing = self._rank_of(receivers) == rank, self._rank_of(senders) == rank
        self._remote = np.unique(senders[incoming & ~outgoing])
        self.buffer_rows = self._count + len(self._remote)

        self._fill_slots(receivers[incoming], senders[incoming], weights[incoming], matrix.shape[0])
        self.routes = self._routes(receivers[outgoing & ~incoming], senders[outgoing & ~incoming])

    def _rank_of(self, workers: Array) -> Array:
        return np.searchsorted(self._blocks, workers, side="right") - 1

    def _buffer_row(self, workers: Array) -> Array:
        remote_rows = self._count + np.searchsorted(self._remote, workers)
        return np.where(self._rank_of(workers) == self._rank, workers - self._first, remote_rows)

    def _fill_slots(self, receivers: Array, senders: Array, weights: Array, all_workers: int) -> None:
        own = receivers - self._first
        degrees = np.bincount(own, minlength=self._count)
        lengths = np.maximum(degrees + degrees % 2, 2)
        self.starts = np.append(0, np.cumsum(lengths))
        place_in_list = np.arange(len(own)) - np.searchsorted(own, own)
        slots = self.starts[own] + place_in_list

        self.sources = np.repeat(np.arange(self._count), lengths)  # padding points to the worker itself
        self.weights, self.edges = np.zeros(self.starts[-1]), np.zeros(self.starts[-1], np.int64)
        self.sources[slots], self.weights[slots] = self._buffer_row(senders), weights
        self.edges[slots] = np.minimum(receivers, senders) * all_workers + np.maximum(receivers, senders)

    def _routes(self, remote_receivers: Array, senders: Array) -> list[Route]:
        origins, destinations = self._rank_of(self._remote), self._rank_of(remote_receivers)
        return [
            Route(
                int(rank),
                sent=np.unique(senders[destinations == rank]) - self._first,
                received=self._buffer_row(self._remote[origins == rank]),
            )
            for rank in np.union1d(origins, destinations)
        ]
