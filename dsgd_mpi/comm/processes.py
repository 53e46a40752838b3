"""Other processes on this host, as /proc shows them. One that is gone or hidden has nothing to show."""

import os
from collections.abc import Iterator
from pathlib import Path


def ancestors() -> Iterator[int]:
    """From the parent upwards."""
    pid = os.getppid()
    while pid:
        yield pid
        pid = _living_parent(pid)


def living_children(parent: int) -> int:
    return sum(_living_parent(int(folder.name)) == parent for folder in Path("/proc").glob("[0-9]*"))


def name(pid: int) -> str:
    return _read(pid, "comm").strip()


def arguments(pid: int) -> list[str]:
    return _read(pid, "cmdline").rstrip("\0").split("\0")


def initial_environment(pid: int) -> dict[str, str]:
    return dict(entry.partition("=")[::2] for entry in _read(pid, "environ").split("\0"))


def mapped_files(pid: int) -> set[str]:
    return {line.split(maxsplit=5)[-1] for line in _read(pid, "maps").splitlines()}


def reads_a_terminal(pid: int) -> bool:
    return os.path.realpath(f"/proc/{pid}/fd/0").startswith("/dev/pts/")


def _living_parent(pid: int) -> int:
    """0 for a process that has exited, even if nobody has collected its status yet."""
    fields = _read(pid, "stat").rpartition(")")[2].split()
    return int(fields[1]) if fields and fields[0] != "Z" else 0


def _read(pid: int, file: str) -> str:
    try:
        return os.fsdecode(Path(f"/proc/{pid}/{file}").read_bytes())
    except OSError:
        return ""
