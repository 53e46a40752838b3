"""Which columns are the features and the target, and how to find them again in another table."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..arrays import is_sparse
from ..errors import InputError, counted, listing
from ..options import Options
from .cells import key
from .read import Source
from .table import Table


@dataclass(frozen=True)
class Schema:
    """Columns are numbered from 0, as in the table that the model was trained on."""

    width: int
    names: list[str] | None
    target: int | None
    ignored: list[int]
    first_index: int | None

    @classmethod
    def of(cls, source: Source, options: Options, needs_target: bool) -> Self:
        table, target = source.table, None
        if source.target is not None and options.target is not None:
            raise InputError(f"the target of {table.source} is given apart from its columns; leave --target out")
        ignored = sorted(set(find_all(table, options.ignore)))
        if options.target is not None:
            target = table.find(options.target)
        elif source.target is None and needs_target:
            target = next((j for j in reversed(range(table.width)) if j not in ignored), 0)
        schema = cls(table.width, table.names and list(table.names), target, ignored, table.first_index)  # type: ignore[arg-type]
        if not len(schema.features):
            raise InputError(f"{table.source} has no columns to learn from, beside the target and those ignored")
        return schema

    @property
    def features(self) -> np.ndarray:
        return np.delete(np.arange(self.width), self.ignored + ([] if self.target is None else [self.target]))

    def match(self, source: Source) -> tuple[Table, Table | None]:
        """A source's features, in the trained order, and its target if it has one."""
        table, features, target = source.table, self.features, self.target
        if table.first_index is not None and self.target is None:
            table = self._renumbered(table)
        if self.names and table.names and list(table.names) != self.names:
            features, target = self._by_name(table, self.names)
        elif table.width == len(features) != self.width:
            features, target = np.arange(table.width), None
        elif target is not None and table.width == self.width - 1:
            features, target = features - (features > target), None
        elif table.width != self.width:
            raise InputError(
                f"{table.source} has {counted(table.width, 'column')}, but the model has "
                f"{counted(len(features), 'feature')} from a table of {counted(self.width, 'column')}"
            )
        return table.select(features), source.target or (None if target is None else table.select([target]))

    def _by_name(self, table: Table, names: list[str]) -> tuple[np.ndarray, int | None]:
        present = {key(name) for name in table.names or ()}
        if absent := [repr(names[j]) for j in self.features if key(names[j]) not in present]:
            raise InputError(f"{table.source} lacks the columns {listing(absent)}, which the model was trained on")
        exact = {name: j for j, name in enumerate(table.names or ())}
        unique = len(exact) == table.width

        def find(j: int) -> int:
            return exact[names[j]] if unique and names[j] in exact else table.find(names[j])

        has_target = self.target is not None and key(names[self.target]) in present
        return np.array([find(j) for j in self.features]), find(self.target or 0) if has_target else None

    def _renumbered(self, table: Table) -> Table:
        """A LIBSVM file with the trained columns. An index that training never saw has no weight."""
        from scipy import sparse

        assert is_sparse(table.matrix)
        entries = table.matrix.tocoo()
        column = entries.col + (table.first_index or 0) - (1 if self.first_index is None else self.first_index)
        known = (column >= 0) & (column < self.width)
        matrix = sparse.csr_array((entries.data[known], (entries.row[known], column[known])), (len(table), self.width))
        return Table.of(table.source, matrix, place=table.place)

    def widened(self, others: list[Self]) -> Self:
        """For LIBSVM files, a schema with room for the indices of all."""
        if self.first_index is None:
            return self
        first = min(other.first_index or 0 for other in others)
        stop = max(other.width + (other.first_index or 0) for other in others)
        return replace(self, width=stop - first, first_index=first)


def find_all(table: Table, wanted: tuple[str, ...]) -> list[int]:
    """The columns in a list whose items may themselves be lists with commas."""
    names = set(table.names or ())
    parts = [part for item in wanted for part in ([item] if item in names else item.split(","))]
    return [table.find(part) for part in parts if part.strip()]
