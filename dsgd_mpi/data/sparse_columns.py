"""A sparse table's columns by their indices: with room for more, or with only those that hold a value."""

import numpy as np

from ..arrays import Array, is_sparse, stacked
from .parts import Parts
from .table import Table

_ALWAYS_AFFORDABLE, _CELLS_FOR_A_COLUMN = 1 << 16, 8


def renumbered(table: Table, first_index: int | None, width: int, used: Array | None = None) -> Table:
    """With the columns of a table that has this numbering, or only the `used` ones of those. Others are skipped."""
    from scipy import sparse

    matrix = (
        table.matrix if is_sparse(table.matrix) else stacked([sparse.csr_array(chunk) for _, chunk in table.chunks(32)])
    )
    values, columns, starts = matrix.data, matrix.indices, matrix.indptr
    if first_index is not None and table.first_index not in (None, first_index):
        columns = columns + (table.first_index or 0) - first_index
    if used is None:
        is_known = (columns >= 0) & (columns < width)
    else:
        places = np.searchsorted(used, columns).astype(columns.dtype)
        is_known, columns, width, first_index = used.take(places, mode="clip") == columns, places, len(used), None
    if not is_known.all():
        values, columns = values[is_known], columns[is_known]
        starts = np.append(0, np.cumsum(is_known))[starts].astype(starts.dtype)
    cells = sparse.csr_array((values, columns, starts), (len(table), width))
    return Table(table.source, cells, place=table.place, notes=table.notes, first_index=first_index)


def used_columns(tables: Parts[Table]) -> Array | None:
    """Those that hold a value, if they are few among very many, as after feature hashing. Otherwise None."""
    width = tables.first(lambda table: table.width)
    if width <= _ALWAYS_AFFORDABLE or not all(tables.allgather(lambda table: is_sparse(table.matrix))):
        return None
    if tables.sum(lambda table: int(table.matrix.nnz)) > _CELLS_FOR_A_COLUMN * width:
        return None
    used: Array = tables.sum(lambda table: np.unique(table.matrix.indices), np.union1d)
    return used if 0 < 2 * len(used) <= width else None
