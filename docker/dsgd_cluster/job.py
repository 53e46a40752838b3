"""Run dsgd with one rank on each node, pass on a request to stop, and never wait for a node that is lost."""

import math
import shlex
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from .engine import NoAnswerError, attempt, deadline, note
from .nodes import Cluster

LOST = 75
"""The status with which dsgd itself gives up on a silent rank."""

ORDERLY = range(6)
"""The statuses with which dsgd ends when every rank can still be reached."""

_LAUNCH = "/opt/dsgd/node/launch"
_GRACE_SECONDS = 10  # for dsgd to notice a fault first, and say more about it


def run(cluster: Cluster, arguments: list[str]) -> int:
    columns = shutil.get_terminal_size().columns if sys.stderr.isatty() else 0
    # One quoted word, because mpiexec takes a lone colon among its arguments for the start of another program.
    rank = shlex.join(["exec", "env", f"HOME={Path.home()}", f"DSGD_TERMINAL_COLUMNS={columns}", "dsgd", *arguments])
    launch = ["docker", "exec", "--interactive", cluster.hosts[0], _LAUNCH, ",".join(cluster.hosts)]
    status = LOST
    # A job may take any time. The deadline is on its start, and on the calls that watch it.
    with subprocess.Popen([*launch, rank], stdin=subprocess.PIPE, start_new_session=True) as job:
        try:
            status = _follow(job, cluster)
        except NoAnswerError as error:
            note(f"error: {error}")
        finally:
            job.kill()
            with suppress(NoAnswerError):
                if status not in ORDERLY or cluster.faults():
                    cluster.end_ranks()
    return status


def _follow(job: subprocess.Popen[bytes], cluster: Cluster) -> int:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1):
        if (number, signal.getsignal(number)) != (signal.SIGHUP, signal.SIG_IGN):  # as under nohup
            signal.signal(number, lambda *_: job.stdin.close())  # see docker/node/launch

    last_whole = time.monotonic()
    start_by = last_whole + deadline()
    while job.returncode is None and time.monotonic() < last_whole + _GRACE_SECONDS:
        with suppress(subprocess.TimeoutExpired):
            job.wait(1)
        if not (faults := cluster.faults()):
            last_whole = time.monotonic()
            if last_whole > start_by:
                _require_started(job, cluster)
                start_by = math.inf
        if job.stdin.closed:  # one more Ctrl-C, and the job is killed
            signal.signal(signal.SIGINT, signal.default_int_handler)
    if not faults and job.returncode not in ORDERLY:
        time.sleep(2)  # mpiexec may learn of a container's death before Docker does
        faults = cluster.faults()
    if faults and job.returncode != 0:
        note(f"error: {', and '.join(faults)}")
        return LOST
    return job.returncode


def _require_started(job: subprocess.Popen[bytes], cluster: Cluster) -> None:
    """The engine can hang in `docker exec` alone, and answer every other call."""
    processes = attempt("docker", "top", cluster.hosts[0])
    if processes is None or _LAUNCH in processes or "mpiexec" in processes:
        return
    try:
        job.wait(2)  # it may just have ended
    except subprocess.TimeoutExpired:
        raise NoAnswerError("docker exec", deadline()) from None
