"""What each rank of a trial job runs: it describes itself, and takes part in measuring the links."""

import hashlib
import json
import math
import os
import platform
import signal
import sys
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, TypedDict, cast

from .. import __version__
from ..comm.connect import connect
from ..comm.launch import launch
from ..comm.probe import measure_links
from ..comm.shared_memory import remove_own_segments
from ..errors import InputError, StallError
from .installation import library_version

if TYPE_CHECKING:
    from ..comm.mpi import MpiCommunicator

MARK = "dsgd-doctor:"
_PACKAGES = ("numpy", "scipy", "numba", "llvmlite", "networkx", "pyarrow", "mpi4py")


class Rank(TypedDict):
    host: str
    cores: list[int]  # those that it may run on
    host_cores: int
    versions: dict[str, str]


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


def _survey(seconds: float) -> None:
    signal.alarm(math.ceil(seconds) + 1)  # by then the parent has given up, but a launcher can fail to pass that on
    own = _describe_this_rank()
    comm = cast("MpiCommunicator", connect())
    with comm.running(), comm.watched(seconds):
        signal.alarm(0)
        _tell(started=True)
        try:
            ranks = comm.allgather(own)
            links = measure_links(comm, [rank["host"] for rank in ranks])
        except StallError as error:
            _tell(stall=str(error))
            remove_own_segments()
            os._exit(os.EX_TEMPFAIL)  # an abort would also end the parent, which has yet to report
    if comm.is_root:
        _tell(ranks=ranks, links=links)


def _tell(**news: Any) -> None:
    """On standard output, which launchers bring back from any host."""
    sys.stdout.write(f"\n{MARK}{json.dumps(news)}\n")
    sys.stdout.flush()


if __name__ == "__main__":
    seconds, *ranks_to_start = sys.argv[1:]
    try:
        if ranks_to_start:
            sys.exit(launch(int(ranks_to_start[0]), ["-P", "-m", __spec__.name, seconds], {}))
        _survey(float(seconds))
    except InputError as error:
        _tell(refusal=str(error))
