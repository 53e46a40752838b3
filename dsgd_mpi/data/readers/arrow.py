"""Arrow's columns as a `Table`'s: from parsed CSV, Parquet and Feather."""

import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...arrays import Array
from ...errors import InputError
from ...memory import require_memory
from ..table import LARGEST_EXACT, OnDisk, Original, Spellings, Table
from .text import reading


def as_table(source: str, parsed: Any) -> Table:
    require_memory(8 * parsed.num_rows * parsed.num_columns, source, "Parquet or .npy, which are read in pieces")
    cells = np.empty(parsed.shape, order="F")
    levels = {}
    for j, column in enumerate(parsed.columns):
        if (texts := _decode(column, cells[:, j])) is not None:
            levels[j] = texts
    return Table.of(source, cells, levels=levels)


def as_spellings(column: Any) -> Spellings:
    """Of a column of strings that has no nulls."""
    codes = np.empty(len(column))
    spelled = _decode(column, codes) or []
    return codes.astype(int), spelled


def read_parquet(path: Path) -> Table:
    from pyarrow import parquet

    with reading(path), parquet.ParquetFile(path) as file:
        rows = file.metadata.num_rows
        return _by_column(path, file.schema_arrow, rows, lambda name: file.read([name], use_threads=False)[name])


def read_feather(path: Path) -> Table:
    from pyarrow import feather

    with reading(path):
        whole = feather.read_table(str(path), memory_map=True)
        return _by_column(path, whole.schema, whole.num_rows, whole.column)


def _by_column(path: Path, schema: Any, rows: int, read_column: Callable[[str], Any]) -> Table:
    """Decode a column at a time into a temporary file. Decoding rows takes megabytes for each column."""
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    names = [name for name in schema.names if name not in index]
    if len(set(names)) < len(names):
        raise InputError(f"{path} has two columns of the same name; rename one")
    spill = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the table)
    values = np.empty(rows)
    levels, integers, strings, unreadable = {}, {}, set(), {}
    for j, name in enumerate(names):
        kind = schema.field(name).type
        try:
            column = None if pa.types.is_nested(kind) else read_column(name)
            texts = None if column is None else _decode(column, values)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            if not (pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_fixed_size_binary(kind)):
                raise
            column = None
        if column is None:
            unreadable[j], values[:] = str(kind), np.nan
        elif texts is not None:
            levels[j] = texts
            if _is_string(kind):
                strings.add(j)
        elif pa.types.is_integer(kind) and (np.abs(values) >= LARGEST_EXACT).any():
            integers[j] = np.from_dlpack(column.fill_null(0).combine_chunks())
        spill.write(values.data)
    spill.flush()
    booleans = frozenset(j for j, name in enumerate(names) if pa.types.is_boolean(schema.field(name).type))
    shape = rows, len(names)
    cells = OnDisk(lambda: np.memmap(spill, float, "r", shape=shape, order="F"), shape)
    weakref.finalize(cells, spill.close)
    notes = [] if names == schema.names else ["left out the index"]
    original = Original(integers=integers, strings=frozenset(strings), booleans=booleans)
    return Table.of(str(path), cells, names=names, levels=levels, notes=notes, original=original, unreadable=unreadable)


def _is_string(kind: Any) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _decode(column: Any, out: Array) -> list[str] | None:
    """Write a column's numbers, or else the codes of its texts, which are returned."""
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or pa.types.is_null(column.type):
        copy_numbers(column.chunks, out)
        return None
    if pa.types.is_duration(column.type):
        copy_numbers(column.cast(pa.int64()).chunks, out)
        out /= np.timedelta64(1, "D") / np.timedelta64(1, column.type.unit)
        return None
    coded = column.cast(pa.large_string()).combine_chunks().dictionary_encode()
    copy_numbers([coded.indices], out)
    texts: list[str] = coded.dictionary.to_pylist()
    return texts


def copy_numbers(chunks: list[Any], out: Array) -> None:
    start = 0
    for chunk in filter(len, chunks):
        stop = start + len(chunk)
        # `to_numpy` would import pandas, which takes longer than a small run.
        if chunk.null_count == 0:
            out[start:stop] = np.from_dlpack(chunk)
        else:
            out[start:stop] = np.nan
            if chunk.null_count < len(chunk):
                present = np.from_dlpack(chunk.is_valid().cast(pa.uint8())).view(bool)
                out[start:stop][present] = np.from_dlpack(chunk.drop_null())
        start = stop
