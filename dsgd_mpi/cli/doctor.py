"""dsgd doctor"""

import platform
import sys
import textwrap
import time
from typing import Annotated, Any

import typer

from ..comm.launcher import is_first_process, launched_as
from ..errors import counted, printable
from .options import Json
from .output import as_json

_MOST_HOSTS_SHOWN = 8
_VERDICTS = {True: ", matches the library", False: ", does not match the library", None: ""}


def doctor(
    ranks: Annotated[
        int | None, typer.Option(metavar="P", min=2, help="Without a launcher, try a job of P ranks. Default: 2.")
    ] = None,
    stall_seconds: Annotated[
        float, typer.Option(metavar="S", min=0.1, max=86400, help="How long to wait for a rank.")
    ] = 60,
    json: Json = False,
) -> None:
    """Check the MPI set-up and measure the links.

    Start it as you would start `dsgd train`: under mpirun or srun, or alone.
    """
    from ..doctor.examination import examine

    report = examine(ranks, stall_seconds)
    if is_first_process():
        print(as_json(report) if json else _description(report), flush=True)
    elif not report["healthy"]:  # perhaps on this host only, and without MPI there is no way to tell the first
        problem = report["findings"][0]["problem"]
        print(f"rank {launched_as()[0]} on {platform.node()}: {problem}", file=sys.stderr, flush=True)
        time.sleep(2)  # a launcher may kill the first rank as soon as another exits
    raise typer.Exit(0 if report["healthy"] else 1)


def _description(report: dict[str, Any]) -> str:
    lines = [
        f"{name if number == 0 else '':<14} {printable(text)}"
        for name, texts in _facts(report).items()
        for number, text in enumerate(texts)
    ]
    for finding in report["findings"]:
        lines += ["", _wrapped(f"{finding['level']}: {finding['problem']}"), _wrapped(f"  {finding['remedy']}.")]
    warnings = counted(len(report["findings"]), "warning") if report["findings"] else "no warnings"
    verdict = f"healthy, with {warnings}" if report["healthy"] else "MPI jobs cannot work like this"
    return "\n".join([*lines, "", verdict])


def _facts(report: dict[str, Any]) -> dict[str, list[str]]:
    from ..doctor.findings import numbered, speed

    facts = {"library": ["none"]}
    if library := report["library"]:
        origin = f"the {library['wheel']} wheel" if library["wheel"] else "not a wheel"
        facts["library"] = [f"{library['vendor']} {library['version']} ({origin}), {library['path']}"]
    if launcher := report["launcher"]:
        facts["launcher"] = [launcher["name"] + _VERDICTS[launcher["matches"]]]
    facts["on the PATH"] = [
        f"{each['path']} ({each['vendor'] or 'unknown'}){_VERDICTS[each['matches']]}"
        for each in report["launchers_on_path"]
    ]
    facts["hosts"] = [
        f"{host['name']}: {numbered('rank', host['ranks'])} on {counted(host['usable_cores'], 'usable core')}"
        for host in report["hosts"][:_MOST_HOSTS_SHOWN]
    ]
    if len(report["hosts"]) > _MOST_HOSTS_SHOWN:
        facts["hosts"].append(f"... {report['ranks']:,} ranks on {len(report['hosts']):,} hosts in all")
    if versions := report["versions"]:
        facts["CPU"] = [versions["CPU"]]
        software = ", ".join(f"{name}={version}" for name, version in versions.items() if name not in ("CPU", "MPI"))
        facts["versions"] = [line.replace("=", " ") for line in textwrap.wrap(software, 80)]
    for kind in ("within_hosts", "between_hosts"):
        if typical := report[kind]:
            facts[kind.replace("_", " ")] = [speed(typical["latency_seconds"], typical["bytes_per_second"])]
    return facts


def _wrapped(text: str) -> str:
    return textwrap.fill(printable(text), 100, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
