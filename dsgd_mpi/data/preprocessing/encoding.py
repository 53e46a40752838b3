"""All that a run learned about its data, which a model needs in order to read new rows."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np

from ...arrays import Array, Matrix
from ...errors import InputError, counted, listing
from ...options import Options
from ..cells import key, name_key
from ..readers.dialect import ModelHints
from ..readers.pieces import Source
from ..sparse_columns import renumbered
from ..table import Original, Table
from .features import FeatureEncoder
from .scaling import Scaling
from .target import Target

_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


@dataclass(frozen=True)
class Schema:
    """Which columns are the features and the target. They are numbered from 0, as in the training table."""

    width: int
    names: list[str] | None
    target: int | None
    ignored: list[int]
    first_index: int | None
    decimal: str
    version: int
    """The option `encoding_version`."""
    used: Array | None = field(default=None, compare=False)
    """Of a very wide sparse table, the few columns that hold a value. Only they are features."""

    @classmethod
    def of(cls, source: Source, options: Options, needs_target: bool, used: Array | None = None) -> Self:
        table = source.table
        if source.target is not None and options.target is not None:
            raise InputError(f"the target of {table.source} is given apart from its columns; leave --target out")
        ignored = find_all(table, options.ignore)
        if both := [table.label(j) for j in find_all(table, options.keep) if j in ignored]:
            raise InputError(f"{table.source}, {both[0]} is in both --keep and --ignore; take it out of one")
        if options.encoding_version > 1:
            ignored += {*pandas_index(table)} - {*find_all(table, options.keep)}
        target = None
        if options.target is not None:
            target = table.find(options.target)
        elif source.target is None and needs_target:
            target = next((j for j in reversed(range(table.width)) if j not in ignored), 0)
        names = list(table.names) if table.names else None
        schema = cls(table.width, names, target, [], table.first_index, table.decimal, options.encoding_version, used)
        return schema.ignoring(ignored, table.source)

    def ignoring(self, columns: list[int], source: str) -> Self:
        schema = replace(self, ignored=sorted({*self.ignored, *columns}))
        if not len(schema.features):
            raise InputError(f"{source} has no columns to learn from, beside the target and those left out")
        return schema

    def name(self, j: int) -> str:
        return self.names[j] if self.names else str(j + (1 if self.first_index is None else self.first_index))

    @property
    def features(self) -> Array:
        if self.used is not None:
            return self.used
        return np.delete(np.arange(self.width), self.ignored + ([] if self.target is None else [self.target]))

    def match(self, source: Source) -> tuple[Table, Table | None]:
        """A source's features, in the trained order, and its target if it has one."""
        table = source.table
        features, target = self.features, self.target
        numbering = table.first_index, table.width
        if self.used is not None:
            return self._only_used(source)
        is_by_index = table.first_index is not None and (self.target is None or self.first_index is not None)
        if is_by_index and numbering != (self.first_index, self.width):
            table = renumbered(table, self.first_index, self.width)
        names = self.names
        if table.names and not names:
            positions = [str(j) for j in range(self.width)]  # what pandas calls the columns of an array
            names = positions if set(table.names) == set(positions) else None
        if names and table.names and list(table.names) != names:
            features, target = self._by_name(table, names)
        elif table.width == len(features) != self.width:
            features, target = np.arange(table.width), None
        elif target is not None and table.width == self.width - 1:
            features, target = features - (features > target), None
        elif table.width != self.width:
            raise InputError(
                f"{table.source} has {counted(table.width, 'column')}, but the model has "
                f"{counted(len(features), 'feature')} from a table of {counted(self.width, 'column')}"
                + ("; pass a single row as a table of one row" if table.width == 1 else "")
            )
        labels = source.target or (None if target is None else table.select([target]))
        return self._usable(table.select(features)), None if labels is None else self._usable(labels)

    def _only_used(self, source: Source) -> tuple[Table, Table | None]:
        table = source.table
        if table.first_index is None and table.width != self.width:
            raise InputError(f"{table.source} has {counted(table.width, 'column')}, but the model has {self.width:,}")
        return renumbered(table, self.first_index, self.width, self.used), source.target and self._usable(source.target)

    def _usable(self, table: Table) -> Table:
        table.require_readable()
        return replace(table, original=Original()) if self.version == 1 else table

    def _by_name(self, table: Table, names: list[str]) -> tuple[Array, int | None]:
        places: dict[str, list[int]] = {}
        for j, name in enumerate(table.names or ()):
            places.setdefault(name_key(name), []).append(j)
        if absent := [repr(names[j]) for j in self.features if name_key(names[j]) not in places]:
            raise InputError(f"{table.source} lacks the columns {listing(absent)}, which the model was trained on")

        def find(j: int) -> int:
            first, *others = places[name_key(names[j])]
            return table.find(names[j]) if others else first

        has_target = self.target is not None and name_key(names[self.target]) in places
        return np.array([find(j) for j in self.features]), find(self.target or 0) if has_target else None


