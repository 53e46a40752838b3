"""Whether a table's first row names its columns."""

from itertools import pairwise

from ..errors import InputError
from .cells import is_missing, is_value, key, name_key, number

_COLUMNS_JUDGED = 200


def is_header(first: list[str], rest: list[list[str]], known_names: frozenset[str] | None, where: str) -> bool:
    """`known_names` are those that a model was trained with, if this table is meant for one."""
    first = [cell.strip() for cell in first[:_COLUMNS_JUDGED]]
    below = [[cell for row in rest if not is_missing(cell := key(row[j]))] for j in range(len(first))]
    judged = [j for j, cell in enumerate(first) if below[j] and not is_missing(key(cell))]
    numeric = [j for j in judged if 2 * sum(map(is_value, below[j][:8])) > len(below[j][:8])]
    words = [first[j] for j in numeric if not is_value(first[j])]
    if words and len(words) == len(numeric):
        return True
    if known_names is not None:
        return 2 * sum(name_key(cell) in known_names for cell in first) > min(
            len(first), len(known_names) or len(first)
        )

    # A column of few values would repeat its first cell too, if that were one of them.
    repeating = [j for j in judged if j not in numeric and 2 * len(set(below[j])) <= len(below[j])]
    recurring = [j for j in repeating if key(first[j]) in below[j]]
    if not numeric:
        return not any(map(is_value, first)) and all(first[1:]) and 2 * len(recurring) < max(1, len(repeating))
    if words:
        raise InputError(
            f"{where} mixes numbers with words such as {words[0]!r}. "
            "If it names the columns, pass --header yes; otherwise correct that cell"
        )
    if recurring:
        return False
    return _are_names([_value(first[j]) for j in numeric], [[*map(_value, below[j])] for j in numeric], first, where)


def _are_names(values: list[float], columns: list[list[float]], first: list[str], where: str) -> bool:
    """Years, wavelengths, or pandas' 0, 1, 2: rising numbers, unlike those below them."""
    if len(values) < 2 or not all(a < b for a, b in pairwise(values)):
        return False
    ranges = [(min(column), max(column)) for column in columns]
    if len(columns[0]) > 8 and all(not 2 * a - b <= x <= 2 * b - a for x, (a, b) in zip(values, ranges, strict=True)):
        return True
    so_do_other_rows = len(values) > 2 and values[:2] != [0, 1] and any(map(_is_even, zip(*columns, strict=False)))
    if not _is_even(values) or so_do_other_rows:
        return False
    has_fractions = any(x % 1 for column in columns for x in column)
    if values[:2] == [0, 1] and (len(values) > 4 or not first[0] or (len(values) > 2 and has_fractions)):
        return True
    if len(values) > 2 or (values == [0, 1] and has_fractions):
        raise InputError(f"{where} may be names or data, as its numbers count up; pass --header yes or --header no")
    return False


def _is_even(values: list[float] | tuple[float, ...]) -> bool:
    steps = {b - a for a, b in pairwise(values)}
    return len(steps) == 1 and min(steps) > 0


def _value(cell: str) -> float:
    return number(key(cell), ".") or number(key(cell), ",") or 0.0


def offset_header(cells: list[str], rows: list[list[str]]) -> list[str] | None:
    """Names from a line that differs from the rows below by an index column or a trailing separator."""
    names = cells if cells[-1].strip() else cells[:-1]
    if len(names) < 2 or any(map(is_value, names)) or not all(map(str.strip, names)):
        return None
    if len(names) != len(rows[0]) - 1:
        return names if len(names) == len(rows[0]) else None
    if not any(row[-1].strip() for row in rows):
        return [*names, ""]
    index = [row[0].strip() for row in rows]
    is_index = len(set(index)) == len(index) and not any(_value(cell) % 1 for cell in index)
    return ["", *names] if is_index else None
