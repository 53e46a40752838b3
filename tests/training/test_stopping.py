import numpy as np
import plain
import pytest
from helpers import NumpyLogistic, train
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression, Ridge

import dsgd_mpi

X, y, SIZE = plain.rows_for("logistic", rows=400)
HELD_OUT = plain.rows_for("logistic", rows=300, seed=2)[:2]
AS_IS = {"validation": HELD_OUT, "standardize": False}
AUTOMATIC = ["newton", "dsgd"]
each_automatic_method = pytest.mark.parametrize("algorithm", AUTOMATIC)


@pytest.mark.parametrize("workers", [1, 4])
def test_the_papers_rule_returns_the_first_checked_average_that_passes(workers):
    result = train(X, y, **AS_IS, workers=workers, epsilon=0.01, step_size=0.02, epoch_length=7, batch_size=3, l2=0.01)
    gradient, mixing = plain.linear_gradient("logistic", 0.01), dsgd_mpi.make_topology("ring", workers).matrix.toarray()
    for step, x in enumerate(plain.dsgd(gradient, X, y, np.zeros(SIZE), mixing, [range(400)] * workers, 0.02, 3, 5000)):
        if step % 7 == 0 and np.sum(gradient(x.mean(axis=0), *HELD_OUT) ** 2) <= 0.01:
            break
    assert (result.stop_reason, result.steps, result.tau, result.checks) == ("epsilon", step, step + 1, step // 7 + 1)
    assert result.ifo_calls == result.checks * 300 + step * 3 * workers
    assert_allclose(result.parameters, x.mean(axis=0), atol=1e-12)
    assert_allclose(result.training_gradient_sq, np.sum(gradient(result.parameters, X, y) ** 2))
    assert np.isnan(result.history["training_loss"]).all()


def test_the_first_check_comes_before_any_step():
    result = train(X, y, **AS_IS, epsilon=10, step_size=0.1)
    assert (result.steps, result.tau, result.checks, result.ifo_calls) == (0, 1, 1, 300)


def test_svrg_stops_on_the_training_gradient_and_counts_checks():
    result = train(X, y, **AS_IS, algorithm="svrg", epsilon=1e-20, step_size=0.3, epoch_length=200, batch_size=2)
    assert (result.stop_reason, result.tau) == ("epsilon", result.steps // 200 + 1)
    assert result.ifo_calls == result.tau * 400 + 2 * result.steps * 2
    exact = LogisticRegression(tol=1e-12).fit(X, y)
    assert_allclose(result.parameters, np.append(exact.coef_, exact.intercept_), atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        *({"algorithm": name} | more for name in AUTOMATIC for more in ({}, {"workers": 8}, {"epoch_length": 1})),
        {"algorithm": "svrg"},
        {"step_size": 0.1},
    ],
    ids=str,
)
def test_without_an_epsilon_a_run_ends_near_the_optimum(options):
    result = train(X, y, **AS_IS, **options)
    z = LogisticRegression().fit(X, y).decision_function(X)
    assert result.exit_code == 0
    assert result.training_loss < 1.03 * np.mean(np.logaddexp(0, z) - y * z)
    assert "step_size" not in options or set(result.history["step_size"]) == {0.1}


@pytest.mark.parametrize(("features", "workers"), [(2, 1), (2, 8), (30, 1)])
@each_automatic_method
@pytest.mark.filterwarnings("ignore::dsgd_mpi.StopWarning")
def test_a_signal_in_the_difference_of_two_like_columns_is_found(features, workers, algorithm):
    random = np.random.default_rng(0)
    X, difference = random.standard_normal((2000, features)), random.standard_normal(2000)
    X[:, 1] = X[:, 0] + 0.05 * difference
    y = difference + 0.3 * random.standard_normal(2000)
    result = train(X, y, algorithm=algorithm, workers=workers, validation="train")
    exact = Ridge().fit(X / X.std(axis=0), y)
    assert result.validation_r2 > exact.score(X / X.std(axis=0), y) - 0.03


@each_automatic_method
def test_a_huge_first_gradient_does_not_end_the_run_early(algorithm):
    result = train(X, 1e6 + X.sum(axis=1), algorithm=algorithm, standardize=False)
    assert result.validation_r2 > 0.99


def test_a_run_that_never_beats_its_start_has_not_converged():
    with pytest.raises(dsgd_mpi.DivergenceError, match="never fell below its start"):
        train(X, np.where(np.arange(400) % 3, y, 1 - y), step_size=8, batch_size=1)
    optimum = train(X, y, **AS_IS, algorithm="svrg").parameters
    assert train(X, y, **AS_IS, init=optimum, step_size=0.5).exit_code == 0


@each_automatic_method
def test_overfitting_returns_the_least_validation_loss(algorithm):
    X, y, _ = plain.rows_for("logistic", rows=2160, features=100)  # enough held out that no few rows matter
    y = np.where(np.arange(len(y)) % 5, y, 1 - y)
    result = train(X[:160], y[:160], validation=(X[160:], y[160:]), algorithm=algorithm, l2=0)
    assert result.stop_reason == "plateau"
    assert result.validation_loss == result.history["validation_loss"].min() < result.history["validation_loss"][-1]


@each_automatic_method
def test_an_epsilon_below_the_floor_is_diagnosed_and_the_advice_works(algorithm):
    with pytest.warns(dsgd_mpi.StopWarning, match="levelled off"):
        result = train(X, y, **AS_IS, algorithm=algorithm, epsilon=1e-9)
    assert (result.stop_reason, result.exit_code) == ("floor", 3)
    exact = LogisticRegression(tol=1e-10).fit(X, y)
    at_optimum = plain.linear_gradient("logistic", 1 / 400)(np.append(exact.coef_, exact.intercept_), *HELD_OUT)
    assert result.validation_gradient_sq == pytest.approx(at_optimum @ at_optimum, rel=0.3)
    advised = float(result.message.split()[-1])
    assert train(X, y, **AS_IS, algorithm=algorithm, epsilon=advised).stop_reason == "epsilon"


@pytest.mark.parametrize(("algorithm", "epsilon"), [("dsgd", 1e-6), ("newton", 1e-24), ("svrg", 1e-24)])
def test_the_training_gradient_has_no_floor(algorithm, epsilon):
    result = train(X, y, check="training", algorithm=algorithm, epsilon=epsilon)
    assert result.stop_reason == "epsilon"
    assert result.training_gradient_sq <= epsilon


def test_a_budget_ends_with_a_final_check_and_a_warning():
    with pytest.warns(dsgd_mpi.StopWarning, match="250 steps"):
        result = train(X, y, epsilon=1e-9, step_size=0.01, max_steps=250, epoch_length=100)
    assert (result.stop_reason, result.exit_code, result.history["step"].tolist()) == ("budget", 3, [0, 100, 200, 250])
    assert result.validation_loss == result.history["validation_loss"][-1]


def test_seconds_run_out_inside_an_epoch():
    result = train(X, y, epsilon=0, step_size=0.01, max_seconds=0.05, epoch_length=10**15)
    assert (result.stop_reason, result.exit_code, result.checks) == ("budget", 0, 2)


def test_a_step_too_small_is_not_called_convergence():
    with pytest.warns(dsgd_mpi.StopWarning):
        assert train(X, y, step_size=1e-6, max_steps=3000).stop_reason == "budget"


@pytest.mark.parametrize(
    "options", [{"model": "least-squares"}, {"model": "least-squares", "epsilon": 1e-3}, {}], ids=str
)
def test_divergence_raises_names_a_step_that_works_and_saves_no_model(options, tmp_path):
    with pytest.raises(dsgd_mpi.DivergenceError, match="try --step-size") as caught:
        train(X, y, workers=4, step_size=300, out="run", **options)
    assert sorted(path.name for path in (tmp_path / "run").iterdir()) == ["checkpoint.npz", "history.csv", "run.json"]
    advised = float(str(caught.value).split("--step-size ")[1].split(",")[0])
    assert train(X, y, workers=4, step_size=advised, model=options.get("model")).exit_code == 0


@pytest.mark.parametrize("algorithm", ["adam", "dsgd"])
def test_the_automatic_step_recovers_from_a_start_that_is_far_too_large(algorithm):
    class Steep(NumpyLogistic):
        def loss(self, parameters, X, y):
            return 1e6 * np.mean((X @ parameters[:-1] - y) ** 2)

        def gradient(self, parameters, X, y):
            return np.append(2e6 * (X @ parameters[:-1] - y) @ X / len(y), 0)

    result = train(X, X @ np.arange(5.0), model=Steep, algorithm=algorithm, standardize=False, workers=2)
    assert result.stop_reason == "converged"
    assert_allclose(result.parameters[:-1], np.arange(5), atol=0.02)


def test_a_run_that_starts_at_a_loss_of_zero_ends():
    class Exact(NumpyLogistic):
        def loss(self, parameters, X, y):
            return np.sum(parameters**2)

        def gradient(self, parameters, X, y):
            return 2 * parameters

    assert train(X, y, model=Exact, max_steps=5000).stop_reason == "converged"


def test_a_callback_sees_each_check_and_can_end_the_run():
    seen = []
    result = train(X, y, callback=lambda row, average: seen.append((row, average)) or len(seen) == 3)
    assert (result.stop_reason, result.exit_code) == ("interrupted", 5)
    assert [row["validation_loss"] for row, _ in seen] == result.history["validation_loss"].tolist()
    assert_array_equal(seen[-1][1], result.parameters)
