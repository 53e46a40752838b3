"""P, from squared distances: p_j|i is proportional to exp(-beta_i d_ij), and p_ij = (p_j|i + p_i|j) / 2N."""

import math

import numpy as np

from ..._jit import kernel
from ...arrays import Array
from .elementary import exp_of_minus, f32, log1p

NEAREST, BETA, SHARE, MISS = range(4)
"""For each row: its least distance, its beta, 1 / (2N sum_j exp(...)), and by how much its entropy is too high."""

_TOLERANCE, _MOST_TRIALS = 1e-5, 300


@kernel
def refine(distances: Array, a: Array, b: Array, a_sizes: Array, b_sizes: Array) -> None:
    """A matrix product leaves few digits of a distance that is small next to its rows. Subtract those rows."""
    for i in range(len(a)):
        for j in range(len(b)):
            if distances[i, j] < 1e-5 * (a_sizes[i] + b_sizes[j]):
                total = 0.0
                for k in range(a.shape[1]):
                    total += (a[i, k] - b[j, k]) ** 2
                distances[i, j] = total


@kernel
def calibrate(distances: Array, first: int, perplexity: float, out: Array) -> None:
    """For the rows from `first` on, Newton's method on log beta, kept within a bracket.

    Among ties, no beta gets the entropy down. It then ends where rounding would begin to decide.
    """
    for row in range(len(distances)):
        i, d = first + row, distances[row]
        d[i] = math.inf
        nearest, nearest_other = _least(d)
        low, high = -math.inf, math.log(1e9 / min(nearest_other, 1e300))
        at = min(high, math.log(out[BETA, i - 1]) if row else high - 20)
        for _ in range(_MOST_TRIALS):
            beta = math.exp(at)
            total, mean, variance = _moments(d, nearest, beta)
            miss = math.log(total) + mean - math.log(perplexity)
            low, high = (at, high) if miss > 0 else (low, at)
            if abs(miss) < _TOLERANCE or high - low < 1e-7:
                break
            at += min(3.0, max(-3.0, miss / (variance + 1e-30)))
            at = at if low < at < high else (max(low, high - 6) + high) / 2
        out[NEAREST, i], out[BETA, i], out[SHARE, i], out[MISS, i] = nearest, beta, 0.5 / (len(d) * total), miss


@kernel
def fill_triangle(distances: Array, first: int, rows: Array, P: Array) -> float:
    """Write p_ij for j < i, one row after another, and return the sum of p ln p over both triangles."""
    nearest, beta, share = rows[NEAREST], rows[BETA], rows[SHARE]
    start, total = 0, 0.0
    for row in range(len(distances)):
        i, d = first + row, distances[row]
        p, p_log_p = P[start : start + i], f32(0)
        for j in range(i):
            p[j] = f32(share[i]) * exp_of_minus(f32(beta[i] * max(d[j] - nearest[i], 0.0)))
        for j in range(i):
            p[j] += f32(share[j]) * exp_of_minus(f32(beta[j] * max(d[j] - nearest[j], 0.0)))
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
