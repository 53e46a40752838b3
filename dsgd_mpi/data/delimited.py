"""CSV and its relatives. pyarrow parses; a column that is not all numbers stays text for now."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from ..arrays import Array
from ..errors import InputError, counted
from ..options import Options
from .arrow import as_table
from .cells import MISSING, key
from .layout import Layout, find_layout, is_comment, records, tidied
from .table import Table
from .text import read_text

_BLOCK_BYTES_PER_COLUMN = 2500
_TOTALS = ("total", "totals", "grand total", "sum")


def read_delimited(path: Path, text: str, options: Options) -> Table:
    layout = find_layout(text, str(path), options)
    data, separator = tidied(text, layout)

    def skip_or_refuse(row: Any) -> str:
        return "skip" if not row.text.strip(f"{separator} \t") or is_comment(row.text) else "error"

    raw = (data if data.endswith("\n") else data + "\n").encode()
    # Small enough to be converted from cache, and large enough that each column has a run of cells.
    block_size = min(1 << 30, max(1 << 21, _BLOCK_BYTES_PER_COLUMN * layout.width))
    try:
        parsed = csv.read_csv(
            pa.py_buffer(raw),
            csv.ReadOptions(
                column_names=[str(j) for j in range(layout.width)],
                block_size=block_size,
                use_threads=len(raw) > block_size,
            ),
            csv.ParseOptions(delimiter=separator, newlines_in_values='"' in data, invalid_row_handler=skip_or_refuse),
            csv.ConvertOptions(
                null_values=MISSING,
                strings_can_be_null=True,
                true_values=[],
                false_values=[],
                decimal_point=layout.decimal,
            ),
        )
    except pa.ArrowInvalid as error:
        raise InputError(_explained(error, path, text, layout)) from None
    return _without_blanks(as_table(str(path), parsed), path, layout)


def _without_blanks(table: Table, path: Path, layout: Layout) -> Table:
    """Leave out blank rows, a row of totals, the empty column that a trailing separator makes, and an unnamed index."""
    cells, names, notes = table.matrix, layout.header, []
    empty = np.isnan(cells)
    if (blank := empty.all(axis=1)).any():
        cells = cells[~blank]
    if _ends_in_totals(cells, table.levels):
        cells = cells[:-1]
        notes.append("left out the last row, which holds totals")
    columns = list(range(layout.width))
    while len(columns) > 1 and empty[:, columns[-1]].all() and not (names and names[columns[-1]]):
        columns.pop()
    while len(columns) > 1 and empty[:, columns[0]].all() and not (names and names[columns[0]]):
        columns.pop(0)
    if names and len(columns) > 1 and re.fullmatch(r"|Unnamed: \d+", names[columns[0]]):
        columns.pop(0)
        notes.append("left out the unnamed index column")
    kept = slice(columns[0], columns[-1] + 1)

    def line_of(row: int) -> str:
        return f"line {next(islice(_data_lines(read_text(path), layout), row, None))}"

    return Table.of(
        table.source,
        cells[:, kept],
        names=names and [name or str(j + 1) for j, name in enumerate(names[kept])],
        levels={j - columns[0]: levels for j, levels in table.levels.items() if j in columns},
        decimal=layout.decimal,
        place=line_of,
        notes=notes,
    )


def _ends_in_totals(cells: Array, levels: dict[int, list[str]]) -> bool:
    """Whether the last row's first word is Total or the like, as no other row's is."""
    if len(cells) < 3 or not (texts := [j for j in levels if not np.isnan(cells[-1, j])]):
        return False
    column = cells[:, texts[0]]
    return key(levels[texts[0]][int(column[-1])]).rstrip(":") in _TOTALS and column[-1] not in column[:-1]


def _data_lines(text: str, layout: Layout) -> Iterator[int]:
    for line, cells in records(text, layout.separator):
        if line >= layout.first_line and len(cells) == layout.width and any(cell not in MISSING for cell in cells):
            yield line


def _explained(error: Exception, path: Path, text: str, layout: Layout) -> str:
    for line, cells in records(text, layout.separator):
        if line >= layout.first_line and len(cells) != layout.width and not is_comment(cells[0]):
            return f"{path}, line {line} has {counted(len(cells), 'cell')}, but most have {layout.width}"
    return f"cannot read {path}: {error}"
