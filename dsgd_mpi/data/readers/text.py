"""Text from a file, however it is compressed and encoded."""

import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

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
    """A file's text in UTF-8, with plain line ends. It stays in bytes, which is what the parser takes."""
    text = _as_utf8(read_unpacked(path))
    if b"\0" in text:
        raise InputError(
            f"{path} has NUL bytes, as binary files and UTF-16 without a byte-order mark do; save it as UTF-8"
        )
    if not text or text.isspace():
        raise InputError(f"{path} is empty")
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def _as_utf8(raw: bytes) -> bytes:
    from bs4 import UnicodeDammit

    # A byte-order mark decides, or else the first of these that fits. Statistical detectors misread short tables.
    decoded = UnicodeDammit(raw, user_encodings=["utf-8", "windows-1252", "latin-1"])
    return decoded.markup if decoded.original_encoding == "utf-8" else (decoded.unicode_markup or "").encode()


def read_unpacked(path: Path) -> bytes:
    """A file's bytes, or those of the one file that it packs."""
    import pyarrow as pa

    suffix = path.suffix.lower()
    with reading(path):
        if suffix == ".zip":
            return _unzipped(path)
        if path.name.lower().endswith((".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")):
            return _untarred(path)
        if suffix == ".xz":
            return lzma.decompress(path.read_bytes())
        with pa.input_stream(path, _ARROW_CODECS.get(suffix)) as stream:
            raw: bytes = stream.read()
        return raw


def _unzipped(path: Path) -> bytes:
    with zipfile.ZipFile(path) as archive:
        name = _only_file(path, (member.filename for member in archive.infolist() if not member.is_dir()))
        try:
            return archive.read(name)
        except RuntimeError as error:  # a password, or a method that Python lacks
            raise InputError(f"cannot read {path}: {error}. Unpack it first") from error


def _untarred(path: Path) -> bytes:
    with tarfile.open(path) as archive:
        file = archive.extractfile(_only_file(path, (member.name for member in archive if member.isfile())))
        assert file is not None
        return file.read()


def _only_file(archive: Path, members: Iterable[str]) -> str:
    names = [name for name in members if not PurePosixPath(name).name.startswith(".")]  # macOS adds hidden files
    if not names:
        raise InputError(f"{archive} holds no file")
    if len(names) > 1:
        raise InputError(f"{archive} holds several files: {listing(names)}. Unpack it, and name the one to read")
    return names[0]
