"""A user's model that draws random numbers."""

# ruff: noqa: NPY002 (the global generator is the subject)

import random
import threading

import numba
import numpy as np
import pytest
from helpers import DSGD, assert_same_run, resume, run, steps
from noisy import FromNumpy, FromPython, Offered, Stateful, shared
from numpy.testing import assert_array_equal

import dsgd_mpi
from dsgd_mpi.models.custom import Custom

# Every row is the same, so that only the model's own numbers can tell one seed from another.
X = np.ones((40, 2))


class FromNumba:
    needs_target = check_gradient = False

    def initial(self, features):
        return np.zeros(features)

    @staticmethod
    @numba.njit
    def loss(parameters, X, y):
        return 1.0

    @staticmethod
    @numba.njit
    def gradient(parameters, X, y):
        return parameters + np.random.random()


@pytest.mark.parametrize("model", [Offered, FromNumpy, FromPython, pytest.param(FromNumba, marks=pytest.mark.slow)])
def test_the_numbers_follow_the_seed_through_a_resume_and_leave_the_callers_alone(model):
    options = {"model": model, "workers": 2, "epoch_length": 20}
    np.random.seed(1), random.seed(1)
    unbroken, _ = steps(X, None, 70, **options)
    assert (np.random.rand(), random.random()) == (np.random.RandomState(1).rand(), random.Random(1).random())
    steps(X, None, 33, out="run", **options)
    assert_same_run(resume("run", X, model=model, max_steps=70), unbroken)
    assert not np.allclose(steps(X, None, 70, seed=1, **options)[0].parameters, unbroken.parameters)


@pytest.mark.parametrize(("options", "each"), [({"workers": 3}, 1), ({"algorithm": "svrg"}, 2)])
def test_each_worker_and_step_has_its_own_numbers_which_its_gradients_share(options, each):
    drawn = []

    class Telling(Offered):
        check_gradient = False

        def direction(self, parameters, X, y, rng):
            drawn.append(rng.random())
            return parameters

    steps(X, None, 10, model=Telling, **options)
    _, counts = np.unique(drawn[1:], return_counts=True)  # the first call tries the shape
    assert counts.tolist() == [each] * 10 * options.get("workers", 1)


def test_a_model_that_first_draws_late_follows_the_seed():
    class Late(FromNumpy):
        check_gradient = False

        def gradient(self, parameters, X, y):
            return -np.ones(2) * (1 + np.random.random() if parameters[0] > 8 else 1)

    first, again, other = (steps(X, None, 150, model=Late, seed=seed)[0].parameters.tolist() for seed in (0, 0, 1))
    assert first == again != other


def test_a_method_may_select_the_worker_and_step():
    model = Custom(Offered(), 2, seed=0).bind(X, np.zeros(2), np.zeros(40), np.empty(0))

    def gradient():
        model.differentiate(np.zeros(2), np.arange(3), factors := np.empty(2), False)
        return factors.tolist()

    with model.stepping(np.array([11, 22]), range(5, 7)):
        in_turn = [gradient() for _ in range(4)]
    with model.stepping(np.array([22]), range(5, 7)):
        model.select(0, 6)
        assert [gradient(), gradient(), gradient()] == [in_turn[3]] * 3


@pytest.mark.launcher
def test_two_ranks_give_the_bits_of_one():
    np.savetxt("data.csv", rows := np.random.default_rng(0).normal(size=(60, 2)), delimiter=",")
    options = ["--model", "noisy:FromEverywhere", "--workers", 3, "--max-steps", 80, "--epoch-length", 20]
    done = run(DSGD, "train", "data.csv", *options, "--epsilon", 0, "--step-size", 0.1, "--out", "run", ranks=2)
    assert done.returncode == 0, done.stderr
    same = {"standardize": True, "validation": 0.2, "workers": 3, "epoch_length": 20}
    assert_same_run(dsgd_mpi.load("run"), steps(rows, None, 80, model="noisy:FromEverywhere", **same)[0])


@pytest.mark.parametrize("model", [Stateful, Stateful(), "noisy:shared"], ids=["class", "object", "named object"])
def test_each_run_of_a_study_has_a_fresh_model(model):
    fixed = {"model": model, "epsilon": 0, "max_steps": 10, "step_size": 0.1, "validation": "train"}
    spec = {"data": X, "seeds": 3, "fixed": fixed | {"standardize": False}}
    for jobs in (1, 2):
        runs = sorted(dsgd_mpi.study(spec, jobs=jobs, quiet=True).runs, key=lambda run: run["seed"])
        alone = [steps(X, None, 10, model=Stateful(), seed=seed)[0].training_loss for seed in range(3)]
        assert_array_equal([run["training_loss"] for run in runs], alone)
    assert shared.own.bit_generator.state == Stateful().own.bit_generator.state


def test_a_constructor_draws_from_the_seed():
    class Shifted(Offered):
        def __init__(self):
            self.shift = np.random.normal()

        def noise(self, rng):
            return self.shift

    first, again, other = (steps(X, None, 5, model=Shifted, seed=seed)[0].parameters.tolist() for seed in (0, 0, 1))
    assert first == again != other


def test_a_study_refuses_a_model_that_it_cannot_copy():
    model = Offered()
    model.lock = threading.Lock()
    with pytest.raises(ValueError, match=r"cannot be copied.*give its class"):
        dsgd_mpi.study({"data": X, "fixed": {"model": model}}, quiet=True)
