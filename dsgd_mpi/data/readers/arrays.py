"""Tables from numpy arrays and their files, data frames and sparse matrices."""

import math
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import Array, is_sparse
from ...errors import InputError, listing
from ..levels import Levels, Timestamps, is_worth_arrow
from ..table import LARGEST_EXACT, OnDisk, Original, Table
from .pieces import Piece, Reading, Source, rows_from
from .text import reading

_NUMERIC = "biuf"
_ROWS_JUDGED = 1000
_LEVELS_TO_SHARE = 10_000
"""Every piece of an array goes through all of a text column's levels."""
_ARROW_TEXT = ("String", "Categorical", "string", "large_string", "string_view")  # as polars and pyarrow call it
_DAYS_OR_CLOCKS = ("D", "m", "s", "ms", "us", "ns")  # numpy spells its other units as 2024-01, say, which is no date


def from_python(values: Any, source: str) -> Table:
    """A vector is taken as one column, and an image as one row."""
    if isinstance(values, Table):
        return values
    if is_sparse(values):
        from scipy import sparse

        matrix = sparse.csr_array(values)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return _checked(matrix, source)
    if hasattr(values, "columns") and hasattr(values, "__len__"):
        names = list(getattr(values, "column_names", values.columns))
        if len(set(names)) < len(names):
            raise InputError(f"{source} has two columns of the same name; rename one")
        return replace(_from_columns([values[name] for name in names], source), names=[str(name) for name in names])
    if hasattr(values, "factorize") and values.dtype.name in ("Int64", "UInt64"):  # numpy would make floats of it
        return _from_columns([values], source)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{source} must have the same number of values in every row") from error
    if np.ma.is_masked(values):
        array = values.astype(float if array.dtype.kind in _NUMERIC else object).filled(np.nan)
    if array.dtype.names:
        return replace(_from_columns([array[name] for name in array.dtype.names], source), names=array.dtype.names)
    array = array.reshape(len(array), math.prod(array.shape[1:])) if array.ndim else array
    if array.dtype.kind in _NUMERIC or array.ndim != 2:
        return _checked(array, source)
    return _from_columns(list(array.T), source)


def array_pieces(table: Table, target: Table | None, how: Reading) -> list[Piece]:
    if not len(table) or not table.width:
        raise InputError(f"{table.source} has no {'columns' if len(table) else 'rows'}")
    if target is not None and (len(target), target.width) != (len(table), 1):
        raise InputError(
            f"{target.source} must have one value for each of the {len(table):,} rows of {table.source}, "
            f"but its shape is ({len(target)}, {target.width})"
        )
    size = 12 * table.matrix.nnz if is_sparse(table.matrix) else 8 * len(table) * table.width
    has_many_texts = any(len(levels) > _LEVELS_TO_SHARE for levels in table.levels.values())
    runs = how.cut(len(table), 0 if has_many_texts else size)
    if len(runs) == 1:
        return [lambda: [Source(table, target)]]

    def read(rows: range) -> list[Source]:
        return [Source(_some_rows(table, rows), target and _some_rows(target, rows))]

    return [partial(read, rows) for rows in runs]


def _some_rows(table: Table, rows: range) -> Table:
    """Without a copy of the cells."""
    cells, span = table.matrix, slice(rows.start, rows.stop)
    if isinstance(whole := table.cells, OnDisk):
        cells = OnDisk(lambda: whole.mapped()[span], (len(rows), whole.shape[1]))
    elif is_sparse(cells):
        first, stop = cells.indptr[[rows.start, rows.stop]]
        starts = cells.indptr[rows.start : rows.stop + 1] - first
        cells = type(cells)((cells.data[first:stop], cells.indices[first:stop], starts), (len(rows), cells.shape[1]))
    else:
        cells = cells[span]
    original = replace(table.original, integers={j: column[span] for j, column in table.original.integers.items()})
    return replace(table, cells=cells, place=rows_from(rows.start), original=original)


def read_npy(path: Path) -> Table:
    with reading(path):
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    if array.ndim != 2 or array.dtype.kind not in _NUMERIC:
        return from_python(array, str(path))
    return replace(_checked(array, str(path)), cells=OnDisk(lambda: np.load(path, mmap_mode="r"), array.shape))


def read_npz(path: Path) -> tuple[Table, Table | None]:
    """One table, a matrix from `scipy.sparse.save_npz`, or a matrix of features and a vector of targets."""
    if path.is_file() and not zipfile.is_zipfile(path):
        raise InputError(f"{path} is not an .npz archive, or is cut short")
    with reading(path), np.load(path, allow_pickle=False) as archive:
        if {"format", "shape", "data"} <= set(archive):
            from scipy import sparse

            return from_python(sparse.load_npz(path), str(path)), None
        arrays = sorted(archive.items(), key=lambda item: (-item[1].ndim, item[0].lower() in ("y", "target")))
    if len(arrays) not in (1, 2):
        raise InputError(f"{path} holds the arrays {listing(dict(arrays))}; expected one table, or X and y")
    features, *target = (from_python(array, f"{path}: {name}") for name, array in arrays)
    return features, target[0] if target else None


