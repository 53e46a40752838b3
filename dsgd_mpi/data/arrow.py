"""Arrow's columns as a `Table`'s: from parsed CSV, and from Parquet a batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..arrays import Array, require_memory
from ..errors import InputError
from .table import Table
from .text import reading


def as_table(source: str, parsed: Any) -> Table:
    require_memory(8 * parsed.num_rows * parsed.num_columns, source, "Parquet or .npy, which are read in pieces")
    cells, levels = np.empty(parsed.shape, order="F"), {}
    for j, column in enumerate(parsed.columns):
        if not _is_numeric(column.type):
            column, levels[j] = _coded(column)
        _copy(column, cells[:, j])
    return Table.of(source, cells, levels=levels)


def read_parquet(path: Path) -> Table:
    with reading(path), _open(path) as file:
        schema, rows = file.schema_arrow, file.metadata.num_rows
        stored_index = (schema.pandas_metadata or {}).get("index_columns", [])
        names = [name for name in schema.names if not (name in stored_index and name.startswith("__index"))]
        codes, levels = {}, {}
        for j, name in enumerate(names):
            if pa.types.is_nested(kind := schema.field(name).type):
                raise InputError(f"{path}, column {name!r} holds {kind}; give each value a column of its own")
            if not _is_numeric(kind):
                codes[j], levels[j] = _coded(file.read([name])[0])
    return Table.of(str(path), _Parquet(path, (rows, len(names)), names, codes), names=names, levels=levels)


@dataclass(frozen=True)
class _Parquet:
    path: Path
    shape: tuple[int, int]
    names: list[str]
    codes: dict[int, Any]

    def chunks(self, rows: int, columns: Array) -> Iterator[Array]:
        numeric = [self.names[j] for j in columns if j not in self.codes]
        with reading(self.path), _open(self.path) as file:
            start = 0
            for batch in file.iter_batches(rows, columns=numeric, use_threads=False):
                chunk = np.empty((len(batch), len(columns)), order="F")
                for out, j in zip(chunk.T, columns, strict=True):
                    _copy(
                        self.codes[j].slice(start, len(batch)) if j in self.codes else batch[self.names[j]],
                        out,
                    )
                start += len(batch)
                yield chunk


def _open(path: Path) -> Any:
    from pyarrow import parquet

    return parquet.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False)  # not a whole row group at once


def _is_numeric(kind: Any) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_null(kind))


def _coded(column: Any) -> tuple[Any, list[str]]:
    coded = column.cast(pa.large_string()).combine_chunks().dictionary_encode()
    return coded.indices, coded.dictionary.to_pylist()


def _copy(column: Any, out: Array) -> None:
    start = 0
    for chunk in getattr(column, "chunks", [column]):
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
