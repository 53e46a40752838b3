"""Arrow's columns as a `Table`'s: from parsed CSV, Parquet and Feather."""

import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...errors import InputError
from ...memory import require_memory
from ..table import LARGEST_EXACT, OnDisk, Original, Table
from .columns import decode
from .text import reading


def as_table(source: str, parsed: Any) -> Table:
    require_memory(8 * parsed.num_rows * parsed.num_columns, source, "Parquet or .npy, which are read in pieces")
    cells = np.empty(parsed.shape, order="F")
    levels = {}
    for j, column in enumerate(parsed.columns):
        if (texts := decode(column, cells[:, j])) is not None:
            levels[j] = texts
    return Table.of(source, cells, levels=levels)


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
            texts = None if column is None else decode(column, values)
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
