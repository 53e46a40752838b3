"""Seeded searches for a point that breaks a constant, with gradients written out in plain numpy."""

import math

import numpy as np
import pytest
from scipy import sparse, special

from dsgd_mpi.models.losses import LOSSES
from dsgd_mpi.theory import constants, least_squares
from dsgd_mpi.theory.design import Design
from dsgd_mpi.theory.wasserstein import wasserstein

WIDTH = 0.7
SLOPES = {
    "logistic": lambda z, y: special.expit(z) - y,
    "softmax": lambda z, y: special.softmax(z, axis=1) - y,
    "sigmoid": lambda z, y: (1 - 2 * y) * special.expit(z) * special.expit(-z),
    "least-squares": lambda z, y: z - y,
    "huber": lambda z, y: np.clip(z - y, -WIDTH, WIDTH),
    "geman-mcclure": lambda z, y: (z - y) / (1 + ((z - y) / WIDTH) ** 2) ** 2,
}


def rows(random, loss, count, scale, is_weighted):
    labels = random.integers(3 if loss == "softmax" else 2, size=count).astype(float)
    labels = random.normal(0, 2, count) if loss in ("least-squares", "huber", "geman-mcclure") else labels
    weights = random.random(count) + 0.05 if is_weighted else np.ones(count)
    return Design(scale * random.standard_normal((count, 2)), np.zeros(2), True, labels, weights / weights.mean())


def coded(rows, loss):
    return np.eye(3)[rows.labels.astype(int)] if loss == "softmax" else rows.labels[:, None][:, : loss != "location"]


def gradients(rows, loss, x, k=None):
    """Unweighted, a row for each row."""
    if loss == "location":
        return (x - rows.features) / (1 + np.sum((x - rows.features) ** 2, axis=1, keepdims=True))
    a, inner = np.column_stack([rows.features, np.ones(len(rows))]), k * np.tanh(x) if k else x
    slopes = SLOPES[loss](a @ inner.reshape(-1, 3).T, coded(rows, loss))
    return (slopes[:, :, None] * a[:, None]).reshape(len(a), -1) * (k / np.cosh(x) ** 2 if k else 1)


def seen_at(sets, loss, x, other, k):
    def weighted(rows, x):
        return rows.weights[:, None] * gradients(rows, loss, x, k)

    def change(rows):
        return (weighted(rows, x) - weighted(rows, other)) / np.linalg.norm(x - other)

    training, validation, shards = sets
    points = [np.column_stack([rows.features, coded(rows, loss)]) for rows in (training, validation)]
    ours, theirs = gradients(training, loss, x, k), gradients(validation, loss, x, k)
    apart = np.linalg.norm(points[0][:, None] - points[1], axis=2)
    mean = weighted(training, x).mean(axis=0)
    return {
        "L": np.linalg.norm(change(training), axis=1).max(),
        "L_T": np.linalg.norm(change(training).mean(axis=0)),
        "L_shard": max(np.linalg.norm(change(shard).mean(axis=0)) for shard in shards),
        "L_ms": np.sqrt(np.mean(np.sum(change(training) ** 2, axis=1))),
        "G": np.max(np.linalg.norm(ours[:, None] - theirs, axis=2) / apart),
        "sigma2": np.mean([weighted(shard, x).var(axis=0).sum() for shard in shards]),
        "zeta2": np.mean([np.sum((weighted(shard, x).mean(axis=0) - mean) ** 2) for shard in shards]),
        "D": np.linalg.norm(weighted(validation, x).mean(axis=0) - mean),
    }, points


@pytest.mark.parametrize(("loss", "k"), [("location", None), *((loss, k) for loss in SLOPES for k in (None, 0.3, 3))])
def test_no_point_breaks_a_constant_or_inequality_3(loss, k):
    random, closest = np.random.default_rng(0), {}
    size = {"softmax": 9, "location": 2}.get(loss, 3)
    for draw in range(40):
        count, scale, R = random.integers(1, 7), 10 ** random.uniform(-1, 1), 10 ** random.uniform(-1, 1)
        training, validation = (rows(random, loss, n, scale, draw % 3 == 0) for n in (count, 3))
        cuts = [(0, 1), (1, count)] if draw % 2 and count > 1 else [(0, count)]
        sets = constants.Sets(
            training, validation, [training.shard(a, b, len(cuts) * (b - a) / count) for a, b in cuts]
        )
        if loss == "location":
            known = constants.location(sets)
        elif k:
            known = constants.bounded(sets, LOSSES[loss](WIDTH), k, size)
        else:
            known = constants.linear(sets, LOSSES[loss](WIDTH)).least(
                constants.linear_on_ball(sets, LOSSES[loss](WIDTH), R)
            )
        for _ in range(8):
            x = random.standard_normal(size)
            x *= R * random.choice([0.01, random.random(), 1]) / np.linalg.norm(x)
            seen, points = seen_at(sets, loss, x, x + 1e-4 * random.standard_normal(size), k)
            for name, value in seen.items():
                assert value <= getattr(known, name) * (1 + 1e-6) + 1e-12 < math.inf, name
                closest[name] = max(closest.get(name, 0), value / (getattr(known, name) or 1))
        assert seen["D"] <= known.G * wasserstein(*points, training.weights, validation.weights).value
    if not k:  # the search has teeth, and the constants are not idle
        assert min(closest["L"], closest["L_T"], closest["L_ms"]) > 0.4
        assert closest["sigma2"] > 0.2


def test_least_squares_about_its_optimum():
    random = np.random.default_rng(0)
    for draw in range(50):
        training, validation = (rows(random, "least-squares", n, 2, draw % 2) for n in (6, 4))
        near = least_squares.about_optimum(training, validation, l2 := random.choice([0, 0.3]))
        for x in random.standard_normal((10, 3)) * 10 ** random.uniform(-2, 2, (10, 1)):
            ours, theirs = (
                each.weights[:, None] * gradients(each, "least-squares", x) + l2 * x * [1, 1, 0]
                for each in (training, validation)
            )
            length = np.linalg.norm(ours.mean(axis=0))
            assert ours.var(axis=0).sum() <= near.sigma2 + near.growth * length**2
            assert np.linalg.norm(theirs.mean(axis=0)) <= near.floor + near.stretch * length


@pytest.mark.parametrize("shape", [(50, 8), (8, 50), (700, 650)], ids=str)
@pytest.mark.parametrize("intercept", [True, False])
def test_sparse_rows_count_as_centred(shape, intercept):
    random = np.random.default_rng(0)
    values, center = sparse.random_array(shape, density=0.1, format="csr", rng=random), random.random(shape[1]) / 9
    design = Design(values, center, intercept, np.zeros(shape[0]), weights := random.random(shape[0]))
    a = np.column_stack([values.toarray() - center, *[np.ones(shape[0])] * intercept])
    assert design.r_sq == pytest.approx(np.sum(a * a, axis=1))
    assert design.top(weights) == pytest.approx(np.linalg.eigvalsh(a.T * weights @ a / len(a))[-1], rel=1e-5)
    assert np.all(np.array(design.largest_norms()) >= [abs(a).sum(axis=1).max(), abs(a).max()])
