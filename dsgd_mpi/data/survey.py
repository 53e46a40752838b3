"""Learn an `Encoding` from a data set's files. Only summaries of them travel between ranks."""

import operator
from dataclasses import replace
from functools import reduce

import numpy as np

from ..arrays import is_sparse
from ..errors import InputError
from ..models.catalogue import Task
from ..options import Options
from .census import Census
from .columns import Columns, category, spellings
from .parts import Part, Parts
from .scaling import Moments
from .table import Table
from .target import Target, labels_in

# Below these shares of non-zero cells the rows are kept sparse: if they came so, and if they did not.
_STAYS_SPARSE, _BECOMES_SPARSE = 0.3, 0.05


def learn_target(parts: Parts[Part], task: Task, is_categorical: bool) -> Target:
    targets: Parts[Table] = parts.map(lambda part: part.target)  # type: ignore[arg-type, return-value]
    label, where, has_text = zip(*targets.survey(lambda t: (t.label(0), t.source, bool(t.texts()))), strict=True)
    kind = "category" if is_categorical else "number"
    if any(has_text) and not is_categorical:
        kind = reduce(operator.add, targets.survey(lambda table: Census.of(table, 0, None))).kind
    if kind in ("date", "identifier"):
        holds = "dates" if kind == "date" else "a different text on nearly every row"
        parts.network.refuse(f"{where[0]}, {label[0]} holds {holds}; choose the column to predict with --target")
    found = targets.survey(lambda table: labels_in(table, kind == "category"))
    return parts.network.on_each(lambda: Target.of(label[0], where[0], found, kind == "category", task))


def standardized(target: Target, parts: Parts[Part], intercept: bool) -> Target:
    """A quantity, scaled to mean square 1 on the training rows."""
    moments = reduce(operator.add, parts.survey(lambda part: Moments.of(part.targets[part.training, np.newaxis])))
    center = float(moments.mean[0]) if intercept else 0.0
    return replace(
        target,
        center=center,
        scale=float(np.hypot(moments.variance[0] ** 0.5, moments.mean[0] - center)) or 1.0,
    )


def learn_columns(parts: Parts[Part], categorical: set[int], options: Options) -> Columns:
    count, cells_stored, cells = _sizes(parts)
    doubtful = sorted(set().union(*parts.survey(lambda part: set(part.features.texts()))) - categorical)
    censuses = parts.survey(lambda part: [Census.of(part.features, j, options.date_format) for j in doubtful])
    census = {j: reduce(operator.add, of_files) for j, *of_files in zip(doubtful, *censuses, strict=True)}
    kind = {j: each.kind for j, each in census.items()} | dict.fromkeys(categorical, "category")

    def date_formats(part: Part) -> dict[int, str]:
        table = part.features
        return {j: census[j].date_format(f"{table.source}, {table.label(j)}") for j in kind if kind[j] == "date"}

    def seen(part: Part) -> dict[int, set[str]]:
        found = {j: spellings(part.features, j) for j in kind if kind[j] == "category"}
        return {j: {category(names[c]) for c in np.unique(codes[part.training])} for j, (codes, names) in found.items()}

    seen_in_files = parts.survey(seen)
    categories = {
        j: sorted(set().union(*(each.get(j, ()) for each in seen_in_files)))
        for j in sorted(kind)
        if kind[j] in ("category", "identifier")
    }
    columns = Columns(count, parts.survey(date_formats)[0], categories)
    if cells_stored < cells:
        return replace(columns, sparse=cells_stored < _STAYS_SPARSE * cells)
    return replace(columns, sparse=count < _BECOMES_SPARSE * columns.width)


def learn_moments(parts: Parts[Part], columns: Columns) -> Moments:
    """Of the training rows. The pass also meets any bad cell, in whichever row."""

    def of(part: Part) -> Moments:
        trains = np.zeros(len(part.features), bool)
        trains[part.training] = True
        chunks = (chunk[trains[start : start + chunk.shape[0]]] for start, chunk in columns.expand(part.features))
        with np.errstate(over="ignore", invalid="ignore"):
            moments = reduce(operator.add, (Moments.of(chunk) for chunk in chunks if chunk.shape[0]))
        if not (finite := np.isfinite(moments.squares)).all():
            label = part.features.label(columns.numeric[finite.argmin()])
            raise InputError(f"{part.features.source}, {label} has values too large to square; rescale it")
        return moments

    return reduce(operator.add, parts.survey(of))


def _sizes(parts: Parts[Part]) -> tuple[int, int, int]:
    def of(part: Part) -> tuple[int, int, int]:
        table = part.features
        cells = len(table) * table.width
        return table.width, table.matrix.nnz if is_sparse(table.matrix) else cells, cells

    widths, stored, cells = zip(*parts.survey(of), strict=True)
    return widths[0], sum(stored), sum(cells)
