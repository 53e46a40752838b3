"""All that a run learned about its data, which a model needs in order to read new rows."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

from ..arrays import Array, Matrix
from .cells import key, name_key
from .columns import Columns
from .layout import Known
from .scaling import Scaling
from .schema import Schema
from .table import Table
from .target import Target


@dataclass(frozen=True)
class Encoding:
    schema: Schema
    columns: Columns
    scaling: Scaling
    target: Target | None

    @property
    def classes(self) -> list[Any] | None:
        return self.target.classes if self.target else None

    @property
    def known(self) -> Known:
        schema = self.schema
        widths = {schema.width, schema.width - (schema.target is not None), self.columns.count}
        categories = frozenset(key(name) for names in self.columns.categories.values() for name in names)
        return Known(frozenset(map(name_key, schema.names or ())), frozenset(widths), categories, schema.decimal)

    @property
    def feature_names(self) -> list[str]:
        """In the order of a linear model's weights. A category is written column=category."""
        names = [self.schema.name(j) for j in self.schema.features]
        categories = [f"{names[j]}={each}" for j, values in self.columns.categories.items() for each in values]
        return [names[j] for j in self.columns.numeric] + categories

    def features(self, table: Table, wanted: Array | None = None) -> Iterator[tuple[Array, Matrix]]:
        """The features that `schema` matched, as the model takes them, in chunks with their rows' numbers."""
        return ((rows, self.scaling.apply(chunk, float)) for rows, chunk in self.columns.expand(table, wanted))

    def record(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """What JSON can hold, and the arrays."""
        target = self.target and asdict(self.target)
        return {"schema": asdict(self.schema), "columns": asdict(self.columns), "target": target}, vars(self.scaling)

    @classmethod
    def from_record(cls, record: dict[str, Any], arrays: Mapping[str, Array]) -> Self:
        if "version" not in record["schema"]:
            record = _from_format_1(record)
        columns = dict(record["columns"])
        for by_column in ("dates", "categories"):  # JSON's keys are text
            columns[by_column] = {int(j): value for j, value in columns[by_column].items()}
        scaling = Scaling(arrays["fill"], arrays["center"], arrays["factor"])
        return cls(
            Schema(**record["schema"]),
            Columns(**columns),
            scaling,
            record["target"] and Target(**record["target"]),
        )


def _from_format_1(record: dict[str, Any]) -> dict[str, Any]:
    target = record["target"] and record["target"] | {"is_folded": True}
    return record | {"schema": record["schema"] | {"version": 1}, "target": target}
