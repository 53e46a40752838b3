"""Numbers and dates from cells of one shape: they differ only in their digits, as $1,234 and $5,678 do.

The rules stay in `cells`. They are applied to one cell, or to the few distinct days and hours, and arithmetic does
the rest. The cells come as `characters`, a matrix with a row of UTF-8 bytes for each.
"""

import re
from typing import Any

import numpy as np
import pyarrow as pa

from ..arrays import Array
from . import cells
from .arrow_arrays import arrow_strings

_ZERO = ord("0")
_WITHIN_HOUR = re.compile(rb"\d+:(\d\d)(?!\d)(?::(\d\d)(?!\d)(?:[.,](\d+))?)?")


def shape(characters: Array) -> Array:
    """With 0 for every digit."""
    digits = characters - _ZERO
    digits *= digits < 10
    return np.asarray(np.subtract(characters, digits, out=digits))


def numbers(characters: Array, decimal: str) -> Array:
    """Each row's `cells.number`, or NaN."""
    values = np.full(len(characters), np.nan)
    places = _digit_places(characters[0])
    # Only the first digit can decide whether a cell is a number: 1,500 is one, and 0,500 is not.
    starts_with_zero = (characters[:, places[:1]] == _ZERO).any(axis=1)
    for rows in filter(len, map(np.flatnonzero, (starts_with_zero, ~starts_with_zero))):
        if plain := cells.plain_number(characters[rows[0]].tobytes().decode(), decimal):
            spelled = np.tile(np.frombuffer(plain.removeprefix("+").encode(), np.uint8), (len(rows), 1))
            spelled[:, _digit_places(spelled[0])[: len(places)]] = characters.take(rows, axis=0)[:, places]
            values[rows] = np.from_dlpack(_as_strings(spelled).cast(pa.float64()))
    return values


def dates(characters: Array, formats: tuple[str, ...]) -> tuple[Array, Array]:
    """Each row's `cells.date`: the days, and the formats that fit."""
    parts = cells.DATE.fullmatch(characters[0].tobytes().decode())
    if not parts:
        return np.full(len(characters), np.nan), np.zeros(len(characters), int)
    day_of, days = _distinct(characters[:, : parts.end(1)])
    whole_hours, microseconds = _split_at_hour(characters[:, parts.end(1) + 1 :])
    hour_of, hours = _distinct(whole_hours)

    iso_days = np.array([cells.iso_microseconds(day) for day in days], float)
    iso_hours = np.array([cells.iso_microseconds(f"1970-01-01 {hour}".strip()) for hour in hours], float)
    values = (iso_days[day_of] + (iso_hours[hour_of] + microseconds)) / 10**6 / cells.DAY_SECONDS
    fits = np.full(len(characters), cells.all_fit(formats))

    if len(rest := np.flatnonzero(np.isnan(values))):
        midnights, day_fits = np.array([cells.midnight(day, formats) for day in days]).T
        seconds = np.array([cells.clock_seconds(hour) for hour in hours], float)[hour_of[rest]]
        values[rest] = midnights[day_of[rest]] + (seconds + microseconds[rest] / 10**6) / cells.DAY_SECONDS
        fits[rest] = np.where(np.isnan(seconds), 0, day_fits[day_of[rest]])
    return values, fits


def _split_at_hour(clocks: Array) -> tuple[Array, Array]:
    """The clocks set back to the full hour, with their zones and AM or PM, and the microseconds taken off them."""
    hours, microseconds = clocks.copy(), np.zeros(len(clocks))
    if not (fields := _WITHIN_HOUR.match(clocks[0].tobytes())):
        return hours, microseconds
    for field, unit in [(1, 60 * 10**6), (2, 10**6)]:
        if fields[field]:
            tens, ones = (hours[:, place] for place in range(*fields.span(field)))
            valid_tens = (tens - _ZERO) * (tens < ord("6"))  # a minute 61 stays, for the rule to refuse
            microseconds += (10 * valid_tens + (ones - _ZERO)) * np.float64(unit)
            tens -= valid_tens
            ones[:] = _ZERO
    for decimals, place in enumerate(range(*fields.span(3)), 1):
        microseconds += (hours[:, place] - _ZERO) * np.float64(10**6 // 10**decimals)
        hours[:, place] = _ZERO
    return hours, microseconds


def _digit_places(row: Array) -> Array:
    return np.flatnonzero(row - _ZERO < 10)


def _distinct(characters: Array) -> tuple[Array, list[str]]:
    """Each row's code, and each code's text."""
    coded = _as_strings(characters).dictionary_encode()
    return np.from_dlpack(coded.indices), coded.dictionary.to_pylist()


def _as_strings(characters: Array) -> Any:
    rows, width = characters.shape
    return arrow_strings(width * np.arange(rows + 1), characters.ravel())
