"""A trial job, whose ranks describe themselves and measure their links.

It runs in a child process, because MPI hangs or aborts when it cannot start, and someone must be left to say so.
"""

import hashlib
import json
import math
import os
import platform
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, cast

from .. import __version__
from ..comm.connect import connect
from ..comm.launch import launch
from ..comm.launcher import STAND_IN_VARIABLE, launched_as
from ..comm.probe import Link, measure_links
from ..comm.shared_memory import remove_own_segments
from ..errors import InputError, StallError
from .installation import library_version

if TYPE_CHECKING:
    from ..comm.mpi import MpiCommunicator

_SECONDS_A_RANK = 5  # to measure its links, if they are slow
_PREFIX = "dsgd-doctor:"
_PACKAGES = ("numpy", "scipy", "numba", "llvmlite", "networkx", "pyarrow", "mpi4py")


class Rank(TypedDict):
    host: str
    cores: list[int]  # those that it may run on
    host_cores: int
    versions: dict[str, str]


@dataclass
class Trial:
    """How far a job came. Under a launcher, only the first process learns the ranks and links."""

    status: int | None = None  # None if it ran out of time
    refusal: str | None = None
    stall: str | None = None
    started: bool = False
    ranks: list[Rank] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)


def run_trial(ranks: int | None, seconds: float) -> Trial:
    """Start a job of `ranks`, or with None let the child take this process's place in its launcher's job."""
    command = [sys.executable, "-P", "-m", __name__, str(seconds), *([str(ranks)] if ranks else [])]
    with tempfile.NamedTemporaryFile(prefix="dsgd-") as output:
        environment = os.environ | {STAND_IN_VARIABLE: str(os.getpid())}
        # MPICH's launcher talks to its ranks through an inherited file descriptor.
        job = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=output, close_fds=False)
        try:
            status = _wait(job, seconds)
            if status is None and _read(output.name)[0].get("started"):  # from here on the ranks watch each other
                status = _wait(job, 2 * seconds + _SECONDS_A_RANK * (ranks or launched_as()[1]))
        finally:
            job.kill()
            job.wait()
        facts, other_output = _read(output.name)
    sys.stderr.write(other_output)
    return Trial(status, **facts)


def _wait(job: "subprocess.Popen[bytes]", seconds: float) -> int | None:
    with suppress(subprocess.TimeoutExpired):
        return job.wait(seconds)
    return None


def _read(path: str) -> tuple[dict[str, Any], str]:
    """What the ranks have reported, and whatever MPI printed around it."""
    facts, other_output = {}, ""
    for line in filter(None, Path(path).read_text(errors="replace").splitlines()):
        if line.startswith(_PREFIX):
            with suppress(ValueError):  # cut short
                facts.update(json.loads(line.removeprefix(_PREFIX)))
        else:
            other_output += line + "\n"
    return facts, other_output


def _describe_this_rank() -> Rank:
    from llvmlite import binding as llvm

    # What numba compiles for. Virtual machines of one name can differ in the instructions that they allow.
    features = hashlib.sha256(llvm.get_host_cpu_features().flatten().encode()).hexdigest()[:6]
    versions = {
        "dsgd-mpi": __version__,
        "MPI": " ".join(library_version()),
        "CPU": f"{platform.machine()} {llvm.get_host_cpu_name()} (features {features})",
        "Python": platform.python_version(),
    }
    versions |= {name: version(name) for name in _PACKAGES}
    cores = sorted(os.sched_getaffinity(0))
    return Rank(host=platform.node(), cores=cores, host_cores=os.cpu_count() or len(cores), versions=versions)


def _run_rank(seconds: float) -> None:
    signal.alarm(math.ceil(seconds) + 1)  # by then the parent has given up, but a launcher can fail to pass that on
    own = _describe_this_rank()
    comm = cast("MpiCommunicator", connect())
    with comm.running(), comm.watched(seconds):
        signal.alarm(0)
        _report(started=True)
        try:
            ranks = comm.allgather(own)
            links = measure_links(comm, [rank["host"] for rank in ranks])
        except StallError as error:
            _report(stall=str(error))
            remove_own_segments()
            os._exit(os.EX_TEMPFAIL)  # an abort would also end the parent, which has yet to report
    if comm.is_root:
        _report(ranks=ranks, links=links)


def _report(**facts: Any) -> None:
    """On standard output, which launchers bring back from any host."""
    sys.stdout.write(f"\n{_PREFIX}{json.dumps(facts)}\n")
    sys.stdout.flush()


if __name__ == "__main__":
    seconds, *ranks_to_start = sys.argv[1:]
    try:
        if ranks_to_start:
            sys.exit(launch(int(ranks_to_start[0]), ["-P", "-m", __spec__.name, seconds], {}))
        _run_rank(float(seconds))
    except InputError as error:
        _report(refusal=str(error))
