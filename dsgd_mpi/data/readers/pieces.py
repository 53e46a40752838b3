"""What every reader is given and gives: a file is read in pieces, which ranks and threads share out."""

import hashlib
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from itertools import pairwise, starmap
from math import ceil
from typing import Any, NamedTuple

from ...arrays import Array, even_blocks
from ...options import Options
from ..table import Table
from .dialect import Dialect, ModelHints

PIECE_BYTES = 1 << 24


@dataclass(frozen=True)
class Source:
    """The rows of one piece."""

    table: Table
    target: Table | None = None
    weights: Array | None = None
    """Of the rows, if the file gives them."""
    skipped: Counter[str] = field(default_factory=Counter)
    """The lines that were no rows, by their kind."""

    def digest(self) -> str:
        """Of the contents."""
        parts = [self.table.digest(), self.target.digest() if self.target else ""]
        return hashlib.sha256("".join(parts).encode()).hexdigest()


Piece = Callable[[], Iterable[Source]]
"""Reads a stretch of a file. One that cannot be entered midway, such as a large row group, gives several sources."""


class UsedColumns(NamedTuple):
    """Of a delimited file: without the empty ones that separators at the edges make, and an unnamed index."""

    start: int
    stop: int
    has_index: bool


class FirstPart(NamedTuple):
    """How a folder's first part is written. A later one may lack the header, or be too short to show its form."""

    dialect: Dialect | None = None
    columns: UsedColumns | None = None
    libsvm: tuple[bool, bool] | None = None
    """Whether its lines start with a label; and whether with label:weight."""


@dataclass(frozen=True)
class Reading:
    options: Options
    role: str = ""
    """How messages call the data: "validation " for validation X."""
    known: ModelHints | None = None
    """If the rows are meant for a model that has been trained on others."""
    first_part: FirstPart | None = None
    """If the file is one of a folder's parts."""
    is_whole: bool = False
    """Whether a file is one piece however large."""
    total_bytes: int = 0
    """Of all the data set's files."""
    threads: int = 1
    _recent: threading.local = field(default_factory=threading.local)

    @property
    def is_to_predict(self) -> bool:
        return self.known is not None and not self.role

    def recent(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """What this thread made last, if that had the same key. A piece's columns are asked for one after another."""
        if getattr(self._recent, "key", None) != key:
            self._recent.value, self._recent.key = make(), key
        return self._recent.value

    def cut(self, count: int, size: float) -> list[range]:
        """Even runs of `count` things that together have `size` bytes, each no larger than a piece."""
        pieces = 1 if self.is_whole else max(1, min(count, ceil(size / PIECE_BYTES)))
        return list(starmap(range, pairwise(even_blocks(count, pieces).tolist())))


def rows_from(first: int) -> Callable[[int], str]:
    """How a message names a piece's rows."""
    return lambda row: f"row {first + row + 1}"
