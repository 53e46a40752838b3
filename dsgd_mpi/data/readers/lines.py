"""A text file in which any run of lines can be read by itself."""

import os
import tempfile
import weakref
from pathlib import Path

import numpy as np

from ..storage import scratch_folder, using_scratch
from .pieces import Reading
from .text import as_utf8, is_packed, reading, unpacked

LONGEST_ROW = 1 << 21
_COPIED_BYTES, _UNPACKED_IN_MEMORY = 1 << 22, 1 << 24


class Lines:
    """Positions count the file's own bytes, after unpacking. What is returned is UTF-8 with plain line ends."""

    def __init__(self, path: Path, how: Reading) -> None:
        self.path, self._unpacked = path, None
        with unpacked(path) as file:
            raw = file.read(most := _UNPACKED_IN_MEMORY if is_packed(path) else LONGEST_ROW)
            if len(raw) == most and is_packed(path):
                with using_scratch():
                    self._unpacked = copy = tempfile.TemporaryFile(dir=scratch_folder(), buffering=0)  # noqa: SIM115
                weakref.finalize(self, copy.close)
                block = raw
                while block:
                    with using_scratch():
                        copy.write(block)
                    block = file.read(_COPIED_BYTES)
                self.size = copy.tell()
            else:
                self.size = len(raw) if is_packed(path) else path.stat().st_size
        # UTF-16, or lines that end in a lone carriage return, cannot be entered at a line feed.
        can_be_cut = b"\n" in raw and b"\0" not in raw
        # A stored run must find the columns that it began with, and earlier formats judged the whole text.
        is_stored_run = how.options.encoding_version < 3 and not how.is_to_predict
        self.spans = how.cut(self.size, self.size if can_be_cut and not is_stored_run else 0)
        """Even stretches of the file. A piece has the rows that begin in its span."""
        self._first_read = raw if len(raw) == self.size else None

    def read(self, start: int, stop: int) -> bytes:
        return as_utf8(self.raw(start, stop), self.path) if start < stop else b""

    def opening(self) -> bytes:
        """The whole text if it is one piece, and otherwise its first lines."""
        text = self.read(0, self.size if len(self.spans) == 1 else self.line_start(LONGEST_ROW))
        if len(self.spans) == 1 or not is_packed(self.path):  # only a message or a doubtful column needs it again
            self._first_read = None
        return text

    def raw(self, start: int, stop: int) -> bytes:
        if self._first_read is not None:
            return self._first_read[start:stop]
        if self._unpacked:
            reads = range(start, stop, 1 << 30)  # Linux reads at most 2 GB at once
            return b"".join([os.pread(self._unpacked.fileno(), min(1 << 30, stop - at), at) for at in reads])
        if is_packed(self.path):
            with unpacked(self.path) as file:
                return file.read()[start:stop]
        with reading(self.path), self.path.open("rb") as file:
            file.seek(start)
            return file.read(stop - start)

    def find(self, byte: bytes, start: int) -> int:
        """The position after the next such byte, or the end."""
        for at in range(start, self.size, 1 << 16):
            if (found := self.raw(at, at + (1 << 16)).find(byte)) >= 0:
                return at + found + 1
        return self.size

    def line_start(self, position: int) -> int:
        """The first at or after that position."""
        return self.find(b"\n", position - 1) if 0 < position < self.size else min(position, self.size)

    def lines_before(self, position: int) -> int:
        """Only messages ask, so it is not counted while reading."""
        blocks = (self.raw(at, min(at + _COPIED_BYTES, position)) for at in range(0, position, _COPIED_BYTES))
        return sum(count_of(block, "\n") for block in blocks)


def count_of(text: bytes, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord(character)))  # several times bytes.count's speed
