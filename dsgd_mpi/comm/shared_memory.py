"""The memory through which a host's ranks talk: reads that a container forbids, and files that outlive a job."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from .processes import mapped_files

_CROSS_MEMORY = "MPIR_CVAR_CH4_CMA_ENABLE"
_SEGMENT = re.compile(r"/dev/shm/(mpich_shm_|sm_segment\.|vader_segment\.|ucx_shm_posix_)[\w.-]+")
_LIST_VARIABLE = "DSGD_SEGMENT_LIST"


def avoid_forbidden_reads() -> None:
    """Docker may forbid reading another process's memory. MPICH tries anyway, and then delivers garbage."""
    if not mpi_is_running() and _reads_are_forbidden():
        os.environ.setdefault(_CROSS_MEMORY, "0")


def forbidden_reads_remedy() -> str | None:
    """If MPICH was started too early for `avoid_forbidden_reads`."""
    if int(os.environ.get("MPI_LOCALNRANKS", 1)) == 1 or _CROSS_MEMORY in os.environ or not _reads_are_forbidden():
        return None
    return (
        "this container forbids process_vm_readv, so MPICH would corrupt messages. "
        f"Import dsgd_mpi before mpi4py, or set {_CROSS_MEMORY}=0"
    )


def remove_own_segments() -> None:
    """An aborted job would leave them behind, and twenty such jobs fill a container's /dev/shm."""
    _remove(mapped_files(os.getpid()))


@contextmanager
def removing_segments_of_job() -> Iterator[dict[str, str]]:
    """For a job's parent, as killed ranks remove nothing. Gives the variables under which they list their segments."""
    import tempfile

    with tempfile.NamedTemporaryFile("r", prefix="dsgd-") as listed:
        try:
            yield {_LIST_VARIABLE: listed.name}
        finally:
            _remove(listed.read().splitlines())


def list_segments_for_parent() -> None:
    if path := os.environ.get(_LIST_VARIABLE):
        with suppress(OSError), os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND), "w") as listed:  # on this host
            listed.write("".join(f"{file}\n" for file in mapped_files(os.getpid()) if _SEGMENT.fullmatch(file)))


def _remove(files: Iterable[str]) -> None:
    for segment in filter(_SEGMENT.fullmatch, files):
        with suppress(OSError):
            Path(segment).unlink()


def mpi_is_running() -> bool:
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi is not None and mpi.Is_initialized() and not mpi.Is_finalized()


@cache
def _reads_are_forbidden() -> bool:
    import ctypes

    read, nothing = getattr(ctypes.CDLL(None), "process_vm_readv", None), ctypes.c_ulong(0)
    return read is not None and read(os.getpid(), None, nothing, None, nothing, nothing) != 0
