"""A table as it was read, before anything is decided about its columns."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..arrays import Array, Matrix, is_sparse
from ..errors import InputError, listing, unknown
from .cells import name_key
from .levels import Levels, Timestamps

LARGEST_EXACT = 2**53
"""From here on, neighbouring whole numbers can be the same float."""

Spellings = tuple[Array, Sequence[str]]
"""A column as text: each row's code, and each code's spelling."""


@dataclass(frozen=True)
class OnDisk:
    """A matrix that is read a few rows at a time, so that it need not fit in memory."""

    mapped: Callable[[], Array]
    shape: tuple[int, int]


def pick(matrix: Matrix, columns: Array) -> Matrix:
    """Some columns, without a copy if they are neighbours."""
    if len(columns) and (columns[1:] - columns[:-1] == 1).all():
        return matrix if len(columns) == matrix.shape[1] else matrix[:, columns[0] : columns[-1] + 1]
    return matrix[:, columns]


def _row_number(row: int) -> str:
    return f"row {row + 1}"


@dataclass(frozen=True)
class Original:
    """What the source says about its columns beyond their numbers. It goes by the cells' numbering."""

    typed: Callable[[int], Spellings] | None = None
    """Reads a column of a text file again, as it was typed."""
    code_like: frozenset[int] = frozenset()
    """Those of its number columns that have a leading zero or a very long number."""
    integers: dict[int, Array] = field(default_factory=dict)
    """Columns of whole numbers that are too long for a float."""
    strings: frozenset[int] = frozenset()
    """Columns that the source itself calls text, even if they hold only digits."""
    booleans: frozenset[int] = frozenset()
    """And those that it calls true or false."""
    respelled: frozenset[int] = frozenset()
    """Columns of times that the parser has written in its own way, as 08:30:00 for 08:30."""


