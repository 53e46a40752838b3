"""From a graph to a mixing matrix, and the conditions that every mixing matrix must meet."""

import math
import warnings
from typing import Any

import numpy as np
from scipy import sparse

from ..errors import InputError
from .spectrum import directed_rate, mixing_rate

# A spreadsheet saves 1/3 with nine digits. Errors this small are repaired, not carried into a run.
TOLERANCE = 1e-6
_MOST_FOR_OPTIMAL = 200
# An interior-point step costs edges^2 nodes^2. The first-order solver is poor only on the sparse, slow graphs.
_MOST_EDGES_FOR_INTERIOR_POINT = 600


def metropolis(adjacency: Any) -> Any:
    """a_ij = 1 / (1 + max(d_i, d_j))."""
    edges, degrees = adjacency.tocoo(), adjacency.sum(axis=1)
    edges.data = 1 / (1 + np.maximum(degrees[edges.row], degrees[edges.col]))
    return _with_self_weights(edges)


def max_degree(adjacency: Any) -> Any:
    """a_ij = 1 / (1 + the largest degree)."""
    return _with_self_weights(adjacency / (1 + adjacency.sum(axis=1).max()))


def optimal(adjacency: Any) -> Any:
    """The weights that mix fastest, from the semidefinite program of Boyd, Diaconis and Xiao (2004)."""
    if adjacency.nnz == adjacency.shape[0] * (adjacency.shape[0] - 1):
        return metropolis(adjacency)  # the exact average, which a solver would only come near
    return _with_self_weights(_fastest_mixing_edges(adjacency))


WEIGHTS = {"metropolis": metropolis, "max-degree": max_degree, "optimal": optimal}


def _fastest_mixing_edges(adjacency: Any) -> Any:
    """With L the weighted Laplacian, maximise the gap g subject to g <= L <= 2 - g on vectors that sum to zero."""
    n, edges = adjacency.shape[0], sparse.triu(adjacency, 1).tocoo()
    if n > _MOST_FOR_OPTIMAL:
        raise InputError(f"--weights optimal takes at most {_MOST_FOR_OPTIMAL} workers, not {n:,}; use metropolis")
    try:
        import cvxopt  # noqa: F401
        import cvxpy
    except ImportError:
        raise InputError("--weights optimal needs cvxpy: pip install 'dsgd-mpi[optimal]'") from None

    i, j, m = edges.row, edges.col, edges.nnz
    # An edge's weight adds to L_ii and L_jj, and subtracts from L_ij and L_ji.
    cells = np.ravel_multi_index((np.concatenate([i, j, i, j]), np.concatenate([i, j, j, i])), (n, n))
    signs = np.repeat([1, 1, -1, -1], m)
    weights, gap = cvxpy.Variable(m, nonneg=True), cvxpy.Variable()
    flat = sparse.csr_array((signs, (cells, np.tile(np.arange(m), 4))), shape=(n * n, m)) @ weights
    L, identity = cvxpy.reshape(flat, (n, n), order="C"), np.eye(n)
    constraints = [flat[:: n + 1] <= 1, L + 2 / n >> gap * identity, L << (2 - gap) * identity]
    program = cvxpy.Problem(cvxpy.Maximize(gap), constraints)
    with warnings.catch_warnings(action="ignore"):
        if m <= _MOST_EDGES_FOR_INTERIOR_POINT:
            program.solve(solver="CVXOPT", kktsolver="chol")
        else:
            program.solve(solver="SCS", eps=1e-6, max_iters=4000)
    if program.status != "optimal":
        warnings.warn("the solver ran out of iterations, so these weights are only nearly optimal", stacklevel=2)
    found = sparse.csr_array((np.where(weights.value > 1e-8, weights.value, 0), (i, j)), shape=(n, n))
    return (found + found.T) / max(1, (found + found.T).sum(axis=1).max())


def push_sum_weights(matrix: Any, name: str) -> Any:
    """A column-stochastic matrix. Given ones for the edges i -> j, a sender and its receivers get equal shares."""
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


def slowed(matrix: Any, rho: float, name: str) -> Any:
    """(1 - a) I + a W has the same graph, and moves every eigenvalue towards 1."""
    lazy = (matrix + sparse.eye_array(matrix.shape[0])) / 2
    second = 2 * math.sqrt(mixing_rate(lazy, name)) - 1  # of W, with its sign
    return _with_self_weights(without_diagonal(matrix) * min(1, (1 - math.sqrt(rho)) / (1 - second)))


def without_diagonal(matrix: Any) -> Any:
    return sparse.csr_array(matrix - sparse.diags_array(matrix.diagonal()))


def is_symmetric(matrix: Any) -> bool:
    return bool(abs(matrix - matrix.T).max() <= TOLERANCE)


def require_symmetric(matrix: Any, name: str) -> None:
    i, j = divmod(abs(matrix - matrix.T).argmax(), matrix.shape[0])
    if abs(matrix[i, j] - matrix[j, i]) > TOLERANCE:
        raise InputError(
            f"{name} is not symmetric: row {i + 1}, column {j + 1} is {matrix[i, j]:g}, but row {j + 1}, "
            f"column {i + 1} is {matrix[j, i]:g}. Give both ways the same weight; or, for push-sum, "
            "let every column sum to 1 with some of it on the diagonal"
        )


def checked(matrix: Any, name: str) -> Any:
    """The matrix, if it is non-negative with rows that sum to 1, made exact to the last digits."""
    i, j = divmod(matrix.argmin(), matrix.shape[0])
    if matrix[i, j] < 0:
        raise InputError(f"{name} has the negative weight {matrix[i, j]:g} in row {i + 1}, column {j + 1}")
    sums = matrix.sum(axis=1)
    worst = np.argmax(abs(sums - 1))
    if abs(sums[worst] - 1) > TOLERANCE:
        raise InputError(
            f"row {worst + 1} of {name} sums to {sums[worst]:.9g}, not 1. Give the weights more digits, "
            "or give only zeros and ones and let --weights choose them"
        )
    edges = without_diagonal((matrix + matrix.T) / 2)
    return _with_self_weights(edges / max(1, edges.sum(axis=1).max()))


def _with_self_weights(edges: Any) -> Any:
    """Each worker gives itself the weight that its edges leave."""
    matrix = sparse.csr_array(edges + sparse.diags_array(np.maximum(0, 1 - edges.sum(axis=1))))
    matrix.sort_indices()
    return matrix
