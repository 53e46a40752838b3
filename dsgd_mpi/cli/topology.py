"""dsgd topology"""

from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..comm.launcher import is_first_process
from ..errors import InputError, counted, printable
from ..options import Options
from .options import Json, with_options

if TYPE_CHECKING:
    from ..topology import Topology

_SPEC = (
    "ring, path, star, complete, grid, torus (or torus:4x8), hypercube, exponential, tree, barbell, regular:K, "
    "erdos-renyi:P, small-world:K,P, geometric:R; the time-varying one-peer-exponential, base:K and "
    "random-matching; directed-ring; or a file, such as .edgelist, .csv, .graphml, .gml or .mtx."
)


@with_options(["workers", "weights", "rho", "seed"])
def topology(
    spec: Annotated[str | None, typer.Argument(metavar="SPEC", help=_SPEC)] = None,
    matrix: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Write the mixing matrix.")] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE.png", help="Draw the graph and its spectrum.")] = None,
    compare: Annotated[bool, typer.Option("--compare", help="Rank the families instead.")] = False,
    max_degree: Annotated[int | None, typer.Option(metavar="K", min=1, help="Compare only those within this.")] = None,
    json: Json = False,
    **options: Any,
) -> None:
    """Show how fast a topology mixes: rho, the spectral gap and the degrees."""
    from ..runs import strict_json
    from ..topology import make_topology

    if not is_first_process():
        return
    if (
        compare == (spec is not None)
        or (compare and (matrix or plot or options["rho"]))
        or (max_degree and not compare)
    ):
        raise InputError("give either a SPEC, with --matrix, --plot or --rho, or --compare, with --max-degree")
    if spec is None:
        ranked = _ranked(Options.of(**options), max_degree)
        print(strict_json({"topologies": [_facts(made) for made in ranked]}) if json else _ranking(ranked))
        return
    if plot and plot.suffix[1:].lower() not in ("png", "svg", "pdf", "jpg"):
        raise InputError(f"cannot draw to {plot}; end the name in .png, .svg or .pdf")
    made = make_topology(spec, **options, default=None)
    try:
        if matrix:
            if matrix.exists() and Path(spec).exists() and matrix.samefile(spec):
                raise InputError(f"--matrix would overwrite {spec}, which describes the topology; name another file")
            _write_matrix(made, matrix)
        if plot:
            from ..report.graphs import draw

            draw(made).savefig(plot, dpi=120)
    except OSError as error:
        raise InputError(f"cannot write {error.filename}: {error.strerror}") from error
    print(strict_json(_facts(made)) if json else _description(made))


def _ranked(options: Options, max_degree: int | None) -> list["Topology"]:
    from ..topology.topology import compare

    if (options.workers or 0) < 2:
        raise InputError("--compare needs --workers, of at least 2")
    return compare(options.workers or 2, max_degree, options.weights, options.seed)


def _write_matrix(made: "Topology", path: Path) -> None:
    """The rounds of a graph that varies stand one below another."""
    with path.open("w") as file:
        for matrix, i in product(made.rounds, range(made.workers)):
            print(",".join(repr(weight) if weight else "0" for weight in matrix[[i]].toarray()[0].tolist()), file=file)


def _facts(made: "Topology") -> dict[str, Any]:
    degrees = made.degrees
    return {
        "topology": made.name,
        "workers": made.workers,
        "edges": made.edges,
        "rho": made.rho,
        "spectral_gap": made.spectral_gap,
        "period": made.period,
        "mixing_steps": made.mixing_steps,
        "tenfold_steps": made.tenfold_steps,
        "messages_a_step": made.messages,
        "min_degree": int(degrees.min()),
        "mean_degree": float(degrees.mean()),
        "max_degree": int(degrees.max()),
    }


def _description(made: "Topology") -> str:
    low, high = made.degrees.min(), made.degrees.max()
    fate = "falls tenfold" if made.rho else "is gone"
    span = " a step, on average" if made.is_random else f" over a period of {made.period} steps" * (made.period > 1)
    return (
        f"{printable(made.name)}: {counted(made.workers, 'worker')}, {counted(made.edges, 'edge')}\n"
        f"  rho           {made.rho:.12g}{span}\n"
        f"  spectral gap  {made.spectral_gap:.6g}\n"
        f"  degrees       {low if low == high else f'{low} to {high}, mean {made.degrees.mean():.3g}'}\n"
        f"  messages      {made.messages:,.6g} a step\n"
        f"  mixing        disagreement {fate} within {counted(made.tenfold_steps, 'step')}"
    )


def _ranking(ranked: list["Topology"]) -> str:
    by_messages = sorted(made.messages for made in ranked)
    lines = [f"{'':<26}{'rho':>10}{'period':>8}{'tenfold steps':>14}{'degree':>8}{'messages':>10}{'their rank':>12}"]
    lines += [
        f"{rank:>2}  {made.name:<22}{made.rho:>10.6f}{made.period:>8}{made.tenfold_steps:>14,}"
        f"{made.degrees.max():>8}{made.messages:>10,.0f}{by_messages.index(made.messages) + 1:>12}"
        for rank, made in enumerate(ranked, start=1)
    ]
    return "\n".join(
        [*lines, "", "Disagreement falls tenfold within those steps. Degree and messages are for one step."]
    )
