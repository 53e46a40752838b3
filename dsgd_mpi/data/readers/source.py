"""Name a source of rows, read it as a table, and find it again when a run resumes."""

import hashlib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import numpy as np

from ...arrays import Array
from ...declaring import flag
from ...errors import InputError, unknown
from ...options import Options
from ..table import Table
from .arrays import from_python, read_npy, read_npz
from .dialect import ModelHints
from .text import format_suffix, read_utf8, reading

_SAVE_AS_CSV = "save the sheet as CSV"
_OTHER_FORMATS = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls"], ("an Excel workbook", _SAVE_AS_CSV)),
    **dict.fromkeys([".ods", ".numbers"], ("a spreadsheet", _SAVE_AS_CSV)),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], ("JSON", "convert it with pandas.read_json and to_csv")),
    **dict.fromkeys([".pkl", ".pickle"], ("a pickle, which can run code", "save the table as CSV or Parquet")),
    **dict.fromkeys([".h5", ".hdf5"], ("an HDF5 file", "save the table as Parquet or .npy")),
    **dict.fromkeys([".rds", ".rda", ".rdata"], ("an R data file", "save the table with write.csv")),
    **dict.fromkeys([".7z", ".rar"], ("an archive", "unpack it first")),
    ".arff": ("an ARFF file", "save it as CSV from Weka, or convert it with scipy.io.arff.loadarff and pandas"),
    ".mat": ("a MATLAB file", "save the table with writematrix"),
    ".dta": ("a Stata file", "convert it with pandas.read_stata and to_csv"),
    ".sav": ("an SPSS file", "convert it with pandas.read_spss and to_csv"),
    ".sas7bdat": ("a SAS file", "convert it with pandas.read_sas and to_csv"),
}
_ARFF_START = re.compile(rb"(?:\s*+%.*+)*+\s*+@relation\s", re.IGNORECASE)

EXAMPLES = ("digits", "breast-cancer", "diabetes", "iris")

_WORKER = re.compile(r"\{worker(?::(\d*d?))?\}")


@dataclass(frozen=True)
class Given:
    """A set of rows as the caller passed it: a file's name, or arrays."""

    data: Any
    y: Any = None
    sample_weight: Any = None

    @classmethod
    def of(cls, rows: Any) -> Self:
        """From the `validation` option: the data alone, or a tuple with its targets and weights."""
        return cls(*rows) if isinstance(rows, tuple | list) and len(rows) in (2, 3) else cls(rows)


@dataclass(frozen=True)
class Source:
    table: Table
    target: Table | None = None
    path: Path | None = None
    weights: Array | None = None
    """Of the rows, if the file gives them."""

    def digest(self) -> str:
        """SHA-256 of the file, or of the arrays' contents."""
        if self.path is None:
            parts = [self.table.digest(), self.target.digest() if self.target else ""]
            return hashlib.sha256("".join(parts).encode()).hexdigest()
        return file_digest(self.path)


Reader = Callable[[Any, Any, Options, str, ModelHints | None], Source]
"""`read`, or something that remembers what it gave."""


def file_digest(path: Path) -> str:
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_name(data: Any) -> bool:
    """Whether `data` names a file or an example, rather than holding rows."""
    return isinstance(data, str | os.PathLike)


def read(data: Any, y: Any, options: Options, role: str = "", known: ModelHints | None = None) -> Source:
    if not is_name(data):
        source = Source(from_python(data, f"{role}X"), None if y is None else from_python(y, f"{role}y"))
    elif y is not None:
        raise InputError("a file holds its own target, so pass target= rather than y")
    elif str(data).startswith("example:"):
        source = Source(read_example(data.removeprefix("example:")))
    else:
        source = _read_file(Path(data).expanduser(), options, role, known)

    table, target = source.table, source.target
    if not len(table) or not table.width:
        raise InputError(f"{table.source} has no {'columns' if len(table) else 'rows'}")
    if target is not None and (len(target), target.width) != (len(table), 1):
        raise InputError(
            f"{target.source} must have one value for each of the {len(table):,} rows of {table.source}, "
            f"but its shape is ({len(target)}, {target.width})"
        )
    return source


def _read_file(path: Path, options: Options, role: str, known: ModelHints | None) -> Source:
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return Source(read_npy(path), path=path)
    if suffix == ".npz":
        return Source(*read_npz(path), path)
    if suffix in (".parquet", ".pq", ".feather", ".arrow"):
        from .arrow import read_feather, read_parquet

        return Source(read_parquet(path) if suffix in (".parquet", ".pq") else read_feather(path), path=path)
    if format_suffix(path) in _OTHER_FORMATS:
        raise _other_format(path, format_suffix(path))

    from .delimited import read_delimited
    from .libsvm import is_libsvm, read_libsvm

    text = read_utf8(path)
    if _ARFF_START.match(text):
        raise _other_format(path, ".arff")
    if is_libsvm(text):
        is_to_predict = known is not None and not role
        expects_labels = not is_to_predict and options.target is None and options.encoding_version > 1
        features, labels, weights = read_libsvm(path, text, expects_labels)
        return Source(features, labels, path, weights)
    return Source(read_delimited(path, text, options, known), path=path)


def _other_format(path: Path, suffix: str) -> InputError:
    kind, remedy = _OTHER_FORMATS[suffix]
    return InputError(f"cannot read {path}, as it is {kind}; {remedy}")


def read_example(name: str) -> Table:
    """A data set of scikit-learn's, target last. It is read from the files, as importing them takes a second."""
    if name not in EXAMPLES:
        raise unknown("example", name, EXAMPLES)
    spec = find_spec("sklearn")
    assert spec is not None
    folder = Path(str(spec.origin)).parent / "datasets" / "data"
    if name == "digits":
        cells = np.loadtxt(folder / "digits.csv.gz", delimiter=",")
    elif name == "diabetes":
        cells = np.column_stack([np.loadtxt(folder / f"diabetes_{part}.csv.gz") for part in ("data_raw", "target")])
    else:
        cells = np.loadtxt(folder / f"{name.replace('-', '_')}.csv", delimiter=",", skiprows=1)
    return Table.of(f"example:{name}", cells)


def is_per_worker(data: Any) -> bool:
    return is_name(data) and bool(_WORKER.search(str(data)))


def file_of(worker: int, pattern: str) -> str:
    return _WORKER.sub(lambda place: format(worker, place[1] or ""), pattern)


@dataclass(frozen=True)
class Location:
    """A file, which is still found if it has moved together with the run folder."""

    absolute: str
    from_folder: str

    @classmethod
    def of(cls, name: Any, folder: str) -> Self | None:
        if not is_name(name):
            return None
        if str(name).startswith("example:"):
            return cls(name, name)
        path = Path(name).expanduser().absolute()
        return cls(str(path), os.path.relpath(path, Path(folder).expanduser()))

    def find(self, folder: str, option: str, digests: list[str]) -> str:
        if self.absolute.startswith("example:"):
            return self.absolute
        names = dict.fromkeys([self.absolute, os.path.abspath(Path(folder).expanduser() / self.from_folder)])  # noqa: PTH100
        found = [name for name in names if os.path.isfile(file_of(0, name))]  # noqa: PTH113 (Path's can raise)
        if not found:
            raise InputError(f"cannot reach this run's {self.absolute}; if it has moved, name it with {flag(option)}")
        # A project that was copied has both, and one may have been edited since.
        return found[-1] if len(found) > 1 and file_digest(Path(file_of(0, found[-1]))) in digests else found[0]
