"""Name the cells that lie far outside their columns, since a typing error or a sentinel may have made them."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, cast

import numpy as np

from .parts import Part, Parts
from .preprocessing.features import FeatureEncoder
from .preprocessing.numbers import numbers
from .preprocessing.outliers import Bulk
from .preprocessing.scaling import Moments, Scaling
from .table import Table

_WORTH_NAMING = 30.0
"""In units of a column's scale."""
_MOST_NAMED = 3


class Statistics(NamedTuple):
    """Of the features or of the target, in the file's units."""

    training: Moments
    bulk: Bulk
    validation: Moments | None = None

    @property
    def ruler(self) -> Scaling:
        return Scaling.fit(self.training, self.bulk, standardize=True, intercept=True)


def describe_far_cells(
    data_sets: list[Parts[Part]], columns: FeatureEncoder, features: Statistics, target: Statistics | None
) -> Iterator[str]:
    """The farthest cell of the worst columns, and of the target. Every rank calls this."""
    ruler, moments = features.ruler, features.training
    sets = filter(None, [moments, features.validation])
    reach = np.max([np.maximum(each.high - ruler.center, ruler.center - each.low) for each in sets], axis=0)
    # A few stored values say little about a sparse column's scale.
    reach = (reach * ruler.factor * (moments.nonzeros >= min(100, moments.rows / 2)))[: len(columns.numeric)]
    far = np.flatnonzero(reach > _WORTH_NAMING)
    for place in far[np.argsort(-reach[far])][:_MOST_NAMED]:
        j = int(columns.numeric[place])
        yield from _farthest(
            data_sets, lambda part: part.features, j, columns.dates.get(j), ruler.center[place], ruler.factor[place]
        )
    if target:
        yield from _farthest(
            data_sets, lambda part: part.target, 0, None, target.ruler.center[0], target.ruler.factor[0]
        )


def _farthest(
    data_sets: list[Parts[Part]],
    table_of: Callable[[Part], Table | None],
    j: int,
    date_format: str | None,
    center: float,
    factor: float,
) -> Iterator[str]:
    def in_piece(part: Part) -> _Cell:
        table = cast(Table, table_of(part))
        values = numbers(table, j, date_format)
        distances = np.nan_to_num(abs(values - center) * factor)
        row = int(distances.argmax())
        return _Cell(float(distances[row]), int(np.sum(distances > _WORTH_NAMING)), table, row, values[row])

    found = [parts.map(in_piece) for parts in data_sets]
    summaries = [
        (cell, k, number)
        for k, cells in enumerate(found)
        for number, cell in enumerate(cells.allgather(lambda cell: cell[:2]))
    ]
    (distance, _), k, number = max(summaries, key=lambda summary: summary[0][0])
    if distance <= _WORTH_NAMING:
        return

    def name(cell: _Cell) -> str:
        return cell.table.at(cell.row, j) + ("" if date_format else f" is {cell.value:.6g}, which")

    others = sum(count for (_, count), _, _ in summaries) - 1
    more = f"; {others:,} more in that column lie beyond {_WORTH_NAMING:g}" if others else ""
    yield f"far cell: {found[k].at(number, name)} lies {distance:,.0f} deviations from the rest{more}"


class _Cell(NamedTuple):
    """A piece's farthest."""

    distance: float
    far_ones: int
    table: Table
    row: int
    value: float
