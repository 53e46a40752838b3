"""Whether a column holds numbers, dates, categories or identifiers.

A library would call a number column with one stray word text, and the model would be silently
wrong. So such a column stays a number column, and converting the word is an error.
Identifiers are left out, because in a file that is sorted by its target a model would learn them.
"""

import operator
import zlib
from dataclasses import dataclass, field
from functools import reduce
from typing import Self

import numpy as np

from ...errors import InputError
from ...options import Options
from .. import cells
from ..parts import Part, Parts
from ..table import LARGEST_EXACT, Table
from .identifiers import is_named_as_time
from .spellings import STRAY_WORD

_LONG = len(str(LARGEST_EXACT))


def _checksum(cell: str) -> int:
    return zlib.crc32(cell.encode(errors="replace"))


@dataclass
class Tally:
    cells: int = 0
    distinct: set[int] = field(default_factory=set)
    """Checksums, so that a worker's names and identifiers stay on its rank."""

    def count(self, cell: str, times: int) -> None:
        self.cells += times
        self.distinct.add(_checksum(cell))

    def __add__(self, other: Self) -> "Tally":
        return Tally(self.cells + other.cells, self.distinct | other.distinct)


@dataclass
class ColumnProfile:
    """What one column's cells look like. The profiles of several files add up."""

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
        profile = cls(date_formats=(date_format,)) if date_format else cls()
        if table.levels_of(j) is None and j not in table.code_like():
            column = table.column(j)
            present = column[~np.isnan(column)]
            profile.numbers = Tally(len(present), set(map(hash, np.unique(present)[:1000].tolist())))
            return profile
        codes, levels = table.spellings(j)
        for level, count in zip(levels, np.bincount(codes, minlength=len(levels)), strict=True):
            cell = cells.key(level)
            if count and not cells.is_missing(cell):
                tally = profile._tally_for(cell, table.decimal)
                tally.count(cell, int(count))
                if tally is profile.words and cells.has_unit(cell):
                    profile.measures.count(cell, int(count))
                if tally is profile.numbers:
                    profile.widths.add(len(cell))
                    profile.codes += int(count) if _is_code(cell) else 0
        return profile

    def _tally_for(self, cell: str, decimal: str) -> Tally:
        if cell.isascii() and cell.isdecimal():
            return self.numbers
        if cells.number(cell, decimal) is None and cells.is_meant_as_date(cell):
            if fitting := tuple(form for form in self.date_formats if cells.date(cell, form) is not None):
                self.date_formats = fitting
            if fitting or any(cells.date(cell, form) is not None for form in cells.DATE_FORMATS):
                return self.dates
        return self.numbers if cells.is_meant_as_number(cell, decimal) else self.words

    def __add__(self, other: Self) -> "ColumnProfile":
        tallies = self.numbers + other.numbers, self.dates + other.dates, self.words + other.words
        shared = tuple(form for form in self.date_formats if form in other.date_formats)
        measures, codes = self.measures + other.measures, self.codes + other.codes
        return ColumnProfile(*tallies, measures, shared or self.date_formats, codes, self.widths | other.widths)

    @property
    def has_codes(self) -> bool:
        """One 07 among numbers of any length is a slip, but one 07030 among five-digit numbers is a postcode."""
        return self.codes > 0 and (len(self.widths) == 1 or self.codes > 0.05 * self.numbers.cells)

    @property
    def is_boolean(self) -> bool:
        is_all_words = self.words.cells > 0 and self.numbers.cells == self.dates.cells == 0
        return is_all_words and self.words.distinct <= {_checksum("true"), _checksum("false")}

    def has_word_labels(self, most_values: int) -> bool:
        """Whether the words among a few numbers recur, as 3+ does among 1 and 2. A typing slip would not."""
        words = self.words.distinct - set(map(_checksum, cells.NUMBER_WORDS))
        is_few = len((self.numbers + self.words).distinct) <= most_values
        return is_few and bool(words) and self.words.cells >= STRAY_WORD * len(self.words.distinct)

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


def learn_kinds(parts: Parts[Part], settled: dict[int, str], kept: set[int], options: Options) -> dict[int, str]:
    """For each feature that is not plain numbers: `category`, `identifier`, `number`, or its dates' format."""

    def doubtful_in(part: Part) -> set[int]:
        table = part.features
        return {*table.texts(), *(j for j in table.code_like() - kept if not is_named_as_time(table, j))}

    doubtful = sorted(set().union(*parts.allgather(doubtful_in)) - settled.keys())
    profiles = parts.allgather(lambda part: [ColumnProfile.of(part.features, j, options.date_format) for j in doubtful])
    by_column = {j: reduce(operator.add, of_files) for j, *of_files in zip(doubtful, *profiles, strict=True)}

    def kind_of(table: Table, j: int, profile: ColumnProfile) -> str:
        if profile.kind == "date":
            return profile.date_format(f"{table.source}, {table.label(j)}")
        if options.encoding_version > 1 and profile.is_boolean:
            return "number"
        if j in kept:
            return "category" if profile.kind == "identifier" else profile.kind
        if options.encoding_version > 1 and profile.has_codes and not is_named_as_time(table, j):
            if not profile.mostly_differs:
                return "category"
            if len(profile.widths) == 1:
                return "identifier"
        return profile.kind

    return parts.allgather(lambda part: {j: kind_of(part.features, j, by_column[j]) for j in doubtful})[0] | settled
