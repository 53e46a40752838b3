from pathlib import Path

import numba
import numpy as np
import plain
import pytest
from helpers import NumpyLogistic, steps, train
from numpy.testing import assert_allclose

import dsgd_mpi

X, y, _ = plain.rows_for("logistic")


class NumbaLeastSquares:
    def initial(self, features):
        return np.zeros(features)

    @staticmethod
    @numba.njit
    def loss(parameters, X, y):
        return np.mean((X @ parameters - y) ** 2) / 2

    @staticmethod
    @numba.njit
    def gradient(parameters, X, y):
        if parameters[0] > 100:
            raise ValueError
        return (X @ parameters - y) @ X / len(y)


def test_a_numba_model_runs_compiled_and_its_exceptions_are_not_swallowed():
    options = {"workers": 3, "l2": 0.1, "epoch_length": 10}
    ours, built_in = (
        steps(X, y, 50, **options, **model)
        for model in ({"model": NumbaLeastSquares}, {"model": "least-squares", "intercept": False})
    )
    assert_allclose(ours[1], built_in[1], atol=1e-12)
    assert_allclose(ours[0].history["validation_loss"], built_in[0].history["validation_loss"])
    with pytest.raises(RuntimeError, match="compiled loss or gradient raised"):
        steps(X, 1e4 * X[:, 0], 50, model=NumbaLeastSquares, **options)


@pytest.mark.parametrize(
    ("gradient", "message"),
    [
        (lambda right, rows: right * rows, "does not match"),
        (lambda right, rows: np.append(right[:-1], 0), "does not match"),
        (lambda right, rows: right[:-1], r"shape \(5,\)"),
    ],
)
def test_a_wrong_gradient_is_caught_at_the_start(gradient, message):
    class Wrong(NumpyLogistic):
        def gradient(self, parameters, X, y):
            return gradient(super().gradient(parameters, X, y), len(y))

    with pytest.raises(ValueError, match=message):
        train(X, y, model=Wrong())


def test_sums_are_refused_and_a_parameter_that_must_be_positive_is_not():
    class Spread:
        needs_target = False

        def __init__(self, combine):
            self.combine = combine

        def initial(self, features):
            return [1e-3]

        def loss(self, p, X, y):
            return self.combine(np.log(p[0]) + X[:, 0] ** 2 / p[0])

        def gradient(self, p, X, y):
            return self.combine(1 / p - X[:, :1] ** 2 / p**2, axis=0)

    assert train(X, model=Spread(np.mean), epsilon=0, max_steps=0).parameters == [1e-3]
    with pytest.raises(ValueError, match="is a sum over the rows"):
        train(X, model=Spread(np.sum))


def test_a_model_may_change_its_arguments():
    class Careless(NumpyLogistic):
        def gradient(self, parameters, X, y):
            found = super().gradient(parameters, X, y)
            parameters[:], X[:], y[:] = 0, 0, 0
            return found

    assert_allclose(train(X, y, model=Careless).parameters, train(X, y, model=NumpyLogistic).parameters)


def test_a_saved_run_imports_a_model_only_when_told_to():
    Path("mine.py").write_text("from helpers import NumpyLogistic as Mine\n")
    result = train(X, y, model="mine.py:Mine", out="run")
    with pytest.raises(ValueError, match="name the model again"):
        dsgd_mpi.load("run").predict(X)
    assert_allclose(dsgd_mpi.load("run", model="mine.py:Mine").predict(X), result.predict(X))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("logistik", "did you mean 'logistic'"),
        ("no_such:x", "cannot import"),
        ("json:x", "nothing named"),
        (3, "lacks"),
    ],
)
def test_a_model_that_cannot_be_found(model, message):
    with pytest.raises(ValueError, match=message):
        train(X, y, model=model)
