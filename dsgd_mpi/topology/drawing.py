"""A picture of a topology."""

from pathlib import Path
from typing import Any

import networkx as nx
from matplotlib.figure import Figure

from ..errors import InputError, counted
from .topology import Topology

_ROUND = ("ring", "complete", "exponential", "small-world")


def draw(topology: Topology, path: Path) -> None:
    """Thicker edges carry more weight."""
    if path.suffix[1:].lower() not in ("png", "svg", "pdf", "jpg"):
        raise InputError(f"cannot draw to {path}; end the name in .png, .svg or .pdf")
    graph, workers = topology.graph, topology.workers
    weights = [weight for *_, weight in graph.edges(data="weight")]
    heaviest, thinning = max(weights, default=1), min(1, (60 / max(1, len(weights))) ** 0.4)
    figure = Figure(figsize=(7, 7), layout="constrained")
    axes = figure.subplots()
    nx.draw_networkx(
        graph,
        _layout(topology, graph),
        ax=axes,
        with_labels=workers <= 64,
        font_size=8,
        node_size=min(300, 16000 / workers),
        node_color="#9ecae1",
        edge_color="#555555",
        width=[thinning * (0.4 + 1.6 * weight / heaviest) for weight in weights],
    )
    axes.set_title(f"{topology.name}, {counted(workers, 'worker')}, rho = {topology.rho:.6g}", parse_math=False)
    axes.set_axis_off()
    figure.savefig(path, dpi=120)


def _layout(topology: Topology, graph: Any) -> Any:
    if topology.name.partition(":")[0] in _ROUND or topology.workers > 500:
        return nx.circular_layout(graph)
    return nx.kamada_kawai_layout(graph, weight=None)
