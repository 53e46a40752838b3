"""A rank that exits between runs, which MPI would wait for without end. The ranks that miss it end the job."""

import atexit
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from types import TracebackType
from typing import Any

from . import processes
from .launcher import MPICH, OPEN_MPI, SRUN, Launch, launch_of_this_process, pmi_socket
from .shared_memory import mpi_is_running, remove_own_segments

_POLL_SECONDS = 1.0
_DAEMONS = ("hydra_pmi_proxy", "prterun", "prted", "orterun", "orted", "slurmstepd")
_REMEDY = "Every rank must make the same calls; to train on only some, pass them as comm="


@cache
def report_departure() -> None:
    """From now on, an uncaught exception ends the job, and any other exit is made known to the other ranks."""
    previous = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        previous(kind, error, trace)
        if not launch_of_this_process():
            return
        if mpi_is_running():
            from mpi4py import run

            remove_own_segments()
            run.set_abort_status(error)
        elif (descriptor := pmi_socket()) is not None:  # these launchers ignore an exit status before MPI starts
            time.sleep(0.1)  # for the traceback to be forwarded
            with suppress(OSError):
                os.write(descriptor, b"cmd=abort exitcode=1\n")

    sys.excepthook = hook
    atexit.register(publish_exit)


@contextmanager
def watching_host(launch: Launch) -> Iterator[None]:
    """While MPI starts no message can arrive, but the ranks on this host can be counted."""
    started, expected = threading.Event(), _ranks_on_host(launch)

    def watch() -> None:
        while not started.wait(3 * _POLL_SECONDS):
            if processes.living_children(launch.daemon) < expected and not started.wait(_POLL_SECONDS):
                problem = f"a rank on {os.uname().nodename} has exited without joining rank {launch.rank}"
                print(f"error: {problem}. {_REMEDY}", file=sys.stderr, flush=True)
                os._exit(1)

    if processes.name(launch.daemon) in _DAEMONS:
        threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        started.set()


def watch_next_rank(comm: Any, run: int = 0) -> Callable[[int], str | None]:
    """A function to poll with the number of the call that waits, from 1, in that run or else before any.

    It returns a message once the next rank of `comm` has exited without making that call.
    """
    due = time.monotonic() + _POLL_SECONDS

    def poll(call: int) -> str | None:
        nonlocal due
        if time.monotonic() < due:
            return None
        due = time.monotonic() + _POLL_SECONDS
        if mpi := _mpi_with_name_service():
            ours, world = comm.Get_group(), mpi.COMM_WORLD.Get_group()
            (awaited,) = ours.Translate_ranks([(comm.rank + 1) % comm.size], world)
            ours.Free()
            world.Free()
            with suppress(mpi.Exception):  # no such name
                if int(mpi.Lookup_name(_service(awaited, run))) < call:
                    return f"rank {awaited} has exited, but rank {mpi.COMM_WORLD.rank} waits for it. {_REMEDY}"
        return None

    return poll


def publish_exit(run: int = 0, calls_made: int = 0) -> None:
    """Not as a message, which a receive in the user's own code could take."""
    if mpi := _mpi_with_name_service():
        with suppress(mpi.Exception):
            mpi.Publish_name(_service(mpi.COMM_WORLD.rank, run), str(calls_made))


def _mpi_with_name_service() -> Any:
    """mpi4py's MPI, if the launcher keeps names for it, and if asking for a missing name is not fatal."""
    launch = launch_of_this_process()
    # Not srun: its PMIx keeps no names, and with its PMI2, MPICH reads stray memory for a missing one.
    if not (launch and launch.launcher in (MPICH, OPEN_MPI) and mpi_is_running()):
        return None
    mpi = sys.modules["mpi4py.MPI"]
    for comm in (mpi.COMM_SELF, mpi.COMM_WORLD):
        handler = comm.Get_errhandler()
        returns = handler == mpi.ERRORS_RETURN
        handler.Free()
        if not returns:
            return None
    return mpi


def _service(rank: int, run: int) -> str:
    """The name under which a rank publishes its exit. It includes the job, which a name server can outlive."""
    return f"dsgd-{os.environ.get('PMIX_NAMESPACE', '')}-{run}-{rank}"


def _ranks_on_host(launch: Launch) -> int:
    if launch.launcher == SRUN:
        return len(os.environ.get("SLURM_GTIDS", "").split(","))
    return int(os.environ.get("OMPI_COMM_WORLD_LOCAL_SIZE" if launch.launcher == OPEN_MPI else "MPI_LOCALNRANKS", 1))
