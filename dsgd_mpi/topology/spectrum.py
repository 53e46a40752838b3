"""rho, the second largest eigenvalue of W^2, without ever making a large W dense."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..errors import InputError

_DENSE_UP_TO, _MOST_DIRECTED = 600, 2000
_LANCZOS_VECTORS, _LANCZOS_RESTARTS = 60, 40


def mixing_rate(matrix: Any, name: str) -> float:
    """rho of a symmetric doubly stochastic matrix, which must be below 1."""
    size = matrix.shape[0]
    if size <= _DENSE_UP_TO:
        rho = float(np.abs(np.linalg.eigvalsh(matrix.toarray() - 1 / size)).max() ** 2)
    else:
        require_connected(matrix, name)  # Lanczos may miss a repeated eigenvalue
        rho = _sparse_rate(matrix)
    if rho > 1 - 1e-13:
        require_connected(matrix, name)
        raise InputError(
            f"{name} has rho = 1: two halves of the workers swap their parameters for ever. "
            "Give the workers some weight of their own, on the diagonal"
        )
    return rho if rho > 1e-24 else 0.0


def period_rate(rounds: Sequence[Any]) -> float:
    """rho of a period: the squared norm of its matrices' product, on vectors that sum to zero."""

    def gram_product(v: Array) -> Array:
        for matrix in [*rounds, *(each.T for each in reversed(rounds))]:
            v = matrix @ v
        return v

    size = rounds[0].shape[0]
    if size <= _DENSE_UP_TO:
        rho = float(np.linalg.eigvalsh(gram_product(np.eye(size) - 1 / size))[-1])
    else:
        rho = _largest(gram_product, size, None)
    return rho if rho > 1e-12 else 0.0


def directed_rate(matrix: Any, name: str) -> float:
    if name == "directed-ring":
        return math.cos(math.pi / matrix.shape[0]) ** 2
    if matrix.shape[0] > _MOST_DIRECTED:
        raise InputError(f"a directed graph of your own can have {_MOST_DIRECTED:,} workers, not {matrix.shape[0]:,}")
    return float(np.sort(abs(np.linalg.eigvals(matrix.toarray())))[-2] ** 2)


def _sparse_rate(matrix: Any) -> float:
    from scipy.sparse.linalg import ArpackNoConvergence, splu

    try:
        return _largest(lambda v: matrix @ (matrix @ v), matrix.shape[0], _LANCZOS_RESTARTS)
    except ArpackNoConvergence:
        # Lanczos is slow where mixing is. Such graphs have narrow cuts and so factorise cheaply, and
        # (s^2 - W^2)^-1 = (s - W)^-1 (s + W)^-1 pulls the eigenvalues near 1 and -1 far apart.
        s = 1 + 1e-9
        shift = s * sparse.eye_array(matrix.shape[0])
        below, above = (splu((shift + w).tocsc(), "MMD_AT_PLUS_A") for w in (-matrix, matrix))
        return s**2 - 1 / _largest(lambda v: below.solve(above.solve(v)), matrix.shape[0], None)


def _largest(multiply: Callable[[Array], Array], size: int, restarts: int | None) -> float:
    """The largest eigenvalue of an operator, on the vectors that sum to zero."""
    from scipy.sparse.linalg import LinearOperator, eigsh

    def shifted(v: Array) -> Array:
        product = multiply(v - v.mean())
        return np.asarray(product - product.mean() + v)  # ARPACK cannot start on the zero operator

    start = np.random.default_rng(0).standard_normal(size)
    operator = LinearOperator((size, size), shifted, dtype=float)
    values, _ = eigsh(operator, 1, which="LA", v0=start, ncv=_LANCZOS_VECTORS, maxiter=restarts, tol=1e-11)
    return float(values[0] - 1)


def require_connected(matrix: Any, name: str) -> None:
    from scipy.sparse.csgraph import connected_components

    pieces, piece = connected_components(matrix, directed=False)
    if pieces > 1:
        raise InputError(
            f"{name} is not connected: it falls into {pieces} pieces, and no path leads from worker 0 "
            f"to worker {np.argmax(piece != piece[0])}, so they would never agree. Add an edge between them"
        )