def pandas_index(table: Table) -> list[int]:
    """A data frame's index keeps such a name when another program copies the file without pandas' metadata."""
    return [j for j, name in enumerate(table.names or ()) if _PANDAS_INDEX.fullmatch(name)]


def find_all(table: Table, wanted: tuple[str, ...]) -> list[int]:
    """The columns in a list whose items may themselves be lists with commas."""
    names = set(table.names or ())
    parts = [part for item in wanted for part in ([item] if item in names else item.split(","))]
    return [table.find(part) for part in parts if part.strip()]


@dataclass(frozen=True)
class Encoding:
    schema: Schema
    columns: FeatureEncoder
    scaling: Scaling
    target: Target | None

    @property
    def classes(self) -> list[Any] | None:
        return self.target.classes if self.target else None

    @property
    def known(self) -> ModelHints:
        schema = self.schema
        widths = {schema.width, schema.width - (schema.target is not None), self.columns.count}
        categories = frozenset(key(name) for names in self.columns.categories.values() for name in names)
        return ModelHints(frozenset(map(name_key, schema.names or ())), frozenset(widths), categories, schema.decimal)

    @property
    def feature_names(self) -> list[str]:
        """In the order of a linear model's weights. A category is written column=category."""
        if self.schema.used is not None:
            return [*map(self.schema.name, range(self.schema.width))]
        names = [self.schema.name(j) for j in self.schema.features]
        categories = [f"{names[j]}={each}" for j, values in self.columns.categories.items() for each in values]
        return [names[j] for j in self.columns.numeric] + categories

    def with_unused_columns(self, weights: Array) -> Array:
        """With a zero in the last axis for each column that held no value."""
        if self.schema.used is None:
            return weights
        spread = np.zeros((*weights.shape[:-1], self.schema.width))
        spread[..., self.schema.used] = weights
        return spread

    def features(self, table: Table, wanted: Array | None = None) -> Iterator[tuple[Array, Matrix]]:
        """The features that `schema` matched, as the model takes them, in chunks with their rows' numbers."""
        return ((rows, self.scaling.apply(chunk, float)) for rows, chunk in self.columns.expand(table, wanted))

    def record(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """What JSON can hold, and the arrays."""
        target = self.target and asdict(self.target)
        schema = asdict(self.schema)
        used = {} if schema.pop("used") is None else {"used_columns": self.schema.features}
        return {"schema": schema, "columns": asdict(self.columns), "target": target}, vars(self.scaling) | used

    @classmethod
    def from_record(cls, record: dict[str, Any], arrays: Mapping[str, Array]) -> Self:
        if "version" not in record["schema"]:
            target = record["target"] and record["target"] | {"is_folded": True}
            record = record | {"schema": record["schema"] | {"version": 1}, "target": target}
        columns = dict(record["columns"])
        for by_column in ("dates", "categories"):  # JSON's keys are text
            columns[by_column] = {int(j): value for j, value in columns[by_column].items()}
        scaling = Scaling(arrays["fill"], arrays["center"], arrays["factor"])
        target = record["target"] and Target(**record["target"])
        return cls(
            Schema(**record["schema"], used=arrays.get("used_columns")), FeatureEncoder(**columns), scaling, target
        )
