"""Arrow's columns as a `Table`'s: from parsed CSV, Parquet and Feather."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...arrays import returnable_zeros
from ...errors import InputError
from ..table import LARGEST_EXACT, Original, Table
from .columns import decode
from .pieces import Piece, Reading, Source, rows_from
from .text import reading


def as_table(source: str, parsed: Any) -> Table:
    cells = returnable_zeros(parsed.shape[::-1], float).T
    levels = {}
    for j, column in enumerate(parsed.columns):
        if (texts := decode(column, cells[:, j])) is not None:
            levels[j] = texts
    return Table(source, cells, levels=levels)


def parquet_pieces(path: Path, how: Reading) -> list[Piece]:
    """A piece is a run of row groups."""
    from pyarrow import parquet

    with reading(path), parquet.ParquetFile(path) as file:
        metadata, schema = file.metadata, file.schema_arrow
    names = _names(path, schema)
    readable = [name for name in names if not pa.types.is_nested(schema.field(name).type)]
    firsts = np.cumsum([0, *(metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))])

    def read(groups: range) -> Iterator[Source]:
        first, stop = firsts[[groups.start, groups.stop]].tolist()
        batch_size = max(1, len(how.cut(stop - first, 8 * (stop - first) * len(names))[0]))
        # Unbuffered, it would read all of a row group at once.
        with reading(path), parquet.ParquetFile(path, metadata=metadata, buffer_size=1 << 16, pre_buffer=False) as file:
            for batch in file.iter_batches(batch_size, list(groups), readable, use_threads=False):
                yield _typed(path, schema, names, pa.Table.from_batches([batch]), first)
                first += len(batch)

    return [partial(read, groups) for groups in how.cut(metadata.num_row_groups, 8 * firsts[-1] * len(names))]


def feather_pieces(path: Path, how: Reading) -> list[Piece]:
    from pyarrow import feather

    def read() -> Iterator[Source]:
        with reading(path):
            whole = feather.read_table(str(path), memory_map=True)
            names = _names(path, whole.schema)
            for rows in how.cut(len(whole), 8 * len(whole) * len(names)):
                yield _typed(path, whole.schema, names, whole.slice(rows.start, len(rows)), rows.start)

    return [read]


def _names(path: Path, schema: Any) -> list[str]:
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    names = [name for name in schema.names if name not in index]
    if len(set(names)) < len(names):
        raise InputError(f"{path} has two columns of the same name; rename one")
    return names


def _typed(path: Path, schema: Any, names: list[str], rows: Any, first_row: int) -> Source:
    """From a format that states its columns' types."""
    cells = returnable_zeros((len(names), len(rows)), float).T
    levels, integers, strings, booleans, unreadable = {}, {}, set(), set(), {}
    for j, name in enumerate(names):
        kind, values = schema.field(name).type, cells[:, j]
        try:
            column = None if pa.types.is_nested(kind) else rows[name]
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
        if pa.types.is_boolean(kind):
            booleans.add(j)
    notes = [] if len(names) == len(schema) else ["left out the index"]
    original = Original(integers=integers, strings=frozenset(strings), booleans=frozenset(booleans))
    table = Table(str(path), cells, names=names, levels=levels, place=rows_from(first_row), notes=notes)
    return Source(replace(table, original=original, unreadable=unreadable))


def _is_string(kind: Any) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())
