"""How a delimited file is laid out: its separator, decimal mark, title lines and header.

`csv.Sniffer` takes decimal commas for separators and is thrown by a title, so each separator is
simply tried on the first lines.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from io import StringIO
from itertools import islice
from typing import NamedTuple

from ..errors import InputError, counted
from ..options import Options
from .cells import is_meant_as_date, is_missing, key, number

_SEPARATORS = ("\t", ";", "|", ",", " ")
_SAMPLE_ROWS, _SAMPLE_CELLS = 50, 3000


class Record(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    separator: str
    decimal: str
    width: int
    first_line: int
    """Where the data begins, counting from 1."""
    header: list[str] | None


def records(text: str, separator: str) -> Iterator[Record]:
    """The lines that hold something, split into cells. A space as separator means any run of blanks."""
    lines: Iterable[str] = (line[0] for line in re.finditer(r".*\n|.+", text))
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), 1
    for cells in reader:
        if any(map(str.strip, cells)):
            yield Record(line, cells)
        line = reader.line_num + 1


def is_comment(line: str) -> bool:
    """Whether a line starts with a # that is no spreadsheet error, colour or serial number."""
    return bool(re.match(r"#(?![A-Z/0]+[!?]|N/A|[\da-fA-F]{6}\b|\d)", line))


def tidied(text: str, layout: Layout) -> tuple[str, str]:
    """The data lines and their separator, in a form that a strict CSV parser reads."""
    data = text.split("\n", layout.first_line - 1)[-1]
    if layout.separator != " " and not ('"' in data and f'{layout.separator} "' in data):
        return data, layout.separator
    rewritten = StringIO()
    csv.writer(rewritten, delimiter="\t").writerows(record.cells for record in records(data, layout.separator))
    return rewritten.getvalue(), "\t"


def find_layout(text: str, source: str, options: Options) -> Layout:
    samples = {separator: _sample(text, separator) for separator in _SEPARATORS}
    separator = max(_SEPARATORS, key=lambda separator: _fit(separator, samples[separator]))
    rows = samples[separator]
    if _fit(separator, rows)[0] == 0:
        separator, rows = "\t", samples["\t"]  # a single column
    if not (body := [row for row in rows if not is_comment(row.cells[0])]):
        raise InputError(f"{source} has no rows")
    width = _usual_width(body)

    # Above the first full row there can be titles, and a header with a cell more or less.
    start = next((i for i, row in enumerate(body) if _is_full(row.cells, width)), 0)
    above, first, rest = body[:start], body[start], body[start + 1 :]
    header = None
    if _is_header(first, rest, source, options):
        if not rest:
            raise InputError(f"{source} has a header but no rows")
        header, first = first.cells, rest[0]
    elif options.header != "no" and rows[0] is not first:
        nearest = rows[rows.index(first) - 1]
        header = _offset_header(nearest.cells, first.cells)
        above = [row for row in above if header is None or row is not nearest]
    for row in above:
        filled = _filled(row.cells)
        if any(map(_is_value, filled)) if header is None else all(map(_is_value, filled)):
            if len(row.cells) == width:  # a first row that is mostly empty
                first = min(first, row)
            elif header is not None or all(map(_is_value, filled)) or 2 * len(filled) > width:
                raise InputError(
                    f"{source}, line {row.line} has {counted(len(row.cells), 'cell')}, but most have {width}"
                )
    decimal = _decimal_mark(text, separator, source, options)
    return Layout(separator, decimal, width, first.line, header and [name.strip() for name in header])


def _sample(text: str, separator: str) -> list[Record]:
    rows, cells = [], 0
    try:
        for row in islice(records(text, separator), _SAMPLE_ROWS):
            rows.append(row)
            cells += len(row.cells)
            if cells > _SAMPLE_CELLS and len(rows) > 2 and len(row.cells) == len(rows[-3].cells):
                break
    except csv.Error:  # a cell of over 128 kB: not this separator
        return []
    return rows


def _fit(separator: str, rows: list[Record]) -> tuple[float, ...]:
    """How well a separator explains the sample, best last."""
    rows = [row for row in rows if not is_comment(row.cells[0])]
    width = _usual_width(rows) if rows else 0
    if width < 2:
        return (0,)
    start = next(i for i, row in enumerate(rows) if len(row.cells) == width)
    regular = [row for row in rows[start:] if len(row.cells) == width]
    cells = [cell for row in regular[-3:] for cell in row.cells[:50]]
    # Commas and spaces also occur inside cells, so they come last, and the one that splits off more numbers wins.
    regularity, numbers = round(len(regular) / (len(rows) - start), 1), sum(map(_is_value, cells)) / len(cells)
    return regularity, separator not in ", ", len(regular), numbers


