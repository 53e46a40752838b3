"""The abort policy: when a rank fails alone, the others would wait for it for ever."""

import os
import signal
import subprocess
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from mpi4py import MPI

from ..errors import InputError, StallError
from .communicator import Tag
from .shared_memory import remove_own_segments

_LISTEN_SECONDS = 0.5
# The descriptor of a process's folder in /proc stays with that process, even if its id is given to another.
_KILL_IF_STILL_THERE = """
import os, signal, time
for _ in range(50):
    time.sleep(0.1)
    os.stat("stat", dir_fd={folder})
os.kill({pid}, signal.SIGKILL)
"""


def end_job(comm: MPI.Intracomm, error: BaseException) -> NoReturn:
    """Print the error and abort, whatever else fails on the way. Of ranks that fail together, the lowest prints."""
    status, message = 1, f"error: rank {comm.rank} failed: {type(error).__name__}\n"
    try:
        status, message = _status_and_message(comm, error)
        _defer_to_lower_ranks(comm)
        if isinstance(error, StallError):
            _kill_launcher_if_stuck()
    finally:
        abort(status, message)


def abort(status: int, message: str) -> NoReturn:
    try:
        with suppress(OSError):
            print(message, end="", file=sys.stderr, flush=True)
        time.sleep(0.1)  # a launcher drops the output that it has not forwarded when the abort comes
        remove_own_segments()
        signal.alarm(5)  # in case the abort itself waits for a host that is gone
        MPI.COMM_WORLD.Abort(status)
    finally:
        os._exit(status)  # MPICH's Abort can return


def _defer_to_lower_ranks(comm: MPI.Intracomm) -> None:
    notices = [comm.Isend(b"", rank, Tag.FAILURE) for rank in range(comm.rank + 1, comm.size)]
    outranked, deadline = False, time.monotonic() + _LISTEN_SECONDS
    while time.monotonic() < deadline:
        MPI.Request.Testall(notices)
        outranked = outranked or comm.Iprobe(MPI.ANY_SOURCE, Tag.FAILURE)
        time.sleep(0.01)
    if outranked:
        time.sleep(20 * _LISTEN_SECONDS)  # the other rank's abort ends this one long before


def _status_and_message(comm: MPI.Intracomm, error: BaseException) -> tuple[int, str]:
    if isinstance(error, KeyboardInterrupt):
        return 130, "interrupted\n"
    if isinstance(error, InputError):
        return 2, f"error: {error}\n"
    if isinstance(error, StallError):
        return os.EX_TEMPFAIL, f"error: {error}\n"
    where = f"rank {comm.rank} of {comm.size} on {MPI.Get_processor_name()}"
    return 1, f"error: {where} failed\n{''.join(traceback.format_exception(error))}"


def _kill_launcher_if_stuck() -> None:
    """After an abort, Open MPI's mpiexec waits for a host that is cut off. Give it five seconds, and then kill it."""
    launcher = Path(f"/proc/{os.getppid()}")
    if (launcher / "exe").resolve().name in ("prterun", "orterun"):
        folder = os.open(launcher, os.O_RDONLY)
        script = _KILL_IF_STILL_THERE.format(folder=folder, pid=launcher.name)
        silent: dict[str, Any] = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        subprocess.Popen([sys.executable, "-Sc", script], pass_fds=[folder], start_new_session=True, **silent)
