"""One column as numbers, whether it was read as numbers or as text."""

from collections.abc import Sequence

import numpy as np

from ...arrays import Array, Matrix, is_sparse
from ...errors import InputError
from .. import cells
from ..levels import Levels, Timestamps
from ..table import Table


def numbers(table: Table, j: int, date_format: str | None = None, remedy: str = "") -> Array:
    """A column as numbers, or as days if it has a `date_format`. A stray word is an error."""
    levels = table.levels_of(j)
    if levels is None:
        column = table.column(j)
        if date_format and not np.isnan(column).all():
            raise InputError(f"{table.at(int(np.isnan(column).argmin()), j)} is a number, but the model expects a date")
    else:
        codes = table.codes(j)
        values, strays = _read(levels, table.decimal, date_format)
        if strays and (is_stray := np.isin(codes, strays)).any():
            row = int(is_stray.argmax())
            stray = levels[codes[row]]
            units = ", take out the units" if cells.MEASURE.fullmatch(cells.key(stray)) else ""
            raise InputError(
                f"{table.at(row, j)}: {stray.strip()!r} is not "
                f"{'a date like the others' if date_format else 'a number'}. "
                f"Correct or empty that cell{units}{remedy}"
            )
        column = np.append(values, np.nan)[codes]
    refuse_infinity(column[:, np.newaxis], table, 0, np.array([j]))
    return column


def _read(texts: Sequence[str], decimal: str, date_format: str | None) -> tuple[Array, list[int]]:
    """Each level's value, and the codes of the stray words."""
    if isinstance(texts, Timestamps) and date_format:
        return texts.days(), []
    levels = Levels.of(texts)
    if (decimal, date_format) not in levels.readings:
        keys = levels.as_keys()
        values = keys.dates((date_format,))[0] if date_format else keys.numbers(decimal)
        unread, strays = np.flatnonzero(np.isnan(values)), []
        for code, cell in zip(unread.tolist(), keys.take(unread), strict=True):
            if cell in cells.NUMBER_WORDS:
                values[code] = cells.NUMBER_WORDS[cell]
            elif not cells.is_missing(cell):
                strays.append(code)
        levels.readings[decimal, date_format] = values, strays
    return levels.readings[decimal, date_format]


def refuse_infinity(chunk: Matrix, table: Table, first_row: int, columns: Array) -> None:
    if (infinite := np.isinf(chunk.data if is_sparse(chunk) else chunk)).any():
        where = [axis[infinite] for axis in chunk.tocoo().coords] if is_sparse(chunk) else np.nonzero(infinite)
        cell = table.at(first_row + int(where[0][0]), int(columns[where[1][0]]))
        raise InputError(f"{cell} is infinite; correct or empty that cell")
