"""Graphs with one-way links. Their matrices are column stochastic, which only push-sum can use."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from ..errors import InputError
from .weights import TOLERANCE, require_symmetric, without_diagonal

_DENSE_UP_TO = 2000


def pushing(matrix: Any, name: str) -> Any:
    """From ones for the edges i -> j, equal shares for each sender and its receivers. Or else the weights as given."""
    from scipy.sparse.csgraph import connected_components

    if np.all(matrix.data == 1):
        matrix = (without_diagonal(matrix) + sparse.eye_array(matrix.shape[0])).T
    elif matrix.min() < 0 or abs(matrix.sum(axis=0) - 1).max() > TOLERANCE or not matrix.diagonal().all():
        require_symmetric(matrix, name)
    pieces, piece = connected_components(matrix, connection="strong")
    if pieces > 1:
        raise InputError(
            f"{name} is directed, and no path leads both from worker 0 to worker {np.argmax(piece != piece[0])} "
            "and back, so they would never agree. Add an edge"
        )
    return sparse.csr_array(matrix / matrix.sum(axis=0)).sorted_indices()


def balanced(matrix: Any, name: str) -> tuple[tuple[Any], float]:
    """A doubly stochastic matrix on the same edges, as a topology's rounds, and its rho.

    With W p = p, the flow W diag(p) into each worker equals the flow out of it. The diagonal takes the rest.
    """
    from scipy.sparse.linalg import spsolve

    if abs(matrix.sum(axis=1) - 1).max() > TOLERANCE:
        laplacian = sparse.csc_array(sparse.eye_array(matrix.shape[0]) - matrix)
        p = np.append(1, spsolve(laplacian[1:, 1:], matrix[1:, [0]].toarray()))
        p /= p.max()
        matrix = sparse.csr_array(matrix * p + sparse.diags_array(1 - p)).sorted_indices()
    return (matrix,), directed_rate(matrix, name)


def directed_rate(matrix: Any, name: str) -> float:
    if name == "directed-ring":
        return math.cos(math.pi / matrix.shape[0]) ** 2
    if matrix.shape[0] > _DENSE_UP_TO:
        raise InputError(f"a directed graph of your own can have {_DENSE_UP_TO:,} workers, not {matrix.shape[0]:,}")
    return float(np.sort(abs(np.linalg.eigvals(matrix.toarray())))[-2] ** 2)
