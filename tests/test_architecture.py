"""What docs/architecture.md promises."""

import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import plain
import pytest
from helpers import NumpyLogistic, steps
from numpy.testing import assert_allclose

import dsgd_mpi
from dsgd_mpi.cli.options import with_options
from dsgd_mpi.estimators import DSGDRegressor
from dsgd_mpi.methods.registry import METHODS
from dsgd_mpi.models import losses

PACKAGE = Path(dsgd_mpi.__file__).parent
PAGE = (Path(__file__).parents[1] / "docs/architecture.md").read_text()


def test_imports_point_down_the_list_of_layers():
    rows = re.findall(r"^\| (`.*?) \|", PAGE.partition("## Decisions")[0], re.MULTILINE)
    layers = [name for row in rows for name in re.findall(r"`(\w+)(?:/|\.py)`", row)]
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts) and not parts[0].startswith("__"):
                for imported in {node.module.partition(".")[0]} if node.module else {each.name for each in node.names}:
                    assert imported == "__version__" or layers.index(parts[0]) <= layers.index(imported), path


def test_the_example_of_a_compiled_method_works_once_it_is_registered(monkeypatch):
    example = {"__name__": "halfway", "__package__": "dsgd_mpi.methods"}
    exec(re.search(r"```py\n(.*?)```", PAGE, re.DOTALL)[1], example)
    monkeypatch.setitem(METHODS, "halfway", example["Halfway"])
    X, y, size = plain.rows_for("logistic")
    result, _ = steps(X, y, 5, algorithm="halfway", workers=4, batch_size=2, model=NumpyLogistic)
    x, W = np.zeros((4, size)), (np.eye(4) + (1 - np.roll(np.eye(4), 2, axis=0)) / 3) / 2
    for t in range(5):
        batches = [plain.batch(0, i, t, 2, range(len(y))) for i in range(4)]
        x = W @ [x[i] - 0.1 * NumpyLogistic().gradient(x[i], X[rows], y[rows]) for i, rows in enumerate(batches)]
    assert_allclose(result.parameters, x.mean(axis=0), atol=1e-12)


@pytest.mark.slow
def test_the_example_of_a_loss_works_everywhere(monkeypatch, tmp_path):
    monkeypatch.setitem(losses.LOSSES, "pseudo-huber", None)  # so that the name is removed afterwards
    example = vars(losses) | {"__name__": "pseudo_huber"}
    exec(re.search(r"```py\n(class PseudoHuber.*?)```", PAGE, re.DOTALL)[1], example)
    X = np.random.default_rng(0).standard_normal((200, 2))
    y = X @ [1.0, -2.0] + 3
    options = {"model": "pseudo-huber", "loss_width": 0.5, "standardize": False, "quiet": True}

    result = dsgd_mpi.train(X, y, validation="train", max_steps=30, epsilon=0, out=tmp_path, **options)
    residuals = dsgd_mpi.load(tmp_path).predict(X) - y
    assert result.training_loss == pytest.approx(np.mean(np.sqrt(1 + 4 * residuals**2) - 1) / 4)
    assert_allclose(DSGDRegressor(l2=0, **options).fit(X, y).coef_, [1, -2], atol=0.01)
    command = with_options(["model"])(lambda **options: None)
    assert "pseudo-huber" in inspect.signature(command).parameters["model"].annotation.__metadata__[0].help

    made = dsgd_mpi.plan(X, y, check="training", **options)
    assert made.bounds["certified"].status == "proved"
    monkeypatch.delattr(example["PseudoHuber"], "bounds")
    for bound in dsgd_mpi.plan(X, y, **options).bounds.values():
        assert bound.status == "none"
        assert bound.reason.startswith("no bound covers the loss pseudo-huber")


def test_predicting_does_not_import_numba():
    folder = Path(__file__).parent / "training/format-1-checkpoint"
    arguments = ["-X", "importtime", "-m", "dsgd_mpi", "predict", folder / "run", folder / "data.csv"]
    imported = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True).stderr
    assert "dsgd_mpi.models.losses" in imported
    assert "numba" not in imported
