"""Format 1 folded spellings, learned IDs and took codes for numbers. What it stored goes on by those rules.

`expected.json` is what the release that wrote the folders gave.
"""

import json
import shutil
from pathlib import Path

import pytest
from helpers import resume
from numpy.testing import assert_allclose

import dsgd_mpi

STORED = Path(__file__).with_name("format-1-rules")
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.fixture(autouse=True)
def _copy(_in_a_scratch_folder):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)


@pytest.mark.parametrize("run", ["label", "kind"])
def test_a_run_predicts_as_it_did_and_resumes_twice(run):
    result, expected = dsgd_mpi.load(run), EXPECTED[run]
    assert result.predict("data.csv").tolist() == pytest.approx(expected["predictions"])
    assert result.evaluate("data.csv")["loss"] == pytest.approx(expected["loss"], rel=1e-12)
    resume(run, max_steps=30)
    resumed = resume(run, max_steps=40)
    assert resumed.encoding.columns == result.encoding.columns
    assert resumed.classes == result.classes
    # The step at which it had stopped is checked again, and so on the same rows.
    assert_allclose(resumed.history["validation_loss"][: result.checks], result.history["validation_loss"], rtol=1e-12)
    assert resumed.training_loss < result.training_loss
    assert dsgd_mpi.load(run).evaluate("data.csv") == resumed.evaluate("data.csv")


def test_an_embedding_resumes_unstandardised_and_with_its_id():
    assert_allclose(resume("map", iterations=15).embedding, EXPECTED["map"], rtol=1e-4)


def test_a_study_grows_by_its_own_rules():
    spec = {"data": "data.csv", "fixed": {"target": "label", "epsilon": 0, "max_steps": 20}}
    for seeds in (2, 3):
        runs = dsgd_mpi.study(spec | {"seeds": seeds}, "study", jobs=1, quiet=True).runs
    assert [run["validation_loss"] for run in runs] == pytest.approx(EXPECTED["study"], rel=1e-12)
