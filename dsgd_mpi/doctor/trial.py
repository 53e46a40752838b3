"""Run the survey in a child process. MPI hangs or aborts when it cannot start, and someone must be left to say so."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..comm.launcher import STAND_IN_VARIABLE, launched_as
from ..comm.probe import Link
from .survey import MARK, Rank

_SECONDS_A_RANK = 5  # to measure its links, if they are slow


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
    command = [sys.executable, "-P", "-m", f"{__package__}.survey", str(seconds), *([str(ranks)] if ranks else [])]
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
        news, chatter = _read(output.name)
    sys.stderr.write(chatter)
    return Trial(status, **news)


def _wait(job: "subprocess.Popen[bytes]", seconds: float) -> int | None:
    with suppress(subprocess.TimeoutExpired):
        return job.wait(seconds)
    return None


def _read(path: str) -> tuple[dict[str, Any], str]:
    """What the ranks have told, and whatever MPI printed around it."""
    news, chatter = {}, ""
    for line in filter(None, Path(path).read_text(errors="replace").splitlines()):
        if line.startswith(MARK):
            with suppress(ValueError):  # cut short
                news.update(json.loads(line.removeprefix(MARK)))
        else:
            chatter += line + "\n"
    return news, chatter
