"""The small data sets that come with scikit-learn, read from its files: importing it takes a second."""

import gzip
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..errors import unknown
from .table import Table

EXAMPLES = ("digits", "breast-cancer", "diabetes", "iris")


def read_example(name: str) -> Table:
    """The features and then the target, as `sklearn.datasets` gives them; diabetes is unscaled."""
    if name not in EXAMPLES:
        raise unknown("example", name, EXAMPLES)
    spec = find_spec("sklearn")
    assert spec is not None
    folder = Path(str(spec.origin)).parent / "datasets" / "data"

    def unpacked(stem: str, separator: str | None = None) -> Array:
        with gzip.open(folder / f"{stem}.csv.gz") as file:
            return np.loadtxt(file, delimiter=separator)

    if name == "digits":
        cells = unpacked("digits", ",")
    elif name == "diabetes":
        cells = np.column_stack([unpacked("diabetes_data_raw"), unpacked("diabetes_target")])
    else:
        cells = np.loadtxt(folder / f"{name.replace('-', '_')}.csv", delimiter=",", skiprows=1)
    return Table.of(f"example:{name}", cells)
