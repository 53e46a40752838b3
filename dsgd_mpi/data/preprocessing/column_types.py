"""Whether a column holds numbers, dates, categories or identifiers.

A library would call a number column with one stray word text, and the model would be silently
wrong. So such a column stays a number column, and converting the word is an error.
Identifiers are left out, because in a file that is sorted by its target a model would learn them.
"""

import re
from dataclasses import dataclass, field
from functools import reduce
from typing import Self

import numpy as np

from ...arrays import Array
from ...errors import InputError
from ...options import Options
from .. import cells
from ..levels import Levels, Timestamps
from ..parts import Part, Parts
from ..table import LARGEST_EXACT, Table
from .identifiers import is_named_as_time
from .spellings import STRAY_WORD
from .tally import Tally, hash_numbers, hash_texts

_MISSING = re.compile("|".join(map(re.escape, sorted(cells.MISSING_KEYS))))
_ZERO_PADDED = re.compile(r"0\d+")
_LONG_INTEGER = re.compile(rf"-?\d{{{len(str(LARGEST_EXACT))},}}")


@dataclass
class ColumnProfile:
    """What one column's cells look like. The profiles of its pieces add up to the whole column's, however it is cut."""

    numbers: Tally = field(default_factory=Tally)
    dates: Tally = field(default_factory=Tally)
    words: Tally = field(default_factory=Tally)
    measures: Tally = field(default_factory=Tally)
    """Those of the words that are a number with a unit."""
    date_fits: tuple[int, ...] = ()
    """The sets of `DATE_FORMATS` that some date fits, as bits, in the order of their first rows."""
    codes: int = 0
    """How many of the numbers have a leading zero, or too many digits for a float."""
    widths: set[int] = field(default_factory=set)
    """The lengths of the numbers."""

    @classmethod
    def of(cls, table: Table, j: int, date_format: str | None) -> Self:
        levels = table.levels_of(j)
        if levels is None:
            # By their spellings, since in another piece the same numbers may be text, or have leading zeros.
            codes, spelled = table.spellings(j, with_markers=False)
            levels = Levels.of(spelled).replace(".", table.decimal)
        else:
            codes = table.codes(j)
        counts = np.bincount(codes, minlength=len(levels))[: len(levels)]
        if isinstance(levels, Timestamps):
            days = levels.days()
            is_date = (counts > 0) & ~np.isnan(days)
            fits = (cells.all_fit(cells.DATE_FORMATS),) if is_date.any() else ()
            return cls(dates=Tally.of(hash_numbers(days[is_date]), counts[is_date]), date_fits=fits)
        keys = Levels.of(levels).as_keys()
        present = np.flatnonzero((counts > 0) & ~keys.matches(_MISSING))
        return cls._of_keys(keys.take(present), counts[present], table.decimal, date_format)

    @classmethod
    def _of_keys(cls, keys: Levels, counts: Array, decimal: str, date_format: str | None) -> Self:
        def matching(pattern: re.Pattern[str], among: Array) -> Array:
            found = among.copy()
            found[among] = keys.take(np.flatnonzero(among)).matches(pattern)
            return found

        values, fits = np.full(len(keys), np.nan), np.zeros(len(keys), int)
        rows = np.flatnonzero(keys.matches(cells.NUMBER_CHARACTERS))
        values[rows] = keys.take(rows).numbers(decimal)
        rows = np.flatnonzero(matching(cells.DATE, np.isnan(values)))
        values[rows], fits[rows] = keys.take(rows).dates(cells.DATE_FORMATS + ((date_format,) if date_format else ()))

        is_date, is_unread = fits > 0, np.isnan(values)
        is_word = is_unread & ~matching(cells.DIGITS_OR_SPREADSHEET_ERROR, is_unread)
        is_number = ~is_date & ~is_word
        is_long = matching(_LONG_INTEGER, is_number & (abs(values) >= LARGEST_EXACT))
        is_code = is_long | matching(_ZERO_PADDED, is_number & ~is_long)

        # Dates go by their value, since another piece may hold them as timestamps.
        hashes = hash_numbers(values)
        hashes[~is_date] = hash_texts(keys.take(np.flatnonzero(~is_date)))
        kinds = is_number, is_date, is_word, matching(cells.MEASURE, is_word)
        numbers, dates, words, measures = (Tally.of(hashes[is_kind], counts[is_kind]) for is_kind in kinds)
        sets, first_rows = np.unique(fits[is_date], return_index=True)
        widths = set(np.flatnonzero(np.bincount(keys.take(np.flatnonzero(is_number)).lengths())).tolist())
        date_fits = tuple(sets[first_rows.argsort()].tolist())
        return cls(numbers, dates, words, measures, date_fits, int(counts[is_code].sum()), widths)

    def __add__(self, other: Self) -> "ColumnProfile":
        tallies = self.numbers + other.numbers, self.dates + other.dates, self.words + other.words
        date_fits = tuple(dict.fromkeys(self.date_fits + other.date_fits))
        measures, codes = self.measures + other.measures, self.codes + other.codes
        return ColumnProfile(*tallies, measures, date_fits, codes, self.widths | other.widths)

    @property
    def has_codes(self) -> bool:
        """One 07 among numbers of any length is a slip, but one 07030 among five-digit numbers is a postcode."""
        return self.codes > 0 and (len(self.widths) == 1 or self.codes > 0.05 * self.numbers.cells)

    @property
    def is_boolean(self) -> bool:
        is_all_words = self.words.cells > 0 and self.numbers.cells == self.dates.cells == 0
        return is_all_words and self.words.is_within(["true", "false"])

    def has_word_labels(self, most_values: int) -> bool:
        """Whether the words among a few numbers recur, as 3+ does among 1 and 2. A typing slip would not."""
        is_few = (self.numbers + self.words).distinct <= most_values
        has_labels = not self.words.is_within(list(cells.NUMBER_WORDS))
        return is_few and has_labels and self.words.cells >= STRAY_WORD * self.words.distinct

    @property
    def mostly_differs(self) -> bool:
        values = self.numbers + self.words
        return values.distinct > max(10, 0.8 * values.cells)

    @property
    def kind(self) -> str:
        values = self.dates if self.dates.cells > self.numbers.cells else self.numbers
        distinct = self.words.distinct
        if values.cells >= self.words.cells or values.distinct > distinct:
            return "date" if values is self.dates else "number"
        if self.measures.distinct > max(10, distinct / 2):
            return "number"
        return "identifier" if distinct > max(10, 0.8 * self.words.cells) else "category"

    def date_format(self, where: str) -> str:
        """The first that all dates fit. A date that fits none of those that are left is a stray, and is passed over."""
        shared = reduce(lambda left, fits: left & fits or left, self.date_fits, cells.all_fit(cells.DATE_FORMATS))
        formats = [form for place, form in enumerate(cells.DATE_FORMATS) if shared >> place & 1]
        day_first, month_first = set(formats) & set(cells.DAY_FIRST), set(formats) & set(cells.MONTH_FIRST)
        if day_first and month_first and formats[0] in day_first:
            raise InputError(
                f"{where}: the dates may be day first or month first; "
                f"pass --date-format {min(day_first)} or {min(month_first)}"
            )
        return formats[0]


def learn_kinds(parts: Parts[Part], settled: dict[int, str], kept: set[int], options: Options) -> dict[int, str]:
    """For each feature that is not plain numbers: `category`, `identifier`, `number`, or its dates' format."""

    def doubtful_in(part: Part) -> set[int]:
        table = part.features
        return {*table.texts(), *(j for j in table.code_like() - kept if not is_named_as_time(table, j))}

    def profiles_in(part: Part) -> dict[int, ColumnProfile]:
        return {j: ColumnProfile.of(part.features, j, options.date_format) for j in doubtful}

    doubtful = sorted(parts.union(doubtful_in) - settled.keys())
    by_column = parts.sum(profiles_in, lambda a, b: {j: a[j] + b[j] for j in a}) if doubtful else {}

    def kind_of(table: Table, j: int, profile: ColumnProfile) -> str:
        if profile.kind == "date":
            return options.date_format or profile.date_format(f"{table.source}, {table.label(j)}")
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

    return parts.first(lambda part: {j: kind_of(part.features, j, by_column[j]) for j in doubtful}) | settled
