"""Columns of numbers that only identify a row. In a file that is sorted by its target, a model would learn them."""

import re

import numpy as np

from ...arrays import Array, is_sparse
from ..parts import Parts
from ..table import Table

_LEAST_ROWS, _FIRST_ROWS = 20, 200
_MOSTLY = 0.8
_RUN_OF_VALUES = 1024

# Measurements over the same range would have had this many equal pairs, so having none is no accident.
_EXPECTED_TIES = 14

# Such as "customer id", "order no" or "userid", but not "unpaid", "maxbid" or "price index".
_ID_NAME = re.compile(r"\bid\b|\b(no|nr|key|idx)$|\w{2}[^abcu ]id$|^(index|row)$")
_TIME_WORDS = {
    *("time", "timestamp", "datetime", "date", "t", "ts", "epoch", "period", "step", "age"),
    *("year", "yr", "quarter", "month", "week", "day", "hour", "minute", "second", "sec", "ms", "ns"),
}
_YEARS = 1500, 2100


def numeric_identifiers(tables: Parts[Table]) -> set[int]:
    """The columns of numbers that only identify a row; of workers' own files, in every one of them."""
    return set.intersection(*tables.in_each_file(_identifiers_in))


def _identifiers_in(tables: Parts[Table]) -> set[int]:
    rows = tables.sum(len)
    if rows < _LEAST_ROWS or not (candidates := tables.first(lambda table: _candidates(table, rows))):
        return set()
    texts = tables.union(Table.texts)
    return {j for j, is_named in candidates.items() if j not in texts and _is_identifier(tables, j, is_named)}


def _candidates(table: Table, rows: int) -> dict[int, bool]:
    """The first piece rules out nearly every column. For each that is left, whether its name is an ID's."""
    if is_sparse(table.matrix):
        return {}
    first = np.sort(next(table.chunks(_FIRST_ROWS))[1], axis=0)
    are_whole = ((first == np.round(first)) | np.isnan(first)).all(axis=0)
    mostly_differ = (first[1:] > first[:-1]).sum(axis=0) > _MOSTLY * (len(first) - 1)
    found = {}
    for j in np.flatnonzero(are_whole & mostly_differ).tolist():
        is_named = bool(_ID_NAME.search(" ".join(_words(table.name(j)))))
        span = float(np.nanmax(first[:, j])) - float(np.nanmin(first[:, j]))
        if is_named or (not is_named_as_time(table, j) and _is_crowded(rows, span) and _never_repeats(table.column(j))):
            found[j] = is_named
    return found


def is_named_as_time(table: Table, j: int) -> bool:
    words = _words(table.name(j))
    return "id" not in words and any(word in _TIME_WORDS or word.removesuffix("s") in _TIME_WORDS for word in words)


def _is_identifier(tables: Parts[Table], j: int, is_named: bool) -> bool:
    comm = tables.comm
    cells = np.concatenate([np.empty(0), *tables.map(lambda table: table.column(j))])
    cells = cells[np.isfinite(cells)]
    if comm.size > 1:  # equal values, and most neighbours, meet on one rank
        owners = (cells // _RUN_OF_VALUES % comm.size).astype(np.int32)
        counts = np.bincount(owners, minlength=comm.size)
        cells = comm.alltoall(cells[np.argsort(owners, kind="stable")], np.cumsum(counts) - counts, np.cumsum(counts))
    values = np.unique(cells)
    neighbours = np.count_nonzero((np.diff(values) == 1) & (values[1:] % _RUN_OF_VALUES > 0))
    own = np.array([len(cells), len(values), np.count_nonzero(values % 1), neighbours])
    present, distinct, fractions, neighbours = np.sum(comm.allgather(own), axis=0)
    if distinct < _LEAST_ROWS or fractions:
        return False
    if is_named:
        return bool(distinct > _MOSTLY * present)
    ends = np.concatenate(comm.allgather(np.append(values[:1], values[-1:])))
    are_years = _YEARS[0] <= ends.min() and ends.max() <= _YEARS[1]
    is_grid = ends.min() < 0 or not neighbours
    return distinct == present and _is_crowded(int(distinct), np.ptp(ends)) and not (are_years or is_grid)


def _never_repeats(column: Array) -> bool:
    return bool((np.diff(np.sort(column[np.isfinite(column)])) > 0).all())


def _is_crowded(rows: int, span: float) -> bool:
    return bool(rows * (rows - 1) / 2 >= _EXPECTED_TIES * (span + 1))


def _words(name: str) -> list[str]:
    """Of customer_id, CustomerID or Customer Id."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
