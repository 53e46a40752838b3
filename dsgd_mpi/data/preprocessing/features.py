"""Every column as numbers: dates as days, and categories as a column of zeros and ones each."""

import operator
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from ...arrays import Array, Matrix, is_sparse, stacked
from ...errors import InputError
from ...options import Options
from ..parts import Part, Parts
from ..table import Table, pick
from .numbers import numbers, refuse_infinity
from .outliers import SAMPLE_ROWS, Bulk, find_bulk, sample_of
from .scaling import Moments
from .spellings import category_codes, count_spellings, distinct_spellings, folded

_FEATURE_REMEDY = ", or train with the column in --categorical or --ignore"
_CHUNK_CELLS = 1 << 18  # two megabytes, which stay in cache through the passes over it

# Below these shares of non-zero cells the rows are kept sparse: if they came so, and if they did not.
_STAYS_SPARSE, _BECOMES_SPARSE = 0.3, 0.05


@dataclass(frozen=True)
class FeatureEncoder:
    """Numbers and dates come first, in their order, and then each text column's categories.

    An empty cell is a category of its own, "".
    """

    count: int
    dates: dict[int, str] = field(default_factory=dict)
    categories: dict[int, list[str]] = field(default_factory=dict)
    sparse: bool = False

    @property
    def numeric(self) -> Array:
        return np.delete(np.arange(self.count), list(self.categories))

    @property
    def width(self) -> int:
        return self.count + sum(len(names) - 1 for names in self.categories.values())

    def expand(
        self, table: Table, wanted: Array | None = None, is_checked: bool = False
    ) -> Iterator[tuple[Array, Matrix]]:
        """The table in chunks, each with its rows' numbers. Missing numbers are NaN.

        `wanted` is a mask of the rows to give. All rows are searched for bad cells, unless that `is_checked`.
        """
        numeric = self.numeric
        values = {
            int(np.searchsorted(numeric, j)): numbers(table, j, self.dates.get(j), _FEATURE_REMEDY)
            for j in (table.texts().keys() | self.dates.keys()) - self.categories.keys()
        }
        first_category = len(numeric)
        hot = np.empty((len(table), len(self.categories)), np.int32)
        for places, (j, names) in zip(hot.T, self.categories.items(), strict=True):
            codes = category_codes(table, j, names)
            places[:] = np.where(codes < 0, -1, first_category + codes)
            first_category += len(names)

        whole = self.sparse and (is_sparse(table.matrix) or bool(self.categories))
        for start, chunk in table.chunks(len(table) if whole else max(32, _CHUNK_CELLS // max(1, self.width))):
            rows = np.arange(start, start + chunk.shape[0])
            chunk = (pick(chunk, numeric) if self.categories else chunk).astype(float, copy=bool(values))
            for place, column in values.items():
                chunk[:, place] = column[rows]
            if not is_checked:
                refuse_infinity(chunk, table, start, numeric)
            kept = None if wanted is None else wanted[start : start + len(rows)]
            if kept is not None and not kept.all():
                rows, chunk = rows[kept], chunk[kept]
            if len(rows):
                yield rows, self._with_one_hot(chunk, hot[rows] if self.categories else hot)

    def check(self, table: Table) -> None:
        """Refuse any bad cell."""
        next(self.expand(table, wanted=np.zeros(len(table), bool)), None)

    def _with_one_hot(self, chunk: Matrix, places: Array) -> Matrix:
        """With a one in each row's `places`, but for those that are -1."""
        rows, numeric = chunk.shape
        if not self.sparse:
            chunk = chunk.toarray() if is_sparse(chunk) else chunk
            if not places.size:
                return chunk
            joined = np.zeros((rows, self.width))
            joined[:, :numeric] = chunk
            row_starts = self.width * np.arange(rows)[:, np.newaxis]
            joined.ravel()[(row_starts + places)[places >= 0]] = 1
            return joined
        from scipy import sparse

        if not places.size:
            return sparse.csr_array(chunk)
        is_set = places >= 0
        ones = np.ones(np.count_nonzero(is_set)), (np.nonzero(is_set)[0], places[is_set] - numeric)
        return sparse.hstack([sparse.csr_array(chunk), sparse.csr_array(ones, (rows, self.width - numeric))], "csr")


def learn_encoder(parts: Parts[Part], kinds: dict[int, str], options: Options) -> FeatureEncoder:
    def spellings_in(part: Part) -> dict[int, Counter[str]]:
        return {j: count_spellings(part.features, j, part.training) for j in sorted(kinds) if kinds[j] == "category"}

    def names(counts: Counter[str]) -> list[str]:
        if options.encoding_version == 1:
            return sorted({*map(folded, counts)})
        return sorted(distinct_spellings(counts, options.spellings), key=lambda name: (folded(name), name))

    def stored_cells(part: Part) -> int:
        table = part.features
        return int(table.matrix.nnz) if is_sparse(table.matrix) else len(table) * table.width

    count = parts.allgather(lambda part: part.features.width)[0]
    stored, cell_count = parts.sum(stored_cells), count * parts.sum(lambda part: len(part.features))
    in_files = parts.allgather(spellings_in)
    categories = {j: names(sum((each[j] for each in in_files), Counter())) for j in in_files[0]}
    dates = {j: kind for j, kind in kinds.items() if kind not in ("category", "number")}
    encoder = FeatureEncoder(count, dates, categories)
    keeps_sparse = (
        stored < _STAYS_SPARSE * cell_count if stored < cell_count else count < _BECOMES_SPARSE * encoder.width
    )
    return replace(encoder, sparse=keeps_sparse)


def learn_moments(parts: Parts[Part], columns: FeatureEncoder) -> tuple[Moments, Bulk]:
    """Of the training rows. The pass also meets any bad cell, in whichever row."""
    share = SAMPLE_ROWS / parts.sum(lambda part: len(part.training))

    def of(part: Part) -> tuple[Moments, list[Matrix]]:
        trains, sampled = np.zeros((2, len(part.features)), bool)
        trains[part.training], sampled[sample_of(part.training, share)] = True, True
        total, sample = None, []
        with np.errstate(over="ignore", invalid="ignore"):
            for rows, chunk in columns.expand(part.features):
                of_chunk = Moments.of(chunk, np.flatnonzero(trains[rows[0] : rows[-1] + 1]))
                total = total + of_chunk if total else of_chunk
                sample.append(chunk[np.flatnonzero(sampled[rows[0] : rows[-1] + 1])])
        assert total
        if not (finite := np.isfinite(total.squares)).all():
            label = part.features.label(columns.numeric[finite.argmin()])
            raise InputError(f"{part.features.source}, {label} has values too large to square; rescale it")
        return total, sample

    by_file, samples = zip(*parts.allgather(of), strict=True)
    moments, sample = reduce(operator.add, by_file), stacked([chunk for chunks in samples for chunk in chunks])
    return moments, find_bulk(sample, moments.low, moments.high, ~moments.two_valued)
