"""From facts to problems and their remedies. An error means that jobs cannot work."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, TypedDict

from ..comm.connect import MATCHING_LAUNCHER
from ..comm.probe import Link
from ..errors import counted, listing
from .installation import Launcher, Library
from .trial import Rank, Trial

_OUTLYING = 5  # times worse than the best link of its kind
_LEAST_SHARED_BYTES = 16e6
_LOST_PEER = (
    "Check that every host is up, runs the same command, and can reach the others on any TCP port. Where hosts have "
    "several interfaces, name one: UCX_NET_DEVICES=eth0 for MPICH, OMPI_MCA_btl_tcp_if_include=eth0 for Open MPI. "
    "If the ranks are only slow, raise --stall-seconds"
)

Level = Literal["error", "warning"]


class Finding(TypedDict):
    level: Level
    problem: str
    remedy: str


def _finding(level: Level, problem: str, remedy: str) -> Finding:
    return Finding(level=level, problem=problem, remedy=remedy[:1].upper() + remedy[1:])


def of_refusal(message: str, level: Level = "error") -> Finding:
    """An `InputError` names the cause and then the remedy."""
    problem, *remedy = re.split(r"[.;] ", message, maxsplit=1)
    return _finding(level, problem, "".join(remedy))


def of_installation(library: Library, launchers: list[Launcher], own_launcher: str | None) -> Iterator[Finding]:
    if library["shadows"]:
        yield _finding(
            "warning",
            f"the {library['wheel']} wheel hides the MPI of {library['shadows']}",
            f"On a cluster, `pip uninstall {library['wheel']}`: the site's MPI knows its network and scheduler. "
            "On one machine the wheel is fine",
        )
    if mismatched := [each for each in launchers if each["matches"] is False]:
        yield _finding(
            "warning",
            f"{listing(each['path'] for each in mismatched)} from {mismatched[0]['vendor']} cannot start jobs of "
            f"{library['vendor']}, which mpi4py loads",
            f"Use --ranks N or {own_launcher}, or put its folder first on the PATH"
            if own_launcher
            else MATCHING_LAUNCHER,
        )


def of_trial(trial: Trial, seconds: float) -> Iterator[Finding]:
    if trial.refusal:
        yield of_refusal(trial.refusal)
    elif trial.stall:
        yield _finding("error", of_refusal(trial.stall)["problem"], _LOST_PEER)
    elif trial.started and trial.status != 0:
        ending = "hung" if trial.status is None else f"ended with status {trial.status}"
        yield _finding("error", f"the ranks started, but the job then {ending}", _LOST_PEER)
    elif trial.status is None:
        yield _finding("error", f"the ranks did not find each other within {seconds:g} seconds", _LOST_PEER)
    elif not trial.started:
        remedy = f"See MPI's message on standard error; if it mentions PMI, the launcher is wrong. {MATCHING_LAUNCHER}"
        yield _finding("error", f"MPI failed to start (status {trial.status})", remedy)


def of_shared_memory() -> Iterator[Finding]:
    if Path("/dev/shm").is_dir() and (free := shutil.disk_usage("/dev/shm").free) < _LEAST_SHARED_BYTES:
        remedy = (
            "Killed jobs leave mpich_shm_* files there, so delete them while none runs; in Docker, raise --shm-size"
        )
        yield _finding("warning", f"/dev/shm has only {free / 1e6:.0f} MB free, and MPI crashes if it fills", remedy)


def of_cores(hosts: dict[str, dict[int, Rank]]) -> Iterator[Finding]:
    oversubscribed, pinned = [], []
    for host, ranks in hosts.items():
        cores = next(iter(ranks.values()))["host_cores"]
        if len(ranks) > cores:
            oversubscribed.append(f"{host} has {len(ranks)} ranks on {counted(cores, 'core')}")
            continue
        for allowed in sorted({tuple(rank["cores"]) for rank in ranks.values()}):
            confined = [number for number, rank in ranks.items() if set(allowed).issuperset(rank["cores"])]
            if len(confined) > len(allowed):
                pinned.append(f"{numbered('rank', confined)} to {numbered('core', list(allowed))} of {host}")
    if oversubscribed:
        remedy = "Start at most one rank for each core; --workers spreads any number of workers over them"
        yield _finding("warning", f"ranks take turns, which slows every step: {listing(oversubscribed, 4)}", remedy)
    if pinned:
        remedy = (
            "Ask the scheduler or container for a core for each rank, or turn pinning off: "
            "--bind-to none for mpiexec, --cpu-bind=none for srun"
        )
        yield _finding("warning", f"several ranks are pinned to the same cores: {listing(pinned, 4)}", remedy)


def of_versions(ranks: list[Rank]) -> Iterator[Finding]:
    for name in ranks[0]["versions"] if ranks else ():
        ranks_by_version: dict[str, list[int]] = {}
        for number, rank in enumerate(ranks):
            ranks_by_version.setdefault(rank["versions"].get(name, "unknown"), []).append(number)
        if len(ranks_by_version) == 1:
            continue
        who = "; ".join(
            f"{version} on {listing(dict.fromkeys(ranks[each]['host'] for each in numbers), 3)} "
            f"({numbered('rank', numbers)})"
            for version, numbers in ranks_by_version.items()
        )
        remedy = "Use one environment on every host: a shared folder, or the same `pip freeze`"
        if name == "CPU":
            remedy = "To reproduce runs exactly, use hosts of one type (in Slurm, --constraint)"
        if name in ("dsgd-mpi", "MPI"):
            yield _finding("error", f"{name} differs, so ranks may misread each other's messages: {who}", remedy)
        else:
            yield _finding("warning", f"{name} differs, so a seed may not give the same bits: {who}", remedy)


def of_links(links: list[Link]) -> Iterator[Finding]:
    """For links of one kind: within hosts, or between them."""
    best_latency = min((link["latency_seconds"] for link in links), default=0)
    best_bandwidth = max((link["bytes_per_second"] for link in links), default=0)
    slow = [
        f"{link['hosts'][0]} to {link['hosts'][1]} ({speed(link['latency_seconds'], link['bytes_per_second'])})"
        for link in sorted(links, key=lambda link: link["bytes_per_second"])
        if link["latency_seconds"] > _OUTLYING * best_latency or link["bytes_per_second"] < best_bandwidth / _OUTLYING
    ]
    if slow:
        yield _finding(
            "warning",
            f"some links are far slower than the best ({speed(best_latency, best_bandwidth)}): {listing(slow, 6)}",
            "Every step waits for the slowest link. Check the load and the interface of the host that these have in "
            "common, or leave it out",
        )


def speed(latency: float, bandwidth: float) -> str:
    delay = f"{latency * 1e6:.3g} us" if latency < 999e-6 else f"{latency * 1e3:,.1f} ms"
    for scale, unit in (1e9, "GB"), (1e6, "MB"):
        if bandwidth > 0.999 * scale:
            return f"{delay}, {bandwidth / scale:.3g} {unit}/s"
    return f"{delay}, {bandwidth / 1e3:.3g} kB/s"


def numbered(noun: str, numbers: list[int]) -> str:
    """As in "ranks 0-3,8"."""
    present = set(numbers)
    starts = [each for each in numbers if each - 1 not in present]
    ends = [each for each in numbers if each + 1 not in present]
    spans = (f"{start}-{end}" if end > start else str(start) for start, end in zip(starts, ends, strict=True))
    return f"{noun}{'s' if len(numbers) > 1 else ''} {','.join(spans)}"
