"""The commands that make or read a run folder: train, resume, predict, report and embed."""

import re
import secrets
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..comm.launcher import is_first_process
from ..errors import InputError, printable
from ..options import Options
from ..tsne.options import EmbedOptions
from .options import Data, Json, with_options
from .output import as_json, conclude, show

if TYPE_CHECKING:
    from ..tsne.result import Embedding


@with_options()
def train(data: Data, json: Json = False, **options: Any) -> None:
    """Train until a stop rule fires, and save a run folder.

    Under mpirun each rank is a worker. --ranks starts such a job, and --workers simulates one.
    """
    from ..api import run
    from ..data.readers.source import Given
    from ..runs.life_cycle import Request

    options["out"] = options["out"] or _new_folder(data)
    conclude(run(Request(Given(data), options)), json)


def _new_folder(data: str) -> str:
    stem = re.sub(r"\W+", "-", Path(data.removeprefix("example:")).name.partition(".")[0]).strip("-")
    return f"runs/{time.strftime('%Y%m%d-%H%M%S')}-{stem[:40]}-{secrets.token_hex(2)}"


@with_options(["iterations", "tolerance"], defaults=False, of=EmbedOptions)
@with_options([*Options.changeable, "device"], defaults=False)
def resume(
    folder: Annotated[str, typer.Argument(metavar="RUN", help="A run folder.")],
    data: Annotated[str | None, typer.Option(metavar="FILE", help="The run's data, if it has moved.")] = None,
    validation: Annotated[str | None, typer.Option(metavar="FILE", help="Likewise its validation file.")] = None,
    model: Annotated[
        str | None, typer.Option(metavar="module:object", help="Your own model, if the run uses one.")
    ] = None,
    algorithm: Annotated[
        str | None, typer.Option(metavar="file.py:Name", help="Your own method, if the run uses one.")
    ] = None,
    json: Json = False,
    **changes: Any,
) -> None:
    """Go on from the last checkpoint, to the same bits as an unbroken run.

    The number of ranks may differ from before. Options that are left out stay as they were.
    """
    from ..api import run_from_checkpoint
    from ..data.readers.source import Given
    from ..runs.life_cycle import Request

    changes |= {"validation": validation, "model": model, "algorithm": algorithm}
    conclude(run_from_checkpoint(folder, Request(Given(data), changes)), json)


@with_options(["header", "decimal"])
def predict(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")],
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="Rows with the trained columns; the target may be absent.")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a .csv or .parquet file, whole or not at all.")
    ] = None,
    probabilities: Annotated[bool, typer.Option(help="Add a column for each class.")] = True,
    json: Annotated[bool, typer.Option("--json", help="Print the loss, and accuracy or R2, instead.")] = False,
    model: Annotated[
        str | None, typer.Option(metavar="module:object", help="Your own model, if the run used one.")
    ] = None,
    **reading: Any,
) -> None:
    """Print a trained model's predictions as CSV, a row for each row of DATA."""
    from ..training.result import load

    if not is_first_process():
        return
    result = load(run, model)
    if json:
        show(as_json(result.evaluate(data, **reading)))
        if not out:
            return
    from ..training.prediction_files import csv_text, predicted_columns, save

    chunks = predicted_columns(result.predictor, result.predictor.scores(data, **reading), probabilities)
    if out:
        save(chunks, _apart_from(data, out.expanduser()))
    else:
        for text in csv_text(chunks):
            show(text.decode(), end="")


def _apart_from(data: str, out: Path) -> Path:
    from ..data.readers.files import files_of, is_example

    if out.exists() and not is_example(data) and any(map(out.samefile, files_of(data))):
        raise InputError(f"--out {out} would overwrite the data; choose another name")
    if out.resolve().parent == Path(data).expanduser().resolve():
        raise InputError(f"--out {out} would become a part of the data; choose another folder")
    return out


def report(folder: Annotated[Path, typer.Argument(metavar="RUN", help="The folder of a run, or of a study.")]) -> None:
    """Write report.html, one file that works offline, and its figures as SVG and PNG."""
    from ..api import report

    if is_first_process():
        show(printable(str(report(folder))))


@with_options(of=EmbedOptions)
def embed(
    data: Data,
    compare: Annotated[bool, typer.Option("--compare", help="Run both optimisers, with and without stepping.")] = False,
    json: Json = False,
    **options: Any,
) -> None:
    """Exact t-SNE: write embedding.csv and embedding.png to a run folder.

    Under mpirun each rank holds only its part of the pairs, so more hosts embed more rows.
    """
    from ..comm.connect import connect
    from ..data.readers.source import Given
    from ..runs.life_cycle import Request
    from ..tsne import api

    options["out"] = options["out"] or _new_folder(data)
    if not compare:
        return conclude(api.run_embedding(Request(Given(data), options), connect()), json)
    results = api.compare(Given(data), options)
    last = list(results.values())[-1]
    if last.signal or last.stop_reason == "diverged":
        return conclude(last, json)
    if not is_first_process():
        return None
    if json:
        show(as_json({name: result.summary() for name, result in results.items()}))
    else:
        show(f"{_comparison(results)}\n\nreport in {printable(options['out'])}/report.html")
    raise typer.Exit(max(result.exit_code for result in results.values()))


def _comparison(results: dict[str, "Embedding"]) -> str:
    k = next(iter(results.values())).neighbours
    lines = [f"{'':<14}{'KL':>8}{f'mnp@{k}':>9}  with self  iterations  costs  gradients  seconds  ending"]
    lines += [
        f"{name:<14}{each.kl:>8.4f}{each.mnp:>9.4f}{each.mnp_with_self:>11.4f}{each.iterations:>12}"
        f"{each.cost_evaluations:>7}{each.gradient_evaluations:>11}{each.seconds:>9.2f}  {each.stop_reason}"
        for name, each in results.items()
    ]
    return "\n".join(lines)
