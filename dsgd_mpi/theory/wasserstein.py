"""d1, the least mean distance that rows must travel to turn one set into another."""

import math
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..arrays import Array, Matrix, distances_sq, is_sparse, lengths_sq

# In pairs of rows. The solver takes about a second and 150 MB for three million.
_EXACT_UP_TO, _LARGEST_CELL, _SMALLEST_CELL = 10**7, 3 * 10**6, 10**4
EFFORT = 8 * 10**7
_MOST_PIVOTS = 10**9  # the solver's own limit, of 100,000, ends it early on a few thousand rows


class Distance(NamedTuple):
    value: float
    is_exact: bool
    """Otherwise the cost of a real coupling, and so an upper bound."""


class _Cloud(NamedTuple):
    rows: Array
    masses: Array


def wasserstein(
    a: Matrix, b: Matrix, a_weights: Array | None = None, b_weights: Array | None = None, effort: int = EFFORT
) -> Distance:
    """The paper's d1, the Wasserstein distance between the rows of two matrices under the Euclidean distance.

    Sets too large for an exact answer are cut into cells that hold the same mass of each, and are coupled
    exactly within each cell.

    Args: two matrices, both dense or both CSR; their rows' weights; and about how many pairs the cells have in all.
    Returns: the distance, or an upper bound on it.

    >>> wasserstein(np.array([[0.0], [1.0]]), np.array([[3.0]]))
    Distance(value=2.5, is_exact=True)
    """
    pairs = a.shape[0] * b.shape[0]
    cell = pairs if pairs <= min(_EXACT_UP_TO, effort) else np.clip(effort**2 / pairs, _SMALLEST_CELL, _LARGEST_CELL)
    parts = [_solved(a, b, *clouds) for clouds in _cells(a, b, _cloud(a, a_weights), _cloud(b, b_weights), cell)]
    return Distance(math.fsum(part.value for part in parts), len(parts) == 1 and parts[0].is_exact)


def _cloud(matrix: Matrix, weights: Array | None) -> _Cloud:
    weights = np.ones(matrix.shape[0]) if weights is None else np.asarray(weights, float)
    return _Cloud(np.flatnonzero(weights), weights[weights != 0] / weights.sum())


def _cells(a: Matrix, b: Matrix, ours: _Cloud, theirs: _Cloud, most_pairs: float) -> Iterator[tuple[_Cloud, _Cloud]]:
    if len(ours.rows) * len(theirs.rows) <= most_pairs:
        yield ours, theirs
        return
    direction = _widest_direction(a[ours.rows[:: 1 + len(ours.rows) // 2000]])
    halves = _halves(ours, a[ours.rows] @ direction), _halves(theirs, b[theirs.rows] @ direction)
    for pair in zip(*halves, strict=True):
        yield from _cells(a, b, *pair, most_pairs)


def _widest_direction(rows: Matrix) -> Array:
    direction = np.random.default_rng(0).standard_normal(rows.shape[1])
    for _ in range(10):
        along = rows @ direction
        direction = (along - along.mean()) @ rows
        direction /= np.linalg.norm(direction) or 1
    return np.asarray(direction)


def _halves(cloud: _Cloud, places: Array) -> Iterator[_Cloud]:
    """Of exactly equal mass: the row in the middle is shared."""
    order = np.argsort(places, kind="stable")
    rows, masses = cloud.rows[order], cloud.masses[order]
    ends = np.cumsum(masses)
    lower = np.clip(ends[-1] / 2 - (ends - masses), 0, masses)
    for part in (lower, masses - lower):
        yield _Cloud(rows[part > 0], part[part > 0])


def _solved(a: Matrix, b: Matrix, ours: _Cloud, theirs: _Cloud) -> Distance:
    import ot

    a, b, mass = a[ours.rows].astype(float), b[theirs.rows].astype(float), ours.masses.sum()
    sources, sinks = ours.masses / mass, theirs.masses / theirs.masses.sum()
    costs = np.sqrt(distances_sq(a, b) if is_sparse(a) else distances_sq(a - a[0], b - a[0]))
    with warnings.catch_warnings(action="ignore"):  # the status is read below
        plan, log = ot.emd(sources, sinks, costs / (costs.max() or 1), numItermax=_MOST_PIVOTS, log=True)
    if log["warning"]:  # an unfinished plan moves too little mass, but the independent coupling is always one
        return Distance(float(mass * (sources @ costs @ sinks)), False)
    i, j = np.nonzero(plan)
    return Distance(float(mass * (plan[i, j] @ np.sqrt(lengths_sq(a[i] - b[j])))), True)  # free of cancellation
