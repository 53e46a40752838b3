"""dsgd predict"""

from pathlib import Path
from typing import Annotated, Any

import typer

from ..comm.launcher import is_first_process
from .options import with_options
from .output import show


@with_options(["header", "decimal"])
def predict(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")],
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="Rows with the trained columns; the target may be absent.")
    ],
    json: Annotated[bool, typer.Option("--json", help="Print the loss, and accuracy or R2, instead.")] = False,
    model: Annotated[
        str | None, typer.Option(metavar="module:object", help="Your own model, if the run used one.")
    ] = None,
    **reading: Any,
) -> None:
    """Print a trained model's predictions as CSV, a row for each row of DATA."""
    from ..runs import as_csv, strict_json
    from ..training.result import load

    if not is_first_process():
        return
    result = load(run, model)
    if json:
        show(strict_json(result.evaluate(data, **reading)))
        return
    predictor = result.predictor
    scores = predictor.scores(predictor.read(data, **reading)[0])
    columns = predictor.predictions(scores).reshape(len(scores), -1).T.tolist()
    header = ["prediction"] if len(columns) == 1 else [f"prediction_{k + 1}" for k in range(len(columns))]
    if predictor.has_probabilities:
        header += [f"p_{label}" for label in predictor.classes or ()]
        columns += predictor.probabilities(scores).T.tolist()
    show(as_csv([header, *zip(*columns, strict=True)]), end="")
