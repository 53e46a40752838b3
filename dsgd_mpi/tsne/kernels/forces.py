"""One pass over the pairs j < i, with w_ij = 1 / (1 + |y_i - y_j|^2)."""

from typing import Any

import numpy as np

from ..._jit import fused, kernel
from ...arrays import Array, aligned_zeros
from .elementary import f32, log1p

Z, FAR, PULL = range(3)
"""A chunk's sums of w, of 1 - w (which keeps its digits while all points are close), and of p ln(1 + d^2)."""

_TILE = 2064  # whole cache lines, but not whole pages, or a tile's six arrays would share their cache sets


@kernel
def add_forces(
    P: Array,
    bounds: Array,
    y: tuple[Array, ...],
    with_cost: bool,
    scales: Array,
    scratch: Array,
    out: Array,
    sums: Array,
) -> None:
    """For the chunks of rows between `bounds`, add sum_j p w (y_i - y_j) to out[0] and sum_j w^2 (y_i - y_j) to out[1].

    Each chunk's part is scaled and rounded to whole numbers, whose sums are exact in any order.
    So no result depends on the threads or the ranks.
    """
    start = 0
    for chunk in range(len(bounds) - 1):
        first, stop = bounds[chunk], bounds[chunk + 1]
        scratch[: (stop + _TILE - 1) // _TILE] = 0
        for i in range(first, stop):
            if with_cost:
                _row(P[start : start + i], i, y, True, scratch, sums[chunk])
            else:
                _row(P[start : start + i], i, y, False, scratch, sums[chunk])
            start += i
        for force in range(2):
            for axis in range(len(y)):
                for tile in range((stop + _TILE - 1) // _TILE):
                    part, whole = scratch[tile, (3 * force + axis) * _TILE :], out[force, axis, tile * _TILE : stop]
                    for j in range(min(_TILE, len(whole))):
                        whole[j] += np.rint(part[j] * scales[force])


def new_scratch(points: int) -> Array:
    return aligned_zeros((-(-points // _TILE), 6 * _TILE), f32)


@kernel
def _row(p: Array, i: int, y: Any, with_cost: bool, scratch: Array, sums: Array) -> None:
    """A tile's six sums lie at fixed distances in one array, or the compiler would fear that they overlap."""
    is_3d = len(y) == 3
    x0, x1, x2 = y[0][i], y[1][i], y[-1][i]
    a0 = a1 = a2 = r0 = r1 = r2 = z = far = pull = f32(0)
    for tile in range((i + _TILE - 1) // _TILE):
        at, theirs = tile * _TILE, scratch[tile]
        p_, y0, y1, y2 = p[at:], y[0][at:], y[1][at:], y[-1][at:]
        for j in range(min(_TILE, i - at)):
            d0, d1, d2 = x0 - y0[j], x1 - y1[j], x2 - y2[j]
            distance_sq = d0 * d0 + d1 * d1 + (d2 * d2 if is_3d else f32(0))
            w = f32(1) / (f32(1) + distance_sq)
            attraction, repulsion = p_[j] * w, w * w
            z += w
            a0, a1, r0, r1 = a0 + attraction * d0, a1 + attraction * d1, r0 + repulsion * d0, r1 + repulsion * d1
            theirs[j] = fused(-attraction, d0, theirs[j])
            theirs[j + _TILE] = fused(-attraction, d1, theirs[j + _TILE])
            theirs[j + 3 * _TILE] = fused(-repulsion, d0, theirs[j + 3 * _TILE])
            theirs[j + 4 * _TILE] = fused(-repulsion, d1, theirs[j + 4 * _TILE])
            if is_3d:
                a2, r2 = a2 + attraction * d2, r2 + repulsion * d2
                theirs[j + 2 * _TILE] = fused(-attraction, d2, theirs[j + 2 * _TILE])
                theirs[j + 5 * _TILE] = fused(-repulsion, d2, theirs[j + 5 * _TILE])
            if with_cost:
                far, pull = far + distance_sq * w, pull + p_[j] * log1p(distance_sq)
    for slot, total in enumerate((a0, a1, a2, r0, r1, r2)):
        scratch[i // _TILE, slot * _TILE + i % _TILE] += total
    sums[Z] += z
    sums[FAR] += far
    sums[PULL] += pull
