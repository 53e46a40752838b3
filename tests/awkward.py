"""Seeded problems on which first-order methods crawl, and a plain Newton solver to compare with."""

import numpy as np
from scipy.special import expit, logsumexp, softmax


def generated(seed):
    """Rows, targets and the options of `train`, with a random mix of troubles."""
    random = np.random.default_rng(seed)
    rows, width = (
        int(random.choice([60, 400, 3000, 12_000])),
        int(random.choice([2, 8, 30, 150], p=[0.3, 0.3, 0.3, 0.1])),
    )
    model = str(random.choice(["logistic", "logistic", "least-squares", "huber", "softmax"]))
    X, troubles = random.standard_normal((rows, width)), random.random(9) < 0.35
    signal = X @ random.standard_normal((width, 3)) * random.choice([0.3, 2, 8]) / width**0.5
    if troubles[0]:  # correlated
        X = X @ (np.linalg.qr(random.standard_normal((width, width)))[0] * np.geomspace(1, 0.003, width)).T
    if troubles[1]:  # nearly equal columns
        X[:, 1] = X[:, 0] + random.choice([0, 0.001, 0.03]) * X[:, 1]
    if troubles[2]:  # heavy tails
        X[:, -1] = np.exp(2 * X[:, -1] / X[:, -1].std())
    if troubles[3]:  # far cells
        X[random.integers(rows, size=3), random.integers(width, size=3)] = random.choice([-1e2, 3e3, 1e6], 3)
    if troubles[4]:  # a rare indicator
        X[:, width // 2] = (rare := random.random(rows) < 4 / rows)
        signal[rare] += 3
    if model == "softmax":
        y = (signal + random.gumbel(size=signal.shape) - troubles[5] * np.array([0, 2, 4])).argmax(axis=1)
        y[:3] = range(3)
    elif model == "logistic":
        y = (random.random(rows) < expit(signal[:, 0] - 4 * troubles[5])).astype(int)
        y[:2] = range(2)
    else:
        y = signal[:, 0] + random.standard_t(2 if troubles[5] else 50, rows) * random.choice([0.01, 1])
        y[: int(troubles[6]) * rows // 50] = 9999
    options = {"model": model, "seed": seed, "workers": int(random.choice([1, 4, 16])), "validation": "train"}
    options["partition"] = str(random.choice(["shared", "iid", "by-label"]))
    if troubles[7]:
        options["sample_weight"] = random.lognormal(0, 1.5, rows)
    if troubles[8]:
        options["l2"] = float(random.choice([1e-6, 0.1]))
    return X, y, options


def excess(result, X, y, weights=None):
    """(objective - optimum) / optimum for a linear model, on the columns as the run scaled them."""
    scaling, target = result.encoding.scaling, result.encoding.target
    A = np.column_stack([(X - scaling.center) * scaling.factor, np.ones(len(X))])
    y = y if target.classes else (y - target.center) / target.scale
    weights = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    outputs, width = len(result.parameters) // A.shape[1], X.shape[1]
    W = np.column_stack([result.parameters[:-outputs].reshape(outputs, -1), result.parameters[-outputs:]]).astype(float)
    penalty = np.append(np.full(width, result.l2), 0)

    def objective(W):
        return weights @ _derivatives(result.model, A @ W.T, y)[0] + np.sum(penalty * W**2) / 2

    reached = lowest = objective(W)
    for _ in range(300):
        _, slopes, curvatures = _derivatives(result.model, A @ W.T, y)
        gradient = (weights[:, None] * slopes).T @ A + penalty * W
        blocks = [[(A.T * (weights * curvatures[:, k, j])) @ A for j in range(outputs)] for k in range(outputs)]
        hessian = np.block(blocks) + np.diag(np.tile(penalty + 1e-12, outputs))
        step = np.linalg.solve(hessian, gradient.ravel()).reshape(W.shape)
        # Also longer steps, which get past a far row quickly.
        value, length = min((objective(W - length * step), length) for length in 4.0 ** np.arange(3, -14, -1))
        if not value < lowest * (1 - 1e-13):
            break
        W, lowest = W - length * step, value
    return reached / lowest - 1


def _derivatives(model, z, y):
    if model == "softmax":
        p, own = softmax(z, axis=1), np.eye(z.shape[1])[y]
        return logsumexp(z, axis=1) - (z * own).sum(axis=1), p - own, p[:, None] * (np.eye(z.shape[1]) - p[..., None])
    r = z - y[:, None]
    value, slope, curvature = {
        "logistic": lambda: (np.logaddexp(0, (1 - 2 * y[:, None]) * z), expit(z) - y[:, None], expit(z) * expit(-z)),
        "least-squares": lambda: (r**2 / 2, r, np.ones_like(r)),
        "huber": lambda: (np.where(abs(r) < 1, r**2 / 2, abs(r) - 0.5), r.clip(-1, 1), (abs(r) < 1) + 1e-9),
    }[model]()
    return value[:, 0], slope, curvature[..., None]
