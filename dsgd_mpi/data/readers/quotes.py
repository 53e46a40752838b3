"""Where a row begins in the middle of a delimited file, whose quoted cells may hold line breaks."""

from .dialect import COMMENT
from .lines import LONGEST_ROW, Lines

_NEAR = 1 << 12


def row_start(lines: Lines, position: int, separator: str) -> int:
    """The first at or after that position."""
    start = lines.line_start(position)
    while 0 < start < lines.size and _is_quoted(lines, start, separator):
        start = lines.line_start(lines.find(b'"', start))
    return start


def _is_quoted(lines: Lines, position: int, separator: str) -> bool:
    """Whether a line starts inside a cell. Counting from the file's start would have every rank read all of it.

    So look back to the last quote whose role is certain. One that follows a cell's text closes the cell, or is an
    inch mark; one at a cell's start that text follows opens it. Any other, as in ",", only changes sides.
    """
    edges = b" \t\r\n" if separator == " " else separator.encode() + b"\r\n"
    padding = b"" if separator == " " else b" "
    for reach in (_NEAR, LONGEST_ROW):
        text = lines.raw(max(0, position - reach), position)
        text = b"\n" + text if position <= reach else text[text.find(b"\n") :]
        if b'"' not in text:
            between = [text]
            continue
        between = COMMENT.sub(b"", text).replace(b'""', b"").split(b'"')
        for flips in range(len(between) - 1):
            before, after = between[-flips - 2], between[-flips - 1]
            if before.rstrip(padding)[-1:] not in edges:
                return flips % 2 == 1
            if after.lstrip(padding)[:1] not in edges:
                return flips % 2 == 0
    if position <= LONGEST_ROW:
        return len(between) % 2 == 0
    # No quote is certain, so the cells hold little but separators and are shorter than what lies between them.
    return sum(map(len, between[::-2])) < sum(map(len, between[-2::-2]))
