"""What docs/architecture.md promises."""

import ast
import re
from pathlib import Path

import numpy as np
import plain
from helpers import NumpyLogistic, steps
from numpy.testing import assert_allclose

import dsgd_mpi
from dsgd_mpi.methods.registry import METHODS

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
