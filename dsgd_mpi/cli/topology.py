"""dsgd topology"""

from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..comm.launcher import is_first_process
from ..errors import InputError, counted, printable
from ..options import Options
from .options import Json, with_options
from .output import as_json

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
    from ..topology.topology import compare as rank_families, make_topology

    if not is_first_process():
        return
    describes = spec is not None or matrix or plot or options["rho"]
    if (compare and describes) or (not compare and (spec is None or max_degree)):
        raise InputError("give either a SPEC, with --matrix, --plot or --rho, or --compare, with --max-degree")
    if spec is None:
        checked = Options.of(**options)
        if not checked.workers or checked.workers < 2:
            raise InputError("--compare needs --workers, of at least 2")
        ranked = rank_families(checked.workers, max_degree, checked.weights, checked.seed)
        print(as_json({"topologies": [_facts(graph) for graph in ranked]}) if json else _ranking(ranked))
        return
    if plot and plot.suffix[1:].lower() not in ("png", "svg", "pdf", "jpg"):
        raise InputError(f"cannot draw to {plot}; end the name in .png, .svg or .pdf")
    graph = make_topology(spec, **options, default=None)
    try:
        if matrix:
            if matrix.exists() and Path(spec).exists() and matrix.samefile(spec):
                raise InputError(f"--matrix would overwrite {spec}, which describes the topology; name another file")
            _write_matrix(graph, matrix)
        if plot:
            from ..report.graphs import draw

            draw(graph).savefig(plot, dpi=120)
    except OSError as error:
        raise InputError(f"cannot write {error.filename}: {error.strerror}") from error
    print(as_json(_facts(graph)) if json else _description(graph))


def _write_matrix(graph: "Topology", path: Path) -> None:
    """The rounds of a graph that varies stand one below another."""
    with path.open("w") as file:
        for matrix, i in product(graph.rounds, range(graph.workers)):
            print(",".join(repr(weight) if weight else "0" for weight in matrix[[i]].toarray()[0].tolist()), file=file)


def _facts(graph: "Topology") -> dict[str, Any]:
    degrees = graph.degrees
    return {
        "topology": graph.name,
        "workers": graph.workers,
        "edges": graph.edges,
        "rho": graph.rho,
        "spectral_gap": graph.spectral_gap,
        "period": graph.period,
        "mixing_steps": graph.mixing_steps,
        "tenfold_steps": graph.tenfold_steps,
        "messages_a_step": graph.messages,
        "min_degree": int(degrees.min()),
        "mean_degree": float(degrees.mean()),
        "max_degree": int(degrees.max()),
    }


def _description(graph: "Topology") -> str:
    low, high = graph.degrees.min(), graph.degrees.max()
    decay = "falls tenfold" if graph.rho else "is gone"
    span = f" over a period of {graph.period} steps" if graph.period > 1 else ""
    if graph.is_random:
        span = " a step, on average"
    return (
        f"{printable(graph.name)}: {counted(graph.workers, 'worker')}, {counted(graph.edges, 'edge')}\n"
        f"  rho           {graph.rho:.12g}{span}\n"
        f"  spectral gap  {graph.spectral_gap:.6g}\n"
        f"  degrees       {low if low == high else f'{low} to {high}, mean {graph.degrees.mean():.3g}'}\n"
        f"  messages      {graph.messages:,.6g} a step\n"
        f"  mixing        disagreement {decay} within {counted(graph.tenfold_steps, 'step')}"
    )


def _ranking(ranked: list["Topology"]) -> str:
    by_messages = sorted(graph.messages for graph in ranked)
    lines = [f"{'':<26}{'rho':>10}{'period':>8}{'tenfold steps':>14}{'degree':>8}{'messages':>10}{'their rank':>12}"]
    lines += [
        f"{rank:>2}  {graph.name:<22}{graph.rho:>10.6f}{graph.period:>8}{graph.tenfold_steps:>14,}"
        f"{graph.degrees.max():>8}{graph.messages:>10,.0f}{by_messages.index(graph.messages) + 1:>12}"
        for rank, graph in enumerate(ranked, start=1)
    ]
    lines += ["", "Disagreement falls tenfold within those steps. Degree and messages are for one step."]
    return "\n".join(lines)
