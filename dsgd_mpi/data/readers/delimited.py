"""CSV and its relatives. The first lines settle the dialect and the columns, and each piece is then read by itself."""

import codecs
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from io import BytesIO
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...arrays import Array
from ...errors import InputError, counted
from ...memory import left_under_ulimit
from ..cells import is_value, key, name_key
from ..levels import Levels, Timestamps
from ..table import Original, Spellings, Table
from .arrow import as_table
from .columns import as_spellings
from .dialect import COMMENT, Dialect, ModelHints, Record, find_dialect, ragged, records
from .lines import Lines
from .parsing import parse, parse_regular
from .pieces import FirstPart, Piece, Reading, Source, UsedColumns
from .quotes import row_start

_WORTH_POLARS = 1 << 26
_ROOM_FOR_POLARS = 2e9
"""Its allocator reserves much, and ends the process if it cannot."""
_TOTALS = {"total", "totals", "grand total", "sum"}

_CODE = r"(0\d+|-?\d{16,})"
_WINDOWS, _WINDOW_BYTES = 32, 1 << 13


class _Span(NamedTuple):
    """Whole rows of a file, by their bytes."""

    start: int
    stop: int


class _Text(NamedTuple):
    """Ready for the parser. Lines that are no rows are blanked, which keeps the numbers of the others."""

    text: bytes
    dialect: Dialect
    skipped: Counter[str]


