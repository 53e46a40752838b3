import json
import re
import sys
from pathlib import Path

import numpy as np
import own_methods
import plain
import pytest
from helpers import DSGD, NumpyLogistic, assert_same_run, resume, run, steps, train
from numpy.testing import assert_allclose, assert_array_equal
from own_methods import Diging, Noisy

import dsgd_mpi
from dsgd_mpi import InputError, Method
from dsgd_mpi.declaring import import_object
from dsgd_mpi.methods import Dsgd, GradientTracking

X, y, SIZE = plain.rows_for("logistic")
RING = (1 - np.roll(np.eye(4), 2, axis=0)) / 3
EXACT = {"workers": 4, "step_size": 0.1, "epsilon": 0, "epoch_length": 4}
SCALED = """
import dsgd_mpi

class Scaled(dsgd_mpi.Method):
    def step(self, x, state, workers):
        return {}
"""


def write_method(returned):
    Path("mine.py").write_text(SCALED.format(returned))
    return "mine.py:Scaled"


@pytest.mark.parametrize("model", ["logistic", NumpyLogistic])
def test_full_gradients_random_numbers_and_counts_follow_plain_numpy(model):
    result, _ = steps(X, y, 7, algorithm=Noisy, workers=4, partition="contiguous", model=model, l2=0, seed=5)
    shards, gradient, x = np.array_split(range(53), 4), plain.linear_gradient("logistic", 0), np.zeros((4, SIZE))
    for t in range(7):
        noise = np.array([np.random.default_rng([5, 6, i, t]).standard_normal(SIZE) for i in range(4)])
        g = np.array([gradient(x[i], X[rows], y[rows], len(rows) / 13.25) for i, rows in enumerate(shards)])
        x = np.linalg.matrix_power(RING, t % 3) @ (x - 0.1 * (g + noise / (1 + t)))
    assert_allclose(result.parameters, x.mean(axis=0), atol=1e-13)
    assert (result.rounds, result.bytes_sent) == (6, 6 * 8 * 8 * SIZE)
    assert result.ifo_calls == (7 + result.checks) * 53


def test_an_edit_takes_effect_at_the_next_run_and_leaves_the_built_in_methods_alone():
    def run_with(factor):
        spec = write_method(f"workers.mix(x) - {factor} * workers.step_size * workers.gradient(x), state")
        return steps(X, y, 9, algorithm=spec, workers=4)[0].parameters

    assert_allclose(run_with(1), steps(X, y, 9, workers=4)[0].parameters, atol=1e-14)
    assert_allclose(run_with(2), steps(X, y, 9, workers=4, step_size=0.2)[0].parameters, atol=1e-14)


@pytest.mark.parametrize(
    ("returned", "line", "words"),
    [
        ("x - workers.gradient(x[0]), state", 6, r"gradient takes the shape of x, \(4, 6\), but got \(6,\)"),
        ("workers.mix(x.T), state", 6, "mix takes a row for each of 4 workers"),
        ("x + x.T, state", 6, "could not be broadcast"),
        ("x.mean(axis=0), state", 5, r"an x of the shape \(6,\), but must keep \(4, 6\)"),
        ("x - state['m'], state", 6, "there is no entry 'm'"),
        ("x", 5, r"the pair \(x, state\)"),
        ("x, {'m': 0.0}", 5, "'m' is float"),
        ("x, {'m': x[0]}", 5, r"'m' is float64\[6\]"),
    ],
)
def test_a_wrong_shape_gets_one_line_that_points_into_the_file(returned, line, words):
    with pytest.raises(InputError, match=f"^mine.py, line {line}, in step: .*{words}[^\n]*$"):
        train(X, y, algorithm=write_method(returned), workers=4)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"algorithm": "dsdg"}, "did you mean 'dsgd'"),
        ({"algorithm": object()}, "a subclass of dsgd_mpi.Method"),
        ({"algorithm": Method}, "needs a method step"),
        ({"algorithm": "own_methods:Diging(bold=1)"}, "hyperparameters of Diging: boldness"),
        ({"algorithm": "own_methods:Diging(1)"}, "a name and a plain value"),
        ({"algorithm": "own_methods:Diging(boldness=exit())"}, "a name and a plain value"),
        ({"algorithm": "dsgd(momentum=2)"}, "--momentum must be"),
        ({"algorithm": Diging(), "momentum": 0.5}, "--momentum needs"),
        ({"algorithm": Diging(), "topology": "directed-ring"}, "add 'directed' to its `supports`"),
        ({"algorithm": Diging(), "ranks": 2}, "name it as 'file.py:Name'"),
        ({"algorithm": own_methods.ByNeighbours(), "compress": "quantize:8"}, "does not work with --compress"),
    ],
)
def test_what_cannot_run_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        train(X, y, workers=4, **options)


