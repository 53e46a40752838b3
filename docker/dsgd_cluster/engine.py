"""Calls to Docker's command-line tools."""

import os
import shutil
import signal
import subprocess
import sys
from functools import cache


class ClusterError(Exception):
    """Something that the user can put right."""


class FailedCallError(ClusterError):
    """Docker answered, with an error."""


class NoAnswerError(ClusterError):
    """Docker let a deadline pass."""

    def __init__(self, command: str, seconds: float) -> None:
        super().__init__(
            f"Docker has not answered `{command}` in {seconds:g} seconds. "
            "If it is only slow, raise DSGD_DOCKER_SECONDS; if it hangs, it has to be restarted"
        )


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def call(*command: str, patience: float = 1, given: bytes = b"") -> str:
    """A command's output. The engine can hang for good, so it gets `patience` times the usual deadline."""
    seconds = patience * deadline()
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    # A session of its own, since a Ctrl-C that is meant for a job must not fail it.
    with subprocess.Popen(command, start_new_session=True, **pipes) as process:
        try:
            output, errors = (each.decode(errors="replace").strip() for each in process.communicate(given, seconds))
        except subprocess.TimeoutExpired:
            raise NoAnswerError(" ".join(command[:2]), seconds) from None
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)  # with its plugins, such as Compose
    if process.returncode:
        raise FailedCallError(f"{command[0]} failed: {errors or output}")
    return output


def attempt(*command: str, patience: float = 1) -> str | None:
    """A command's output, or None if it failed."""
    try:
        return call(*command, patience=patience)
    except FailedCallError:
        return None


def deadline() -> int:
    text = os.environ.get("DSGD_DOCKER_SECONDS") or "60"
    if not (text.isdecimal() and 1 <= int(text) <= 10_000):
        raise ClusterError(f"DSGD_DOCKER_SECONDS must be a whole number from 1 to 10000, not {text!r}")
    return int(text)


def require_engine() -> None:
    if not shutil.which("docker"):
        raise ClusterError("found no docker command; install Docker Engine")
    call("docker", "version")


@cache
def compose_command() -> tuple[str, ...]:
    if attempt("docker", "compose", "version") is not None:
        return "docker", "compose"
    if shutil.which("docker-compose"):
        return ("docker-compose",)
    raise ClusterError("found neither `docker compose` nor `docker-compose`; install one of them")
