"""What the text in one cell means: nothing, a number, a date or a word."""

import math
import re
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache

MISSING = ("", "NA", "N/A", "NaN", "NULL", "?", "#N/A", "<NA>", "NaT", "\\N")
MISSING_KEYS = frozenset(word.casefold() for word in MISSING)

# As a category, None is a word like any other. True and False are the 1 and 0 that a data frame makes of them.
NUMBER_WORDS = {"none": math.nan, "true": 1.0, "false": 0.0}

DAY_FIRST, MONTH_FIRST = ("%d/%m/%Y", "%d/%m/%y"), ("%m/%d/%Y", "%m/%d/%y")
DATE_FORMATS = ("%Y/%m/%d", *DAY_FIRST, *MONTH_FIRST, "%d/%b/%Y", "%d/%b/%y", "%d/%B/%Y", "%b/%d/%Y", "%B/%d/%Y")

DAY_SECONDS = 86400

# Arrow matches the public patterns too, so they keep to what RE2 knows: no lookaround.
DATE = re.compile(
    r"(?s)((?:\d{1,4}[-/. ]+(?:\d{1,2}|[a-z]{3,9})|[a-z]{3,9}\.? \d{1,2})[-/., ]+\d{1,4})(?:[ t](\d+:.*))?"
)
"""Its groups are the day and the clock."""
NUMBER_CHARACTERS = re.compile("[-+\N{MINUS SIGN}$€£¥₹()%.,'\u2019\\s\\deinfty]*")
DIGITS_OR_SPREADSHEET_ERROR = re.compile(r"[-+]?[\d.,]*\d[\d.,]*|#[a-z/0]+[!?]|#{3,}")
MEASURE = re.compile(r"[-+]?\d[\d.,]* ?[^\W\d]?[^\d\s]{1,7}[23]?")
"""A number with a unit, such as 39.1 mm, but also 2nd."""

_CLOCKS = ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p")
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(\d*|[1-9]\d{{0,2}}([{group} '\u2019]\d{{3}})+)([{mark}]\d*)?(e[-+]?\d+)?|[-+]?inf(inity)?"
    )
    for mark, group in [(".", ","), (",", ".")]
}
_CURRENCY = re.compile(r" ?[$€£¥₹] ?")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def key(text: str) -> str:
    """The form in which spellings that differ only in case, outer spaces or Unicode form are equal."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


def name_key(name: str) -> str:
    """The same for a column's name, where a leading # may be a comment's."""
    return key(name).lstrip("# ")


def is_value(text: str) -> bool:
    """Whether a cell is a number, with either decimal mark, or a date."""
    if text.isdecimal():
        return True
    cell = key(text)
    return number(cell, ".") is not None or number(cell, ",") is not None or bool(DATE.fullmatch(cell))


def is_missing(cell: str) -> bool:
    """Like the functions below, this takes a `key`."""
    return cell in MISSING_KEYS


@lru_cache(maxsize=1 << 12)
def number(cell: str, decimal: str) -> float | None:
    """A number as people write it: 1e-3, 1,234.5, 12%, $5 or (5)."""
    plain = plain_number(cell, decimal)
    return None if plain is None else float(plain)


def plain_number(cell: str, decimal: str) -> str | None:
    """A number as `float` reads it. The cell's digits come first, in their order."""
    if not NUMBER_CHARACTERS.fullmatch(cell):
        return None
    if cell.startswith("(") and cell.endswith(")"):
        cell = "-" + cell[1:-1]
    cell = _CURRENCY.sub("", cell.replace("\N{MINUS SIGN}", "-"), count=1)
    digits = cell.removesuffix("%").rstrip()
    if _NUMBERS[decimal].fullmatch(digits):
        plain = re.sub(rf"[^-+\w{decimal}]", "", digits).replace(",", ".") + ("" if digits == cell else "e-2")
        with suppress(ValueError):
            float(plain)
            return plain
    return None


def date(cell: str, formats: tuple[str, ...]) -> tuple[float, int]:
    """Days since 1970, from ISO 8601 or from the first of `formats` that fits, and a bit for each one that fits.

    A format stands for any punctuation, and a time may follow. What is no date gives (NaN, 0).
    """
    if parts := DATE.fullmatch(cell):
        if (microseconds := iso_microseconds(cell)) is not None:
            return microseconds / 10**6 / DAY_SECONDS, all_fit(formats)
        days, fits = midnight(parts[1], formats)
        if fits and (seconds := clock_seconds(parts[2] or "")) is not None:
            return days + seconds / DAY_SECONDS, fits
    return math.nan, 0


def all_fit(formats: tuple[str, ...]) -> int:
    """The bits of a date that is in ISO 8601."""
    return (1 << len(formats)) - 1


def iso_microseconds(cell: str) -> int | None:
    """Since 1970."""
    try:
        return _since_1970(datetime.fromisoformat(cell.upper().removesuffix(" UTC"))) // timedelta(microseconds=1)
    except ValueError:
        return None


@lru_cache(maxsize=1 << 16)
def midnight(day: str, formats: tuple[str, ...]) -> tuple[float, int]:
    """As `date`, for a day without a clock that is not read as ISO 8601."""
    day, days, fits = _slashed(day), math.nan, 0
    for bit, form in reversed(_worth_trying(re.sub(r"[0-9]", "1", day), formats)):
        if (seconds := _seconds(day, form)) is not None:
            days, fits = seconds / DAY_SECONDS, fits | bit
    return days, fits


@lru_cache(maxsize=1 << 12)
def _worth_trying(ones: str, formats: tuple[str, ...]) -> list[tuple[int, str]]:
    """Each format's bit and pattern, but for the built-in ones that fail even if all of the day's digits are `ones`."""
    return [
        (1 << place, _slashed(form))
        for place, form in enumerate(formats)
        if form not in DATE_FORMATS or not ones.isascii() or _seconds(ones, form) is not None
    ]


@lru_cache(maxsize=1 << 12)
def clock_seconds(clock: str) -> float | None:
    """Since midnight."""
    times = (_seconds(f"1970 {clock}", f"%Y {form}") for form in _CLOCKS)
    return next((time for time in times if time is not None), None) if clock else 0.0


def _seconds(text: str, form: str) -> float | None:
    try:
        return _since_1970(datetime.strptime(text, form)).total_seconds()
    except ValueError:
        return None


def _since_1970(moment: datetime) -> timedelta:
    return moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH


def _slashed(text: str) -> str:
    return re.sub(r"[-/., ]+", "/", text)
