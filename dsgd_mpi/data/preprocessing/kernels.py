"""The passes over all training cells, compiled. Each reads only some `rows` of a chunk, which spares a copy of them.

Predicting does not import this, and so does not wait for numba.
"""

import math

from ..._jit import kernel
from ...arrays import Array


@kernel
def scan_dense(chunk: Array, rows: Array, statistics: Array) -> None:
    """`statistics` has a row for each field of `Moments` after the first, which starts as that of no cells."""
    nonzeros, present, mean, squares = statistics[0], statistics[1], statistics[2], statistics[3]
    low, high, two_valued = statistics[4], statistics[5], statistics[6]
    width = chunk.shape[1]
    # A loop for each statistic or two, because one over many arrays is not vectorised.
    for i in rows:
        row = chunk[i]
        for j in range(width):
            value = row[j]
            present[j] += value == value
            mean[j] += value if value == value else 0.0
        for j in range(width):
            value, least, most = row[j], low[j], high[j]
            low[j], high[j] = value if value < least else least, value if value > most else most
    for j in range(width):
        mean[j] /= max(present[j], 1.0)
    for i in rows:  # the chunk is still in cache
        row = chunk[i]
        for j in range(width):
            distance = row[j] - mean[j]
            squares[j] += distance * distance if distance == distance else 0.0
        for j in range(width):
            value = row[j]
            nonzeros[j] += value != 0
    for j in range(width):
        for i in rows:  # which for most columns ends at once
            if low[j] < chunk[i, j] < high[j]:
                two_valued[j] = 0
                break


@kernel
def scan_sparse(values: Array, columns: Array, starts: Array, rows: Array, by_column: Array) -> None:
    """Likewise, with a row of `by_column` for each column, so that a cell touches one cache line."""
    nonzeros, present, mean, squares, low, high, two_valued = 0, 1, 2, 3, 4, 5, 6
    for i in rows:
        for entry in range(starts[i], starts[i + 1]):
            value, own = values[entry], by_column[columns[entry]]
            own[nonzeros] += value != 0
            if math.isnan(value):
                own[present] -= 1
            else:
                own[mean], own[low], own[high] = own[mean] + value, min(own[low], value), max(own[high], value)
    for own in by_column:
        zeros = len(rows) - own[nonzeros]
        own[present] += len(rows)
        own[mean] /= max(own[present], 1.0)
        own[squares] = zeros * own[mean] ** 2
        if zeros:
            own[low], own[high] = min(own[low], 0.0), max(own[high], 0.0)
            own[two_valued] = not own[low] < 0 < own[high]
    for i in rows:
        for entry in range(starts[i], starts[i + 1]):
            value, own = values[entry], by_column[columns[entry]]
            if value != 0 and not math.isnan(value):
                own[squares] += (value - own[mean]) ** 2
                own[two_valued] = 0.0 if own[low] < value < own[high] else own[two_valued]


@kernel
def write_scaled(
    chunk: Array, rows: Array, fill: Array, center: Array, factor: Array, out: Array, places: Array
) -> None:
    """`Scaling.apply`, straight into the `places` of `out`."""
    for number in range(len(rows)):
        row, scaled = chunk[rows[number]], out[places[number]]
        for j in range(len(row)):
            scaled[j] = ((fill[j] if math.isnan(row[j]) else row[j]) - center[j]) * factor[j]


@kernel
def place_sparse(
    values: Array,
    columns: Array,
    starts: Array,
    places: Array,
    all_values: Array,
    all_columns: Array,
    all_starts: Array,
) -> None:
    """Copy a CSR matrix's rows to their `places` in a larger one."""
    for i in range(len(places)):
        shift = all_starts[places[i]] - starts[i]
        for entry in range(starts[i], starts[i + 1]):
            all_values[shift + entry], all_columns[shift + entry] = values[entry], columns[entry]
