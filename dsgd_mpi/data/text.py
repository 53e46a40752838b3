"""Text from a file that may be compressed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a library says about a missing or damaged file into an `InputError`."""
    if not path.is_file():
        raise InputError(f"{path} is a folder or a pipe, not a file" if path.exists() else f"there is no file {path}")
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"cannot read {path}: {error}") from error


def read_text(path: Path) -> str:
    """A UTF-8 file's text, with plain line ends."""
    import pyarrow as pa

    with reading(path), pa.input_stream(path, _COMPRESSIONS.get(path.suffix.lower())) as stream:
        raw = stream.read()
    try:
        text = str(raw, "utf-8-sig")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text; save it as CSV UTF-8") from None
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8")
    if not text or text.isspace():
        raise InputError(f"{path} is empty")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
