"""How much memory a job may use, so that one that cannot fit is refused before the kernel kills it."""

import math
import os
import re
import resource
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from .errors import InputError

_OWN_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def require_memory(size: float, purpose: str, remedy: str, processes: int = 1) -> None:
    """Refuse `size` bytes that cannot fit, where that many `processes` of this host share them."""
    limits = [*_host_limits(), *((processes * room, source) for room, source in _process_limits())]
    room, source = min(limits)
    if size > room:
        raise InputError(f"{purpose} would take {size / 1e9:,.1f} GB, and {source} {room / 1e9:,.1f} GB; try {remedy}")


def free_memory(processes: int = 1) -> float:
    """What each of that many processes of this host can still take, if they are all of this one's size."""
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    available = re.search(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())
    rooms = [limit / processes - resident for limit, _ in _host_limits()]
    rooms += [1024 * int(available[1]) / processes] if available else []
    # These limits also count memory that has yet to be touched.
    return max(0, min(*rooms, left_under_ulimit() / 2))


def left_under_ulimit() -> float:
    return min((room for room, _ in _process_limits()), default=math.inf)


@cache
def _host_limits() -> list[tuple[int, str]]:
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return [(physical, "this machine has"), *((limit, "this job or container may use") for limit in _cgroup_limits())]


def _cgroup_limits() -> Iterator[int]:
    """As Slurm and Docker set them. Those of the groups above hold too, and a container sees its own as the root."""
    memberships = _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []
    for _, controllers, group in (line.split(":", 2) for line in memberships):
        if not controllers:
            root, name = _CGROUP_ROOT, "memory.max"
        elif "memory" in controllers.split(","):
            root, name = _CGROUP_ROOT / "memory", "memory.limit_in_bytes"  # version 1
        else:
            continue
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            with suppress(OSError, ValueError):  # no such file, or "max"
                yield int((root / folder / name).read_text())


def _process_limits() -> Iterator[tuple[int, str]]:
    """What is left under each limit, given the field of /proc/self/statm that counts against it."""
    for limit, field, flag in (resource.RLIMIT_AS, 0, "-v"), (resource.RLIMIT_DATA, 5, "-d"):
        if (most := resource.getrlimit(limit)[0]) != resource.RLIM_INFINITY:
            used = int(Path("/proc/self/statm").read_text().split()[field]) * resource.getpagesize()
            yield max(0, most - used), f"ulimit {flag} leaves"
