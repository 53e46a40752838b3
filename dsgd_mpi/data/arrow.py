"""Arrow's columns as a `Table`'s: from parsed CSV, and from Parquet."""

import tempfile
import weakref
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..arrays import Array
from ..errors import InputError
from ..memory import require_memory
from .table import OnDisk, Table
from .text import reading


def as_table(source: str, parsed: Any) -> Table:
    require_memory(8 * parsed.num_rows * parsed.num_columns, source, "Parquet or .npy, which are read in pieces")
    cells, levels = np.empty(parsed.shape, order="F"), {}
    for j, column in enumerate(parsed.columns):
        if (texts := _decode(column, cells[:, j])) is not None:
            levels[j] = texts
    return Table.of(source, cells, levels=levels)


def read_parquet(path: Path) -> Table:
    """Decode a column at a time into a temporary file. Decoding rows takes megabytes for each column."""
    from pyarrow import parquet

    spill, levels = tempfile.TemporaryFile(), {}  # noqa: SIM115 (it lives as long as the table)
    with reading(path), parquet.ParquetFile(path) as file:
        schema, values = file.schema_arrow, np.empty(file.metadata.num_rows)
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        names = [name for name in schema.names if name not in index]
        if len(set(names)) < len(names):
            raise InputError(f"{path} has two columns of the same name; rename one")
        for j, name in enumerate(names):
            if pa.types.is_nested(kind := schema.field(name).type):
                raise InputError(f"{path}, column {name!r} holds {kind}; give each value a column of its own")
            if (texts := _decode(file.read([name], use_threads=False)[name], values)) is not None:
                levels[j] = texts
            spill.write(values.data)
        spill.flush()
    shape = len(values), len(names)
    cells = OnDisk(lambda: np.memmap(spill, float, "r", shape=shape, order="F"), shape)
    weakref.finalize(cells, spill.close)
    return Table.of(
        str(path), cells, names=names, levels=levels, notes=["left out the index"] * (names != schema.names)
    )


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
