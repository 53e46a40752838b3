"""Every column as numbers: dates as days, and categories as a column of zeros and ones each."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ...arrays import Array, Matrix, is_sparse, stacked
from ...options import Options
from ..parts import TRAINING, VALIDATION, Part, Parts
from ..table import Table, pick
from .numbers import numbers, refuse_infinity
from .outliers import Bulk, find_bulk, sampled_rows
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
    categorical = [j for j in sorted(kinds) if kinds[j] == "category"]

    def spellings_in(part: Part) -> dict[int, Counter[str]]:
        rows = part.rows(TRAINING) if categorical else slice(None)
        return {j: count_spellings(part.features, j, rows) for j in categorical}

    def names(counts: Counter[str]) -> list[str]:
        if options.encoding_version == 1:
            return sorted({*map(folded, counts)})
        return sorted(distinct_spellings(counts, options.spellings), key=lambda name: (folded(name), name))

    def stored_cells(part: Part) -> int:
        table = part.features
        return int(table.matrix.nnz) if is_sparse(table.matrix) else len(table) * table.width

    count = parts.first(lambda part: part.features.width)
    stored, cell_count = parts.sum(stored_cells), count * parts.sum(lambda part: len(part.features))
    spellings = parts.sum(spellings_in, lambda a, b: {j: a[j] + b[j] for j in a})
    categories = {j: names(counts) for j, counts in spellings.items()}
    dates = {j: kind for j, kind in kinds.items() if kind not in ("category", "number")}
    encoder = FeatureEncoder(count, dates, categories)
    keeps_sparse = (
        stored < _STAYS_SPARSE * cell_count if stored < cell_count else count < _BECOMES_SPARSE * encoder.width
    )
    return replace(encoder, sparse=keeps_sparse)


class Summary(NamedTuple):
    training: Moments
    validation: Moments
    within_pieces: Array
    """The training rows' squared distances from the means of their own pieces."""

    def merge(self, other: "Summary") -> "Summary":
        within_pieces = self.within_pieces + other.within_pieces
        return Summary(self.training + other.training, self.validation + other.validation, within_pieces)


def summarise(parts: Parts[Part], columns: FeatureEncoder) -> tuple[Summary, Bulk]:
    """The pass also meets any bad cell, in whichever row."""
    sampled, samples = sampled_rows(parts), {}

    def of(piece: tuple[Part, int]) -> Summary:
        part, number = piece
        summary, samples[number] = scan(part, columns, sampled[number])
        return summary

    with np.errstate(over="ignore", invalid="ignore"):
        summary = parts.zip(range(len(sampled))).sum(of, Summary.merge)
    moments = summary.training
    if not (finite := np.isfinite(moments.squares)).all():
        j = columns.numeric[finite.argmin()]
        where = parts.first(lambda part: f"{part.features.source}, {part.features.label(j)}")
        parts.comm.refuse(f"{where} has values too large to square; rescale it")
    samples_in_order = parts.holding([samples[number] for number in range(len(sampled))])
    return summary, find_bulk(samples_in_order, moments.low, moments.high, ~moments.two_valued)


def scan(part: Part, columns: FeatureEncoder, sampled: Array) -> tuple[Summary, Matrix]:
    """A piece's summary, and its `sampled` rows."""
    totals: dict[int, Moments] = {}
    sample = []
    with np.errstate(over="ignore", invalid="ignore"):
        for rows, chunk in columns.expand(part.features):
            chunk, start, stop = chunk if is_sparse(chunk) else np.ascontiguousarray(chunk), rows[0], rows[-1] + 1
            for role in (TRAINING, VALIDATION):
                moments = Moments.of(chunk, np.flatnonzero(part.roles[start:stop] == role))
                totals[role] = totals[role] + moments if role in totals else moments
            sample.append(chunk[sampled[(start <= sampled) & (sampled < stop)] - start])
    return Summary(totals[TRAINING], totals[VALIDATION], totals[TRAINING].squares), stacked(sample)
