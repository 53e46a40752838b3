"""Name the cells that lie far outside their columns, since a typing error or a sentinel may have made them."""

from collections.abc import Callable, Iterator

import numpy as np

from ..arrays import Array
from .parts import Part, Parts
from .preprocessing.encoding import Encoding
from .preprocessing.numbers import numbers
from .preprocessing.outliers import Bulk
from .preprocessing.scaling import Moments, Scaling
from .preprocessing.target import target_statistics
from .table import Table

_WORTH_NAMING = 30.0
"""In units of a column's scale."""
_MOST_NAMED = 3


def describe_far_cells(
    trained: Parts[Part], checked: Parts[Part], encoding: Encoding, moments: Moments, bulk: Bulk
) -> Iterator[str]:
    """The farthest cell of the worst columns, and of the target. Every rank calls this."""
    columns, files = encoding.columns, [trained] if checked is trained else [trained, checked]
    ruler = Scaling.fit(moments, bulk, standardize=True, intercept=True)

    def reach_of(cells: Moments) -> Array:
        return np.asarray(np.maximum(cells.high - ruler.center, ruler.center - cells.low))

    def reach_in_validation(part: Part) -> Array:
        wanted, reach = np.zeros(len(part.features), bool), np.zeros(columns.width)
        wanted[part.validation] = True
        for rows, chunk in columns.expand(part.features, is_checked=True):
            reach = np.maximum(reach, reach_of(Moments.of(chunk, np.flatnonzero(wanted[rows[0] : rows[-1] + 1]))))
        return reach

    reach = np.max([reach_of(moments), *checked.allgather(reach_in_validation)], axis=0)
    # A few stored values say little about a sparse column's scale.
    reach = (reach * ruler.factor * (moments.nonzeros >= min(100, moments.rows / 2)))[: len(columns.numeric)]
    far = np.flatnonzero(reach > _WORTH_NAMING)
    for place in far[np.argsort(-reach[far])][:_MOST_NAMED]:
        j = int(columns.numeric[place])
        yield from _farthest(
            files, lambda part: part.features, j, columns.dates.get(j), ruler.center[place], ruler.factor[place]
        )

    if (target := encoding.target) and target.classes is None:
        ruler = Scaling.fit(*target_statistics(trained), standardize=True, intercept=True)
        center, factor = target.center + target.scale * ruler.center[0], ruler.factor[0] / target.scale
        yield from _farthest(files, lambda part: part.target, 0, None, center, factor)


def _farthest(
    files: list[Parts[Part]],
    table_of: Callable[[Part], Table | None],
    j: int,
    date_format: str | None,
    center: float,
    factor: float,
) -> Iterator[str]:
    def in_file(part: Part) -> tuple[float, int, str]:
        table = table_of(part)
        assert table is not None
        values = numbers(table, j, date_format)
        distances = np.nan_to_num(abs(values - center) * factor)
        row = int(distances.argmax())
        shown = "" if date_format else f" is {values[row]:.6g}, which"
        return float(distances[row]), int(np.sum(distances > _WORTH_NAMING)), f"{table.at(row, j)}{shown}"

    found = [each for parts in files for each in parts.allgather(in_file)]
    distance, _, cell = max(found)
    if distance > _WORTH_NAMING:
        others = sum(count for _, count, _ in found) - 1
        more = f"; {others:,} more in that column lie beyond {_WORTH_NAMING:g}" if others else ""
        yield f"far cell: {cell} lies {distance:,.0f} deviations from the rest{more}"
