"""The report of one run."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import InputError, counted
from ..runs.folder import peek_at_checkpoint
from ..topology import ALL_REDUCE, Topology, make_topology
from .graphs import draw
from .page import Section, record_tables, write_page
from .style import history_curves


def write_run_report(folder: Path, record: dict[str, Any], history: Array) -> Path:
    text = "The squared norm of the exact gradient at the workers' average, at each check."
    gradient = history_curves(history, "squared gradient", "_gradient_sq", record["epsilon"])
    sections = [
        Section("The gradient against epsilon" if record["epsilon"] else "The gradient", text, gradient, "gradient"),
        Section("Losses", "Mean losses without the penalty.", history_curves(history, "loss", "_loss"), "loss"),
    ]
    if record["workers"] > 1:
        text = "The workers' mean squared distance from their average."
        error = history_curves(history, "consensus error", "consensus_error")
        sections.append(Section("Consensus error", text, error, "consensus"))
        if record["topology"] != ALL_REDUCE and (topology := _topology(folder, record)):
            sections.append(Section("The graph", "Thicker edges carry more weight.", draw(topology), "graph"))
    summary = f"{record['stop_reason']} after {counted(record['steps'], 'step')}: {record['message']}."
    return write_page(folder, f"Run {folder.resolve().name}", summary, sections + record_tables(record))


def _topology(folder: Path, record: dict[str, Any]) -> Topology | None:
    """From the checkpoint, or else built again if it still comes out the same."""
    from ..training.checkpoint import FORMAT

    if checkpoint := peek_at_checkpoint(folder, FORMAT):
        saved: Topology = checkpoint.spec.saved_topology()
        return saved
    options = {name: record["options"].get(name) for name in ("weights", "rho", "seed")}
    with suppress(InputError):
        made = make_topology(record["options"]["topology"], record["workers"], **options)
        return made if np.isclose(made.rho, record["rho"], rtol=0, atol=1e-9) else None
    return None
