"""The distinct values of a text column, and what `cells` makes of all of them at once."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from . import cells

MANY = 1000
"""From this many texts on, Arrow's kernels are worth their calls."""
_WORTH_IMPORTING = 20_000

_FIRST_DAY, _END_DAY = np.datetime64("0001-01-02"), np.datetime64("9999-12-31")  # Python's years, in any time zone


def is_worth_arrow(count: int) -> bool:
    """For this many values that are not in Arrow yet. Importing it takes longer than reading a small table."""
    return count >= (MANY if "pyarrow.compute" in sys.modules else _WORTH_IMPORTING)


class Levels(Sequence[str]):
    """A few texts, as Python strings. `ArrowLevels` gives the same answers for many."""

    def __init__(self, texts: Any) -> None:
        self.texts = texts
        self.readings: dict[tuple[str, str | None], tuple[Array, list[int]]] = {}
        """What `preprocessing.numbers` made of them, for a decimal mark and a date format."""

    @staticmethod
    def of(texts: Sequence[str]) -> "Levels":
        if isinstance(texts, Levels):
            return texts
        if isinstance(texts, Timestamps):
            return texts.spell(texts.typed)
        if is_worth_arrow(len(texts)):
            from .arrow_arrays import to_arrow
            from .arrow_levels import ArrowLevels

            with suppress(UnicodeEncodeError):  # Arrow cannot hold a lone surrogate
                return ArrowLevels(to_arrow(texts))
        return Levels(texts)

    @staticmethod
    def of_numbers(values: Array) -> "Levels":
        """As Python writes them, less a closing ".0"."""
        if is_worth_arrow(len(values)) and values.dtype.kind in "iu":
            from .arrow_levels import spell_integers

            return spell_integers(values)
        return Levels.of([repr(value).removesuffix(".0") for value in values.tolist()])

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, code: Any) -> Any:
        return self.texts[code]

    def __iter__(self) -> Iterator[str]:
        yield from self.texts

    def take(self, codes: Array) -> "Levels":
        """`codes` are in ascending order, without repeats."""
        return Levels([self.texts[code] for code in codes.tolist()])

    def with_empty(self) -> "Levels":
        return Levels([*self, ""])

    def replace(self, old: str, new: str) -> "Levels":
        return Levels([text.replace(old, new) for text in self])

    def containing(self, part: str) -> list[int]:
        """The codes of the texts that have `part` in them."""
        return [code for code, text in enumerate(self) if part in text]

    def lengths(self) -> Array:
        return np.fromiter(map(len, self), int, len(self))

    def utf8(self) -> tuple[Array, Array]:
        """The offsets of the texts and of their end, and all their bytes."""
        return join_bytes([text.encode(errors="surrogatepass") for text in self])

    def as_keys(self) -> "Levels":
        """Each one's `cells.key`, which the methods below expect."""
        return Levels([cells.key(text) for text in self])

    def matches(self, pattern: re.Pattern[str]) -> Array:
        """Whether each matches from end to end."""
        return np.fromiter(map(bool, map(pattern.fullmatch, self)), bool, len(self))

    def numbers(self, decimal: str) -> Array:
        """Each one's `cells.number`, or NaN."""
        return np.array([cells.number(cell, decimal) for cell in self], float)

    def dates(self, formats: tuple[str, ...]) -> tuple[Array, Array]:
        """Each one's `cells.date`: the days, and the formats that fit."""
        days, fits = np.array([cells.date(cell, formats) for cell in self]).reshape(-1, 2).T
        return days, fits.astype(int)


def join_bytes(texts: list[bytes]) -> tuple[Array, Array]:
    return np.cumsum([0, *map(len, texts)]), np.frombuffer(b"".join(texts), np.uint8)


@dataclass(frozen=True, eq=False)
class Timestamps(Sequence[str]):
    """The levels of a column that its source calls dates or timestamps. They are spelled only on demand."""

    moments: Array
    """As datetime64, in UTC."""
    typed: Any
    """The same in the source's own array, which may know a time zone."""
    spell: Callable[[Any], Levels]
    """Writes a slice of `typed` as the source does."""

    @classmethod
    def of(cls, moments: Array, typed: Any, spell: Callable[[Any], Levels]) -> Sequence[str]:
        """Text, if a year is beyond what `cells.date` reads, so that a message can name that cell."""
        days = moments.astype("datetime64[D]")
        return spell(typed) if ((days < _FIRST_DAY) | (days >= _END_DAY)).any() else cls(moments, typed, spell)

    def __len__(self) -> int:
        return len(self.moments)

    def __getitem__(self, code: Any) -> Any:
        code = range(len(self))[code]
        return self.spell(self.typed[code : code + 1])[0]

    def __iter__(self) -> Iterator[str]:
        return iter(self.spell(self.typed))

    def days(self) -> Array:
        """Rounded as `cells.date` rounds their spellings."""
        seconds = (self.moments.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")
        return np.asarray(seconds / cells.DAY_SECONDS)
