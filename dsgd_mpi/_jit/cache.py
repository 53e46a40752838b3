"""The disk cache of machine code.

numba's own cache notices a change only in the file that defines a kernel, not in the files that the kernel
inlines, and it cannot survive a damaged index or two writers at once. Here the folder is named after all the
compiled source, and each specialisation is one file with a checksum. Whatever cannot be read is compiled again.
"""

import fcntl
import hashlib
import os
import pickle
import stat
import sys
import tempfile
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import binding as llvm
from numba.core import serialize, types
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult

COMPILED_SOURCES = (
    "_jit/*.py",
    "comm/*.py",
    "gossip/*.py",
    "methods/*.py",
    "models/*.py",
    "**/kernels.py",
    "training/reductions.py",
)
_PACKAGE = Path(__file__).parents[1]
_CHECKSUM_BYTES = 32
_warm: set[Hashable] = set()


@cache
def cache_folder() -> Path | None:
    """A folder outside the installation that only this user can write to, or None if there is none."""
    sources = sorted(path for pattern in COMPILED_SOURCES for path in _PACKAGE.glob(pattern))
    version = _digest(_PACKAGE, sys.version, numba.__version__, *(path.read_bytes() for path in sources))
    preferred = numba.config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    homes = [
        Path(os.path.expanduser(preferred), "dsgd-mpi"),  # noqa: PTH111 (Path's raises without a home)
        Path(tempfile.gettempdir(), f"dsgd-mpi-{os.getuid()}"),
    ]
    for home in homes:
        with suppress(OSError):
            if _make_private(home) and _make_private(home / version):
                return home / version
    return None


def _make_private(folder: Path) -> bool:
    """What is cached gets executed, so a folder that someone else could have filled will not do."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.lstat()
    others_can_write = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return status.st_uid == os.getuid() and not others_can_write and os.access(folder, os.W_OK)


class KernelCache(NullCache):  # type: ignore[misc]
    """Takes the place of one kernel's cache in numba."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        if path := self._path(signature, context):
            with suppress(OSError):
                content = path.read_bytes()
                checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
                if checksum == hashlib.sha256(code).digest():
                    return CompileResult._rebuild(context, *pickle.loads(code))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if path := self._path(signature, compiled.target_context):
            code = serialize.dumps(compiled._reduce())
            with suppress(OSError), tempfile.TemporaryDirectory(dir=path.parent) as drafts:  # the disk may be full
                draft = Path(drafts, path.name)
                draft.touch(0o600)
                draft.write_bytes(hashlib.sha256(code).digest() + code)
                draft.replace(path)

    def _path(self, signature: Any, context: Any) -> Path | None:
        """None if code from outside the package is involved, which the folder's name does not cover."""
        names = [self._name, *_tuple_classes(signature)]
        if not (folder := cache_folder()) or not all(name.startswith(f"{_PACKAGE.name}.") for name in names):
            return None
        return folder / f"{_digest(names, str(signature), context.codegen().magic_tuple())}.code"


def _tuple_classes(signature: Any) -> Iterator[str]:
    for kind in signature:
        if isinstance(kind, types.BaseNamedTuple):
            yield f"{kind.instance_class.__module__}.{kind.instance_class.__qualname__}"
        if isinstance(kind, types.BaseTuple):
            yield from _tuple_classes(kind)


def warm_up(kind: Hashable, call_kernels: Callable[[], object], on_compile: Callable[[], None]) -> None:
    """Make the first calls of the kernels for one `kind` of run, unless this process already has.

    If that kind was never compiled, one process at a time goes through: the first compiles,
    and the others sleep and then load what it wrote.
    """
    if kind in _warm:
        return
    name = _digest(kind, llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())
    folder = cache_folder()
    done = folder / name if folder else None
    if done and done.exists():
        call_kernels()
    else:
        on_compile()
        with _turn_to_compile(done):
            call_kernels()
    _warm.add(kind)


@contextmanager
def _turn_to_compile(done: Path | None) -> Iterator[None]:
    with ExitStack() as turn:
        if done:
            with suppress(OSError):  # a full disk, or Lustre mounted without locks
                fcntl.flock(turn.enter_context(done.with_suffix(".lock").open("w")), fcntl.LOCK_EX)
            if done.exists():
                turn.close()  # another process has just compiled it, and loading needs no turns
        yield
        if done:
            with suppress(OSError):
                done.touch()


def kind_of(value: object) -> Hashable:
    """What the machine code for an argument depends on."""
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.ndim, value.flags.c_contiguous, value.flags.writeable
    return (type(value).__name__, *map(kind_of, value)) if isinstance(value, tuple) else type(value).__name__


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
