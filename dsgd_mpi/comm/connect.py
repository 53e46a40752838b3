"""Find this process's ranks, and start MPI only if there are several."""

import ctypes
import os
import sys
from functools import cache
from typing import Any

from ..errors import InputError, JoinError
from .communicator import Communicator
from .departures import report_departure, watching_host
from .launcher import OPEN_MPI, TORCHRUN, Launch, is_pool_worker, launch_of_this_process, pmi_socket
from .shared_memory import forbidden_reads_remedy, mpi_is_running

MATCHING_LAUNCHER = (
    "Use the launcher that belongs to that library (--ranks N finds it; with srun, pass --mpi=pmi2 for "
    "MPICH or --mpi=pmix for Open MPI), or uninstall the MPI wheel so that the system's MPI is loaded"
)


def connect(comm: Any = None, with_threads: bool = False) -> Communicator:
    """The ranks of `comm`, or else all that the launcher started. MPI's locks for threads slow a small step by 15%."""
    if comm is None and (launch := launch_of_this_process()):
        comm = _join(launch, with_threads)
    elif comm is None and mpi_is_running() and not is_pool_worker():
        comm = load_mpi().COMM_WORLD
    if comm is None or comm.size == 1:
        return Communicator()
    if remedy := forbidden_reads_remedy():
        raise InputError(remedy)
    from .mpi import MpiCommunicator

    report_departure()
    return MpiCommunicator(comm)


def load_mpi() -> Any:
    """mpi4py's MPI module, loaded but not started."""
    import mpi4py

    theirs = mpi4py.rc.initialize, mpi4py.rc.finalize
    if "mpi4py.MPI" not in sys.modules:
        mpi4py.rc(initialize=False, finalize=True)
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(
            "several ranks need an MPI library, and none could be loaded. Load your cluster's MPI module, "
            "or `pip install mpich`; --workers N simulates N workers without one"
        ) from error
    finally:
        mpi4py.rc.initialize, mpi4py.rc.finalize = theirs
    return MPI


@cache
def _join(launch: Launch, with_threads: bool) -> Any:
    started = f"{launch.launcher} started {'at least ' if launch.hides_size else ''}{launch.size} processes"
    if launch.launcher == TORCHRUN:  # which kills the rest as soon as one exits
        raise JoinError(
            f"{started}, which cannot find each other through MPI, so each would train alone. "
            f"Start the same program with `mpiexec -n {launch.size}` instead, or alone with --ranks {launch.size}"
        )
    mpi = load_mpi()
    library = mpi.get_vendor()[0]
    if not mpi.Is_initialized():
        _start(mpi, library, launch, mpi.THREAD_MULTIPLE if with_threads else mpi.THREAD_SERIALIZED)
    if mpi.COMM_WORLD.size == 1 < launch.size:
        raise (JoinError if launch.hides_size else InputError)(
            f"{started}, but to {library}, which mpi4py loaded, each is rank 0 of 1 and would train alone. "
            f"{MATCHING_LAUNCHER}"
        )
    return mpi.COMM_WORLD


def _start(mpi: Any, library: str, launch: Launch, thread_level: int) -> None:
    from .mpi import address_of

    # In these two cases MPICH would abort without saying why.
    if launch.launcher == OPEN_MPI and library != "Open MPI":
        raise InputError(f"Open MPI's launcher started this job, but mpi4py loaded {library}. {MATCHING_LAUNCHER}")
    if library != "Open MPI" and "PMI_FD" in os.environ and pmi_socket() is None:
        raise InputError(
            f"{launch.launcher} started this process through a program that closed its line to the launcher (PMI_FD), "
            "so it cannot join the other ranks. Let the launcher start it directly, or through a shell script"
        )
    # Not mpi4py's Init_thread, which holds the GIL and so would stop the watch.
    arguments = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int, ctypes.POINTER(ctypes.c_int)
    init_thread = ctypes.CFUNCTYPE(ctypes.c_int, *arguments)(address_of("MPI_Init_thread"))
    with watching_host(launch):
        if code := init_thread(None, None, thread_level, ctypes.c_int()):
            raise InputError(f"{library} failed to start, with error {code}. {MATCHING_LAUNCHER}")
    for comm in (mpi.COMM_SELF, mpi.COMM_WORLD):
        comm.Set_errhandler(mpi.ERRORS_RETURN)  # as mpi4py does