def _checked(matrix: Any, source: str) -> Table:
    if matrix.ndim != 2 or matrix.dtype.kind not in _NUMERIC:
        raise InputError(f"{source} must be a table with a row for each sample, not {matrix.dtype}{list(matrix.shape)}")
    integers = {} if is_sparse(matrix) else _long_integers(matrix)
    booleans = frozenset(range(matrix.shape[1]) if matrix.dtype == bool else ())
    return Table(source, matrix, original=Original(integers=integers, booleans=booleans))


def _long_integers(matrix: Array) -> dict[int, Array]:
    """The columns that a float would round. Of several, only the first rows are judged, since they may be on disk."""
    if matrix.dtype.kind not in "iu" or matrix.itemsize < 8:
        return {}
    judged = matrix if matrix.shape[1] == 1 else matrix[:_ROWS_JUDGED]
    are_long = (judged.max(axis=0, initial=0) >= LARGEST_EXACT) | (judged.min(axis=0, initial=0) <= -LARGEST_EXACT)
    return {j: matrix[:, j] for j in np.flatnonzero(are_long).tolist()}


def _from_columns(columns: list[Any], source: str) -> Table:
    cells, levels = np.empty((len(columns[0]) if columns else 0, len(columns)), order="F"), {}
    integers, strings, booleans = {}, set(), set()
    for j, column in enumerate(columns):
        if is_worth_arrow(len(column)) and (encoded := _encode_in_bulk(column, cells[:, j])):
            levels[j], are_strings = encoded
            if are_strings:
                strings.add(j)
            continue
        rows: Any = slice(None)
        if hasattr(column, "factorize") and column.dtype.name in ("str", "string", "category"):
            rows, column = column.factorize(use_na_sentinel=False)  # so that each text is looked at once
        values = np.asarray(column)
        exact = values
        if values.dtype.kind == "f" and getattr(column.dtype, "kind", "") in ("i", "u"):  # pandas' Int64 with gaps
            exact = np.asarray(column.fillna(0))
        if _long_integers(exact.reshape(-1, 1)):
            integers[j] = exact[rows]
        if values.dtype == bool:
            booleans.add(j)
        if values.dtype.kind == "c":
            raise InputError(f"{source}, column {j + 1} holds complex numbers; split it into two real columns")
        if values.dtype.kind == "m":
            values = values / np.timedelta64(1, "D")
        elif values.dtype.kind not in _NUMERIC:
            codes: dict[str, int] = {}
            texts = values.astype(str).tolist() if values.dtype.kind in "MS" else values.tolist()
            values = np.array([np.nan if text is None else codes.setdefault(str(text), len(codes)) for text in texts])
            levels[j] = Levels.of(list(codes))
            if all(isinstance(text, str) or str(text) in ("None", "nan", "<NA>") for text in texts):
                strings.add(j)
        cells[:, j] = values[rows]
    original = Original(integers=integers, strings=frozenset(strings), booleans=frozenset(booleans))
    return Table(source, cells, levels=levels, original=original)


def _encode_in_bulk(column: Any, out: Array) -> tuple[Sequence[str], bool] | None:
    """For timestamps and Arrow's strings: write the codes, and return the levels and whether they count as strings.

    Both are what a loop over the column as a numpy array gives, because checkpoints are matched by their digest.
    """
    kind: Any = column.dtype if hasattr(column, "dtype") else getattr(column, "type", None)
    if hasattr(column, "factorize"):
        if getattr(kind, "tz", None):
            out[:], distinct = column.factorize(use_na_sentinel=False)
            return Timestamps.of(distinct.tz_convert(None).to_numpy(), distinct, _each_as_text), False
        if kind.name in ("str", "string") and kind.storage != "python":
            return _decode(column.array.__arrow_array__().fill_null(str(kind.na_value)), out), True
    elif str(kind) in _ARROW_TEXT:
        return _decode(column, out), True
    values = np.asarray(column[:1])
    if values.dtype.kind != "M" or np.datetime_data(values.dtype)[0] not in _DAYS_OR_CLOCKS:
        return None
    moments, first_rows, codes = np.unique(np.asarray(column).view(np.int64), return_index=True, return_inverse=True)
    order = np.argsort(first_rows)
    out[:], moments = np.argsort(order)[codes], moments[order].view(values.dtype)
    return Timestamps.of(moments, moments, _datetime64_as_text), True


def _decode(strings: Any, out: Array) -> Sequence[str]:
    import pyarrow as pa

    from .columns import decode

    return decode(pa.chunked_array(strings), out) or []


def _each_as_text(values: Any) -> Levels:
    return Levels.of(list(map(str, values)))


def _datetime64_as_text(moments: Array) -> Levels:
    return Levels.of(moments.astype(str).tolist())
