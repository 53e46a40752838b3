"""A checkpoint's file: a tree of plain values, arrays and dataclasses, as the arrays and JSON that points to them."""

import json
import math
import os
import struct
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import Field, dataclass, fields
from itertools import count
from pathlib import Path
from typing import IO, Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.lib import format as npy

from ..arrays import Array
from .files import require_known_format, stamp

_BYTES_A_WRITE = 1 << 24


@dataclass(frozen=True)
class Format:
    """What one kind of run stores. A class can be renamed, and so can a field that says what it is `stored_as`.

    The arrays in a field that `stays_on_disk` are read back as `OnDisk`.
    """

    kind: str
    classes: dict[str, type]
    """By their tags, which never change. No other class is ever made from a file."""


@dataclass(frozen=True)
class Streamed:
    """An array to be written, whose rows come some at a time."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    pieces: Iterable[Array]


@dataclass(frozen=True)
class OnDisk:
    """An array that is read whole by `np.asarray`, or in part by a slice of its rows, until its file is replaced."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    path: Path
    offset: int

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self._read(self.shape, 0)

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(self.shape[0])
        return self._read((stop - start, *self.shape[1:]), int(start) * math.prod(self.shape[1:]))

    def _read(self, shape: tuple[int, ...], skipped: int) -> Array:
        offset = self.offset + skipped * self.dtype.itemsize
        return np.fromfile(self.path, self.dtype, math.prod(shape), offset=offset).reshape(shape)


def write_tree(file: IO[bytes], tree: Any, stored: Format) -> None:
    """An iterator is stored as a list. Its items are written as they come, and need not fit in memory together."""
    tags, numbers = {kind: tag for tag, kind in stored.classes.items()}, count()
    written: WeakValueDictionary[int, Any] = WeakValueDictionary()  # by id, which a freed array passes on
    names: dict[int, str] = {}

    def encoded(value: Any) -> Any:
        if isinstance(value, np.ndarray | Streamed):
            if id(value) not in written:
                written[id(value)], names[id(value)] = value, str(next(numbers))
                _write_array(archive, names[id(value)], value)
            return {"@array": names[id(value)]}
        if isinstance(value, Iterator):
            return [json.loads(json.dumps(item, default=encoded)) for item in value]
        parts = {key: getattr(value, field.name) for key, field in _fields(type(value)).items()}
        return {"@type": tags[type(value)]} | parts

    with zipfile.ZipFile(file, "w") as archive:
        for name, content in {"stamp": stamp() | {"kind": stored.kind}, "outline": tree}.items():
            _write_array(archive, name, np.frombuffer(json.dumps(content, default=encoded).encode(), np.uint8))


def read_tree(path: Path, stored: Format) -> Any:
    def decoded(entry: Any, stays_on_disk: bool) -> Any:
        if isinstance(entry, list):
            return [decoded(item, stays_on_disk) for item in entry]
        if not isinstance(entry, dict):
            return entry
        if name := entry.get("@array"):
            return (stays_on_disk and _on_disk(path, file, archive.zip, name)) or archive[name]
        if "@type" not in entry:
            return {key: decoded(value, stays_on_disk) for key, value in entry.items()}
        kind = stored.classes[entry["@type"]]
        # An earlier release may have stored a field that is no longer needed.
        present = [(entry[key], field) for key, field in _fields(kind).items() if key in entry]
        return kind(**{field.name: decoded(value, "stays_on_disk" in field.metadata) for value, field in present})

    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        if damaged := archive.zip.testzip():
            raise zipfile.BadZipFile(f"the checksum of {damaged} is wrong")
        require_known_format(json.loads(archive["stamp"].tobytes()), path)
        return decoded(json.loads(archive["outline"].tobytes()), False)


def read_kind(path: Path) -> str:
    with np.load(path, allow_pickle=False) as archive:
        if kind := json.loads(archive["stamp"].tobytes()).get("kind"):
            return str(kind)
        is_embedding = json.loads(archive["outline"].tobytes())["@type"] == "Layout"  # format 1 stores no kind
        return "embedding" if is_embedding else "training"


def _write_array(archive: zipfile.ZipFile, name: str, array: Array | Streamed) -> None:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
        if not isinstance(array, Streamed):
            npy.write_array(entry, array, allow_pickle=False)
            return
        header = {"descr": npy.dtype_to_descr(array.dtype), "fortran_order": False, "shape": array.shape}
        npy.write_array_header_1_0(entry, header)
        for piece in array.pieces:
            if piece.shape[1:] != array.shape[1:] or piece.dtype != array.dtype:
                raise ValueError(f"rows of {piece.dtype}{piece.shape} do not fit {array.dtype}{array.shape}")
            for rows in np.array_split(piece, 1 + piece.nbytes // _BYTES_A_WRITE):  # padded rows are copied
                entry.write(rows.ravel().view(np.uint8).data)


def _on_disk(path: Path, file: IO[bytes], archive: zipfile.ZipFile, name: str) -> OnDisk | None:
    """None unless its rows lie in the file one after another."""
    info = archive.getinfo(f"{name}.npy")
    if info.compress_type != zipfile.ZIP_STORED:
        return None
    file.seek(info.header_offset)
    name_length, extra_length = struct.unpack("<26xHH", file.read(30))  # of the entry's own header
    file.seek(name_length + extra_length, os.SEEK_CUR)
    if npy.read_magic(file) != (1, 0):
        return None
    shape, is_by_column, dtype = npy.read_array_header_1_0(file)
    return None if is_by_column or dtype.hasobject else OnDisk(shape, dtype, path.absolute(), file.tell())


def _fields(kind: type) -> dict[str, Field[Any]]:
    """By their stored keys."""
    return {field.metadata.get("stored_as", field.name): field for field in fields(kind)}
