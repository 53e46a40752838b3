"""dsgd train"""

import re
import secrets
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import counted, printable
from ..network.launcher import is_first_process
from .options import Json, with_options

if TYPE_CHECKING:
    from ..training.result import Result

_DATA = "A table, a LIBSVM file, or example:digits, example:breast-cancer, example:diabetes or example:iris."


@with_options()
def train(data: Annotated[str, typer.Argument(metavar="DATA", help=_DATA)], json: Json = False, **options: Any) -> None:
    """Train until a stop rule fires, and save a run folder.

    Under mpirun each rank is a worker. --ranks starts such a job, and --workers simulates one.
    """
    from ..data.load import Given
    from ..store import strict_json
    from ..training.api import run

    result = run(Given(data), options | {"out": options["out"] or _new_folder(data)})
    # Only one rank gives the exit code, because Open MPI takes any rank's for a crash and kills the rest.
    if is_first_process():
        print(strict_json(result.summary()) if json else _summary(result), flush=True)
        if json and result.exit_code:
            print(f"{result.stop_reason}: {result.message}", file=sys.stderr)
        raise typer.Exit(result.exit_code)


def _new_folder(data: str) -> str:
    stem = re.sub(r"\W+", "-", Path(data.removeprefix("example:")).name.partition(".")[0]).strip("-")
    return f"runs/{time.strftime('%Y%m%d-%H%M%S')}-{stem[:40]}-{secrets.token_hex(2)}"


def _summary(result: "Result") -> str:
    quality = ""
    if result.validation_accuracy is not None:
        quality = f", accuracy {result.validation_accuracy:.1%}"
    elif result.validation_r2 is not None:
        quality = f", R2 {result.validation_r2:.3f}"
    lines = {
        "work": f"{counted(result.steps, 'step')}, {counted(result.checks, 'check')} and "
        f"{result.ifo_calls:,} gradients in {result.seconds:.3g} s",
        "validation": f"loss {result.validation_loss:.4g}, gradient^2 {result.validation_gradient_sq:.3g}{quality}",
        "training": f"loss {result.training_loss:.4g}, gradient^2 {result.training_gradient_sq:.3g}",
        "workers": f"{result.workers:,} on {counted(result.ranks, 'rank')}, consensus error "
        f"{result.consensus_error:.3g}, {result.bytes_sent / 1e6:,.1f} MB exchanged",
        "saved in": printable(str(result.out)),
    }
    if result.workers == 1:
        del lines["workers"]
    if result.stop_reason == "diverged":
        lines = {"history in": lines["saved in"]}
    return "\n".join(
        [f"{result.stop_reason}: {result.message}", *(f"  {name:<11} {text}" for name, text in lines.items())]
    )
