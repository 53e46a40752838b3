"""Cells that lie far outside their column: keep them from setting its scale, and name them."""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import Array, Matrix, is_sparse, stacked
from ...comm.communicator import Communicator
from ..parts import TRAINING, Part, Parts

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


def sampled_rows(parts: Parts[Part]) -> list[Array]:
    """Each piece's share of a sample of the training rows. It is the same for any seed, so that the scales are too."""
    share, found = SAMPLE_ROWS / parts.sum(lambda part: part.count(TRAINING)), []
    for file in parts.by_worker():
        firsts, by_rank = file.offsets(lambda part: part.count(TRAINING))
        count = min(by_rank[-1], math.ceil(share * by_rank[-1]))
        drawn = np.sort(np.random.default_rng(0).choice(by_rank[-1], count, replace=False))
        for part, first in zip(file, firsts, strict=True):
            rows = part.rows(TRAINING)
            found.append(rows[drawn[(first <= drawn) & (drawn < first + len(rows))] - first])
    return found


def find_bulk(samples: Parts[Matrix], low: Array, high: Array, candidates: Array) -> Bulk:
    """Among the `candidates`, a mask. `low` and `high` are over all rows, and the rest comes from the pieces' samples.

    The rows of a worker's own file stay on its rank, and only counts travel.
    """
    if samples.per_worker:
        return _bulk(stacked(samples.own), low, high, candidates, samples.comm)
    gathered = [sample for of_rank in samples.comm.gather(samples.own) for sample in of_rank]
    return samples.comm.on_root(lambda: _bulk(stacked(gathered), low, high, candidates, Communicator()))


def _bulk(sample: Matrix, low: Array, high: Array, candidates: Array, comm: Communicator) -> Bulk:
    """Cells that equal the median do not count towards the deviation, or a column of mostly zeros would have none."""
    columns = np.flatnonzero(candidates & _may_have_far_cells(sample, np.maximum(high, -low), comm))
    cells = sample[:, columns]
    cells = np.asarray((cells.toarray() if is_sparse(cells) else cells).T, float)
    present = _total(np.count_nonzero(~np.isnan(cells), axis=1), comm)
    median = _order_statistics(cells, present // 2, comm)
    distances = abs(cells - median[:, None])
    ties = _total(np.count_nonzero(distances == 0, axis=1), comm)
    place = np.minimum(ties + (_BULK * (present - ties - 1)).astype(int), present - 1)
    deviation = _order_statistics(distances, place, comm) / _BULK_OF_A_NORMAL
    reach = np.maximum(high[columns] - median, median - low[columns])
    is_far = (present - ties >= _FEWEST_CELLS) & (reach > _FAR * deviation)
    return Bulk(columns[is_far], median[is_far], deviation[is_far])


def _may_have_far_cells(sample: Matrix, largest: Array, comm: Communicator) -> Array:
    """A quick test that spares a wide sparse sample from being sorted: where the median is zero, it needs a count."""
    if not is_sparse(sample):
        return np.ones(len(largest), bool)
    rows = _total(np.array([sample.shape[0]]), comm)
    stored = _total(np.bincount(sample.indices, minlength=len(largest)), comm)
    is_near = abs(sample.data) * (_FAR / _BULK_OF_A_NORMAL) < largest[sample.indices]
    near = _total(np.bincount(sample.indices[is_near], minlength=len(largest)), comm)
    return np.asarray((2 * stored >= rows) | ((stored >= _FEWEST_CELLS) & (near >= _BULK * (stored - 1))))


def _order_statistics(values: Array, places: Array, comm: Communicator) -> Array:
    """For each row, the value that would stand at its place if all ranks' parts of that row were sorted, NaN last."""
    if comm.size == 1:
        return np.asarray(np.sort(values)[np.arange(len(values)), np.maximum(places, 0)] + 0.0)
    # Settle one bit at a time, from the sign down, by counting the values below a trial.
    bits, sign = np.ascontiguousarray(values + 0.0).view(np.uint64), np.uint64(1 << 63)
    keys = np.where(np.isnan(values), ~np.uint64(0), np.where(bits & sign, ~bits, bits | sign))  # ordered as the floats
    found = np.zeros(len(values), np.uint64)
    for bit in reversed(range(64)):
        trial = found | np.uint64(1 << bit)
        found = np.where(_total(np.count_nonzero(keys < trial[:, None], axis=1), comm) <= places, trial, found)
    return np.asarray(np.where(found & sign, found ^ sign, ~found).view(float))


def _total(counts: Array, comm: Communicator) -> Array:
    comm.allreduce_sum(counts)
    return counts
