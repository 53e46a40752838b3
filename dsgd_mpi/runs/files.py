"""What all of a run's files share: the format's version, and being written whole or not at all."""

import csv
import errno
import fcntl
import io
import json
import os
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from .. import __version__
from ..errors import InputError, StallError

FORMAT_VERSION = 3
DRAFT = "draft.partial"
DAMAGE = (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile)
_FORMULA = re.compile(r"[=@\t\r]|[-+](?![\d.]+$)")


def stamp() -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, "versions": {"dsgd-mpi": __version__}}


def require_known_format(stamped: dict[str, Any], path: Path) -> None:
    if stamped["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer dsgd-mpi ({stamped['versions']['dsgd-mpi']}); upgrade")


@contextmanager
def replacing(
    path: Path, just_before: Callable[[], object] = lambda: None, draft_name: str = DRAFT
) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once all of it is on the disk."""
    draft = path.with_name(draft_name)
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        just_before()
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    with suppress(OSError):  # some network file systems cannot sync a folder
        os.fsync(folder)
    os.close(folder)


@contextmanager
def writing(folder: Path, advice: Callable[[], str] = str) -> Iterator[None]:
    try:
        yield
    except StallError:  # a checkpoint is written while it arrives
        raise
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror or error}{advice()}") from error


def hold(path: Path, holder: str) -> IO[bytes]:
    """The file, open for appending and locked until it is closed or the process dies."""
    with writing(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("a+b")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in (errno.EAGAIN, errno.EACCES):  # others mean a file system without locks
            file.close()
            raise InputError(f"a live {holder} holds {path.parent}; stop it, or wait for it to end") from None
    return file


def as_csv(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(no_formula, row) for row in rows)
    return text.getvalue()


def no_formula(cell: Any) -> Any:
    """Text that a spreadsheet would take for a formula gets a leading quote."""
    return "'" + cell if isinstance(cell, str) and _FORMULA.match(cell) else cell


def strict_json(value: Any, indent: int | None = None) -> str:
    """JSON has no NaN or infinity, so they become null."""
    with suppress(ValueError):
        return json.dumps(value, indent=indent, allow_nan=False)
    return json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), indent=indent)
