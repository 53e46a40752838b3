"""Which reader a file or an array needs."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import numpy as np

from ...errors import InputError, unknown
from ...options import Options
from ...threads import usual_threads
from ..table import Table
from .arrays import array_pieces, from_python, read_npy, read_npz
from .dialect import ModelHints
from .files import files_of, is_example, is_name
from .pieces import FirstPart, Piece, Reading, Source
from .text import format_suffix, is_packed

_PARQUET, _FEATHER = (".parquet", ".pq"), (".feather", ".arrow")
_BINARY = ".npy", ".npz", *_PARQUET, *_FEATHER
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


def read(data: Any, y: Any, options: Options, role: str = "", known: ModelHints | None = None) -> Source:
    """One file or array, whole."""
    if is_name(data) and os.path.isdir(data):  # noqa: PTH112 (Path's can raise)
        raise InputError(f"{data} is a folder, and here only a single file will do")
    (piece,) = pieces_of(data, y, Reading(options, role, known, is_whole=True, threads=usual_threads()))
    for source in piece():
        if len(source.table):
            return source
    raise no_rows(data)


def sources_of(data: Any, y: Any, how: Reading) -> Iterator[Source]:
    """One piece after another, so that only one is in memory."""
    inputs = [data]
    if is_name(data) and not is_example(data):
        how = for_files(inputs := files_of(data), how)
    pieces = (piece for each in inputs for piece in pieces_of(each, y, how))
    is_empty = True
    for source in (source for piece in pieces for source in piece() if len(source.table)):
        is_empty = False
        yield source
    if is_empty:
        raise no_rows(data)


def no_rows(data: Any) -> InputError:
    is_text = format_suffix(Path(data)) not in _BINARY and Path(data).is_file()
    cause = "a header but no rows; if that line is data, pass --header no" if is_text else "no rows"
    return InputError(f"{data} has {cause}")


def pieces_of(data: Any, y: Any, how: Reading) -> list[Piece]:
    """Of one file or array."""
    if not is_name(data):
        target = None if y is None else from_python(y, f"{how.role}y")
        return array_pieces(from_python(data, f"{how.role}X"), target, how)
    if y is not None:
        raise InputError("a file holds its own target, so pass target= rather than y")
    if is_example(data):
        return array_pieces(read_example(data.removeprefix("example:")), None, how)
    path = Path(data).expanduser()
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return array_pieces(read_npy(path), None, how)
    if suffix == ".npz":
        return array_pieces(*read_npz(path), how)
    if suffix in (*_PARQUET, *_FEATHER):
        from .arrow import feather_pieces, parquet_pieces

        return parquet_pieces(path, how) if suffix in _PARQUET else feather_pieces(path, how)
    if format_suffix(path) in _OTHER_FORMATS:
        raise _other_format(path, format_suffix(path))
    return _text_pieces(path, how)


def can_be_entered_midway(path: Path) -> bool:
    """Whether a rank can read some of its pieces without unpacking it all."""
    return not is_packed(path) and path.suffix.lower() not in (".npz", *_FEATHER)


def _text_pieces(path: Path, how: Reading) -> list[Piece]:
    from .delimited import Delimited
    from .libsvm import is_libsvm, libsvm_pieces
    from .lines import Lines

    lines = Lines(path, how)
    opening = lines.opening()
    if len(lines.spans) == 1 and not opening.strip():
        if how.first_part:
            return []
        raise InputError(f"{path} is empty")
    if _ARFF_START.match(opening):
        raise _other_format(path, ".arff")
    if is_libsvm(opening) or (how.first_part and how.first_part.libsvm):
        return libsvm_pieces(lines, opening, how)
    return Delimited(lines, opening, how).pieces()


def for_files(paths: list[Path], how: Reading) -> Reading:
    """With what must be known of all of a data set's files."""
    how = replace(how, total_bytes=sum(path.stat().st_size for path in paths))
    return replace(how, first_part=_first_part(paths, how)) if len(paths) > 1 else how


def _first_part(paths: list[Path], how: Reading) -> FirstPart:
    if paths[0].suffix.lower() in _BINARY or format_suffix(paths[0]) in _OTHER_FORMATS:
        return FirstPart()
    from .delimited import Delimited
    from .libsvm import is_libsvm, line_starts
    from .lines import Lines

    for path in paths:
        if (opening := (lines := Lines(path, how)).opening()).strip():
            if is_libsvm(opening):
                return FirstPart(libsvm=line_starts(lines, opening + b"\n" + Lines(paths[-1], how).opening(), how))
            return Delimited(lines, opening, how).as_first_part
    return FirstPart()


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
    return Table(f"example:{name}", cells)
