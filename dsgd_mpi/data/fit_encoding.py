"""Learn an `Encoding` from a data set's files. Only summaries of them travel between ranks."""

import operator
from collections import Counter
from dataclasses import replace
from functools import reduce

import numpy as np

from ..arrays import is_sparse
from ..errors import InputError
from ..options import Options
from .column_types import Census
from .columns import Columns
from .identifiers import is_named_as_time, numeric_identifiers
from .parts import Part, Parts
from .scaling import Moments
from .spellings import count_spellings, distinct_spellings, folded
from .table import Table
from .target import Target

# Below these shares of non-zero cells the rows are kept sparse: if they came so, and if they did not.
_STAYS_SPARSE, _BECOMES_SPARSE = 0.3, 0.05


def standardized(target: Target, parts: Parts[Part], intercept: bool) -> Target:
    """A quantity, scaled to mean square 1 on the training rows."""
    moments = reduce(operator.add, parts.survey(lambda part: Moments.of(part.targets[part.training, np.newaxis])))
    center = float(moments.mean[0]) if intercept else 0.0
    return replace(
        target,
        center=center,
        scale=float(np.hypot(moments.variance[0] ** 0.5, moments.mean[0] - center)) or 1.0,
    )


def learn_identifiers(parts: Parts[Part]) -> set[int]:
    """The columns of numbers that identify the rows of every file."""
    return set.intersection(*parts.survey(lambda part: numeric_identifiers(part.features)))


def learn_kinds(parts: Parts[Part], settled: dict[int, str], kept: set[int], options: Options) -> dict[int, str]:
    """For each feature that is not plain numbers: `category`, `identifier`, `number`, or its dates' format."""

    def doubtful_in(part: Part) -> set[int]:
        table = part.features
        return {*table.texts(), *(j for j in table.code_like() - kept if not is_named_as_time(table, j))}

    doubtful = sorted(set().union(*parts.survey(doubtful_in)) - settled.keys())
    censuses = parts.survey(lambda part: [Census.of(part.features, j, options.date_format) for j in doubtful])
    by_column = {j: reduce(operator.add, of_files) for j, *of_files in zip(doubtful, *censuses, strict=True)}

    def kind_of(table: Table, j: int, census: Census) -> str:
        if census.kind == "date":
            return census.date_format(f"{table.source}, {table.label(j)}")
        if j in kept:
            return "category" if census.kind == "identifier" else census.kind
        if options.encoding_version > 1 and census.has_codes and not is_named_as_time(table, j):
            if not census.mostly_differs:
                return "category"
            if len(census.widths) == 1:
                return "identifier"
        return census.kind

    return parts.survey(lambda part: {j: kind_of(part.features, j, by_column[j]) for j in doubtful})[0] | settled


def learn_columns(parts: Parts[Part], kinds: dict[int, str], options: Options) -> Columns:
    def seen(part: Part) -> dict[int, Counter[str]]:
        return {j: count_spellings(part.features, j, part.training) for j in sorted(kinds) if kinds[j] == "category"}

    def names(counts: Counter[str]) -> list[str]:
        if options.encoding_version == 1:
            return sorted({*map(folded, counts)})
        return sorted(distinct_spellings(counts, options.spellings), key=lambda name: (folded(name), name))

    count, cells_stored, cells = _sizes(parts)
    in_files = parts.survey(seen)
    categories = {j: names(sum((each[j] for each in in_files), Counter())) for j in in_files[0]}
    columns = Columns(count, {j: kind for j, kind in kinds.items() if kind not in ("category", "number")}, categories)
    if cells_stored < cells:
        return replace(columns, sparse=cells_stored < _STAYS_SPARSE * cells)
    return replace(columns, sparse=count < _BECOMES_SPARSE * columns.width)


def learn_moments(parts: Parts[Part], columns: Columns) -> Moments:
    """Of the training rows. The pass also meets any bad cell, in whichever row."""

    def of(part: Part) -> Moments:
        trains = np.zeros(len(part.features), bool)
        trains[part.training] = True
        with np.errstate(over="ignore", invalid="ignore"):
            moments = reduce(operator.add, (Moments.of(chunk) for _, chunk in columns.expand(part.features, trains)))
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
