"""Format 1's automatic runs were DSGD's. They go on from their parameters with the method that `auto` chooses now.

Each folder was stopped after 130 steps. `expected.json` is what the release that wrote them gave.
"""

import json
import shutil
from pathlib import Path

import pytest
from helpers import assert_same_run, resume, train
from numpy.testing import assert_allclose

import dsgd_mpi

pytestmark = pytest.mark.filterwarnings("ignore::dsgd_mpi.StopWarning")

STORED = Path(__file__).with_name("format-1-automatic")
EXPECTED = json.loads((STORED / "expected.json").read_text())
METHODS = {"dense": "newton", "sparse": "newton", "workers": "newton", "far": "newton", "mlp": "adam"}


@pytest.fixture(autouse=True)
def _copy(_in_a_scratch_folder):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)


@pytest.mark.parametrize("run", METHODS)
def test_a_run_goes_on_from_its_average_and_can_be_resumed_again(run):
    shutil.copytree(run, "once")
    averages, earlier = [], dsgd_mpi.load(run)
    once = resume("once", max_steps=10**6, callback=lambda row, average: averages.append(average))
    assert_allclose(averages[0], EXPECTED[run]["average"], rtol=1e-5 if run == "mlp" else 1e-12, atol=1e-14)
    assert (once.algorithm, once.exit_code) == (METHODS[run], 0)
    for name in ("step", "validation_loss"):
        assert_allclose(once.history[name][: earlier.checks], earlier.history[name], rtol=1e-5)

    for budget in (130, 131, 137):
        assert resume(run, max_steps=budget).steps <= budget
    assert_same_run(resume(run, max_steps=10**6), once)
    assert_same_run(resume(run), once)


@pytest.mark.parametrize("run", ["far", "far-constant-step"])
def test_a_run_with_a_far_cell_keeps_its_scales(run):
    stored = dsgd_mpi.load(run)
    assert stored.evaluate("far.csv")["loss"] == pytest.approx(EXPECTED[run]["loss"], rel=1e-12)
    assert train("far.csv").encoding.scaling.factor[0] > 50 * stored.encoding.scaling.factor[0]
    for budget in (133, 200):
        resumed = resume(run, max_steps=budget)
        assert_allclose(resumed.encoding.scaling.factor, stored.encoding.scaling.factor, rtol=1e-12)
        assert_allclose(resumed.encoding.scaling.center, stored.encoding.scaling.center, rtol=1e-12)
    if run == "far-constant-step":
        assert_allclose(resumed.parameters, EXPECTED[run]["at step 200"], rtol=1e-10)
