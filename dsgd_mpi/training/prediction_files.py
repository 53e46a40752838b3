"""Predictions as CSV or Parquet, a chunk at a time."""

import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ..arrays import Array
from ..data.arrow_arrays import arrow_numbers, to_arrow
from ..errors import InputError
from ..runs.files import as_csv, no_formula, replacing, writing
from ..threads import Threads, usual_threads
from .predictor import Predictor

_PARQUET, _CSV = (".parquet", ".pq"), (".csv", ".txt", "")
_ROW_GROUP_BYTES = 1 << 26
_MOST_THREADS = 8

Columns = list[tuple[str, Array]]


def predicted_columns(predictor: Predictor, all_scores: Iterator[Array], with_probabilities: bool) -> Iterator[Columns]:
    for scores in all_scores:
        values = predictor.predictions(scores).reshape(len(scores), -1).T
        names = ["prediction"] if len(values) == 1 else [f"prediction_{k + 1}" for k in range(len(values))]
        columns = [*zip(names, values, strict=True)]
        if with_probabilities and predictor.has_probabilities:
            names = [f"p_{label}" for label in predictor.classes or ()]
            columns += zip(names, np.ascontiguousarray(predictor.probabilities(scores).T), strict=True)
        yield columns


def save(chunks: Iterator[Columns], path: Path) -> None:
    """Whole or not at all."""
    if path.suffix.lower() not in (*_PARQUET, *_CSV):
        raise InputError(f"--out takes a .csv or a .parquet file, not {path}")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a file; without --out, the predictions are printed")
    with writing(path.parent), replacing(path.resolve(), draft_name=f".dsgd-{os.getpid()}.partial") as file:
        if path.suffix.lower() in _PARQUET:
            _write_parquet(chunks, file)
        else:
            file.writelines(csv_text(chunks))


def csv_text(chunks: Iterator[Columns]) -> Iterator[bytes]:
    """In UTF-8."""
    with Threads(min(_MOST_THREADS, usual_threads())) as threads:
        yield from threads.in_order(_csv_of, enumerate(chunks))


def _csv_of(numbered: tuple[int, Columns]) -> bytes:
    number, columns = numbered
    names, arrays, needs_quotes = [name for name, _ in columns], [], False
    for _, values in columns:
        if values.dtype.kind in "iuf":
            arrays.append(arrow_numbers(values))
        else:
            distinct, codes = np.unique(values, return_inverse=True)
            texts = [str(no_formula(label)) for label in distinct.tolist()]
            needs_quotes |= any(not text or {*text} & {*'",\r\n'} for text in texts)
            arrays.append(pa.DictionaryArray.from_arrays(arrow_numbers(codes), to_arrow(texts)))
    text = pa.BufferOutputStream()
    if number == 0:
        text.write(as_csv([names]).encode())
    style = pyarrow.csv.WriteOptions(include_header=False, quoting_style="needed" if needs_quotes else "none")
    pyarrow.csv.write_csv(pa.Table.from_arrays(arrays, names), text, style)
    return bytes(text.getvalue())


def _write_parquet(chunks: Iterator[Columns], file: IO[bytes]) -> None:
    from pyarrow import parquet

    groups = _row_groups(chunks)
    group = next(groups)
    with closing(parquet.ParquetWriter(file, group.schema, use_dictionary=["prediction"])) as writer:
        while group is not None:
            writer.write_table(group, len(group))
            group = next(groups, None)


def _row_groups(chunks: Iterator[Columns]) -> Iterator[Any]:
    tables, size = [], 0
    for columns in chunks:
        # Only text holds a whole number that is too long for 64 bits.
        arrays = [pa.array(values.astype(str) if values.dtype == object else values) for _, values in columns]
        tables.append(pa.Table.from_arrays(arrays, [name for name, _ in columns]))
        if (size := size + tables[-1].nbytes) >= _ROW_GROUP_BYTES:
            yield pa.concat_tables(tables)
            tables, size = [], 0
    if tables:
        yield pa.concat_tables(tables)