@pytest.mark.parametrize("options", [{}, {"compress": "top-k:0.5"}, {"local_steps": 2}], ids=str)
def test_an_odd_state_and_the_counts_survive_a_checkpoint(options):
    for stop in (3, 10):  # after the first, only some of a step's rounds have been used
        train(X, y, algorithm=Noisy(), **EXACT, **options, max_steps=stop - 1, out=f"run{stop}")
        resume(f"run{stop}", X, y, algorithm=Noisy(), max_steps=stop)
        resumed = resume(f"run{stop}", X, y, algorithm="own_methods:Noisy", max_steps=17)
        assert_same_run(resumed, train(X, y, algorithm=Noisy(), **EXACT, **options, max_steps=17))


def test_a_folder_runs_no_code_and_keeps_its_hyperparameters():
    train(X, y, algorithm="own_methods:Diging(boldness=0.5)", **EXACT, max_steps=5, out="run")
    assert dsgd_mpi.load("run").algorithm == "Diging(boldness=0.5)"
    with pytest.raises(InputError, match="name the method again"):
        resume("run", X, y)
    with pytest.raises(InputError, match=re.escape("Diging(boldness=0.5), not Diging(boldness=1.0)")):
        resume("run", X, y, algorithm=Diging())
    assert resume("run", X, y, algorithm=Diging(0.5), max_steps=9).steps == 9


def test_a_built_in_object_is_its_name_and_options():
    unbroken = train(X, y, algorithm="gradient-tracking", momentum=0.5, **EXACT, max_steps=9)
    train(X, y, algorithm=GradientTracking(momentum=0.5), **EXACT, max_steps=5, out="run")
    assert_same_run(resume("run", X, y, max_steps=9), unbroken)


def test_a_method_works_under_the_automatic_rules():
    best = train(X, y, algorithm="svrg", epsilon=1e-12, validation="train")
    assert train(X, y, algorithm=Diging, workers=4, validation="train").training_loss < 1.03 * best.training_loss


def test_a_study_tells_methods_apart_by_their_hyperparameters():
    methods = [Diging(0.5), Diging(1.0), Dsgd(momentum=0.5), "own_methods:Noisy"]
    fixed = EXACT | {"max_steps": 8}
    spec = {"data": (X, y), "seeds": 1, "fixed": fixed, "vary": {"algorithm": methods}}
    runs = dsgd_mpi.study(spec, jobs=1, quiet=True).runs
    labels = ["<Diging(boldness=0.5)>", "<Diging(boldness=1.0)>", "dsgd(momentum=0.5)", "own_methods:Noisy"]
    assert [row["algorithm"] for row in runs] == labels
    expected = [train(X, y, algorithm=each, **fixed).validation_loss for each in methods]
    assert_array_equal([row["validation_loss"] for row in runs], expected)


@pytest.mark.launcher
def test_the_command_runs_a_file_over_ranks_to_the_same_bits():
    spec = f"{own_methods.__file__}:Diging(boldness=0.5)"
    done = run(DSGD, "train", "example:iris", "--algorithm", spec, "--workers", 4, "--ranks", 2, "--json")
    assert json.loads(done.stdout)["training_loss"] == train("example:iris", algorithm=spec, workers=4).training_loss


def test_entries_that_start_as_one_array_change_apart():
    class InPlace(Method):
        def init(self, x, workers):
            return dict.fromkeys(["moved", "still"], np.zeros_like(x))

        def step(self, x, state, workers):
            state["moved"] += 1
            return state["moved"] - state["still"], state

    assert_array_equal(steps(X, y, 3, algorithm=InPlace(), workers=4)[0].parameters, np.full(SIZE, 3))


def test_the_arguments_of_a_plain_class_are_its_hyperparameters():
    class Plain(Method):
        def __init__(self, rate=1.0):
            self.rate = rate

        def step(self, x, state, workers):
            return x - self.rate * workers.step_size * workers.gradient(x), state

    train(X, y, algorithm=Plain(0.5), **EXACT, max_steps=5, out="run")
    with pytest.raises(InputError, match=re.escape("Plain(rate=0.5), not Plain(rate=2)")):
        resume("run", X, y, algorithm=Plain(2))


def test_a_file_may_keep_its_own_functions_in_numbas_cache():
    Path("cached.py").write_text("import numba\n\n@numba.njit(cache=True)\ndef twice(x):\n    return 2 * x\n")
    assert import_object("cached.py:twice", "algorithm")(3) == 6
    program = (
        "from dsgd_mpi.declaring import import_object\n"
        "twice = import_object('cached.py:twice', 'algorithm')\n"
        "print(twice(4), len(twice.stats.cache_hits))"
    )
    assert run(sys.executable, "-c", program).stdout == "8 1\n"


@pytest.mark.launcher
def test_a_run_resumes_on_ranks_that_it_starts():
    spec = f"{own_methods.__file__}:Diging"
    train(X, y, algorithm=spec, **EXACT, max_steps=5, out="run")
    resumed = resume("run", X, y, algorithm=spec, max_steps=9, ranks=2)
    assert resumed.ranks == 2
    assert_array_equal(resumed.parameters, train(X, y, algorithm=spec, **EXACT, max_steps=9).parameters)