@dataclass(frozen=True)
class Table:
    """Every cell is a number, or NaN if it is empty. In a text column the number indexes its `levels`."""

    source: str
    cells: Matrix | OnDisk
    selection: Array | None = None
    """Which of the cells' columns this table shows, if not all. `names` and `levels` go by the cells' numbering."""
    names: Sequence[str] | None = None
    levels: Mapping[int, Sequence[str]] = field(default_factory=dict)
    decimal: str = "."
    place: Callable[[int], str] = _row_number
    first_index: int | None = None
    """For LIBSVM, the index that column 0 has in the file."""
    notes: Sequence[str] = ()
    original: Original = field(default_factory=Original)
    unreadable: dict[int, str] = field(default_factory=dict)
    """The type of each column that was left empty, because it is neither numbers nor text."""

    def __len__(self) -> int:
        return int(self.cells.shape[0])

    @property
    def width(self) -> int:
        return int(self.cells.shape[1]) if self.selection is None else len(self.selection)

    @cached_property
    def picked(self) -> Array:
        """Made only on demand, since a sparse table may have hundreds of millions of columns."""
        return np.arange(self.width) if self.selection is None else self.selection

    @property
    def matrix(self) -> Matrix:
        """All the cells if they are in memory, and otherwise None."""
        return None if isinstance(self.cells, OnDisk) else self.cells

    def select(self, columns: Sequence[int] | Array) -> Self:
        return replace(self, selection=self.picked[np.asarray(columns, int)])

    def chunks(self, rows: int) -> Iterator[tuple[int, Matrix]]:
        """The first row's number and the cells, for each run of at most `rows` rows."""
        for start in range(0, len(self), rows):
            if isinstance(self.cells, OnDisk):
                # Mapped anew each time, because pages stay resident while their mapping lives.
                yield start, np.array(pick(np.asarray(self.cells.mapped())[start : start + rows], self.picked))
            else:
                yield start, pick(self.cells if rows >= len(self) else self.cells[start : start + rows], self.picked)

    def column(self, j: int) -> Array:
        rows = len(self) if self.matrix is not None else max(1, (1 << 21) // self.cells.shape[1])
        chunks = self.select([j]).chunks(rows)
        return np.concatenate([(part.toarray() if is_sparse(part) else part)[:, 0] for _, part in chunks], dtype=float)

    def levels_of(self, j: int) -> Sequence[str] | None:
        """None for a column of numbers."""
        return self.levels.get(self.picked[j])

    def texts(self) -> dict[int, Sequence[str]]:
        """The levels of each text column."""
        return {j: self.levels[self.picked[j]] for j in self._shown(self.levels)}

    def code_like(self) -> set[int]:
        """The columns of numbers whose spelling says more than their value."""
        return set(self._shown([*self.original.code_like, *self.original.integers]))

    def _shown(self, columns: Iterable[int]) -> list[int]:
        """This table's numbers for those of the cells' `columns` that it shows."""
        return np.flatnonzero(np.isin(self.picked, wanted)).tolist() if (wanted := list(columns)) else []

    def is_strings(self, j: int) -> bool:
        return self.picked[j] in self.original.strings

    def is_booleans(self, j: int) -> bool:
        return self.picked[j] in self.original.booleans

    def codes(self, j: int) -> Array:
        """Each row's place among a text column's levels. An empty cell's is the one after the last."""
        return np.asarray(np.fmin(self.column(j), len(self.levels[self.picked[j]])).astype(int))

    def spellings(self, j: int, with_markers: bool = True) -> Spellings:
        """A column as text, whatever it was read as.

        `with_markers` tells NA from other missing cells, for which a text file is parsed again.
        """
        levels, original = self.levels_of(j), self.original
        if levels is not None and self.picked[j] not in original.respelled:
            codes = self.codes(j)
            with_markers |= isinstance(levels, Timestamps)  # or categories would be spelled in two ways
            if not (original.typed and with_markers and (codes == len(levels)).any()):
                return codes, Levels.of(levels).with_empty()
        column = self.column(j)
        if original.typed and (with_markers or not np.isnan(column).all()):
            return original.typed(int(self.picked[j]))
        exact = original.integers.get(self.picked[j], column)
        values = np.unique(exact)
        codes = np.searchsorted(values, exact)  # for a few classes, far quicker than unique's own inverse
        return np.where(np.isnan(column), len(values), codes), Levels.of_numbers(values).with_empty()

    def require_readable(self) -> None:
        for j in self._shown(self.unreadable):
            raise InputError(
                f"{self.source}, {self.label(j)} holds {self.unreadable[self.picked[j]]}; "
                "give each value a column of its own, or leave it out with --ignore"
            )

    def name(self, j: int) -> str:
        return self.names[self.picked[j]] if self.names else str(self.picked[j] + 1)

    def label(self, j: int) -> str:
        return f"column {self.name(j)!r}" if self.names else f"column {self.name(j)}"

    def at(self, row: int, j: int) -> str:
        return f"{self.source}, {self.place(row)}, {self.label(j)}"

    def find(self, wanted: str) -> int:
        """A column, by name or else by its number from 1."""
        names = [self.name(j) for j in range(self.width)] if self.names else []
        matches = [j for j, name in enumerate(names) if name == wanted]
        matches = matches or [j for j, name in enumerate(names) if name_key(name) == name_key(wanted)]
        if len(matches) > 1:
            numbers = listing(j + 1 for j in matches)
            raise InputError(f"{self.source} has several columns named {wanted!r}; give a number: {numbers}")
        if matches:
            return matches[0]
        if wanted.strip().isdecimal() and 1 <= int(wanted) <= self.width:
            return int(wanted) - 1
        if names and not wanted.isdecimal():
            raise InputError(f"{self.source}: {unknown('column', wanted, names)}")
        raise InputError(f"{self.source} has no column {wanted!r}; give a number from 1 to {self.width}")

    def digest(self) -> str:
        """A hash of the contents."""
        texts = {j: list(levels) for j, levels in self.texts().items()}
        digest = hashlib.sha256(repr((len(self), self.width, self.names, texts)).encode())
        for _, chunk in self.chunks(len(self) if is_sparse(self.matrix) else max(1, (1 << 18) // self.width)):
            for array in (chunk.indptr, chunk.indices, chunk.data) if is_sparse(chunk) else [chunk]:
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()
