"""Default runs on awkward data: against scikit-learn on new rows, and against a plain Newton solver."""

import awkward
import numpy as np
import plain
import pytest
from helpers import NumpyLogistic, train
from scipy.optimize import minimize
from sklearn.datasets import load_digits
from sklearn.linear_model import HuberRegressor, LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dsgd_mpi import StopWarning

RANDOM = np.random.default_rng(7)
NORMAL, NOISE = RANDOM.standard_normal((40_000, 6)), RANDOM.logistic(size=40_000)
OLD, NEW = slice(20_000), slice(20_000, None)


def with_column(j, values):
    X = NORMAL.copy()
    X[:, j] = values
    return X


def large_cells():
    y = 3 * NORMAL[:, 0] + NOISE > 0
    return with_column(0, np.where(np.isin(range(40_000), np.flatnonzero(y)[:2]), 3000, NORMAL[:, 0])), y


def heavy_tail():
    return with_column(0, tail := np.exp(2 * NORMAL[:, 0])), 2 * tail - 3 + NOISE > 0


def near_twins():
    return with_column(1, NORMAL[:, 0] + 0.02 * NORMAL[:, 1]), 4 * NORMAL[:, 1] + NOISE > 0


def log_losses(probabilities, y):
    return -np.log(probabilities[np.arange(len(y)), y.astype(int)])


def assert_meets_the_bar(losses, *references, weights=None):
    best = min(references, key=lambda each: np.average(each, weights=weights))
    shares = np.ones(len(best)) / len(best) if weights is None else weights / weights.sum()
    error = np.sqrt(np.sum((shares * (best - shares @ best)) ** 2))
    assert shares @ losses <= 1.05 * shares @ best + error + 0.002


@pytest.mark.parametrize("workers", [1, 8])
@pytest.mark.parametrize("make", [large_cells, heavy_tail, near_twins])
def test_a_badly_conditioned_table_gets_scikit_learns_loss_in_few_rounds(make, workers):
    X, y = make()
    result, exact = train(X[OLD], y[OLD], workers=workers), LogisticRegression(solver="newton-cholesky", tol=1e-8)
    references = [
        each.fit(X[OLD], y[OLD]).predict_proba(X[NEW]) for each in (exact, make_pipeline(StandardScaler(), exact))
    ]
    assert_meets_the_bar(log_losses(result.predict_proba(X[NEW]), y[NEW]), *(log_losses(p, y[NEW]) for p in references))
    assert (result.stop_reason, result.algorithm) == ("converged", "newton")
    assert result.rounds <= 60


def test_a_rare_class_is_learned_whichever_few_rows_validate():
    y = NORMAL[:, :3] @ [1.2, -1, 0.8] - 7 + NOISE > 0
    weights, exact = np.where(y[NEW], 1 / y[NEW].mean(), 1), LogisticRegression(class_weight="balanced")
    reference = log_losses(exact.fit(NORMAL[OLD], y[OLD]).predict_proba(NORMAL[NEW]), y[NEW])
    for seed in range(20):
        result = train(NORMAL[OLD], y[OLD], class_weight="balanced", seed=seed)
        assert_meets_the_bar(log_losses(result.predict_proba(NORMAL[NEW]), y[NEW]), reference, weights=weights)


def test_a_typing_error_is_named_and_never_leaves_the_model_untrained():
    X, y = NORMAL[:1000] + 5, NORMAL[:1000] @ [3, -2, 1, 1, 2, 0] + NOISE[:1000] / 2
    spoiled, scores = X.copy(), []
    spoiled[7, 0] *= 100
    for seed in range(20):
        result = train(spoiled, y, seed=seed)
        assert "X, row 8, column 1 is" in result.message
        scores.append(result.evaluate(X, y)["r2"])
    with_it, without = (LinearRegression().fit(rows, y).score(X, y) for rows in (spoiled, X))
    assert min(scores) > with_it - 0.03
    assert max(scores) > without - 0.01  # where the row is held out


