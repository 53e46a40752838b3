"""CSV and its relatives. pyarrow parses; a column that is not all numbers stays text for now."""

import codecs
import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from io import BytesIO, StringIO
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ...arrays import Array
from ...errors import InputError, counted
from ...options import Options
from ..cells import MISSING, is_value, key
from ..levels import Levels, Timestamps
from ..table import Original, Spellings, Table
from .arrow import as_table
from .columns import as_spellings
from .dialect import COMMENT, Dialect, ModelHints, Record, find_dialect, ragged, records

_BLOCK_BYTES_PER_COLUMN = 2500
_TOTALS = {"total", "totals", "grand total", "sum"}

_CODE = r"(0\d+|-?\d{16,})"
_WINDOWS, _WINDOW_BYTES = 32, 1 << 13


def read_delimited(path: Path, text: bytes, options: Options, known: ModelHints | None = None) -> Table:
    leading = re.match(rb"(?:\s*(#+ .*))*", text)
    text, comments = COMMENT.subn(b"", text) if b"#" in text else (text, 0)
    dialect = find_dialect(text, (leading and leading[1]) or b"", str(path), options, known)
    repeats = 0
    if options.encoding_version > 1:
        text, repeats = _without_repeated_header(text, dialect)

    def rows() -> Iterator[Record]:
        """The data again, slowly, to find the line that a message should name."""
        below = (row for row in records(text, dialect.separator) if row.line >= dialect.first_line)
        return (row for row in below if len(row.cells) == dialect.width or any(row.cells))

    try:
        parsed = as_table(str(path), _parse(text, dialect))
    except pa.ArrowInvalid as error:
        odd = next((row for row in rows() if len(row.cells) != dialect.width), None)
        raise (ragged(str(path), odd, dialect.width) if odd else _unparsable(path, text, error)) from None

    kept = np.arange(len(parsed))
    if known is None:  # rows for a model are all kept, so that its predictions line up with them
        doubtful = np.flatnonzero(np.isnan(parsed.matrix[:, 0]))
        kept = np.delete(kept, doubtful[np.isnan(parsed.matrix[doubtful]).all(axis=1)])

    def line_of(row: int) -> str:
        return next((f"line {record.line}" for record in islice(rows(), kept[row], None)), f"row {row + 1}")

    if not len(kept):
        raise InputError(f"{path} has a header but no rows; if that line is data, pass --header no")
    cells = parsed.matrix if len(kept) == len(parsed) else parsed.matrix[kept]
    notes = [] if dialect.header else ["found no header, so the columns go by their numbers"]
    if comments:
        notes.append(f"skipped {counted(comments, 'comment line')}")
    if repeats:
        notes.append(f"skipped {counted(repeats, 'repeated header')}")
    table = Table.of(str(path), cells, levels=parsed.levels, decimal=dialect.decimal, place=line_of, notes=notes)
    if table.levels and b'"' in text:
        _refuse_open_quotes(table, dialect, text.count(b'"') % 2 == 1)
    table, start = _trimmed(table, dialect.header, known)
    return replace(table, original=_original(table, text, dialect, kept[: len(table)], start))


def _without_repeated_header(text: bytes, dialect: Dialect) -> tuple[bytes, int]:
    """Files that were joined end to end each bring their header. Blanking it keeps the lines' numbers."""
    if not dialect.header or dialect.width < 2 or all(map(is_value, filter(None, dialect.header))):
        return text, 0
    above = list(islice(BytesIO(text), dialect.first_line - 1))
    start = sum(map(len, above))
    header = above[-1].strip() if above else b""
    if not header or text.find(header, start) < 0:
        return text, 0
    below, repeats = re.subn(rb"(?m)^(?:%b)?[ \t]*%b[ \t]*$" % (codecs.BOM_UTF8, re.escape(header)), b"", text[start:])
    return text[:start] + below, repeats


def _unparsable(path: Path, text: bytes, error: Exception) -> InputError:
    if text.count(b'"') % 2 == 0 and "straddl" in str(error):  # pyarrow's word for a row that outgrows its block
        return InputError(f"{path} has a cell or row of over 2 MB; shorten it, or save the table as Parquet")
    return InputError(f"cannot read {path}; is a quote left open? {str(error)[:200]}")


def _original(table: Table, text: bytes, dialect: Dialect, rows: Array, start: int) -> Original:
    """`table` holds these `rows` of the text, and its columns from `start` on. It is parsed again only on demand."""
    as_text = cache(lambda: _parse(text, dialect, as_text=True))

    def typed(j: int) -> Spellings:
        codes, spelled = as_spellings(as_text().column(start + j))
        if j not in table.levels:
            spelled = Levels.of(spelled).replace(dialect.decimal, ".")
        return codes[rows], spelled

    def has_code(j: int) -> bool:
        from pyarrow import compute

        return bool(compute.any(compute.match_substring_regex(as_text().column(start + j), rf"^ *{_CODE} *$")).as_py())

    suspects = set(range(table.width)) - table.levels.keys() if _may_hold_codes(text, dialect) else set()
    return Original(typed, frozenset(filter(has_code, suspects)))


