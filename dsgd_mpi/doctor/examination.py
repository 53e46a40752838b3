"""The whole check, as one report. docs/clusters.md describes its fields."""

import shutil
from statistics import median
from typing import Any

from ..comm.launch import launcher_command
from ..comm.launcher import is_first_process, launch_of_this_process
from ..comm.probe import Link
from ..errors import InputError
from . import findings
from .installation import find_launchers, find_library
from .trial import Rank, Trial, run_trial

_GRACE_SECONDS = 5  # for the first process to report, before another gives up and the launcher ends them all


def examine(ranks: int | None, seconds: float) -> dict[str, Any]:
    """Check the job that this process belongs to, or else a new one of `ranks`."""
    launch = launch_of_this_process()
    if launch and not launch.hides_size and ranks not in (None, launch.size):
        raise InputError(f"--ranks is {ranks}, but the launcher started {launch.size}; leave --ranks out")
    library = trial = None
    found = []
    launcher = launch.launcher if launch else None
    try:
        library = find_library()
        launcher = launcher or launcher_command()[0]
    except InputError as error:
        only_srun = library and not ranks and shutil.which("srun")  # some sites have no mpiexec, and need none
        found.append(findings.of_refusal(str(error), "warning" if only_srun else "error"))
    else:
        grace = 0 if is_first_process() else _GRACE_SECONDS
        trial = run_trial(None if launch else ranks or 2, seconds + grace)
        found += findings.of_trial(trial, seconds)
    on_path = [] if launch else find_launchers(library)
    if library:
        found += findings.of_installation(library, on_path, launcher)
    trial = trial or Trial()
    matches = trial.started if trial.started or trial.refusal else None  # unknown after a hang or a crash
    hosts: dict[str, dict[int, Rank]] = {}
    for number, rank in enumerate(trial.ranks):
        hosts.setdefault(rank["host"], {})[number] = rank
    within = [link for link in trial.links if link["hosts"][0] == link["hosts"][1]]
    between = [link for link in trial.links if link["hosts"][0] != link["hosts"][1]]
    found += [*findings.of_shared_memory(), *findings.of_cores(hosts), *findings.of_versions(trial.ranks)]
    found += [*findings.of_links(within), *findings.of_links(between)]
    return {
        "healthy": all(each["level"] != "error" for each in found),
        "library": library,
        "launcher": launcher and {"name": launcher, "matches": matches},
        "launchers_on_path": on_path,
        "ranks": len(trial.ranks),
        "hosts": [_host(name, ranks) for name, ranks in hosts.items()],
        "versions": trial.ranks[0]["versions"] if trial.ranks else None,
        "within_hosts": _typical(within),
        "between_hosts": _typical(between),
        "links": trial.links,
        "findings": sorted(found, key=lambda each: each["level"]),
    }


def _host(name: str, ranks: dict[int, Rank]) -> dict[str, Any]:
    usable = {core for rank in ranks.values() for core in rank["cores"]}
    return {"name": name, "ranks": list(ranks), "usable_cores": len(usable)}


def _typical(links: list[Link]) -> dict[str, float] | None:
    if not links:
        return None
    return {
        "latency_seconds": median(link["latency_seconds"] for link in links),
        "bytes_per_second": median(link["bytes_per_second"] for link in links),
    }
