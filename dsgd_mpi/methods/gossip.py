"""One rank's part of the mixing matrix: what to average, and whom to exchange it with."""

from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..compiled import method
from ..models.penalties import Penalty, descend
from ..network.base import Network, Route


class Gossip(NamedTuple):
    """Rows of the mixing matrix, over a buffer that holds this rank's workers and then their guests.

    Worker w's neighbours are `sources[starts[w]:starts[w + 1]]`, in worker order wherever they live,
    so a sum does not depend on the number of ranks. Each list is padded with zero weights to whole
    pairs, because a pass over memory takes two neighbours as fast as one.
    """

    own_weights: Array
    starts: Array
    sources: Array
    weights: Array

    @method
    def mix(self, w: int, x: Array, step_size: float, penalty: Penalty, out: Array) -> None:
        """out = sum_j a_wj x_j - step_size grad penalty(x_w). The penalty rides along for free.

        A worker that has no neighbours is updated in place: `out` must be its row of x.
        """
        if self.starts[w] == self.starts[w + 1]:
            descend(penalty, out, step_size)
        own, own_weight, step_size = x[w], self.own_weights[w], out.dtype.type(step_size)
        for pair in range(self.starts[w], self.starts[w + 1], 2):
            a, left = self.weights[pair], x[self.sources[pair]]
            b, right = self.weights[pair + 1], x[self.sources[pair + 1]]
            if pair == self.starts[w]:
                for j in range(penalty.reach):
                    out[j] = own_weight * own[j] + a * left[j] + b * right[j] - step_size * penalty.slope_at(own[j])
                for j in range(np.uint64(penalty.reach), np.uint64(len(out))):
                    out[j] = own_weight * own[j] + a * left[j] + b * right[j]
            else:
                for j in range(len(out)):
                    out[j] += a * left[j] + b * right[j]


class Neighbourhood(NamedTuple):
    gossip: Gossip
    routes: list[Route]
    buffer_rows: int


def neighbourhood(matrix: Any, network: Network, dtype: str) -> Neighbourhood:
    """This rank's view of a symmetric mixing matrix in CSR form."""
    bounds = network.blocks(matrix.shape[0])
    first, stop = bounds[network.rank], bounds[network.rank + 1]
    count = stop - first
    entries = matrix[first:stop].tocoo()
    is_edge = entries.row + first != entries.col
    worker, neighbour = entries.row[is_edge], entries.col[is_edge]

    is_guest = (neighbour < first) | (neighbour >= stop)
    guests = np.unique(neighbour[is_guest])
    source = np.where(is_guest, count + np.searchsorted(guests, neighbour), neighbour - first)

    degrees = np.bincount(worker, minlength=count)
    lengths = degrees + degrees % 2
    starts = np.append(0, np.cumsum(lengths))
    sources, weights = np.repeat(np.arange(count), lengths), np.zeros(starts[-1], dtype)
    slots = starts[worker] + np.arange(len(worker)) - np.searchsorted(worker, worker)
    sources[slots], weights[slots] = source, entries.data[is_edge]
    gossip = Gossip(matrix.diagonal()[first:stop].astype(dtype), starts, sources, weights)

    owner = np.searchsorted(bounds, neighbour, side="right") - 1
    routes = [
        Route(int(rank), np.unique(worker[owner == rank]), np.unique(source[owner == rank]))
        for rank in np.unique(owner[is_guest])
    ]
    return Neighbourhood(gossip, routes, count + len(guests))
