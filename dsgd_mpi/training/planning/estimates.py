"""Constants for a model that has no formulas: the largest values seen on the way to a quick fit.

A true bound covers every x, so these can only be too small.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...arrays import Array, Matrix, distances_sq, is_sparse, lengths_sq
from ...models.full_pass import block_sums
from ...models.protocol import Model
from ...theory.constants import Constants
from ..evaluation import Evaluator
from ..problem import Problem

_FIT_ITERATIONS, _POINTS, _POWER_ITERATIONS, _LONGEST_ROWS = 60, 5, 6, 4


def quick_fit(evaluator: Evaluator) -> list[Array]:
    """The start, a few of L-BFGS's iterates on the training objective, and its last."""
    from scipy.optimize import minimize

    start = evaluator.problem.start
    path, iterations = [start], 0

    def objective(x: Array) -> tuple[float, Array]:
        evaluation = evaluator.on_training(x.astype(start.dtype))
        return evaluation.objective, evaluation.gradient

    def note(x: Array) -> None:
        nonlocal iterations
        iterations += 1
        if iterations in 3 ** np.arange(_POINTS - 2):
            path.append(x.astype(start.dtype))

    fit = minimize(objective, start, method="L-BFGS-B", jac=True, callback=note, options={"maxiter": _FIT_ITERATIONS})
    if np.isfinite(fit.fun):
        path.append(fit.x.astype(start.dtype))
    return path


def row_gradients(model: Model, x: Array, rows: Array) -> Array:
    return block_sums(model, x, np.column_stack([rows, rows + 1]))[:, :-1]


def some_rows(total: int, size: int) -> Array:
    """As many as leave room for a gradient of `size` numbers each."""
    count = min(total, int(np.clip(10**7 // size, 32, 1000)))
    return np.sort(np.random.default_rng(0).choice(total, count, replace=False))


def variance(gradients: Array) -> float:
    return float(gradients.var(axis=0).sum())


def bias_sq(problem: Problem) -> float:
    """How far a step at the start is from the gradient, on the same rows."""
    model, x = problem.training_model, problem.start
    rows, difference = some_rows(problem.data.training.total, len(x)), np.zeros_like(x)
    factors = np.zeros(model.factor_count(len(rows)), x.dtype)
    for sign, is_a_check in [(1, True), (-1, False)]:
        model.differentiate(x, rows, factors, is_a_check)
        model.accumulate(rows, factors, sign / len(rows), difference)
    return float(difference @ difference)


def measure(evaluator: Evaluator, path: list[Array], points: Matrix) -> Constants:
    """`points` are the training rows with their labels."""
    problem = evaluator.problem
    model, rows = problem.training_model, some_rows(points.shape[0], len(problem.start))
    longest = np.argsort(lengths_sq(points))[-_LONGEST_ROWS:]
    apart_sq, seen = _distances_sq(points[rows]), []
    is_pair = apart_sq > 1e-4 * apart_sq.max()  # between nearer rows, rounding would pass for a slope
    at_start = evaluator.on_training(problem.start).objective
    for x in path:
        gradients = row_gradients(model, x, rows)
        check = evaluator.check(0, x[None], with_training=True)
        L_T = _curvature(lambda x: evaluator.on_training(x).gradient, x)
        L = max(L_T, *(_curvature(partial(row_gradients, model, rows=row), x) for row in longest[:, None]))
        G = np.sqrt(np.max(_distances_sq(gradients)[is_pair] / apart_sq[is_pair], initial=0))
        D = np.linalg.norm(check.validation.gradient - check.on("training").gradient)
        sigma2, zeta2 = _within_and_between_shards(evaluator, x, rows, gradients)
        L_shard = L_T if problem.data.is_shared else L
        F = at_start - check.on("training").objective
        seen.append(np.array([L, L_T, L_shard, L, G, sigma2, zeta2, D, F]))
    return Constants(*np.max(seen, axis=0).tolist())


def _within_and_between_shards(evaluator: Evaluator, x: Array, rows: Array, gradients: Array) -> tuple[float, float]:
    data = evaluator.problem.data
    if data.is_shared:
        return variance(gradients), 0.0
    scale = len(data.training.sizes) / data.training.total
    shards = block_sums(evaluator.problem.training_model, x, data.training.blocks)[:, :-1] * scale
    owner = np.searchsorted(data.training.blocks[:, 1], rows, side="right")
    factors = data.training.sizes[owner] * scale
    return float(np.mean(lengths_sq(gradients * factors[:, None] - shards[owner]) / factors)), variance(shards)


def _curvature(gradient: Callable[[Array], Array], x: Array) -> float:
    """The power method on secants, which are long enough to step over a ReLU's kink."""
    at_x, largest = gradient(x).ravel(), 0.0
    direction = np.random.default_rng(0).standard_normal(len(x))
    length = 0.01 * (1 + np.linalg.norm(x))
    for _ in range(_POWER_ITERATIONS):
        size = np.linalg.norm(direction)
        if not size > 0:
            break
        direction = gradient((x + length / size * direction).astype(x.dtype)).ravel() - at_x
        largest = max(largest, float(np.linalg.norm(direction) / length))
    return largest


def _distances_sq(rows: Matrix) -> Array:
    near_zero = rows if is_sparse(rows) else rows - rows[0]
    return distances_sq(near_zero, near_zero)
