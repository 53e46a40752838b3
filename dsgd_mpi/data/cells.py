"""What the text in one cell means: nothing, a number, a date or a word."""

import math
import re
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

MISSING = ("", "NA", "N/A", "NaN", "NULL", "?", "#N/A", "<NA>", "NaT", "\\N")
_MISSING_KEYS = {word.casefold() for word in MISSING}

# As a category, None is a word like any other. True and False are the 1 and 0 that a data frame makes of them.
NUMBER_WORDS = {"none": math.nan, "true": 1.0, "false": 0.0}

DAY_FIRST, MONTH_FIRST = ("%d/%m/%Y", "%d/%m/%y"), ("%m/%d/%Y", "%m/%d/%y")
DATE_FORMATS = ("%Y/%m/%d", *DAY_FIRST, *MONTH_FIRST, "%d/%b/%Y", "%d/%b/%y", "%d/%B/%Y", "%b/%d/%Y", "%B/%d/%Y")

_DATE = re.compile(r"(\d{1,4}[-/. ]+(?:\d{1,2}|[a-z]{3,9})|[a-z]{3,9}\.? \d{1,2})[-/., ]+\d{1,4}(?=$|[ t]\d+:)")
_CLOCKS = ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p")
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(\d*|[1-9]\d{{0,2}}([{group} '\u2019]\d{{3}})+)([{mark}]\d*)?(e[-+]?\d+)?|[-+]?inf(inity)?"
    )
    for mark, group in [(".", ","), (",", ".")]
}
_DIGITS_OR_SPREADSHEET_ERROR = re.compile(r"[-+]?[\d.,]*\d[\d.,]*|#[a-z/0]+[!?]|#{3,}")
_MEASURE = re.compile(r"[-+]?\d[\d.,]* ?[^\W\d]?[^\d\s]{1,7}[23]?")
_CURRENCY = re.compile(r" ?[$€£¥₹] ?")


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
    return number(cell, ".") is not None or number(cell, ",") is not None or is_meant_as_date(cell)


def is_missing(cell: str) -> bool:
    """Like the functions below, this takes a `key`."""
    return cell in _MISSING_KEYS


@lru_cache(maxsize=1 << 12)
def number(cell: str, decimal: str) -> float | None:
    """A number as people write it: 1e-3, 1,234.5, 12%, $5 or (5)."""
    if cell.startswith("(") and cell.endswith(")"):
        cell = "-" + cell[1:-1]
    cell = _CURRENCY.sub("", cell.replace("\N{MINUS SIGN}", "-"), count=1)
    digits = cell.removesuffix("%").rstrip()
    if _NUMBERS[decimal].fullmatch(digits):
        with suppress(ValueError):
            plain = re.sub(rf"[^-+\w{decimal}]", "", digits).replace(",", ".")
            return float(plain) if digits == cell else float(plain + "e-2")
    return None


def is_meant_as_number(cell: str, decimal: str) -> bool:
    return number(cell, decimal) is not None or bool(_DIGITS_OR_SPREADSHEET_ERROR.fullmatch(cell))


def has_unit(cell: str) -> bool:
    """As 39.1 mm does, but also 2nd."""
    return bool(_MEASURE.fullmatch(cell))


def is_meant_as_date(cell: str) -> bool:
    return bool(_DATE.match(cell))


def date(cell: str, date_format: str) -> float | None:
    """Days since 1970, from ISO 8601 or from `date_format` with any punctuation and an optional time."""
    if not (day := _DATE.match(cell)):
        return None
    with suppress(ValueError):
        return _days(datetime.fromisoformat(cell.upper().removesuffix(" UTC")))
    midnight = _parse(_slashed(day[0]), _slashed(date_format))
    if midnight is None or not (clock := cell[day.end() + 1 :]):
        return midnight
    times = (_parse(f"1970 {clock}", f"%Y {form}") for form in _CLOCKS)
    return next((midnight + time for time in times if time is not None), None)


@lru_cache(maxsize=1 << 16)
def _parse(text: str, form: str) -> float | None:
    try:
        return _days(datetime.strptime(text, form))
    except ValueError:
        return None


def _days(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 86400


def _slashed(text: str) -> str:
    return re.sub(r"[-/., ]+", "/", text)
