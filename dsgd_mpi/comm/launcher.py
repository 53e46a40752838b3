"""Which launcher started this process, and what it tells of the job, read without starting MPI.

Variables are inherited, so they also reach processes that are no ranks: a rank's children, what is typed into
`srun --pty bash`, and a batch job that was submitted from there. The process's ancestors tell those apart.
"""

import os
import stat
import sys
from contextlib import suppress
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from . import processes

MPICH, OPEN_MPI, SRUN, TORCHRUN = "MPICH's mpiexec", "Open MPI's mpiexec", "srun", "torchrun"
UNKNOWN = "an unknown launcher"

STAND_IN_VARIABLE = "DSGD_STANDS_IN_FOR"
"""Holds the id of a rank that has loaded MPI, but leaves it to this child of its own to join the job."""


class Variables(NamedTuple):
    """The names that one launcher uses. It is present if it has set `marker`."""

    launcher: str
    marker: str
    rank: str
    size: str = ""
    size_on_host: str = ""


# The innermost first: torchrun is started by srun, and so are the proxies of an mpiexec in a batch job.
_LAUNCHERS = [
    Variables(TORCHRUN, "TORCHELASTIC_RUN_ID", "RANK", "WORLD_SIZE"),
    Variables(MPICH, "PMI_ID", "PMI_ID", size_on_host="MPI_LOCALNRANKS"),  # with -pmi-port
    Variables(MPICH, "MPI_LOCALNRANKS", "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"),
    Variables(OPEN_MPI, "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    Variables("MVAPICH's mpirun_rsh", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    Variables("Cray's PALS", "PALS_RANKID", "PALS_RANKID", "PMI_SIZE", "PALS_LOCAL_SIZE"),
    Variables(UNKNOWN, "PMI_SIZE", "PMI_RANK", "PMI_SIZE"),
    Variables(SRUN, "SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    Variables(UNKNOWN, "PMI_RANK", "PMI_RANK"),
    Variables("a PMIx launcher", "PMIX_RANK", "PMIX_RANK"),
    Variables("a launcher for torch.distributed", "WORLD_SIZE", "RANK", "WORLD_SIZE"),
]


class Launch(NamedTuple):
    launcher: str
    rank: int
    size: int
    """If the launcher hides it, the least that it can be."""
    hides_size: bool
    daemon: int
    """The launcher's process on this host."""


def launch_of_this_process() -> Launch | None:
    """None for a process that is certainly alone."""
    if is_pool_worker():
        return None
    for names in _LAUNCHERS:
        if names.marker not in os.environ:
            continue
        values = tuple((name, os.environ[name]) for name in names[1:] if name in os.environ)
        daemon = _daemon_that_set(values, os.getpid())
        if daemon is None:
            continue
        launch = _read(names, daemon)
        if launch.hides_size or launch.size > 1:
            return launch
        if launch.launcher != TORCHRUN:  # which passes the variables of its own launcher on
            return None
    return None


def launched_as() -> tuple[int, int]:
    """This process's rank, and the number of processes that its launcher is known to have started."""
    launch = launch_of_this_process()
    return (launch.rank, launch.size) if launch else (0, 1)


def is_first_process() -> bool:
    return launched_as()[0] == 0


def is_pool_worker() -> bool:
    """Of multiprocessing, concurrent.futures or joblib. The rank, if any, is the process that made the pool."""
    multiprocessing = sys.modules.get("multiprocessing")
    return multiprocessing is not None and multiprocessing.parent_process() is not None


def pmi_socket() -> int | None:
    """The descriptor through which MPICH's mpiexec and srun --mpi=pmi2 talk to a rank, if it is still open."""
    with suppress(KeyError, OSError):
        descriptor = int(os.environ["PMI_FD"])
        if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
            return descriptor
    return None


def _read(names: Variables, daemon: int) -> Launch:
    def number(name: str) -> int:
        text = os.environ.get(name, "")
        return int(text) if text.isdecimal() else 0

    launcher, rank, size = names.launcher, number(names.rank), number(names.size)
    if launcher == UNKNOWN and "SLURM_STEP_NUM_TASKS" in os.environ:
        launcher = SRUN
    return Launch(launcher, rank, size or max(rank + 1, number(names.size_on_host)), not size, daemon)


@cache
def _daemon_that_set(values: tuple[tuple[str, str], ...], pid: int) -> int | None:
    """The ancestor that set the variables for this process, or None if they were meant for another."""

    def inherits(ancestor: int) -> bool:
        # A job that a rank starts can give a rank of its own the very same values.
        is_proxy = processes.name(ancestor) == "hydra_pmi_proxy" and any(name.startswith("PMI") for name, _ in values)
        return not is_proxy and set(values) <= processes.initial_environment(ancestor).items()

    ancestors = [*processes.ancestors(), 0]
    wrappers = list(takewhile(inherits, ancestors))
    daemon = ancestors[len(wrappers)]
    if any(map(_is_a_rank, wrappers)) or processes.arguments(daemon)[0].endswith(".batch]"):
        return None
    if "SLURM_PTY_PORT" in os.environ and any(map(_is_interactive, [pid, *wrappers])):
        return None  # the step's other tasks had no terminal, and ended at once
    return daemon


def _is_a_rank(pid: int) -> bool:
    has_loaded_mpi = any("/mpi4py/MPI." in file for file in processes.mapped_files(pid))
    return has_loaded_mpi and os.environ.get(STAND_IN_VARIABLE) != str(pid)


def _is_interactive(pid: int) -> bool:
    """As a shell or Python is, on a terminal and with no script to run."""
    return processes.reads_a_terminal(pid) and all(word.startswith("-") for word in processes.arguments(pid)[1:])
