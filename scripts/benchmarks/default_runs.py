"""Whole default runs on arrays in memory, deciding to stop included, beside scikit-learn's solvers."""

import time
import warnings

import numpy as np
from harness import least_seconds
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier

import dsgd_mpi

TEST_ROWS = 50_000


def table(rows, width, correlation=0.9, classes=2, density=None):
    """Training and test rows. Neighbouring columns have that correlation."""
    random, count = np.random.default_rng(0), rows + TEST_ROWS
    if density:
        places = np.sort((width * random.random((count, int(density * width))) ** 3).astype(np.int32))
        X = sparse.csr_array(
            (np.ones(places.size), places.ravel(), np.arange(count + 1, dtype=np.int32) * places.shape[1]),
            (count, width),
        )
        X.sum_duplicates()
    else:
        X = random.standard_normal((count, width))
        for j in range(1, width):
            X[:, j] = correlation * X[:, j - 1] + (1 - correlation**2) ** 0.5 * X[:, j]
    scores = X @ random.standard_normal((width, classes))
    scores = 2 * (scores - scores.mean(axis=0)) / scores.std()
    y = (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    return X[:rows], y[:rows], X[rows:], y[rows:]


TABLES = {
    "100,000 by 40, correlated": (100_000, 40),
    "1,000,000 by 40, correlated": (1_000_000, 40),
    "100,000 by 40, independent": (100_000, 40, 0),
    "200,000 by 200, correlated": (200_000, 200),
    "200,000 by 40, 5 classes": (200_000, 40, 0.9, 5),
    "200,000 by 50,000, sparse": (200_000, 50_000, 0, 2, 0.001),
}


def linear(name, X, y, X_test, y_test):
    def ours(**options):
        return dsgd_mpi.train(X, y, quiet=True, threads=1, **options)

    cells, result = [name], ours()
    seconds = least_seconds(ours, least=5)
    cells.append(f"{1e3 * seconds:,.0f} ({log_loss(y_test, result.predict_proba(X_test)):.4f})")
    fastest = np.inf
    for solver in ["lbfgs"] if sparse.issparse(X) else ["lbfgs", "newton-cholesky"]:
        model = LogisticRegression(solver=solver, max_iter=1000)
        theirs = least_seconds(lambda model=model: model.fit(X, y), least=5)
        fastest = min(fastest, theirs)
        cells.append(f"{1e3 * theirs:,.0f} ({log_loss(y_test, model.predict_proba(X_test)):.4f})")
    rounds = ours(workers=8).rounds
    print("|", " | ".join([*cells, *[""] * (4 - len(cells)), f"{fastest / seconds:.1f}", str(rounds)]), "|", flush=True)


def network(name, X, y, X_test, y_test, epochs=60):
    """Seconds of training until the best test loss that `MLPClassifier` has after any epoch."""
    model, spent, curve = MLPClassifier(random_state=0), 0.0, []
    for _ in range(epochs):
        began = time.perf_counter()
        model.partial_fit(X, y, classes=np.unique(y))
        spent += time.perf_counter() - began
        curve.append((log_loss(y_test, model.predict_proba(X_test)), spent))
    best, theirs = min(curve)

    def ours(**options):
        return dsgd_mpi.train(X, y, model="mlp", quiet=True, threads=1, **options)

    def loss_of(result):
        return log_loss(y_test, result.predict_proba(X_test))

    whole = ours()
    reaching = (step for step in whole.history["step"][1:].tolist() if loss_of(ours(max_steps=step)) <= best)
    steps = next(reaching, None) if loss_of(whole) <= best else None
    seconds = least_seconds(lambda: ours(max_steps=steps))
    print(
        f"{name}: MLPClassifier's best is {best:.4f} after {theirs:.2f} s. "
        + (f"We are there after {seconds:.2f} s ({theirs / seconds:.1f}x). " if steps else "We never get there. ")
        + f"A whole run on 1 worker has {loss_of(whole):.4f} after {least_seconds(ours):.2f} s, "
        f"and on 8 takes {ours(workers=8).rounds:,} rounds"
    )


def curved(rows=100_000):
    random = np.random.default_rng(0)
    X = random.standard_normal((rows + TEST_ROWS, 20))
    scores = np.tanh(X @ random.standard_normal((20, 30)) / 2 + random.standard_normal(30)) @ random.standard_normal(30)
    y = random.random(len(X)) < expit(scores - scores.mean())
    return X[:rows], y[:rows], X[rows:], y[rows:]


def main():
    warnings.simplefilter("ignore")
    print(
        "| Table | Ours, ms (test loss) | lbfgs | newton-cholesky | Ratio | Rounds on 8 workers |\n" + "|---" * 6 + "|"
    )
    for name, shape in TABLES.items():
        linear(name, *table(*shape))
    network("100,000 by 20, a curved boundary", *curved())
    from real_data import SETS, split

    for name, top in ("digits", 16), ("mnist_5k", 255):
        training, validation, test = split(SETS[name][0](), 0, True)
        X, y = np.vstack([training[0], validation[0]]) / top, np.append(training[1], validation[1])
        network(name, X, y, np.asarray(test[0]) / top, test[1], 200 if name == "digits" else 60)
