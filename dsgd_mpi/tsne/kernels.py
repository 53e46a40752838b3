"""The compiled loops over the pairs j < i, in float32 so that they vectorise eight wide.

From squared distances d_ij, p_j|i is proportional to exp(-beta_i d_ij), and p_ij = (p_j|i + p_i|j) / 2N.
In the embedding, w_ij = 1 / (1 + |y_i - y_j|^2). The library's exp and log1p would make these loops four times
slower, so the last two kernels compute them without branches or calls.
"""

import math
from typing import Any

import numpy as np

from .._jit import fused, kernel, same_bits
from ..arrays import Array, aligned_zeros

NEAREST, BETA, NORMALISER, EXCESS_ENTROPY = range(4)
"""For each row: its least distance, its beta, 1 / (2N sum_j exp(...)), and by how much its entropy is too high."""
Z, FAR, PULL = range(3)
"""A chunk's sums of w, of 1 - w (which keeps its digits while all points are close), and of p ln(1 + d^2)."""

f32, i32 = np.float32, np.int32
_TOLERANCE, _MOST_TRIALS = 1e-5, 300
_LN2, _ROOT_HALF_BITS = 0.6931471805599453, 0x3F3504F3
_TILE = 2064  # whole cache lines, but not whole pages, or a tile's six arrays would share their cache sets


@kernel
def refine_distances(distances: Array, a: Array, b: Array, a_norms_sq: Array, b_norms_sq: Array) -> None:
    """A matrix product leaves few digits of a distance that is small next to its rows. Recompute those directly."""
    for i in range(len(a)):
        for j in range(len(b)):
            if distances[i, j] < 1e-5 * (a_norms_sq[i] + b_norms_sq[j]):
                total = 0.0
                for k in range(a.shape[1]):
                    total += (a[i, k] - b[j, k]) ** 2
                distances[i, j] = total


@kernel
def calibrate(distances: Array, first: int, perplexity: float, out: Array) -> None:
    """For the rows from `first` on, Newton's method on log beta, kept within a bracket.

    With more tied nearest rows than the perplexity, no beta is large enough, and it ends at the bracket's top.
    """
    for row in range(len(distances)):
        i, d = first + row, distances[row]
        d[i] = math.inf
        nearest, nearest_other = _least(d)
        low, high = -math.inf, math.log(1e9 / min(nearest_other, 1e300))
        log_beta = min(high, math.log(out[BETA, i - 1]) if row else high - 20)
        for _ in range(_MOST_TRIALS):
            beta = math.exp(log_beta)
            total, mean, variance = _moments(d, nearest, beta)
            excess = math.log(total) + mean - math.log(perplexity)
            low, high = (log_beta, high) if excess > 0 else (low, log_beta)
            if abs(excess) < _TOLERANCE or high - low < 1e-7:
                break
            log_beta += min(3.0, max(-3.0, excess / (variance + 1e-30)))
            log_beta = log_beta if low < log_beta < high else (max(low, high - 6) + high) / 2
        out[NEAREST, i], out[BETA, i] = nearest, beta
        out[NORMALISER, i], out[EXCESS_ENTROPY, i] = 0.5 / (len(d) * total), excess


@kernel
def fill_triangle(distances: Array, first: int, rows: Array, P: Array) -> float:
    """Write p_ij for j < i, one row after another, and return the sum of p ln p over both triangles."""
    nearest, beta, normaliser = rows[NEAREST], rows[BETA], rows[NORMALISER]
    start, total = 0, 0.0
    for row in range(len(distances)):
        i, d = first + row, distances[row]
        p, p_log_p = P[start : start + i], f32(0)
        for j in range(i):
            p[j] = f32(normaliser[i]) * exp_of_minus(f32(beta[i] * max(d[j] - nearest[i], 0.0)))
        for j in range(i):
            p[j] += f32(normaliser[j]) * exp_of_minus(f32(beta[j] * max(d[j] - nearest[j], 0.0)))
        for j in range(i):
            p_log_p -= p[j] * log1p(f32(1) / max(p[j], f32(1e-35)) - f32(1))
        start, total = start + i, total + 2 * np.float64(p_log_p)
    return total


@kernel
def multiply(P: Array, first: int, stop: int, v: Array, out: Array) -> None:
    """Add these rows' part of P v, for both triangles."""
    start = 0
    for i in range(first, stop):
        p, total, own = P[start : start + i], 0.0, v[i]
        for j in range(i):
            total += p[j] * v[j]
            out[j] += p[j] * own
        out[i] += total
        start += i


@kernel
def _least(values: Array) -> tuple[float, float]:
    """Of all, and of those above zero."""
    least = least_positive = math.inf
    for value in values:
        if value < least_positive:
            least, least_positive = min(least, value), value or least_positive
    return least, least_positive


@kernel
def _moments(d: Array, nearest: float, beta: float) -> tuple[float, float, float]:
    """The sum of exp(-x) for x = beta (d - nearest), and the mean and variance of x under those weights."""
    total = first = second = f32(0)
    for j in range(len(d)):
        x = min(f32(beta * (d[j] - nearest)), f32(50))
        weight = exp_of_minus(x)
        total, first, second = total + weight, first + weight * x, second + weight * x * x
    mean = np.float64(first) / total
    return np.float64(total), mean, second / total - mean * mean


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


@kernel
def exp_of_minus(x: Any) -> Any:
    """e^-x for x >= 0, and 0 from x = 50 on, before products of it become denormal and slow."""
    t = min(x, f32(50)) * f32(-1 / _LN2)
    whole = np.rint(t)
    r = (t - whole) * f32(_LN2)
    series = f32(1 / 24) + r * (f32(1 / 120) + r * (f32(1 / 720) + r * f32(1 / 5040)))
    series = f32(1) + r * (f32(1) + r * (f32(1 / 2) + r * (f32(1 / 6) + r * series)))
    return series * same_bits(i32((i32(whole) + 127) << 23)) if x < f32(50) else f32(0)


@kernel
def log1p(x: Any) -> Any:
    """For x >= 0, to a few parts in 10^7 even where 1 + x rounds to 1."""
    bits = same_bits(f32(1) + x)
    exponent = i32(i32(bits - i32(_ROOT_HALF_BITS)) >> 23)
    m = x if exponent == 0 else same_bits(i32(bits - i32(exponent << 23))) - f32(1)
    s = m / (f32(2) + m)  # log(1 + m) = 2 artanh(s), and |s| < 0.172
    q = s * s
    return f32(exponent) * f32(_LN2) + s * (f32(2) + q * (f32(2 / 3) + q * (f32(2 / 5) + q * f32(2 / 7))))
