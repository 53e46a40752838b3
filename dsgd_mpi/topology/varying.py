"""Graphs that change at every step. Each function gives the mixing matrices of one period."""

import math
from itertools import zip_longest
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Array

_MOST_MATCHINGS = 128

Edges = list[tuple[Array, Array, float]]
"""One round, as groups of undirected edges: their two ends, and the weight that they share."""


def one_peer_exponential(n: int) -> list[Any]:
    """Ying et al. (2021): at step t, worker i averages with i + 2^t. Exact after log2 n steps if n is a power of 2."""
    own = sparse.eye_array(n, format="csr")
    return [(own + own[np.roll(np.arange(n), -(1 << t))]) / 2 for t in range((n - 1).bit_length())]


def tournament(n: int, seed: int) -> list[Any]:
    """The rounds of a round-robin, in which every pair meets once; of a large one, a random few."""
    random = np.random.default_rng(seed)
    seats = random.permutation(n)
    odd = n if n % 2 else n - 1  # with an even n, the last seat meets whoever would sit out
    i, rounds = np.arange(odd), []
    for turn in random.permutation(odd)[:_MOST_MATCHINGS]:
        partner = (2 * turn - i) % odd
        partner[turn] = n - 1 if n > odd else turn
        rounds.append(_matrix(n, [(seats[i[i < partner]], seats[partner[i < partner]], 1 / 2)]))
    return rounds


def base(n: int, k: int) -> list[Any]:
    """The Base-(k+1) graph of Takezawa et al. (2023), without its optional edges between workers that are done.

    Its degree is at most k, and it reaches the exact average within 2 log_(k+1) n + 2 steps.
    """
    workers, smooth = np.arange(n), math.prod(_small_factors(n, k))
    table = workers.reshape(smooth, -1)
    by_parts = _simple_base(table, k) + _hyper_hypercube(table.T, k)
    return [_matrix(n, edges) for edges in min(by_parts, _simple_base(workers[None], k), key=len)]


def _small_factors(n: int, k: int) -> list[int]:
    factor = next(each for each in range(min(n, k + 1), 0, -1) if n % each == 0)
    return [factor, *_small_factors(n // factor, k)] if factor > 1 else []


def _hyper_hypercube(groups: Array, k: int) -> list[Edges]:
    """Average each row of `groups`, whose length has only small factors: a clique along one axis at a time."""
    factors = _small_factors(groups.shape[1], k)
    cube = groups.reshape(len(groups), *factors)
    ends = [np.triu_indices(size, 1) for size in factors]
    return [[(cube.take(i, axis), cube.take(j, axis), 1 / cube.shape[axis])] for axis, (i, j) in enumerate(ends, 1)]


def _simple_base(groups: Array, k: int) -> list[Edges]:
    """Average each row of `groups`, which the digits of its length in base k + 1 cut into blocks.

    Each block averages itself. Then in turn each trades with all later workers, just so much that each of its
    `digit` parts holds the row's mean, and the parts average themselves again.
    """
    count, size = groups.shape
    if math.prod(_small_factors(size, k)) == size:
        return _hyper_hypercube(groups, k)
    before: list[list[Edges]] = []
    after: list[list[Edges]] = []
    rest = groups
    while left := rest.shape[1]:
        power = max(p for p in ((k + 1) ** e for e in range(left.bit_length())) if p <= left)
        block, rest = np.hsplit(rest, [left // power * power])
        parts = block.reshape(count, -1, power)
        before.append(_hyper_hypercube(block, k))
        if rest.size:
            guests = np.broadcast_to(rest[:, None], (count, parts.shape[1], rest.shape[1]))
            trade: Edges = [(parts[..., : rest.shape[1]], guests, power / left)]
            after.append([[]] * len(after) + [trade, *_hyper_hypercube(parts.reshape(-1, power), k)])
        else:
            after.append([[]] * len(after) + _hyper_hypercube(block, k))
    return _side_by_side(before) + _side_by_side(after)


def _side_by_side(schedules: list[list[Edges]]) -> list[Edges]:
    return [[group for edges in step for group in edges] for step in zip_longest(*schedules, fillvalue=[])]


def _matrix(n: int, edges: Edges) -> Any:
    half: Any = sum(
        sparse.csr_array((np.full(i.size, weight), (i.ravel(), j.ravel())), (n, n)) for i, j, weight in edges
    )
    whole = half + half.T
    return sparse.csr_array(whole + sparse.diags_array(1 - whole.sum(axis=1)))
