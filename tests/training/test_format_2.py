"""In format 2 a default run shared all rows. `expected.json` is what the release that wrote the folders gave."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import resume
from numpy.testing import assert_allclose

import dsgd_mpi

pytestmark = pytest.mark.filterwarnings("ignore::dsgd_mpi.StopWarning")

STORED = Path(__file__).with_name("format-2")
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.fixture(autouse=True)
def _copy(_in_a_scratch_folder):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)


@pytest.mark.parametrize("run", ["default", "iid", "files"])
def test_a_run_opens_and_goes_on_as_it_would_have(run, small_pieces):
    small_pieces(500, polars=False, span_rows=40)
    assert len(dsgd_mpi.load(run).predict("data.csv")) == 150
    assert_allclose(resume(run, max_steps=EXPECTED[run]["steps"]).parameters, EXPECTED[run]["parameters"], rtol=1e-9)


def test_a_study_grows_with_shared_rows():
    spec = {"data": "data.csv", "fixed": {"workers": 3, "max_steps": 8}, "seeds": 2}
    runs = dsgd_mpi.study(spec, "study", jobs=1, quiet=True).runs
    assert [run["validation_loss"] for run in runs] == pytest.approx(EXPECTED["study"], rel=1e-9)
