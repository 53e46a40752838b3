"""A cluster's containers. Docker cannot add a mount to a container that runs, so each job gets fresh ones."""

import fcntl
import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from .account import RUNNER
from .engine import ClusterError, attempt, call, compose_command
from .files import Mount
from .image import IMAGE, ROOT, ensure_image

NAME = os.environ.get("DSGD_CLUSTER") or "dsgd"
STATE = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "dsgd-mpi", NAME).absolute()

_SETTINGS, _PROJECT, _ACCOUNTS = STATE / "settings.json", STATE / "compose.json", STATE / "passwd"
_CACHE, _LABEL = f"dsgd-mpi-cache-{RUNNER.uid}", f"dsgd.cluster={NAME}"


@dataclass(frozen=True)
class Cluster:
    size: int
    base: str
    bits_per_second: int | None

    @classmethod
    def load(cls) -> "Cluster":
        if not _SETTINGS.exists():
            raise ClusterError(f"the cluster {NAME} is not up; start it with `docker/cluster up 4`")
        return cls(**json.loads(_SETTINGS.read_bytes()))

    def save(self) -> None:
        _SETTINGS.write_text(json.dumps(asdict(self)))

    @property
    def hosts(self) -> list[str]:
        """In rank order. A container has its host's name."""
        return [f"{NAME}-node{rank}" for rank in range(self.size)]

    def start(self, mounts: Sequence[Mount]) -> None:
        """Replace whatever containers there are, dead or alive, and with them any rank of an earlier job."""
        _ACCOUNTS.write_text(f"dsgd:*:{RUNNER.uid}:{RUNNER.gid}::/opt/dsgd/keys:/bin/sh\n")  # ssh needs a user name
        _ACCOUNTS.chmod(0o644)
        project = self._project(ensure_image(self.base), [Mount(_ACCOUNTS, Path("/etc/passwd")), *mounts])
        _PROJECT.write_text(json.dumps(project, indent=1, ensure_ascii=False).replace("$", "$$"), "utf-8")
        _remove_containers()
        call("docker", "volume", "create", _CACHE)
        _compose("up", "--detach", patience=_patience(self.hosts))
        if self.bits_per_second:
            with ThreadPoolExecutor() as pool:
                list(pool.map(self._limit_rate, self.hosts))

    def faults(self) -> list[str]:
        """What is wrong with each container that can no longer take part in a job."""
        columns = "{{.Names}} {{.State}} {{.Networks}}"
        rows = {row[0]: row[1:] for row in map(str.split, _containers("--format", columns))}
        faults = []
        for rank, host in enumerate(self.hosts):
            state, *networks = rows.get(host, ["gone"])
            if state != "running" or not networks:
                fault = {"running": "is disconnected", "exited": "has stopped"}.get(state, f"is {state}")
                faults.append(f"rank {rank} on {host} {fault}")
        return faults

    def end_ranks(self) -> None:
        """A rank that is cut off or frozen hears no abort, and would keep its lock on the run folder."""
        attempt("docker", "kill", *self.hosts, patience=_patience(self.hosts))

    def _project(self, source: str, mounts: Sequence[Mount]) -> dict[str, Any]:
        node = {
            "extends": {"file": str(ROOT / "docker/compose.yaml"), "service": "node"},
            "image": IMAGE,
            "labels": [_LABEL],
            "user": f"{RUNNER.uid}:{RUNNER.gid}",
            "working_dir": str(Path.cwd()),
            # One node compiles and the rest load its work. A new image has new file dates, which numba takes for edits.
            "environment": {"XDG_CACHE_HOME": f"/opt/dsgd/cache/{source}"},
            "volumes": list(map(_volume, mounts)),
        }
        return {
            "services": {host: node | {"container_name": host, "hostname": host} for host in self.hosts},
            "networks": {"default": {"name": NAME, "internal": True}},
            "volumes": {"keys": {}, "cache": {"external": True, "name": _CACHE}},
        }

    def _limit_rate(self, host: str) -> None:
        """From a passing container that shares the node's network, so that the node itself needs no privilege."""
        burst = max(4000, self.bits_per_second // 8000)  # a millisecond's bytes, and at least two packets
        tc = f"tc qdisc add dev eth0 root tbf rate {self.bits_per_second}bit burst {burst} latency 1s"
        privileges = ["--user=0", "--cap-drop=ALL", "--cap-add=NET_ADMIN"]
        call("docker", "run", "--rm", f"--network=container:{host}", *privileges, IMAGE, *tc.split())


def remove() -> None:
    """The containers, the network and the keys. The image and the compiled code stay."""
    _remove_containers()
    if _PROJECT.exists():
        _compose("down", "--volumes")
    shutil.rmtree(STATE)


@contextmanager
def exclusively() -> Iterator[None]:
    """A second command would take the containers from under the first one's job."""
    if not re.fullmatch(r"[a-z][a-z0-9-]{0,39}", NAME):
        raise ClusterError(f"DSGD_CLUSTER must be a short name of small letters, digits and hyphens, not {NAME!r}")
    STATE.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (STATE / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ClusterError(
                f"the cluster {NAME} is busy with another command; end that, or name a second cluster in DSGD_CLUSTER"
            ) from None
        yield


def _volume(mount: Mount) -> dict[str, Any]:
    paths = {"source": str(mount.source), "target": str(mount.target)}
    # This propagation is the default. Unless it is named, Compose joins the paths with colons, which they may hold.
    return {"type": "bind", **paths, "read_only": not mount.writable, "bind": {"propagation": "rprivate"}}


def _compose(*arguments: str, patience: float = 1) -> None:
    call(
        *compose_command(), "--project-name", f"{NAME}-cluster", "--file", str(_PROJECT), *arguments, patience=patience
    )


def _containers(*options: str) -> list[str]:
    return call("docker", "ps", "--all", f"--filter=label={_LABEL}", *options).splitlines()


def _remove_containers() -> None:
    if containers := _containers("--quiet"):
        call("docker", "rm", "--force", *containers, patience=_patience(containers))


def _patience(containers: Sequence[str]) -> float:
    return max(1, len(containers) / 10)
