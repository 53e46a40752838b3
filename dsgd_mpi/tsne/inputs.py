"""From a source of rows to the points that are embedded, and their labels."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array, Matrix, is_sparse, lengths_sq
from ..comm.communicator import Communicator
from ..data.dataset import load
from ..data.parts import Parts
from ..data.preprocessing.encoding import Schema, find_all
from ..data.readers.files import is_name
from ..data.readers.pieces import Source
from ..data.readers.source import Given
from ..data.table import Table
from ..errors import InputError, counted
from ..options import Options
from .options import EmbedOptions

_READING_OPTIONS = (
    "target", "ignore", "keep", "categorical", "spellings", "header", "decimal", "date_format", "encoding_version",
)  # fmt: skip
_MOST_DENSE_CELLS = 1 << 26


@dataclass(frozen=True)
class Labels:
    name: str
    values: Array
    """Numbers, or indices into `levels`; NaN where a cell is empty."""
    levels: list[str] | None

    @property
    def cells(self) -> list[str | float]:
        if self.levels:
            return ["" if math.isnan(code) else self.levels[int(code)] for code in self.values.tolist()]
        numbers = [int(value) if value.is_integer() else value for value in self.values.tolist()]
        return ["" if math.isnan(value) else value for value in numbers]


@dataclass(frozen=True)
class Inputs:
    points: Matrix
    labels: Labels | None
    notes: list[str]
    left_out: list[str]


def reading_options(options: EmbedOptions) -> Options:
    reading = {name: getattr(options, name) for name in _READING_OPTIONS}
    return Options.of(**reading, validation="train", standardize=False)


def prepare(source: Source, given: Given, options: EmbedOptions) -> Inputs:
    reading = reading_options(options)
    if reading.target is None and source.target is None:
        reading = replace(reading, target=_natural_target(source.table, given, reading))
    target = Schema.of(source, reading, needs_target=False).match(source)[1]
    data = load(given, reading, None, 1, Communicator(), read=lambda *_: (Parts([source]), []))
    features, notes = data.training.held.features, data.notes[1:]
    points, ranges = _scaled(features, "absmax" if options.scale == "auto" else options.scale)
    if not points.shape[1]:
        raise InputError(f"all rows of {source.table.source} are the same, so there is nothing to embed")
    constant = data.encoding.columns.width - points.shape[1]
    shape = f"{counted(len(source.table), 'row')}, {counted(points.shape[1], 'feature')}"
    if constant:
        shape += f", and {constant:,} that are constant"
    notes.insert(0, f"{source.table.source}: {shape}")
    cumulative_ranges_sq = np.cumsum(np.sort(ranges)[::-1] ** 2)
    widest = 1 + int(np.searchsorted(cumulative_ranges_sq, 0.99 * (ranges @ ranges)))
    if options.scale != "standardize" and widest <= min(3, len(ranges) // 2):
        dwarfing = f"the {counted(widest, 'column')} whose range dwarfs all others"
        if options.scale == "auto":
            points = _scaled(features, "standardize")[0]
            notes.append(f"standardised the columns, or the map would show only {dwarfing}; --scale absmax does not")
        else:
            notes.append(f"warning: with --scale {options.scale}, the map will show only {dwarfing}")
    if options.pca and options.pca < min(points.shape):
        points = principal_scores(points, options.pca)
    schema = data.encoding.schema
    left_out = [*map(schema.name, schema.ignored)]
    if target is None:
        hint = "; if a column holds them, name it with --target so that it is no feature" if is_name(given.data) else ""
        return Inputs(points, None, [*notes, f"no labels{hint}"], left_out)
    notes.append(f"labels: {target.label(0) if source.target is None else 'as given'}")
    return Inputs(points, _labels(target), notes, left_out)


def _labels(target: Table) -> Labels:
    name, values = target.name(0) if target.names else "label", target.column(0)
    codes, spelled = target.spellings(0)
    present = ~np.isnan(values)
    is_plain = target.levels_of(0) is None and not target.code_like()
    if is_plain and len(np.unique(codes[present])) == len(np.unique(values[present])):
        return Labels(name, values, None)
    levels = [spelling for spelling in spelled if spelling]
    place_of = {spelling: place for place, spelling in enumerate(levels)}
    return Labels(name, np.array([place_of.get(spelling, np.nan) for spelling in spelled], float)[codes], levels)


def _natural_target(table: Table, given: Given, reading: Options) -> str | None:
    if is_name(given.data) and str(given.data).startswith("example:"):
        return str(table.width)
    texts = table.texts().keys() - {*find_all(table, reading.ignore + reading.keep + reading.categorical)}
    if len(texts) != 1 or table.width == 1:
        return None
    (column,) = texts
    return table.name(column)


def _scaled(points: Matrix, rule: str) -> tuple[Matrix, Array]:
    """Without the constant columns, and each column's range after the scaling."""
    low, high = (end.toarray().ravel() if is_sparse(end) else end for end in (points.min(axis=0), points.max(axis=0)))
    points, low, high = points[:, np.flatnonzero(low < high)], low[low < high], high[low < high]
    if not len(low):
        return points, low
    mean = np.asarray(points.mean(axis=0)).ravel()
    if not is_sparse(points) or points.shape[0] * points.shape[1] <= min(_MOST_DENSE_CELLS, 30 * points.nnz):
        points = points.toarray() if is_sparse(points) else np.ascontiguousarray(points)
        points -= np.median(points[:: 1 + len(points) // 100], axis=0)  # which an outlier does not move
    if rule != "standardize":
        divisors = {"none": 1, "absmax": np.maximum(high - mean, mean - low).max(), "range": high.max() - low.min()}
        divisor = divisors[rule]
    else:
        within_one = points / (high - low)
        variance = lengths_sq(within_one.T) / points.shape[0] - np.asarray(within_one.mean(axis=0)).ravel() ** 2
        divisor = (high - low) * np.sqrt(variance)
    scaled = points / divisor
    return scaled.tocsr() if is_sparse(scaled) else scaled, (high - low) / divisor


def principal_scores(points: Matrix, count: int) -> Array:
    """Scores on up to `count` leading principal components, each signed so that its largest score is positive."""
    mean, size = np.asarray(points.mean(axis=0)).ravel(), min(points.shape)
    if size <= max(200, 4 * count):
        left, singular, _ = np.linalg.svd((points.toarray() if is_sparse(points) else points) - mean, False)
    else:
        from scipy.sparse.linalg import LinearOperator, svds

        centred = LinearOperator(
            points.shape,
            lambda v: points @ v.ravel() - mean @ v.ravel(),
            lambda u: u.ravel() @ points - u.sum() * mean,
            dtype=float,
        )
        left, singular, _ = svds(centred, count, v0=np.random.default_rng(0).standard_normal(size), tol=1e-6)
    leading = [k for k in np.argsort(-singular)[:count] if singular[k] > 1e-9 * singular.max()]
    scores = left[:, leading] * singular[leading]
    return np.asarray(scores * np.sign(scores[abs(scores).argmax(axis=0), range(len(leading))]))
