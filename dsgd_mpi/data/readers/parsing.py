"""Delimited text as Arrow's columns. A column that is not all numbers stays text."""

import csv
import os
import sys
from contextlib import suppress
from io import BytesIO, StringIO
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.csv

from ..cells import MISSING
from .dialect import Dialect, records
from .lines import LONGEST_ROW, count_of

_BLOCK_BYTES_PER_COLUMN = 2500


def parse(text: bytes, dialect: Dialect, as_text: bool = False, threads: int = 1) -> Any:
    separator, start = dialect.separator, _data_start(text, dialect)
    has_quotes = text.find(b'"', start) >= 0
    if has_quotes and (separator == " " or f'{separator} "'.encode() in text):
        text, start, separator = _with_tabs(text[start:], separator), 0, "\t"
    elif separator == " ":
        text, start = b"\n".join([b" ".join(line.split()) for line in BytesIO(text[start:])]), 0
    raw = pa.py_buffer(text if text.endswith(b"\n") and start < len(text) else text + b"\n")[start:]
    # Small enough to be converted from cache, and large enough that each column has a run of cells.
    block_size = min(1 << 30, max(LONGEST_ROW, _BLOCK_BYTES_PER_COLUMN * dialect.width))
    use_threads = threads > 1 and len(raw) > block_size
    names = [str(j) for j in range(dialect.width)]
    return pyarrow.csv.read_csv(
        raw,
        pyarrow.csv.ReadOptions(column_names=names, block_size=block_size, use_threads=use_threads),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            quote_char=has_quotes and '"',
            newlines_in_values=has_quotes,
            invalid_row_handler=lambda row: "error" if row.text.replace(separator, "").strip() else "skip",
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()) if as_text else None,
            null_values=MISSING,
            strings_can_be_null=not as_text,
            true_values=[],
            false_values=[],
            decimal_point=dialect.decimal,
        ),
    )


def _with_tabs(text: bytes, separator: str) -> bytes:
    """For quotes after blanks, which only Python's parser knows."""
    found = list(records(text, separator))
    if found and found[-1].next_line <= text.rstrip().count(b"\n") + 1:
        raise pa.ArrowInvalid("A cell is over 128 kB long.")
    rewritten = StringIO()
    csv.writer(rewritten, delimiter="\t").writerows(record.cells for record in found)
    return rewritten.getvalue().encode()


def parse_regular(text: bytes, dialect: Dialect, like: Any, threads: int) -> Any:
    """As `parse`, if every line is a full row and has the types of the schema `like`. Otherwise None.

    polars takes half the time. But it pads a short row and is strict about quotes, and only a large file pays for its
    import.
    """
    if "polars" not in sys.modules:
        os.environ.setdefault("POLARS_MAX_THREADS", str(threads))  # or each rank starts one for every core
    import polars as pl

    separator, text = dialect.separator, text[_data_start(text, dialect) :]
    has_quotes = b'"' in text
    if separator in (" ", dialect.decimal) or dialect.width == 1 or (has_quotes and f'{separator} "'.encode() in text):
        return None
    if dialect.decimal == "," and b"." in text:  # polars would take the thousands in 1.500 for decimals
        return None
    are_numbers = [kind in (pa.int64(), pa.float64(), pa.null()) for kind in like.types]
    with suppress(pl.exceptions.PolarsError, pa.ArrowInvalid, pa.ArrowNotImplementedError):
        frame = pl.read_csv(
            text,
            has_header=False,
            separator=separator,
            quote_char='"' if has_quotes else None,
            schema={str(j): pl.Float64 if is_number else pl.String for j, is_number in enumerate(are_numbers)},
            null_values=[*MISSING] if has_quotes or b"N" in text or b"?" in text else None,  # a third slower
            decimal_comma=dialect.decimal == ",",
        )
        if has_quotes and count_of(text, "\n") + (not text.endswith(b"\n")) != len(frame):
            return None
        if frame.to_series(dialect.width - 1).has_nulls():  # as a short row would
            inside = frame.select(pl.col(pl.String).str.count_matches(separator, literal=True).sum())
            if count_of(text, separator) != len(frame) * (dialect.width - 1) + sum(column.item() for column in inside):
                return None
        columns = frame.to_arrow(compat_level=pl.CompatLevel.newest())
        for j, kind in enumerate(like.types):
            if pa.types.is_temporal(kind):
                columns = columns.set_column(j, str(j), columns[j].cast(pa.large_string()).cast(kind))
        return columns
    return None


def _data_start(text: bytes, dialect: Dialect) -> int:
    return sum(map(len, islice(BytesIO(text), dialect.first_line - 1)))