def _usual_width(rows: list[Record]) -> int:
    return Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]


def _is_full(cells: list[str], width: int) -> bool:
    """A spreadsheet pads a title with separators, so the width alone does not tell."""
    return len(cells) == width and (len(_filled(cells)) > 1 or width == 1 or not cells[0].strip())


def _filled(cells: list[str]) -> list[str]:
    return [cell for cell in cells if cell.strip()]


def _is_value(cell: str) -> bool:
    if cell.isdecimal():
        return True
    cell = key(cell)
    return number(cell, ".") is not None or number(cell, ",") is not None or is_meant_as_date(cell)


def _is_header(first: Record, rest: list[Record], source: str, options: Options) -> bool:
    if options.header:
        return options.header == "yes"
    rest = [row for row in rest if len(row.cells) == len(first.cells)]
    names = [cell.strip() for cell in first.cells[:200]]
    columns = [[row.cells[j] for row in rest[:8] if not is_missing(key(row.cells[j]))] for j in range(len(names))]
    over_numbers = [
        name
        for name, column in zip(names, columns, strict=True)
        if column and 2 * sum(map(_is_value, column)) > len(column) and not is_missing(key(name))
    ]
    words = [name for name in over_numbers if not _is_value(name)]
    if not over_numbers:  # only text, so a header is a row whose words do not come again
        recurs = any(key(name) == key(row.cells[j]) for row in rest for j, name in enumerate(names))
        return not recurs and not any(map(_is_value, names))
    if len(words) == len(over_numbers) or _counts_from_zero(names, rest):
        return True
    if words:
        raise InputError(
            f"{source}, line {first.line} mixes numbers with words such as {words[0]!r}. "
            "If it names the columns, pass --header yes; otherwise correct that cell"
        )
    return False


def _counts_from_zero(names: list[str], rest: list[Record]) -> bool:
    """pandas' names for the columns of a bare array: 0, 1, 2 and so on, perhaps with a label after them."""
    numbered = [name for name in names if _is_value(name)]
    if len(numbered) < 2 or numbered != [str(j) for j in range(len(numbered))]:
        return False
    return len(numbered) > 4 or any(
        not cell.strip().isdigit() and _is_value(cell) for row in rest for cell in row.cells
    )


def _offset_header(cells: list[str], data: list[str]) -> list[str] | None:
    """Names from a line that is a comment, or differs from the data by an index or a trailing separator."""
    names = [cells[0].lstrip("# "), *cells[1:]]
    names = names[1:] if cells[0] == "#" and len(names) > len(data) else names
    names = names if names[-1].strip() else names[:-1]
    if len(names) < 2 or any(map(_is_value, names)) or not all(map(str.strip, names)):
        return None
    if len(names) == len(data) - 1 and not cells[0].startswith("#"):
        return ["", *names] if data[-1].strip() else [*names, ""]
    return names if len(names) == len(data) else None


def _decimal_mark(text: str, separator: str, source: str, options: Options) -> str:
    if options.decimal:
        return "." if options.decimal == "point" else ","
    opening = text[:200_000]
    if "," not in opening or (separator == "," and '"' not in opening):
        return "."
    cells = [cell.strip() for row in records(opening.rpartition("\n")[0] or opening, separator) for cell in row.cells]
    with_comma = [cell for cell in cells if "," in cell and _is_value(cell)]
    if not with_comma:
        return "."
    # 1,234 alone proves nothing, but 1,23 does, and so does 0.5 for the other side.
    commas = sum(number(key(cell), ".") is None and number(key(cell), ",") is not None for cell in with_comma)
    points = sum(
        "." in cell and number(key(cell), ",") is None and number(key(cell), ".") is not None for cell in cells
    )
    grouped = [cell for cell in with_comma if number(key(cell), ",") is not None]
    if commas or points or not grouped or separator == ",":
        return "," if commas > points else "."
    raise InputError(
        f"{source}: the comma in {grouped[0]!r} may mark decimals or thousands; pass --decimal comma or point"
    )
