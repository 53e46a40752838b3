"""A delimited file's dialect: its separator, decimal mark, title lines and header.

`csv.Sniffer` takes decimal commas for separators and is thrown by a title, so each separator is
simply tried on the first lines.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from itertools import islice, pairwise
from typing import NamedTuple

from ...errors import InputError, counted
from ...options import Options
from ..cells import is_missing, is_value, key, name_key, number

COMMENT = re.compile(rb"^#+(?: .*)?$", re.MULTILINE)

_SAMPLE_ROWS, _SAMPLE_CELLS = 50, 3000

_COLUMNS_JUDGED = 200


@dataclass(frozen=True)
class ModelHints:
    """What training found. It helps to read a file for prediction, which may be too short to show its dialect."""

    names: frozenset[str]
    widths: frozenset[int]
    categories: frozenset[str]
    decimal: str


@dataclass(frozen=True)
class Dialect:
    separator: str
    decimal: str
    width: int
    first_line: int
    """Where the data begins, counting from 1."""
    header: list[str] | None


class Record(NamedTuple):
    line: int
    next_line: int
    cells: list[str]


def records(text: bytes, separator: str) -> Iterator[Record]:
    """The lines that are not blank, split into cells. A space as separator means any run of blanks."""
    lines: Iterable[str] = map(bytes.decode, BytesIO(text))
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), 1
    with suppress(csv.Error):  # a cell of over 128 kB; callers that need every line check that they got it
        for cells in reader:
            if cells:
                yield Record(line, reader.line_num + 1, cells)
            line = reader.line_num + 1


def ragged(source: str, row: Record, width: int) -> InputError:
    cause = "; is a quote left open?" if row.next_line > row.line + 1 else ""
    return InputError(f"{source}, line {row.line} has {counted(len(row.cells), 'cell')}, but most have {width}{cause}")


def find_dialect(text: bytes, commented: bytes, source: str, options: Options, known: ModelHints | None) -> Dialect:
    """`text` has its comments blanked. `commented` is the last of them above the data, which may be the header."""
    usual_mark = "." if options.encoding_version == 1 else None
    if options.decimal:
        usual_mark = "," if options.decimal == "comma" else "."
    elif known:
        usual_mark = known.decimal
    is_lone_number = usual_mark == "," and known is not None and 1 in known.widths and b'"' not in text
    samples = {separator: _sample(text, separator) for separator in ("\t;| " if is_lone_number else "\t;|, ")}
    separator = max(samples, key=lambda separator: _fit(separator, samples[separator]))  # a tab, if none splits
    if not (rows := samples[separator]):
        raise InputError(f"{source} has no rows")
    width = _usual_width(rows)

    # Above the first full row there can be titles, and a header with a cell more or less.
    start = next((i for i, row in enumerate(rows) if len(row.cells) == width and 2 * len(_filled(row)) > width), 0)
    above, first = rows[:start], rows[start]
    full = [row.cells for row in rows[start:] if len(row.cells) == width]
    header = None
    names = known.names if known else None
    where = f"{source}, line {first.line}"
    if len(first.cells) != width:
        raise ragged(source, first, width)
    if options.header == "yes" or (not options.header and is_header(full[0], full[1:], names, where)):
        header, first_line = first.cells, first.next_line
    else:
        while above and len(above[-1].cells) == width and any(map(is_value, above[-1].cells)):
            first = above.pop()  # a first row that is mostly empty
        first_line = first.line
        if options.header != "no" and above and (header := offset_header(above[-1].cells, full)):
            first_line = above.pop().next_line
        elif options.header != "no" and not above:
            cells = next((record.cells for record in records(commented.lstrip(b"# "), separator)), [])
            header = offset_header(cells, full) if len(cells) == width else None
    for row in above:
        if not _is_title(_filled(row), width, header is not None, known):
            raise ragged(source, row, width)
    decimal = usual_mark if options.decimal else _decimal_mark(text, separator, source, usual_mark)
    return Dialect(separator, decimal or ".", width, first_line, header and [name.strip() for name in header])


def _sample(text: bytes, separator: str) -> list[Record]:
    rows, cells = [], 0
    for row in islice(filter(_filled, records(text, separator)), _SAMPLE_ROWS):
        rows.append(row)
        cells += len(row.cells)
        if cells > _SAMPLE_CELLS and len(rows) > 2 and len(row.cells) == len(rows[-3].cells):
            break
    return rows


def _fit(separator: str, rows: list[Record]) -> tuple[float, ...]:
    """How well a separator explains the sample, best last."""
    width = _usual_width(rows) if rows else 0
    if width < 2:
        return (0,)
    start = next(i for i, row in enumerate(rows) if len(row.cells) == width)
    regular = [row for row in rows[start:] if len(row.cells) == width]
    cells = [cell for row in regular[-3:] for cell in row.cells[:50]]
    # Commas and spaces also occur inside cells, so they come last, and the one that splits off more numbers wins.
    regularity = round(len(regular) / (len(rows) - start), 1)
    return regularity, separator not in ", ", len(regular), sum(map(is_value, cells)) / len(cells)


def _usual_width(rows: list[Record]) -> int:
    return Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]


def _filled(row: Record) -> list[str]:
    return [cell for cell in row.cells if cell.strip()]


def _is_title(cells: list[str], width: int, has_header: bool, known: ModelHints | None) -> bool:
    """Whether a line above the table can be skipped: it is neither a row nor the header, cut short."""
    if has_header:
        return len(cells) == 1 or not all(map(is_value, cells))
    names_a_column = known is not None and any(name_key(cell) in known.names for cell in cells)
    is_like_a_row = 2 * len(cells) > width and (len(cells) == width - 1 or any(map(is_value, cells)))
    return not (names_a_column or is_like_a_row or all(map(is_value, cells)))


def _decimal_mark(text: bytes, separator: str, source: str, usual: str | None) -> str | None:
    opening = text[: text.find(b"\n", 200_000) + 1 or None]
    if separator == "," and b'"' not in opening:
        return "."
    if b"," not in opening and usual != ",":
        return usual or _mark_without_commas(opening, separator, source)
    cells = [key(cell) for row in records(opening, separator) for cell in row.cells]
    with_comma = [cell for cell in cells if "," in cell and number(cell, ",") is not None]
    if not with_comma and usual != ",":
        return usual or _mark_without_commas(opening, separator, source)
    # 1,234 alone proves nothing, but 1,23 does, and so does 0.5 for the other side.
    commas = sum(number(cell, ".") is None for cell in with_comma)
    points = sum("." in cell and number(cell, ",") is None and number(cell, ".") is not None for cell in cells)
    if commas or points:
        return "," if commas > points else "."
    if usual or separator == ",":
        return usual
    raise InputError(
        f"{source}: the comma in {with_comma[0]!r} may mark decimals or thousands; pass --decimal comma or point"
    )


def _mark_without_commas(opening: bytes, separator: str, source: str) -> str:
    """A point marks decimals, unless every one of them could as well mark thousands, as in 4.268."""
    if separator == "," or not re.search(rb"\d\.\d{3}(?!\d)", opening):
        return "."
    grouped: dict[int, str] = {}
    whole, has_millions = set(), False
    for row in records(opening, separator):
        for j, cell in enumerate(map(key, row.cells)):
            as_decimal, as_thousands = number(cell, "."), number(cell, ",")
            if as_thousands is None:
                if as_decimal is not None:
                    return "."
            elif as_decimal is None:
                has_millions = True
            elif as_decimal != as_thousands:
                grouped.setdefault(j, cell)
            elif as_decimal and row.line > 1:
                whole.add(j)
    if grouped and has_millions:
        return ","
    # Semicolons come from places that write 4.268 for 4268. Elsewhere it takes a column that also has the likes of 512.
    if doubtful := [cell for j, cell in grouped.items() if separator == ";" or j in whole]:
        raise InputError(
            f"{source}: the point in {doubtful[0]!r} may mark decimals or thousands; "
            "pass --decimal point for decimals, or --decimal comma for thousands"
        )
    return "."


def is_header(first: list[str], rest: list[list[str]], known_names: frozenset[str] | None, where: str) -> bool:
    """Whether the first row names the columns. `known_names` are a model's, if this table is meant for one."""
    first = [cell.strip() for cell in first[:_COLUMNS_JUDGED]]
    below = [[cell for row in rest if not is_missing(cell := key(row[j]))] for j in range(len(first))]
    judged = [j for j, cell in enumerate(first) if below[j] and not is_missing(key(cell))]
    numeric = [j for j in judged if 2 * sum(map(is_value, below[j][:8])) > len(below[j][:8])]
    words = [first[j] for j in numeric if not is_value(first[j])]
    if words and len(words) == len(numeric):
        return True
    if known_names is not None:
        comparable = min(len(first), len(known_names)) if known_names else len(first)
        return 2 * sum(name_key(cell) in known_names for cell in first) > comparable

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
