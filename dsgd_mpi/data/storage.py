"""Where a rank keeps its rows: in memory while they fit, and beyond that in mapped files on a local disk.

The files have no name, so they vanish with the process however that ends.
"""

import math
import mmap
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..arrays import CACHE_LINE, Array, Matrix, is_sparse, returnable_zeros
from ..errors import InputError
from ..memory import left_under_ulimit
from .table import OnDisk, Table

_FILE_BYTES = 1 << 28
"""Many arrays share a file, because each mapping holds a descriptor."""


class Storage:
    def __init__(self, allowance: float = math.inf) -> None:
        """`allowance` is the bytes of memory that the rows may take."""
        self.allowance = self._left = allowance
        self.disk_bytes = 0
        """Of the rows that training reads."""
        self._lock = threading.Lock()
        self._mapping: mmap.mmap | None = None
        self._used = 0

    def keep(self, table: Table) -> Table:
        """A piece as it was read, until it is encoded."""
        cells = table.matrix
        if cells is None:
            return table
        if is_sparse(cells):
            return replace(table, cells=self.keep_sparse(cells))
        if (kept := self.keep_array(cells)) is cells:
            return table
        mapping: Any = kept.base

        def mapped() -> Array:
            mapping.madvise(mmap.MADV_DONTNEED)  # so that the pages read so far stop counting as this process's
            return kept

        mapped()
        return replace(table, cells=OnDisk(mapped, cells.shape))

    def keep_sparse(self, matrix: Matrix) -> Matrix:
        matrix.data, matrix.indices = (self.keep_array(_returnable(each)) for each in (matrix.data, matrix.indices))
        return matrix

    def keep_array(self, array: Array) -> Array:
        with self._lock:
            if array.nbytes <= self._left or not array.size:
                self._left -= array.nbytes
                return array
            copy = self._on_disk(array.shape, array.dtype, "F" if array.strides[0] == array.itemsize else "C")
        copy[...] = array
        return copy

    def keep_on_disk(self) -> None:
        """All further pieces, on a rank that reads for others."""
        self._left = 0

    def release(self, size: int) -> None:
        """Count that many bytes as free, because they are dropped while their successors are written."""
        self._left = min(self.allowance, self._left + size)

    def start_encoding(self) -> None:
        """The pieces are dropped while the encoded rows are written, so both need not fit at once."""
        # Except under ulimit, which counts memory before it is touched.
        self._left, self._mapping = min(self.allowance, left_under_ulimit() / 2), None

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        """For encoded rows."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size <= self._left or not size:
            self._left -= size
            return returnable_zeros(shape, dtype)
        self.disk_bytes += size
        return self._on_disk(shape, dtype, "C")

    def _on_disk(self, shape: tuple[int, ...], dtype: DTypeLike, order: Any) -> Array:
        size = -(-math.prod(shape) * np.dtype(dtype).itemsize // CACHE_LINE) * CACHE_LINE
        if self._mapping is None or self._used + size > len(self._mapping):
            self._mapping, self._used = _mapped_file(max(size, _FILE_BYTES)), 0
        self._used += size
        return np.ndarray(shape, dtype, self._mapping, self._used - size, order=order)


def is_on_disk(rows: Matrix) -> bool:
    return _mapping_of(rows.data if is_sparse(rows) else rows) is not None


def request(rows: Matrix, numbers: Array) -> None:
    """Have the disk fetch just these rows, all at once. Touching one would read megabytes around it, and wait."""
    spans = [(rows, numbers, numbers + 1)]
    if is_sparse(rows):
        spans = [(array, rows.indptr[numbers], rows.indptr[numbers + 1]) for array in (rows.data, rows.indices)]
    for array, starts, stops in spans:
        if mapping := _mapping_of(array):
            at = array.ctypes.data - np.frombuffer(mapping, np.uint8).ctypes.data
            starts, stops = (at + np.sort(each).astype(np.int64) * array.strides[0] for each in (starts, stops))
            pages = np.minimum(starts, len(mapping) - 1) // mmap.PAGESIZE * mmap.PAGESIZE
            for page, stop in zip(pages.tolist(), stops.tolist(), strict=True):
                mapping.madvise(mmap.MADV_WILLNEED, page, stop - page)


class _MappedFile(mmap.mmap):
    """As opposed to mapped memory."""


def _mapping_of(array: Any) -> _MappedFile | None:
    while isinstance(array, np.ndarray):
        array = array.base
    return array if isinstance(array, _MappedFile) else None


def _returnable(array: Array) -> Array:
    copy = returnable_zeros(array.shape, array.dtype)
    copy[...] = array
    return copy


def _mapped_file(size: int) -> mmap.mmap:
    with using_scratch(), tempfile.TemporaryFile(dir=scratch_folder()) as file:
        os.posix_fallocate(file.fileno(), 0, size)  # a full disk would otherwise kill a later write with SIGBUS
        return _MappedFile(file.fileno(), size)


@contextmanager
def using_scratch() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"the rows do not fit in memory, nor in a file under {scratch_folder()} ({error.strerror}); "
            "set TMPDIR to a local disk with room, or use more hosts"
        ) from error


@cache
def scratch_folder() -> str:
    """TMPDIR; but on many systems /tmp is itself in memory, and /var/tmp is not."""
    folder = Path(tempfile.gettempdir()).resolve()
    mounts = (line.split() for line in Path("/proc/self/mounts").read_text().splitlines())
    kinds = {Path(place): kind for _, place, kind, *_ in mounts}
    kind = next((kinds[place] for place in (folder, *folder.parents) if place in kinds), "")
    return "/var/tmp" if kind in ("tmpfs", "ramfs") and os.access("/var/tmp", os.W_OK) else str(folder)