class Delimited:
    def __init__(self, lines: Lines, opening: bytes, how: Reading) -> None:
        self._lines, self._how, self._name = lines, how, str(lines.path)
        leading = re.match(rb"(?:\s*(#+ .*))*", opening)
        text = _without_comments(opening)[0]
        first, known = how.first_part or FirstPart(), how.known
        if first.dialect:
            names = frozenset(map(name_key, first.dialect.header or ()))
            known = ModelHints(names, frozenset([first.dialect.width]), frozenset(), first.dialect.decimal)
        self._dialect = dialect = find_dialect(text, (leading and leading[1]) or b"", self._name, how.options, known)
        self._header_line = _header_line(text, dialect) if how.options.encoding_version > 1 else b""
        if first.dialect and not dialect.header and dialect.width == first.dialect.width:
            self._dialect = dialect = replace(dialect, header=first.dialect.header)

        self._schema, self._is_one_piece = None, len(lines.spans) == 1
        span = _Span(0, lines.size if self._is_one_piece else self._row_start(len(opening) // 4))
        self._sample: Any = self._parsed(span, self._text(span, opening if self._is_one_piece else None))
        self._columns = _used_columns(self._sample.table, dialect.header, how.known)
        if (
            first.dialect
            and first.columns
            and (dialect.header, dialect.width) == (first.dialect.header, first.dialect.width)
        ):
            self._columns = first.columns
        # A word that other rows have is a category, and marks no row of totals.
        self._totals = _TOTALS - (how.known.categories if how.known else set())
        if not self._is_one_piece:
            self._totals -= {key(level) for levels in self._sample.table.levels.values() for level in levels}

    @property
    def as_first_part(self) -> FirstPart:
        return FirstPart(self._dialect, self._columns if len(self._sample.table) else None)

    def pieces(self) -> list[Piece]:
        sample, self._sample = self._sample, None  # so that its cells do not live as long as this reader
        if self._is_one_piece:
            return [lambda: [self._trimmed(sample, is_last=True)]]
        return [partial(self._read, span) for span in self._lines.spans]

    def _read(self, nominal: range) -> list[Source]:
        span = _Span(self._row_start(nominal.start), self._row_start(nominal.stop))
        if span.start >= span.stop:
            return []
        return [self._trimmed(self._parsed(span, self._text(span)), is_last=span.stop == self._lines.size)]

    def _row_start(self, position: int) -> int:
        return row_start(self._lines, position, self._dialect.separator)

    def _text(self, span: _Span, text: bytes | None = None) -> _Text:
        dialect = replace(self._dialect, first_line=1) if span.start else self._dialect
        text, comments = _without_comments(self._lines.read(*span) if text is None else text)
        text, repeats = _without_line(text, self._header_line, dialect.first_line)
        return _Text(text, dialect, +Counter({"comment line": comments, "repeated header": repeats}))

    def _records(self, span: _Span) -> Iterator[Record]:
        """The rows again, slowly, to find the line that a message should name."""
        text, dialect, _ = self._text(span)
        before = self._lines.lines_before(span.start)
        for line, next_line, cells in records(text, dialect.separator):
            if line >= dialect.first_line and (len(cells) == dialect.width or any(cells)):
                yield Record(before + line, before + next_line, cells)

    def _parsed(self, span: _Span, prepared: _Text) -> Source:
        """With all of the file's columns."""
        (text, dialect, skipped), how = prepared, self._how
        try:
            columns = None
            if self._schema and how.total_bytes >= _WORTH_POLARS and left_under_ulimit() > _ROOM_FOR_POLARS:
                columns = parse_regular(text, dialect, self._schema, how.threads)
            if columns is None:
                columns = parse(text, dialect, threads=how.threads if self._is_one_piece else 1)
        except pa.ArrowInvalid as error:
            odd = next((row for row in self._records(span) if len(row.cells) != dialect.width), None)
            raise (ragged(self._name, odd, dialect.width) if odd else _unparsable(self._name, text, error)) from None
        self._schema = self._schema or columns.schema
        parsed = as_table(self._name, columns)

        blank = np.empty(0, int)
        if how.known is None:  # rows for a model are all kept, so that its predictions line up with them
            doubtful = np.flatnonzero(np.isnan(parsed.matrix[:, 0]))
            blank = doubtful[np.isnan(parsed.matrix[doubtful]).all(axis=1)]
        rows = len(parsed)

        def line_of(row: int) -> str:
            found = islice(self._records(span), np.delete(np.arange(rows), blank)[row], None)
            return next((f"line {record.line}" for record in found), f"row {row + 1}")

        cells = np.delete(parsed.matrix, blank, axis=0) if len(blank) else parsed.matrix
        table = replace(parsed, cells=cells, decimal=dialect.decimal, place=line_of)
        if table.levels and b'"' in text:
            _refuse_open_quotes(table, dialect, text)
        original = self._original(table, span, text, blank)
        if how.options.encoding_version > 2:
            times = (j for j, kind in enumerate(columns.schema.types) if pa.types.is_temporal(kind))
            original = replace(original, respelled=frozenset(times))
        return Source(replace(table, original=original), skipped=skipped)

    def _original(self, table: Table, span: _Span, text: bytes, blank: Array) -> Original:
        """The span is parsed again only on demand."""
        decimal, texts = self._dialect.decimal, set(table.levels)

        def column(j: int) -> Any:
            return self._how.recent((self._name, span), lambda: self._as_text(span)).column(j)

        @cache
        def typed(j: int) -> Spellings:
            codes, spelled = as_spellings(column(j))
            if j not in texts:
                spelled = Levels.of(spelled).replace(decimal, ".")
            return np.delete(codes, blank).astype(np.int32), spelled

        def has_code(j: int) -> bool:
            from pyarrow import compute

            return bool(compute.any(compute.match_substring_regex(column(j), rf"^ *{_CODE} *$")).as_py())

        suspects = (
            set(range(table.width)) - texts if _may_hold_codes(text, self._dialect, len(self._lines.spans)) else set()
        )
        return Original(typed, frozenset(filter(has_code, suspects)))

    def _as_text(self, span: _Span) -> Any:
        text, dialect, _ = self._text(span)
        return parse(text, dialect, as_text=True)

    def _trimmed(self, source: Source, is_last: bool) -> Source:
        """Without a row of totals, the empty columns that separators at the edges make, and an unnamed index."""
        table, names, used, skipped = source.table, self._dialect.header, self._columns, source.skipped
        notes = [] if names else ["found no header, so the columns go by their numbers"]
        cells, original = table.matrix, table.original
        if is_last and _ends_in_totals(cells, table.levels, self._totals):
            cells = cells[:-1]
            if self._how.first_part:
                skipped = skipped + Counter(["totals row"])
            else:
                notes.append("left out the last row, which holds totals")
        if used.has_index:
            notes.append("left out the unnamed index column")
        for j in (*range(used.start - used.has_index), *range(used.stop, table.width)):
            if not (empty := np.isnan(cells[:, j])).all():
                cell = table.at(int(empty.argmin()), j)
                raise InputError(f"{cell} has a value, but no name and none in the first rows; name it in a header")
        rows, start, stop = len(cells), used.start, used.stop
        all_typed: Callable[[int], Spellings] = original.typed  # type: ignore[assignment]

        def typed(j: int) -> Spellings:
            codes, spelled = all_typed(start + j)
            return codes[:rows], spelled

        def shifted(columns: frozenset[int]) -> frozenset[int]:
            return frozenset(j - start for j in columns if start <= j < stop)

        trimmed = replace(
            Table(table.source, cells[:, start:stop], decimal=table.decimal, place=table.place),
            names=names and [name or str(j + 1) for j, name in enumerate(names[start:stop])],
            levels={j - start: levels for j, levels in table.levels.items() if start <= j < stop},
            notes=notes,
            original=Original(typed, shifted(original.code_like), respelled=shifted(original.respelled)),
        )
        return Source(trimmed, skipped=skipped)


def _used_columns(table: Table, names: list[str] | None, known: ModelHints | None) -> UsedColumns:
    def is_spare(j: int) -> bool:
        needed = names[j] if names else known is not None and stop - start in known.widths
        return stop - start > 1 and not needed and bool(np.isnan(table.matrix[:, j]).all())

    start, stop = 0, table.width
    while is_spare(stop - 1):
        stop -= 1
    while names and is_spare(start):
        start += 1
    has_index = bool(names and stop - start > 1 and re.fullmatch(r"|#|Unnamed: \d+", names[start]))
    return UsedColumns(start + has_index, stop, has_index)


def _without_comments(text: bytes) -> tuple[bytes, int]:
    return COMMENT.subn(b"", text) if b"#" in text else (text, 0)


def _header_line(text: bytes, dialect: Dialect) -> bytes:
    """Files that were joined end to end each bring it. Empty if it could be taken for a row."""
    if not dialect.header or dialect.width < 2 or all(map(is_value, filter(None, dialect.header))):
        return b""
    return b"".join(list(islice(BytesIO(text), dialect.first_line - 1))[-1:]).strip()


def _without_line(text: bytes, line: bytes, first_line: int) -> tuple[bytes, int]:
    start = sum(map(len, islice(BytesIO(text), first_line - 1)))
    if not line or text.find(line[:1], start) < 0 or text.find(line, start) < 0:  # one byte is found far quicker
        return text, 0
    below, repeats = re.subn(rb"(?m)^(?:%b)?[ \t]*%b[ \t]*$" % (codecs.BOM_UTF8, re.escape(line)), b"", text[start:])
    return text[:start] + below, repeats


def _unparsable(path: str, text: bytes, error: Exception) -> InputError:
    if text.count(b'"') % 2 == 0 and "straddl" in str(error):  # pyarrow's word for a row that outgrows its block
        return InputError(f"{path} has a cell or row of over 2 MB; shorten it, or save the table as Parquet")
    return InputError(f"cannot read {path}; is a quote left open? {str(error)[:200]}")


def _may_hold_codes(text: bytes, dialect: Dialect, pieces: int) -> bool:
    """A large file is judged by windows all through it."""
    edge = "[\n" + (" \t" if dialect.separator == " " else re.escape(dialect.separator)) + "]"
    code = re.compile(f'{edge}[ "]*{_CODE}[ "]*{edge}'.encode())
    step = max(_WINDOW_BYTES, len(text) * pieces // _WINDOWS)
    windows = (text[max(0, start - 100) : start + _WINDOW_BYTES] for start in range(0, len(text), step))
    return any(map(code.search, [b"\n" + text[:100], *windows, text[-_WINDOW_BYTES:] + b"\n"]))


def _refuse_open_quotes(table: Table, dialect: Dialect, text: bytes) -> None:
    """A stray quote makes one cell of all the lines up to the next, and the parser sees nothing wrong."""
    for j, levels in table.levels.items():
        for code in [] if isinstance(levels, Timestamps) else Levels.of(levels).containing("\n"):
            if swallowed := [line for line in levels[code].split("\n")[1:] if line]:
                are_rows = [line.count(dialect.separator) == dialect.width - 1 for line in swallowed]
                if all(are_rows) and (len(swallowed) > 2 or text.count(b'"') % 2):
                    cell = table.at(int(np.argmax(table.matrix[:, j] == code)), j)
                    raise InputError(f"{cell}: a quote left open takes in {counted(len(swallowed), 'further line')}")


def _ends_in_totals(cells: Array, levels: Mapping[int, Sequence[str]], words: set[str]) -> bool:
    """Whether the last row's first word is Total or the like, as no other row's is."""
    if len(cells) < 3 or not (texts := [j for j in levels if not np.isnan(cells[-1, j])]):
        return False
    column = cells[:, texts[0]]
    return key(levels[texts[0]][int(column[-1])]).rstrip(":") in words and column[-1] not in column[:-1]
