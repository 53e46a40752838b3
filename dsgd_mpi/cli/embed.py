"""dsgd embed"""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..comm.launcher import is_first_process
from ..errors import printable
from ..tsne.options import EmbedOptions
from .options import Json, with_options
from .output import show
from .summary import conclude
from .train import DATA, new_folder

if TYPE_CHECKING:
    from ..tsne.result import Embedding


@with_options(of=EmbedOptions)
def embed(
    data: Annotated[str, typer.Argument(metavar="DATA", help=DATA)],
    compare: Annotated[bool, typer.Option("--compare", help="Run both optimisers, with and without stepping.")] = False,
    json: Json = False,
    **options: Any,
) -> None:
    """Exact t-SNE: write embedding.csv and embedding.png to a run folder.

    Under mpirun each rank holds only its part of the pairs, so more hosts embed more rows.
    """
    from ..comm.connect import connect
    from ..data.load import Given
    from ..runs import strict_json
    from ..runs.life_cycle import Request
    from ..tsne import api

    options["out"] = options["out"] or new_folder(data)
    if not compare:
        return conclude(api.run_embedding(Request(Given(data), options), connect()), json)
    results = api.compare(Given(data), options)
    if (last := [*results.values()][-1]).signal or last.stop_reason == "diverged":
        return conclude(last, json)
    if is_first_process():
        summaries = {name: result.summary() for name, result in results.items()}
        show(
            strict_json(summaries)
            if json
            else f"{_table(results)}\n\nreport in {printable(options['out'])}/report.html"
        )
        raise typer.Exit(max(result.exit_code for result in results.values()))
    return None


def _table(results: dict[str, "Embedding"]) -> str:
    k = next(iter(results.values())).neighbours
    lines = [f"{'':<14}{'KL':>8}{f'mnp@{k}':>9}  with self  iterations  costs  gradients  seconds  ending"]
    lines += [
        f"{name:<14}{each.kl:>8.4f}{each.mnp:>9.4f}{each.mnp_with_self:>11.4f}{each.iterations:>12}"
        f"{each.cost_evaluations:>7}{each.gradient_evaluations:>11}{each.seconds:>9.2f}  {each.stop_reason}"
        for name, each in results.items()
    ]
    return "\n".join(lines)
