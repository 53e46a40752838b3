"""The initial embedding. In this file and in the optimisers, an embedding has a row for each axis."""

from typing import Any

import numpy as np

from ..arrays import Array, Matrix
from ..data.readers.files import is_name
from ..data.readers.source import read
from ..errors import InputError, unknown
from ..options import Options
from .inputs import principal_scores
from .objective import Objective
from .options import EmbedOptions

_DEFAULT_DEVIATIONS = {"spca": 1e-4, "random": 1e-4, "pca": None, "laplacian": None}


def start(points: Matrix, options: EmbedOptions) -> Array | None:
    """None for the Laplacian eigenmap, which has to wait for P."""
    name = options.init if isinstance(options.init, str) and options.init in _DEFAULT_DEVIATIONS else None
    if name is None:
        return _scaled(_read_start(options.init, points.shape[0], options.dimensions), options.init_deviation)
    if name == "laplacian":
        return None
    y = 1e-4 * np.random.default_rng(options.seed).standard_normal((options.dimensions, points.shape[0]))
    if name != "random":
        scores = principal_scores(points, options.dimensions).T
        # An axis that the data lacks, or that is all one outlier, stays random: a flat one would never unfold.
        for axis, along in enumerate(scores):
            is_flat = np.ptp(np.quantile(along, [0.02, 0.98], method="nearest")) < 1e-4 * along.std()
            y[axis] = along + 1e3 * along.std() * y[axis] if is_flat else along
    return _scaled(y, options.init_deviation or _DEFAULT_DEVIATIONS[name])


def laplacian_eigenmap(objective: Objective, n: int, options: EmbedOptions) -> Array:
    """The eigenvectors of diag(row sums)^-1 P after the first, at unit length."""
    from scipy.sparse.linalg import LinearOperator, eigsh

    root = np.sqrt(objective.times(np.ones(n)))
    first = root / np.linalg.norm(root)

    def deflated(v: Array) -> Array:
        return np.asarray(objective.times(v / root) / root + v - 2 * (first @ v) * first)

    guess = np.random.default_rng(0).standard_normal(n)
    operator = LinearOperator((n, n), deflated, dtype=float)
    _, vectors = eigsh(operator, options.dimensions, which="LA", v0=guess, tol=1e-6)
    y = vectors.T[::-1] / root
    return _scaled(y / np.linalg.norm(y, axis=1, keepdims=True), options.init_deviation)


def _scaled(y: Array, deviation: float | None) -> Array:
    y = y - y.mean(axis=1, keepdims=True)
    return np.ascontiguousarray(y * (deviation / y.std(axis=1, ddof=1, keepdims=True) if deviation else 1))


def _read_start(init: Any, n: int, dimensions: int) -> Array:
    if is_name(init) and "." not in str(init):
        raise unknown("start", init, [*_DEFAULT_DEVIATIONS, "or a file"])
    table = read(init, None, Options(), "init ").table
    if len(table) != n or not dimensions <= table.width <= dimensions + 1:  # embedding.csv has the labels too
        raise InputError(f"--init must have {n:,} rows of {dimensions} numbers, not {len(table):,} of {table.width}")
    y = np.array([table.column(axis) for axis in range(dimensions)])
    if any(map(table.levels_of, range(dimensions))) or not (abs(y) < 1e15).all() or not np.ptp(y, axis=1).all():
        raise InputError("--init must hold a finite number in every cell, and no column of it may be constant")
    return y
