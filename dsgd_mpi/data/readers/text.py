"""Text from a file, however it is compressed and encoded."""

import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from ...errors import InputError, listing

_ARROW_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_PACKED = {*_ARROW_CODECS, ".xz", ".zip", ".tar", ".tgz"}
_DAMAGE = (OSError, ValueError, EOFError, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a library says about a missing or damaged file into an `InputError`."""
    if not path.is_file():
        raise InputError(f"{path} is a folder or a pipe, not a file" if path.exists() else f"there is no file {path}")
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"cannot read {path}: {error}") from error


def format_suffix(path: Path) -> str:
    """The suffix beneath those of compression: .csv for data.CSV.tar.gz."""
    return next((suffix for suffix in map(str.lower, reversed(path.suffixes)) if suffix not in _PACKED), "")


def read_utf8(path: Path) -> bytes:
    """A whole file's text. It stays in bytes, which is what the parsers take."""
    text = as_utf8(read_unpacked(path), path)
    if not text or text.isspace():
        raise InputError(f"{path} is empty")
    return text


def as_utf8(raw: bytes, path: Path) -> bytes:
    """In UTF-8, with plain line ends."""
    from bs4 import UnicodeDammit

    # A byte-order mark decides, or else the first of these that fits. Statistical detectors misread short tables.
    decoded = UnicodeDammit(raw, user_encodings=["utf-8", "windows-1252", "latin-1"])
    text = decoded.markup if decoded.original_encoding == "utf-8" else (decoded.unicode_markup or "").encode()
    if b"\0" in text:
        raise InputError(
            f"{path} has NUL bytes, as binary files and UTF-16 without a byte-order mark do; save it as UTF-8"
        )
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def is_packed(path: Path) -> bool:
    return path.suffix.lower() in _PACKED


def read_unpacked(path: Path) -> bytes:
    with unpacked(path) as file:
        return file.read()


@contextmanager
def unpacked(path: Path) -> Iterator[IO[bytes]]:
    """A file's bytes, or those of the one file that it packs."""
    suffix = path.suffix.lower()
    with reading(path), ExitStack() as stack:
        if suffix == ".zip":
            file = _unzipped(path, stack.enter_context(zipfile.ZipFile(path)))
        elif path.name.lower().endswith((".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")):
            file = _untarred(path, stack.enter_context(tarfile.open(path)))
        elif suffix in _ARROW_CODECS:
            import pyarrow as pa

            file = pa.input_stream(path, _ARROW_CODECS[suffix])
        else:
            file = lzma.open(path) if suffix == ".xz" else path.open("rb")  # noqa: SIM115
        yield stack.enter_context(file)


def _unzipped(path: Path, archive: zipfile.ZipFile) -> IO[bytes]:
    name = _only_file(path, (member.filename for member in archive.infolist() if not member.is_dir()))
    try:
        return archive.open(name)
    except RuntimeError as error:  # a password, or a method that Python lacks
        raise InputError(f"cannot read {path}: {error}. Unpack it first") from error


def _untarred(path: Path, archive: tarfile.TarFile) -> IO[bytes]:
    file = archive.extractfile(_only_file(path, (member.name for member in archive if member.isfile())))
    assert file is not None
    return file


def _only_file(archive: Path, members: Iterable[str]) -> str:
    names = [name for name in members if not PurePosixPath(name).name.startswith(".")]  # macOS adds hidden files
    if not names:
        raise InputError(f"{archive} holds no file")
    if len(names) > 1:
        raise InputError(f"{archive} holds several files: {listing(names)}. Unpack it, and name the one to read")
    return names[0]
