"""Array types, and allocation for the hot loops."""

import math
import mmap
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Matrix = Any
"""A two-dimensional array, or a scipy CSR array."""

CACHE_LINE = 64
_WORTH_A_MAPPING = 1 << 18


def is_sparse(matrix: Any) -> bool:
    return hasattr(matrix, "tocsr")  # without importing scipy


def dense(rows: Matrix, center: Array) -> Array:
    """Sparse rows still have `center` to be subtracted."""
    return np.asarray(rows.toarray() - center if is_sparse(rows) else rows)


def stacked(matrices: Sequence[Matrix]) -> Matrix:
    if len(matrices) == 1:
        return matrices[0]
    if is_sparse(matrices[0]):
        from scipy import sparse

        return sparse.vstack(matrices, "csr")
    return np.concatenate(matrices)


def lengths_sq(rows: Matrix) -> Array:
    return np.asarray(rows.multiply(rows).sum(axis=1) if is_sparse(rows) else np.einsum("ij,ij->i", rows, rows)).ravel()


def distances_sq(a: Matrix, b: Matrix, b_lengths_sq: Array | None = None) -> Array:
    """From each row of a to each of b. Rows far from the origin lose digits."""
    squares = (a @ b.T).toarray() if is_sparse(a) else a @ b.T
    squares *= -2
    squares += lengths_sq(a)[:, None]
    squares += lengths_sq(b) if b_lengths_sq is None else b_lengths_sq
    return np.asarray(np.maximum(squares, 0, out=squares))


def even_blocks(count: int, parts: int) -> Array:
    """Part p of `count` things runs from entry p up to entry p + 1."""
    return -(-np.arange(parts + 1) * count // parts)


def padded(size: int, dtype: DTypeLike) -> int:
    """`size` rounded up to whole cache lines, so that every row of a matrix starts on one."""
    line = CACHE_LINE // np.dtype(dtype).itemsize
    return -(-size // line) * line


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Zeros that start on a cache line: a vector load that straddles two lines costs two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    skip = -raw.ctypes.data % CACHE_LINE
    return raw[skip : skip + size].view(dtype).reshape(shape)


def returnable_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Zeros whose memory returns to the system once they are dropped. malloc keeps blocks of up to 32 MB."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < _WORTH_A_MAPPING:
        return aligned_zeros(shape, dtype)
    try:
        pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError(f"cannot allocate {size / 1e6:,.0f} MB") from error
    with suppress(OSError):  # a kernel without huge pages
        pages.madvise(mmap.MADV_HUGEPAGE)
    return np.ndarray(shape, dtype, pages)
