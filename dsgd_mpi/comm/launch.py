"""Start an MPI job, with the launcher that belongs to the library that mpi4py loads."""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from .. import signals
from ..errors import InputError
from .connect import load_mpi
from .shared_memory import removing_segments_of_job

# What a launcher tells its own ranks would make a new job's processes try to join the old one.
_INHERITED = ("PMI_", "PMIX_", "OMPI_", "PRTE_", "ORTE_", "OPAL_", "HYDRA_", "HYDI_", "MPI_LOCAL")
_INSIDE_A_JOB = ("PMI_RANK", "PMI_ID", "PMIX_RANK")
# It outlives this process and every stopping signal, because the ranks still print while they save.
_RELAY = "trap '' HUP INT TERM USR1; command -p cat >&2; command -p cat >/dev/null"


def launch(ranks: int, arguments: list[str], variables: dict[str, str]) -> int:
    """Run this Python with `arguments` on each of `ranks` ranks, and return the job's exit status.

    A stopping signal goes to the job first, and takes effect here once that has ended.
    """
    command = [*launcher_command(), "-n", str(ranks), sys.executable, *arguments]

    def forward(arrived: list[int]) -> None:
        if arrived.count(signal.SIGINT) > 1:
            job.kill()
        else:  # these leave the ranks time to save, and end those that are still starting without a traceback
            job.send_signal(signal.SIGUSR1 if _is_open_mpi() else signal.SIGTERM)

    with ExitStack() as stack:
        environment = _environment() | variables | stack.enter_context(removing_segments_of_job())
        errors = stack.enter_context(_relay_to_standard_error())
        # Its own process group, so that Ctrl-C reaches the launcher only from here.
        job = subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stderr=errors, preexec_fn=_follow_parent
        )
        stack.enter_context(job)
        arrived = stack.enter_context(signals.catching(forward))
        try:
            status = job.wait()
        finally:
            job.terminate()
    if arrived:
        signal.raise_signal(arrived[0])
    return status


def launcher_command() -> list[str]:
    open_mpi = _is_open_mpi()
    # Debian installs both MPIs side by side, and plain `mpiexec` may be the other one.
    names = ["mpiexec.openmpi" if open_mpi else "mpiexec.hydra", "mpiexec"]
    beside_library = [folder / "bin" for folder in library_path().parents]
    for folders in [*beside_library, os.environ.get("PATH")]:
        for name in names:
            if launcher := shutil.which(name, path=folders):
                # Unbound, because two jobs on one machine would otherwise be pinned to the same cores.
                flags = ["--oversubscribe", "--allow-run-as-root", "--bind-to", "none"]
                return [launcher, *flags] if open_mpi else [launcher]
    raise InputError(f"found no mpiexec for {library_path()}; start the job with your launcher, without --ranks")


def _environment() -> dict[str, str]:
    environment = dict(os.environ)
    if any(name in environment for name in _INSIDE_A_JOB):
        environment = {name: value for name, value in environment.items() if not name.startswith(_INHERITED)}
    environment.pop("TORCHELASTIC_RUN_ID", None)
    if "SLURM_STEP_ID" in environment:  # mpiexec calls srun, which would wait for the cores that this step holds
        environment.setdefault("SLURM_OVERLAP", "1")
    return environment


@contextmanager
def _relay_to_standard_error() -> Iterator[IO[bytes]]:
    """A pipe that stays open when standard error's reader goes, at which a launcher would end its job."""
    relay = subprocess.Popen(_RELAY, shell=True, stdin=subprocess.PIPE, start_new_session=True)
    assert relay.stdin
    try:
        with relay.stdin as pipe:
            yield pipe
    finally:
        with suppress(subprocess.TimeoutExpired):  # a daemon on a host that is cut off can keep the pipe open
            relay.wait(2)


def _is_open_mpi() -> bool:
    return bool(load_mpi().get_vendor()[0] == "Open MPI")


def library_path() -> Path:
    from .mpi import address_of

    info = (ctypes.c_char_p * 4)()  # Dl_info, whose first field is the file name
    ctypes.CDLL(None).dladdr(ctypes.c_void_p(address_of("MPI_Init")), info)
    return Path(os.fsdecode(info[0] or b"")).resolve()


def _follow_parent() -> None:
    """Leave the terminal's process group, and on Linux end when the parent does, however it dies."""
    os.setsid()
    if sys.platform == "linux":
        set_parent_death_signal = 1
        ctypes.CDLL(None).prctl(set_parent_death_signal, signal.SIGTERM)
