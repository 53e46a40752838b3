"""dsgd topology"""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import InputError, counted
from ..network.launcher import is_first_process
from .options import Json, with_options

if TYPE_CHECKING:
    from ..topology import Topology

_SPEC = (
    "ring, path, star, complete, grid, torus (or torus:4x8), hypercube, exponential, tree, barbell, regular:K, "
    "erdos-renyi:P, small-world:K,P, geometric:R; or an .edgelist, .graphml or .csv file."
)


@with_options(["workers", "weights", "seed"])
def topology(
    spec: Annotated[str, typer.Argument(metavar="SPEC", help=_SPEC)],
    matrix: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Write the mixing matrix.")] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE.png", help="Draw the graph.")] = None,
    json: Json = False,
    **options: Any,
) -> None:
    """Show how fast a topology mixes: rho, the spectral gap and the degrees."""
    from ..store import strict_json
    from ..topology import make_topology

    if not is_first_process():
        return
    made = make_topology(spec, **options, default=None)
    try:
        if matrix:
            if matrix.exists() and Path(spec).exists() and matrix.samefile(spec):
                raise InputError(f"--matrix would overwrite {spec}, which describes the topology; name another file")
            _write_matrix(made, matrix)
        if plot:
            from ..topology.drawing import draw

            draw(made, plot)
    except OSError as error:
        raise InputError(f"cannot write {error.filename}: {error.strerror}") from error
    print(strict_json(_facts(made)) if json else _description(made))


def _write_matrix(made: "Topology", path: Path) -> None:
    with path.open("w") as file:
        for i in range(made.workers):
            print(
                ",".join(repr(weight) if weight else "0" for weight in made.matrix[[i]].toarray()[0].tolist()),
                file=file,
            )


def _facts(made: "Topology") -> dict[str, Any]:
    degrees = made.degrees
    return {
        "topology": made.name,
        "workers": made.workers,
        "edges": made.edges,
        "rho": made.rho,
        "spectral_gap": made.spectral_gap,
        "min_degree": int(degrees.min()),
        "mean_degree": float(degrees.mean()),
        "max_degree": int(degrees.max()),
    }


def _description(made: "Topology") -> str:
    low, high = made.degrees.min(), made.degrees.max()
    steps = math.ceil(math.log(100) / -math.log(made.rho)) if made.rho else 1
    return (
        f"{made.name}: {counted(made.workers, 'worker')}, {counted(made.edges, 'edge')}\n"
        f"  rho           {made.rho:.12g}\n"
        f"  spectral gap  {made.spectral_gap:.6g}\n"
        f"  degrees       {low if low == high else f'{low} to {high}, mean {made.degrees.mean():.3g}'}\n"
        f"  mixing        disagreement falls tenfold within {counted(steps, 'step')}"
    )
