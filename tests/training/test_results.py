import gc
import tracemalloc
from pathlib import Path

import numpy as np
import plain
import pytest
from helpers import strictly, train
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss, r2_score

import dsgd_mpi

X, y, _ = plain.rows_for("least-squares", rows=300)
X, y = X * [1, 10, 100, 1e-3, 1] + 1000, 50 * y + 400


def test_a_run_folder_loads_whole_and_nothing_is_written_without_one():
    train(X, y)
    assert not list(Path().iterdir())
    result = train(X, y, workers=3, step_size=0.05, epoch_length=60, out="run")
    loaded = dsgd_mpi.load("run")
    assert loaded.summary() == result.summary()
    assert_array_equal(loaded.predict(X), result.predict(X))
    assert_array_equal(np.load("run/model.npz")["parameters"], result.parameters)
    for name in result.history.dtype.names:
        assert_array_equal(loaded.history[name], result.history[name])
    record = strictly(Path("run/run.json").read_text())
    assert (record["format_version"], record["options"]["workers"], len(record["data_sha256"])) == (3, 3, 64)


def test_a_folder_of_format_1_still_predicts():
    """It was trained on y = 2 x + (3 if the colour is red) + (days since 2024-01-01) / 100."""
    Path("new.csv").write_text("day,colour,x\n2024-04-10,Red,1\n2024-01-01,blue,-1\n")
    assert_allclose(dsgd_mpi.load(Path(__file__).with_name("format-1")).predict("new.csv"), [6, -2], atol=0.02)


def test_a_run_never_overwrites():
    train(X, y, out="run")
    before = {path: path.read_bytes() for path in Path("run").iterdir()}
    for out in ("run", "run/run.json"):
        with pytest.raises(ValueError, match="never overwrites"):
            train(X, y, out=out, seed=1)
    assert {path: path.read_bytes() for path in Path("run").iterdir()} == before


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("model.npz", lambda raw: raw[:200], "damaged"),
        ("run.json", lambda raw: raw[:200], "damaged"),
        ("run.json", lambda raw: raw.replace(b'"format_version": 3', b'"format_version": 99'), "newer"),
    ],
)
def test_a_folder_that_cannot_be_loaded(name, damage, message):
    train(X, y, out="run")
    Path("run", name).write_bytes(damage(Path("run", name).read_bytes()))
    with pytest.raises(ValueError, match=message):
        dsgd_mpi.load("run")


def test_predictions_and_coefficients_are_in_the_targets_units():
    result = train(X, y, validation=(X[:50], y[:50]), algorithm="svrg", l2=0, epsilon=1e-22)
    exact = np.linalg.lstsq(np.column_stack([X - 1000, np.ones(300)]), y)[0]
    assert_allclose(result.coefficients[0], exact[:-1], rtol=1e-6)
    assert_allclose(result.predict(X), (X - 1000) @ exact[:-1] + exact[-1], rtol=1e-8)
    assert_allclose(X @ result.coefficients[0] + result.intercepts, result.predict(X), rtol=1e-7)
    assert result.validation_r2 == pytest.approx(r2_score(y[:50], result.predict(X[:50])))
    assert result.evaluate(X[:50], y[:50]) == pytest.approx(
        {"rows": 50, "loss": result.validation_loss, "r2": result.validation_r2}
    )


@pytest.mark.parametrize("names", [["no", "yes"], ["b", "a", "c"], [-1, 1], [0.5, 2.5], [3, 1, 2]], ids=str)
def test_classes_come_back_as_they_were_given(names):
    X, numbers, _ = plain.rows_for("softmax" if len(names) == 3 else "logistic", rows=300)
    labels = np.array(names)[numbers.astype(int)]
    result = train(X, labels)
    assert result.classes == sorted(names)
    scores = result.evaluate(X, labels)
    assert scores["accuracy"] == pytest.approx(np.mean(result.predict(X) == labels))
    assert scores["accuracy"] > 0.7
    assert scores["loss"] == pytest.approx(log_loss(labels.astype(str), result.predict_proba(X)))


def test_the_location_ignores_outliers():
    points = np.random.default_rng(0).normal([5, -3], 0.3, (500, 2))
    points[:50] += 40
    assert_allclose(train(points, model="location", standardize=False).coefficients, [5, -3], atol=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stepsize": 1}, "did you mean 'step_size'"),
        ({"step_size": -1}, "--step-size must be auto, paper, certified or a number above 0"),
        ({"l2": float("nan")}, "--l2"),
        ({"workers": 2.5}, "whole number"),
        ({"workers": 10**9}, "to 100,000"),
        ({"epsilon": 0}, "needs --max-steps"),
        ({"validation": 20}, "between 0 and 1"),
        ({"partition": "idd"}, "did you mean 'iid'"),
        ({"partition": "dirichlet:0"}, "above 0"),
        ({"partition": "iid", "workers": 500}, "240 training rows cannot"),
        ({"hidden": 10}, "needs --model mlp"),
        ({"init": np.zeros(3)}, "6 finite numbers"),
        ({"model": "logistic"}, "holds a quantity"),
        ({"class_weight": "balanced"}, "needs a target with classes"),
        ({"sample_weight": [1, 2]}, "each of the 300 rows"),
        ({"model": "mlp", "hidden": 10**12}, "would take"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        train(X, y, **options)


@pytest.mark.parametrize(
    "options", [{}, {"algorithm": "dsgd", "workers": 2}, {"algorithm": "own_methods:Diging"}], ids=str
)
def test_a_run_frees_its_copy_of_the_rows_without_the_garbage_collector(options):
    X = np.random.default_rng(0).standard_normal((20_000, 50))
    train(X[:100], X[:100, 0] > 0, **options, epsilon=0, max_steps=10)  # imports and compiles
    gc.disable()
    tracemalloc.start()
    try:
        train(X, X[:, 0] > 0, **options, epsilon=0, max_steps=10)
        assert tracemalloc.get_traced_memory()[0] < X.nbytes / 10
    finally:
        tracemalloc.stop()
        gc.enable()
