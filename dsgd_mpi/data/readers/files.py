"""The files that a name stands for, their digests, and finding them again when a run resumes."""

import glob
import hashlib
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ...declaring import flag
from ...errors import InputError, listing
from .text import format_suffix, reading

_WORKER = re.compile(r"\{worker(?::(\d*d?))?\}")
_DIGESTED_BYTES = 1 << 24
"""Checkpoints hold digests, so this never changes."""
_ENDS_BYTES = 1 << 16


def is_name(data: Any) -> bool:
    """Whether `data` names files or an example, rather than holding rows."""
    return isinstance(data, str | os.PathLike)


def is_example(data: Any) -> bool:
    return is_name(data) and str(data).startswith("example:")


def is_per_worker(data: Any) -> bool:
    return is_name(data) and bool(_WORKER.search(str(data)))


def file_of(worker: int, pattern: str) -> str:
    return _WORKER.sub(lambda place: format(worker, place[1] or ""), pattern)


def files_of(name: str | os.PathLike[str]) -> list[Path]:
    """The file itself, or the parts of one table in a folder or under a glob, in the order of their numbers."""
    path = Path(name).expanduser()
    if os.path.isdir(path):  # noqa: PTH112 (Path's can raise)
        try:
            found = list(path.iterdir())
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from error
    elif glob.has_magic(str(path)) and not os.path.exists(path):  # noqa: PTH110
        found = [*map(Path, glob.glob(str(path), recursive=True))]  # noqa: PTH207 (Path's takes no absolute pattern)
        found = [each for each in found if not each.is_dir()]
    else:
        with reading(path):
            return [path]
    # Spark and Dask add _SUCCESS, _metadata and hidden checksums, and Spark writes empty parts.
    found = [each for each in found if not each.name.startswith(("_", ".")) and not _holds_runs(each)]
    if folders := sorted(each.name for each in found if each.is_dir()):
        raise InputError(
            f"{path} holds folders, such as {folders[0]}. Name the files in them with a glob, such as "
            f"'{path / '*' / '*'}'; what only the folders' names say is then no column"
        )
    parts = sorted((each for each in found if _size(each)), key=_natural_order)
    if not parts:
        raise InputError(f"there is no file with rows in {path}")
    kinds = {re.sub(r"\d", "", format_suffix(part)) for part in parts}
    if len(kinds) > 1:
        raise InputError(
            f"{path} holds files of several kinds ({listing(sorted(kind or 'no suffix' for kind in kinds))}); "
            "name the parts of the table with a glob, such as 'part-*.csv'"
        )
    return parts


def _holds_runs(path: Path) -> bool:
    return path.is_dir() and (path.name == "runs" or (path / "history.csv").exists())


def _size(path: Path) -> int:
    with reading(path):
        return path.stat().st_size


def _natural_order(path: Path) -> tuple[list[Any], str]:
    return [int(word) if place % 2 else word for place, word in enumerate(re.split(r"(\d+)", str(path)))], str(path)


def fingerprint(path: Path) -> tuple[int, int, bytes] | None:
    """Quick evidence that two ranks see one file, and not only one name. None if this rank cannot read it."""
    try:
        with reading(path), path.open("rb") as file:
            status = os.fstat(file.fileno())
            ends = [os.pread(file.fileno(), _ENDS_BYTES, at) for at in (0, max(0, status.st_size - _ENDS_BYTES))]
    except InputError:
        return None
    return status.st_size, status.st_mtime_ns, hashlib.sha256(b"".join(ends)).digest()


def sha256(path: Path) -> str:
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digested_blocks(size: int) -> range:
    """Where the blocks start that are hashed apart. A single block means `sha256` of the whole file."""
    return range(0, max(1, size), _DIGESTED_BYTES)


def block_digest(path: Path, start: int) -> str:
    from xxhash import xxh3_128_hexdigest  # SHA-256 would take a fifth as long as parsing

    with reading(path), path.open("rb") as file:
        return xxh3_128_hexdigest(os.pread(file.fileno(), _DIGESTED_BYTES, start))


def joined_digest(digests: Iterable[str]) -> str:
    """A lone digest itself, or else the SHA-256 of all."""
    digests = list(digests)
    return digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()


@dataclass(frozen=True)
class Location:
    """Data that is still found if it has moved together with the run folder."""

    absolute: str
    from_folder: str

    @classmethod
    def of(cls, name: Any, folder: str) -> Self | None:
        if not is_name(name):
            return None
        if is_example(name):
            return cls(name, name)
        path = Path(name).expanduser().absolute()
        return cls(str(path), os.path.relpath(path, Path(folder).expanduser()))

    def find(self, folder: str, option: str, digests: list[str]) -> str:
        if is_example(self.absolute):
            return self.absolute
        names = dict.fromkeys([self.absolute, os.path.abspath(Path(folder).expanduser() / self.from_folder)])  # noqa: PTH100
        found = [(name, file) for name in names if (file := first_file(name))]
        if not found:
            raise InputError(f"cannot reach this run's {self.absolute}; if it has moved, name it with {flag(option)}")
        # A project that was copied has both, and one may have been edited since.
        return found[-1][0] if len(found) > 1 and _has_digest(found[-1][1], digests) else found[0][0]


def first_file(name: str) -> Path | None:
    try:
        return files_of(file_of(0, name))[0]
    except InputError:
        return None


def _has_digest(path: Path, digests: list[str]) -> bool:
    by_blocks = joined_digest(block_digest(path, start) for start in digested_blocks(_size(path)))
    return by_blocks in digests or sha256(path) in digests