def _may_hold_codes(text: bytes, dialect: Dialect) -> bool:
    """A large file is judged by windows all through it."""
    edge = "[\n" + (" \t" if dialect.separator == " " else re.escape(dialect.separator)) + "]"
    code = re.compile(f'{edge}[ "]*{_CODE}[ "]*{edge}'.encode())
    step = max(_WINDOW_BYTES, len(text) // _WINDOWS)
    windows = (text[max(0, start - 100) : start + _WINDOW_BYTES] for start in range(0, len(text), step))
    return any(map(code.search, [b"\n" + text[:100], *windows, text[-_WINDOW_BYTES:] + b"\n"]))


def _parse(text: bytes, dialect: Dialect, as_text: bool = False) -> Any:
    separator = dialect.separator
    start = sum(map(len, islice(BytesIO(text), dialect.first_line - 1)))
    has_quotes = text.find(b'"', start) >= 0
    if has_quotes and (separator == " " or f'{separator} "'.encode() in text):
        text, start, separator = _with_tabs(text[start:], separator), 0, "\t"
    elif separator == " ":
        text, start = b"\n".join([b" ".join(line.split()) for line in BytesIO(text[start:])]), 0
    raw = pa.py_buffer(text if text.endswith(b"\n") and start < len(text) else text + b"\n")[start:]
    # Small enough to be converted from cache, and large enough that each column has a run of cells.
    block_size = min(1 << 30, max(1 << 21, _BLOCK_BYTES_PER_COLUMN * dialect.width))
    names = [str(j) for j in range(dialect.width)]
    return pyarrow.csv.read_csv(
        raw,
        pyarrow.csv.ReadOptions(column_names=names, block_size=block_size, use_threads=len(raw) > block_size),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            quote_char=has_quotes and '"',
            newlines_in_values=has_quotes,
            invalid_row_handler=lambda row: "error" if row.text.replace(separator, "").strip() else "skip",
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()) if as_text else None,
            null_values=MISSING,
            strings_can_be_null=not as_text,
            true_values=[],
            false_values=[],
            decimal_point=dialect.decimal,
        ),
    )


def _with_tabs(text: bytes, separator: str) -> bytes:
    """For quotes after blanks, which only Python's parser knows."""
    found = list(records(text, separator))
    if found and found[-1].next_line <= text.rstrip().count(b"\n") + 1:
        raise pa.ArrowInvalid("A cell is over 128 kB long.")
    rewritten = StringIO()
    csv.writer(rewritten, delimiter="\t").writerows(record.cells for record in found)
    return rewritten.getvalue().encode()


def _refuse_open_quotes(table: Table, dialect: Dialect, has_odd_quote: bool) -> None:
    """A stray quote makes one cell of all the lines up to the next, and the parser sees nothing wrong."""
    for j, levels in table.levels.items():
        for code in [] if isinstance(levels, Timestamps) else Levels.of(levels).containing("\n"):
            if swallowed := [line for line in levels[code].split("\n")[1:] if line]:
                are_rows = [line.count(dialect.separator) == dialect.width - 1 for line in swallowed]
                if all(are_rows) and (has_odd_quote or len(swallowed) > 2):
                    cell = table.at(int(np.argmax(table.matrix[:, j] == code)), j)
                    raise InputError(f"{cell}: a quote left open takes in {counted(len(swallowed), 'further line')}")


def _trimmed(table: Table, names: list[str] | None, known: ModelHints | None) -> tuple[Table, int]:
    """Without a row of totals, the empty columns that separators at the edges make, and an unnamed index.

    The number is that of the first column that is left.
    """
    cells, notes = table.matrix, list(table.notes)
    if _ends_in_totals(cells, table.levels, _TOTALS - known.categories if known else _TOTALS):
        cells = cells[:-1]
        notes.append("left out the last row, which holds totals")

    def is_spare(j: int) -> bool:
        needed = names[j] if names else known is not None and stop - start in known.widths
        return stop - start > 1 and not needed and bool(np.isnan(cells[:, j]).all())

    start, stop = 0, table.width
    while is_spare(stop - 1):
        stop -= 1
    while names and is_spare(start):
        start += 1
    if names and stop - start > 1 and re.fullmatch(r"|#|Unnamed: \d+", names[start]):
        start += 1
        notes.append("left out the unnamed index column")
    trimmed = replace(
        Table.of(table.source, cells[:, start:stop], decimal=table.decimal, place=table.place),
        names=names and [name or str(j + 1) for j, name in enumerate(names[start:stop])],
        levels={j - start: levels for j, levels in table.levels.items() if start <= j < stop},
        notes=notes,
    )
    return trimmed, start


def _ends_in_totals(cells: Array, levels: Mapping[int, Sequence[str]], words: set[str]) -> bool:
    """Whether the last row's first word is Total or the like, as no other row's is."""
    if len(cells) < 3 or not (texts := [j for j in levels if not np.isnan(cells[-1, j])]):
        return False
    column = cells[:, texts[0]]
    return key(levels[texts[0]][int(column[-1])]).rstrip(":") in words and column[-1] not in column[:-1]
