"""Columns of numbers that only identify a row. In a file that is sorted by its target, a model would learn them."""

import re

import numpy as np

from ...arrays import Array, is_sparse
from ..table import Table

_LEAST_ROWS, _FIRST_ROWS = 20, 200
_MOSTLY = 0.8

# Measurements over the same range would have had this many equal pairs, so having none is no accident.
_EXPECTED_TIES = 14

# Such as "customer id", "order no" or "userid", but not "unpaid", "maxbid" or "price index".
_ID_NAME = re.compile(r"\bid\b|\b(no|nr|key|idx)$|\w{2}[^abcu ]id$|^(index|row)$")
_TIME_WORDS = {
    *("time", "timestamp", "datetime", "date", "t", "ts", "epoch", "period", "step", "age"),
    *("year", "yr", "quarter", "month", "week", "day", "hour", "minute", "second", "sec", "ms", "ns"),
}
_YEARS = 1500, 2100


def numeric_identifiers(table: Table) -> set[int]:
    """The columns of numbers that only identify a row."""
    if is_sparse(table.matrix) or len(table) < _LEAST_ROWS:
        return set()
    # The first rows rule out nearly every column, so a large file is not read again.
    first = np.sort(next(table.chunks(_FIRST_ROWS))[1], axis=0)
    are_whole = ((first == np.round(first)) | np.isnan(first)).all(axis=0)
    mostly_differ = (first[1:] > first[:-1]).mean(axis=0) > _MOSTLY
    candidates = set(np.flatnonzero(are_whole & mostly_differ).tolist()) - table.texts().keys()
    return {j for j in candidates if _is_identifier(table, j, first[:, j].astype(float))}


def is_named_as_time(table: Table, j: int) -> bool:
    words = _words(table.name(j))
    return "id" not in words and any(word in _TIME_WORDS or word.removesuffix("s") in _TIME_WORDS for word in words)


def _is_identifier(table: Table, j: int, first: Array) -> bool:
    is_named = _ID_NAME.search(" ".join(_words(table.name(j))))
    if not is_named and (is_named_as_time(table, j) or not _is_crowded(len(table), first)):
        return False
    column = table.column(j)
    column = column[np.isfinite(column)]
    values = np.unique(column)
    if len(values) < _LEAST_ROWS or (values % 1).any():
        return False
    if is_named:
        return len(values) > _MOSTLY * len(column)
    are_years = _YEARS[0] <= values[0] and values[-1] <= _YEARS[1]
    is_grid = values[0] < 0 or np.diff(values).min() > 1
    return len(values) == len(column) and _is_crowded(len(values), values) and not (are_years or is_grid)


def _is_crowded(rows: int, values: Array) -> bool:
    return bool(rows * (rows - 1) / 2 >= _EXPECTED_TIES * (np.nanmax(values) - np.nanmin(values) + 1))


def _words(name: str) -> list[str]:
    """Of customer_id, CustomerID or Customer Id."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
