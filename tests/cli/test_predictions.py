import io
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import train
from large_files import FRAME, written
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

from dsgd_mpi.cli import app
from dsgd_mpi.training import predictor


def predict(*arguments):
    return CliRunner().invoke(app, ["predict", "run", *arguments], catch_exceptions=False).stdout


@pytest.mark.parametrize("labels", [["no", "yes"], ['a, "b"', "two\nlines"], [False, True], [3, 7]], ids=str)
def test_every_form_has_the_predictions_of_python(labels, small_pieces):
    frame = FRAME.assign(label=np.array(labels)[(FRAME["label"] == "yes").astype(int)])
    result = train(name := written("a.csv", frame.to_csv(index=False)), out="run")
    expected, probabilities = result.predict(name), result.predict_proba(name)
    small_pieces()
    assert predict(name, "--out", "out.csv") == predict(name, "--out", "out.parquet") == ""
    assert Path("out.csv").read_text() == predict(name)
    for table in (pd.read_csv("out.csv"), pd.read_parquet("out.parquet")):
        assert list(table) == ["prediction", *(f"p_{label}" for label in labels)]
        assert_array_equal(table["prediction"], expected)
        assert_allclose(table.iloc[:, 1:], probabilities, rtol=1e-12)
    assert pd.read_csv(io.StringIO(predict(name, "--no-probabilities"))).shape == (len(frame), 1)


def test_a_file_is_written_whole_or_not_at_all_and_never_over_the_data(small_pieces):
    text = FRAME.drop(columns="note").to_csv(index=False)
    train(written("a.csv", text), out="run")
    written("out.csv", "earlier")
    small_pieces()
    with pytest.raises(ValueError, match="line 902 has 2 cells"):
        predict(written("b.csv", text + "1,2\n"), "--out", "out.csv")
    for name, message in {
        "a.csv": "would overwrite the data",
        "out.xlsx": "takes a .csv",
        "no/a.csv": "cannot write",
    }.items():
        with pytest.raises(ValueError, match=message):
            predict("a.csv", "--out", name)
    assert Path("out.csv").read_text() == "earlier"
    assert sorted(path.name for path in Path().iterdir()) == ["a.csv", "b.csv", "out.csv", "run"]


def test_many_classes_never_need_all_rows_scores_at_once(monkeypatch):
    monkeypatch.setattr(predictor, "_CHUNK_SCORES", 20_000)
    X = np.random.default_rng(0).normal(size=(20_000, 2))
    result = train(X, np.arange(20_000) % 200, task="classes", max_steps=0, step_size=0.1, epsilon=0)
    tracemalloc.start()
    assert len(result.predict(X)) == 20_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 20_000 * 200 / 10
