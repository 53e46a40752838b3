"""One column as numbers, whether it was read as numbers or as text."""

import numpy as np

from ...arrays import Array, Matrix, is_sparse
from ...errors import InputError
from .. import cells
from ..table import Table


def numbers(table: Table, j: int, date_format: str | None = None, remedy: str = "") -> Array:
    """A column as numbers, or as days if it has a `date_format`. A stray word is an error."""
    column, levels = table.column(j), table.levels_of(j)
    if levels is None and date_format and not np.isnan(column).all():
        raise InputError(f"{table.at(int(np.isnan(column).argmin()), j)} is a number, but the model expects a date")
    if levels is not None:
        values = np.full(len(levels) + 1, np.nan)
        for code, cell in enumerate(map(cells.key, levels)):
            if not cells.is_missing(cell):
                value = cells.date(cell, date_format) if date_format else cells.number(cell, table.decimal)
                value = cells.NUMBER_WORDS.get(cell, value)
                if value is None and (column == code).any():
                    units = ", take out the units" if cells.has_unit(cell) else ""
                    raise InputError(
                        f"{table.at(int(np.argmax(column == code)), j)}: {levels[code].strip()!r} is not "
                        f"{'a date like the others' if date_format else 'a number'}. "
                        f"Correct or empty that cell{units}{remedy}"
                    )
                values[code] = value
        column = values[np.fmin(column, len(levels)).astype(int)]
    refuse_infinity(column[:, np.newaxis], table, 0, np.array([j]))
    return column


def refuse_infinity(chunk: Matrix, table: Table, first_row: int, columns: Array) -> None:
    if (infinite := np.isinf(chunk.data if is_sparse(chunk) else chunk)).any():
        where = [axis[infinite] for axis in chunk.tocoo().coords] if is_sparse(chunk) else np.nonzero(infinite)
        cell = table.at(first_row + int(where[0][0]), int(columns[where[1][0]]))
        raise InputError(f"{cell} is infinite; correct or empty that cell")
