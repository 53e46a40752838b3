"""Whether a text column holds numbers, dates, categories or identifiers.

A library would call a number column with one stray word text, and the model would be silently
wrong. Here such a column stays a number column, and converting the word is an error.
"""

import zlib
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ..errors import InputError
from . import cells
from .table import LARGEST_EXACT, Table

_LONG = len(str(LARGEST_EXACT))


@dataclass
class Tally:
    cells: int = 0
    distinct: set[int] = field(default_factory=set)
    """Checksums, so that a worker's names and identifiers stay on its rank."""

    def count(self, cell: str, times: int) -> None:
        self.cells += times
        self.distinct.add(zlib.crc32(cell.encode(errors="replace")))

    def __add__(self, other: Self) -> "Tally":
        return Tally(self.cells + other.cells, self.distinct | other.distinct)


@dataclass
class Census:
    """What one column's cells look like. The censuses of several files add up."""

    numbers: Tally = field(default_factory=Tally)
    dates: Tally = field(default_factory=Tally)
    words: Tally = field(default_factory=Tally)
    measures: Tally = field(default_factory=Tally)
    """Those of the words that are a number with a unit."""
    date_formats: tuple[str, ...] = cells.DATE_FORMATS
    codes: int = 0
    """How many of the numbers have a leading zero, or too many digits for a float."""
    widths: set[int] = field(default_factory=set)
    """The lengths of the numbers."""

    @classmethod
    def of(cls, table: Table, j: int, date_format: str | None) -> Self:
        census = cls(date_formats=(date_format,)) if date_format else cls()
        if table.levels_of(j) is None and j not in table.code_like():
            present = (column := table.column(j))[~np.isnan(column)]
            census.numbers = Tally(len(present), set(map(hash, np.unique(present)[:1000].tolist())))
            return census
        codes, levels = table.spellings(j)
        for level, count in zip(levels, np.bincount(codes, minlength=len(levels)), strict=True):
            if count and not cells.is_missing(cell := cells.key(level)):
                tally = census._tally_for(cell, table.decimal)
                tally.count(cell, int(count))
                if tally is census.words and cells.has_unit(cell):
                    census.measures.count(cell, int(count))
                if tally is census.numbers:
                    census.widths.add(len(cell))
                    census.codes += int(count) if _is_code(cell) else 0
        return census

    def _tally_for(self, cell: str, decimal: str) -> Tally:
        if cell.isascii() and cell.isdecimal():
            return self.numbers
        if cells.number(cell, decimal) is None and cells.is_meant_as_date(cell):
            if fitting := tuple(form for form in self.date_formats if cells.date(cell, form) is not None):
                self.date_formats = fitting
            if fitting or any(cells.date(cell, form) is not None for form in cells.DATE_FORMATS):
                return self.dates
        return self.numbers if cells.is_meant_as_number(cell, decimal) else self.words

    def __add__(self, other: Self) -> "Census":
        tallies = self.numbers + other.numbers, self.dates + other.dates, self.words + other.words
        shared = tuple(form for form in self.date_formats if form in other.date_formats)
        measures, codes = self.measures + other.measures, self.codes + other.codes
        return Census(*tallies, measures, shared or self.date_formats, codes, self.widths | other.widths)

    @property
    def has_codes(self) -> bool:
        """One 07 among numbers of any length is a slip, but one 07030 among five-digit numbers is a postcode."""
        return self.codes > 0 and (len(self.widths) == 1 or self.codes > 0.05 * self.numbers.cells)

    @property
    def mostly_differs(self) -> bool:
        values = self.numbers + self.words
        return len(values.distinct) > max(10, 0.8 * values.cells)

    @property
    def kind(self) -> str:
        values = self.dates if self.dates.cells > self.numbers.cells else self.numbers
        distinct = len(self.words.distinct)
        if values.cells >= self.words.cells or len(values.distinct) > distinct:
            return "date" if values is self.dates else "number"
        if len(self.measures.distinct) > max(10, distinct / 2):
            return "number"
        return "identifier" if distinct > max(10, 0.8 * self.words.cells) else "category"

    def date_format(self, where: str) -> str:
        day_first = set(self.date_formats) & set(cells.DAY_FIRST)
        month_first = set(self.date_formats) & set(cells.MONTH_FIRST)
        if day_first and month_first and self.date_formats[0] in day_first:
            raise InputError(
                f"{where}: the dates may be day first or month first; "
                f"pass --date-format {min(day_first)} or {min(month_first)}"
            )
        return self.date_formats[0]


def _is_code(cell: str) -> bool:
    digits = cell.removeprefix("-")
    if not digits.isdecimal():
        return False
    return (len(cell) > 1 and cell[0] == "0") or (len(digits) >= _LONG and float(digits) >= LARGEST_EXACT)