def test_huber_is_not_moved_by_sentinels():
    X, y = NORMAL[:1000], NORMAL[:1000] @ [3, -2, 1, 1, 2, 0] + NOISE[:1000] / 2
    spoiled = np.where(np.arange(1000) % 50, y, 9999)
    result = train(X, spoiled, model="huber")
    assert result.evaluate(X, y)["r2"] > HuberRegressor().fit(X, spoiled).score(X, y) - 0.005
    assert "is 9999" in result.message


@pytest.mark.parametrize("seed", range(4))
def test_a_network_survives_the_flat_beginning_of_a_sine(seed):
    x = np.random.default_rng(seed).uniform(0, 6 * np.pi, (3000, 1))
    result = train(x[:2000], np.sin(x[:2000, 0]) + NOISE[:2000] / 40, model="mlp", seed=seed)
    assert result.algorithm == "adam"
    assert result.evaluate(x[2000:], np.sin(x[2000:, 0]))["r2"] > 0.85


def test_unlike_shards_on_a_slow_graph_reach_the_optimum():
    X, y = load_digits(return_X_y=True)
    result = train(X, y, workers=128, partition="by-label", validation="train")
    assert result.stop_reason == "converged"
    assert awkward.excess(result, X, y) <= 0.005


@pytest.mark.filterwarnings("ignore::dsgd_mpi.StopWarning")
@pytest.mark.parametrize(
    ("seeds", "options", "least_converged"),
    [
        (range(40), {}, 40),
        ([83, 112, 214, 285, 363], {}, 5),  # far cells, and separable classes, that make a large gain look small
        (range(1, 9), {"algorithm": "dsgd", "max_steps": 30_000}, 1),
        pytest.param(range(40, 400), {}, 355, marks=pytest.mark.slow),
    ],
)
def test_converged_means_within_half_a_percent_of_the_optimum(seeds, options, least_converged):
    converged = 0
    for seed in seeds:
        X, y, generated = awkward.generated(seed)
        result = train(X, y, **generated, **options)
        if result.stop_reason == "converged":
            converged += 1
            assert max(result.optimality_gap, awkward.excess(result, X, y, generated.get("sample_weight"))) <= 0.005, (
                seed
            )
    assert converged >= least_converged


@pytest.mark.parametrize("model", ["sigmoid", "geman-mcclure"])
def test_a_bounded_loss_reaches_the_minimum_that_lbfgs_finds(model):
    X, y, size = plain.rows_for(model, rows=400)
    result = train(X, y, model=model, validation="train", standardize=False)

    def objective(x):
        return plain.ROW_LOSSES[model](X @ x[:-1, None] + x[-1], y).mean() + result.l2 * x[:-1] @ x[:-1] / 2

    assert result.stop_reason == "converged"
    assert objective(result.parameters) <= 1.005 * minimize(objective, np.zeros(size), method="L-BFGS-B").fun


def test_separable_classes_without_a_penalty_are_an_exact_fit():
    result = train(NORMAL[:400], NORMAL[:400, 0] > 0, l2=0, validation="train")
    assert (result.stop_reason, result.validation_accuracy) == ("converged", 1)
    assert result.training_loss < 1e-9


def test_a_faint_signal_is_learned_although_the_start_is_near_the_optimum():
    y = 0.03 * NORMAL[:, 0] + NOISE / NOISE.std()
    result, exact = train(NORMAL, y, validation="train"), LinearRegression().fit(NORMAL, y)
    assert exact.score(NORMAL, y) < 0.002
    assert result.validation_r2 > 0.97 * exact.score(NORMAL, y)


def test_a_model_that_cannot_leave_its_start_is_no_success():
    class Dead(NumpyLogistic):
        def loss(self, parameters, X, y):
            return 1.0

        def gradient(self, parameters, X, y):
            return np.zeros_like(parameters)

    with pytest.warns(StopWarning, match="untrained"):
        assert train(NORMAL[:200], NOISE[:200] > 0, model=Dead).stop_reason == "stalled"
