"""Cells that lie far outside their column: keep them from setting its scale, and name them."""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import Array, Matrix, is_sparse

SAMPLE_ROWS = 1000

_BULK, _BULK_OF_A_NORMAL = 0.8, 1.2816
"""The share of the cells that the spread is taken from, and the deviations within which a normal has that share."""
_FAR = 10.0
"""In those deviations. No normal sample gets there."""
_FEWEST_CELLS = 8


class Bulk(NamedTuple):
    """The columns that have a far cell, and for each the median and the deviation of its ordinary cells."""

    columns: Array
    median: Array
    deviation: Array


def sample_of(rows: Array, share: float) -> Array:
    """The same for any seed, so that the scales depend only on the training rows."""
    return np.random.default_rng(0).choice(rows, min(len(rows), math.ceil(share * len(rows))), replace=False)


def find_bulk(sample: Matrix, low: Array, high: Array, candidates: Array) -> Bulk:
    """Among the `candidates`, a mask. `low` and `high` are over all rows, and the rest comes from the `sample`.

    Cells that equal the median do not count towards the deviation, or a column of mostly zeros would have none.
    """
    columns = np.flatnonzero(candidates & _may_have_far_cells(sample, np.maximum(high, -low)))
    cells = sample[:, columns]
    cells = np.sort((cells.toarray() if is_sparse(cells) else cells).T)  # NaN comes last
    present = np.count_nonzero(~np.isnan(cells), axis=1)
    median = _at(cells, present // 2)
    distances = np.sort(abs(cells - median[:, None]))
    ties = np.count_nonzero(distances == 0, axis=1)
    deviation = _at(distances, ties + (_BULK * (present - ties - 1)).astype(int)) / _BULK_OF_A_NORMAL
    reach = np.maximum(high[columns] - median, median - low[columns])
    is_far = (present - ties >= _FEWEST_CELLS) & (reach > _FAR * deviation)
    return Bulk(columns[is_far], median[is_far], deviation[is_far])


def _may_have_far_cells(sample: Matrix, largest: Array) -> Array:
    """A quick test that spares a wide sparse sample from being sorted: where the median is zero, it needs a count."""
    if not is_sparse(sample):
        return np.ones(len(largest), bool)
    stored = np.bincount(sample.indices, minlength=len(largest))
    is_near = abs(sample.data) * (_FAR / _BULK_OF_A_NORMAL) < largest[sample.indices]
    near = np.bincount(sample.indices[is_near], minlength=len(largest))
    return np.asarray((2 * stored >= sample.shape[0]) | ((stored >= _FEWEST_CELLS) & (near >= _BULK * (stored - 1))))


def _at(ordered: Array, places: Array) -> Array:
    return np.asarray(ordered[np.arange(len(ordered)), np.clip(places, 0, ordered.shape[1] - 1)])
