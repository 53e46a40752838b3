"""What a job may see of the host: the files that it names, and its run folder, each at its own path."""

import glob
import os
import re
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from .account import CALLER, RUNNER, Account

_WORKER = re.compile(r"\{worker(?::\d*d?)?\}")
_MODEL = re.compile(r"(.+\.py|[\w.]+):[\w.]+")


class Mount(NamedTuple):
    source: Path
    target: Path
    writable: bool = False


def absolute(name: str | Path) -> Path:
    """Without following links, which the containers do not have."""
    return Path(os.path.normpath(Path.cwd() / os.path.expanduser(name)))  # noqa: PTH111 (Path's can raise)


def inputs(words: Iterable[str], copies: Path) -> list[Mount]:
    """Every word that names files counts, so this needs no list of dsgd's options."""
    shutil.rmtree(copies, ignore_errors=True)
    targets = sorted({path for word in words for path in _named_by(word)})
    return [Mount(_readable(path.resolve(), copies / str(number)), path) for number, path in enumerate(targets)]


@contextmanager
def lent(folder: Path) -> Iterator[Mount]:
    """The run folder, made if need be, which belongs to the containers' user while the job lasts."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    for path in reversed(made):
        path.mkdir()
        _give(path, CALLER)
    owner = Account(folder.stat().st_uid, folder.stat().st_gid)
    try:
        _give(folder, RUNNER)
        yield Mount(folder.resolve(), folder, writable=True)
    finally:
        _give(folder, CALLER if owner == RUNNER else owner)  # a command that was killed did not take it back
        with suppress(OSError):  # a refused job leaves no empty folders
            for path in made:
                path.rmdir()


def _named_by(word: str) -> list[Path]:
    pattern = "[0-9]*".join(map(glob.escape, _WORKER.split(str(absolute(word)))))
    found = glob.glob(pattern) or glob.glob(str(absolute(word)), recursive=True)  # noqa: PTH207 (it is absolute)
    paths = list(map(Path, found))
    if word and os.path.isdir(absolute(word)) and not os.path.exists(absolute(word) / "history.csv"):  # noqa: PTH110, PTH112
        paths += [part for part in absolute(word).iterdir() if not part.name.startswith(("_", "."))]
    if (model := _MODEL.fullmatch(word)) and not word.startswith("example:"):  # with the modules that it may import
        is_file = model[1].endswith(".py")
        paths += (absolute(model[1]).parent if is_file else Path.cwd()).glob("*.py")
        paths += [] if is_file else absolute(model[1].partition(".")[0]).glob("**/*.py")
    return [path for path in paths if path.is_file()]


def _readable(file: Path, copy: Path) -> Path:
    """Root's stand-in cannot read root's private files. It gets a copy, in a folder that only root can enter."""
    if RUNNER == CALLER or file.stat().st_mode & stat.S_IROTH:
        return file
    copy.parent.mkdir(exist_ok=True)
    shutil.copyfile(file, copy)
    copy.chmod(0o444)
    return copy


def _give(folder: Path, account: Account) -> None:
    if os.getuid() == 0:
        for path in (folder.resolve(), *folder.iterdir()):
            os.chown(path, *account, follow_symlinks=False)
