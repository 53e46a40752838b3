"""A picture of a topology and its spectrum."""

import math
from typing import Any

import networkx as nx
import numpy as np
from matplotlib.figure import Figure

from ..errors import counted
from ..topology import Topology
from .style import line, literal, panels

_DRAWN_ON_A_CIRCLE = ("ring", "directed-ring", "complete", "exponential", "small-world")
_MOST_ROUNDS, _MOST_EDGES, _MOST_FOR_SPECTRUM = 8, 20_000, 2000


def draw(topology: Topology) -> Figure:
    """Thicker edges carry more weight. A graph that varies has a panel for each of its first rounds."""
    rounds = topology.rounds[: 3 if topology.is_random else _MOST_ROUNDS]
    figure, (*pictures, last) = panels(len(rounds) + 1, size=(5, 4.6) if topology.is_fixed else (3.6, 3.3))
    for number, (axes, matrix) in enumerate(zip(pictures, rounds, strict=True), start=1):
        _draw_graph(axes, Topology(topology.name, (matrix,), math.nan), on_a_circle=not topology.is_fixed)
        if not topology.is_fixed:
            axes.set_title(f"{'draw' if topology.is_random else 'step'} {number} of {len(topology.rounds)}", size=10)
    _draw_spectrum(last, topology)
    span = f" over {topology.period} steps" if topology.period > 1 else ""
    figure.suptitle(literal(f"{topology.name}, {counted(topology.workers, 'worker')}, rho = {topology.rho:.6g}{span}"))
    return figure


def _draw_graph(axes: Any, topology: Topology, on_a_circle: bool) -> None:
    axes.set_axis_off()
    if topology.edges > _MOST_EDGES:
        axes.text(0.5, 0.5, f"{topology.edges:,} edges are too many to draw", ha="center")
        return
    graph, workers = topology.graph, topology.workers
    on_a_circle = on_a_circle or topology.name.partition(":")[0] in _DRAWN_ON_A_CIRCLE or workers > 500
    weights = [weight for *_, weight in graph.edges(data="weight")]
    heaviest, thinning = max(weights, default=1), min(1, (60 / max(1, len(weights))) ** 0.4)
    nx.draw_networkx(
        graph,
        nx.circular_layout(graph) if on_a_circle else nx.kamada_kawai_layout(graph, weight=None),
        ax=axes,
        with_labels=workers <= 40,
        font_size=7,
        arrows=graph.is_directed() and len(weights) <= 300,
        node_size=min(170, 6000 / workers),
        node_color="#9ecae1",
        edge_color="#555555",
        width=[thinning * (0.4 + 1.6 * weight / heaviest) for weight in weights],
    )
    axes.set_aspect("equal", "datalim")


def _draw_spectrum(axes: Any, topology: Topology) -> None:
    if topology.workers > _MOST_FOR_SPECTRUM:
        axes.set_axis_off()
        axes.text(0.5, 0.5, f"the spectrum is drawn for up to {_MOST_FOR_SPECTRUM:,} workers", ha="center")
        return
    moduli = topology.spectrum
    axes.plot(np.arange(1, len(moduli) + 1), moduli, ".", color=line(0)["color"])
    axes.axhline(math.sqrt(topology.rho), linewidth=1, color=line(1)["color"], label="√rho")
    gain = "gain of a step" if topology.is_random else "gain of a period"
    what = "eigenvalue modulus" if topology.is_fixed else gain
    axes.set(xlabel="mode, from the slowest", ylabel=what, ylim=(-0.03, 1.03))
    axes.legend(frameon=False)
