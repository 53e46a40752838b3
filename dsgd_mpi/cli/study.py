"""dsgd study"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .. import signals
from ..comm.launcher import is_first_process
from ..errors import printable
from .options import Json
from .output import as_json, show

if TYPE_CHECKING:
    from ..studies.tables import Study


def study(
    file: Annotated[Path, typer.Argument(metavar="FILE.toml", help="The data, the seeds, and options to fix or vary.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="New, or with a part of this study. Default: studies/NAME.")
    ] = None,
    jobs: Annotated[int | None, typer.Option(metavar="N", min=1, help="Processes. Default: one for each core.")] = None,
    json: Json = False,
    quiet: Annotated[bool, typer.Option("--quiet", help="Print no progress.")] = False,
) -> None:
    """Run a grid of options over seeds, and write runs.csv, summary.csv and report.html.

    Under mpirun the runs are spread over the ranks. The same command goes on with a study that was interrupted.
    """
    from ..studies.study import study

    out = out or Path("studies", file.stem)
    try:
        with signals.catching(signals.interrupt):
            result = study(file, out, jobs=jobs, quiet=quiet)
    except KeyboardInterrupt:
        print("interrupted; the runs so far are saved, and the same command goes on", file=sys.stderr)
        raise typer.Exit(5) from None
    if is_first_process():
        facts = {"out": str(out), "runs": len(result.runs), "summary": result.summary}
        show(as_json(facts) if json else f"{_table(result)}\n\nreport in {printable(str(out / 'report.html'))}")


def _table(result: "Study") -> str:
    from ..studies.report import endings, measures_of_quality, with_margin

    varied = result.description["varied"]
    qualities = measures_of_quality(result.summary)
    rows = [[*varied, "mixing steps", "tau", *(name.removeprefix("validation_") for name in qualities), "runs"]]
    for row in result.summary:
        if row["runs"]:
            means = [with_margin(row, name) for name in ["tau", *qualities]]
            facts = [f"{row['mixing_steps']:.4g}", *means, endings(row)]
        else:
            facts = [*[""] * (2 + len(qualities)), row["note"]]
        rows.append([printable(str(cell)) for cell in [*(row[name] for name in varied), *facts]])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
