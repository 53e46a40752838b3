"""Pictures of embeddings, and their reports."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ..arrays import Array
from ..report.page import Section, record_tables, write_page
from ..report.style import history_curves, literal
from .inputs import Labels
from .result import Embedding

_MOST_IN_A_LEGEND, _MOST_CLASSES = 20, 100
_SCORES = (
    "kl", "mnp", "mnp_with_self", "iterations", "cost_evaluations", "gradient_evaluations", "seconds", "stop_reason",
)  # fmt: skip


def scatter(pictures: Sequence[tuple[str, dict[str, Any], Array]], labels: Labels | None) -> Figure:
    """Each picture is a name, a result's fields and its points."""
    side = 1 if len(pictures) == 1 else 2
    n, dimensions = pictures[0][2].shape
    figure = Figure(figsize=(6.4, 5.6) if side == 1 else (10.4, 9.6), layout="constrained")
    colours, legend = _colours(labels, n)
    order = np.random.default_rng(0).permutation(n)  # or the last class would cover the others
    for place, (name, fields, points) in enumerate(pictures, start=1):
        axes: Any = figure.add_subplot(side, side, place, projection="3d" if dimensions == 3 else None)
        size = np.clip(25_000 / n, 1, 25)
        dots = axes.scatter(*points[order].T, s=size, c=colours[order], linewidths=0, rasterized=n > 2000)
        scores = f"KL {fields['kl']:.4f}, mnp@{fields['neighbours']} {fields['mnp']:.4f}"
        axes.set_title(f"{name}: {scores}" if name else scores, size=11)
        axes.set(xticks=[], yticks=[], **{"zticks": []} if dimensions == 3 else {})
        axes.set_aspect("equal", "datalim")
    if labels and legend:
        handles = [Line2D([], [], color=legend[text], marker="o", linestyle="", label=_short(text)) for text in legend]
        figure.legend(handles=handles, title=_short(labels.name), loc="outside right upper", frameon=False)
    elif labels and colours.ndim == 1:
        figure.colorbar(dots, ax=figure.axes, label=_short(labels.name), shrink=0.7)
    return figure


def write_embedding_report(
    folder: Path, record: dict[str, Any], arrays: dict[str, Array] | None, history: Array
) -> Path:
    sections = []
    if arrays:
        labels = record["labels"] and Labels(values=arrays["labels"], **record["labels"])
        figure = scatter([("", record, arrays["embedding"])], labels)
        sections.append(Section("The embedding", figure=figure, name="embedding"))
    text = "Against the P of that iteration's perplexity, without exaggeration."
    sections.append(Section("KL divergence", text, history_curves(history, "KL", "kl"), "kl"))
    gradient = history_curves(history, "squared gradient", "gradient_sq", record["options"]["epsilon"])
    sections.append(Section("The gradient", figure=gradient, name="gradient"))
    summary = f"{record['stop_reason']}: {record['message']}."
    return write_page(folder, f"Embedding {folder.resolve().name}", summary, sections + record_tables(record))


def write_comparison(folder: Path, results: dict[str, Embedding]) -> Path:
    first = next(iter(results.values()))
    figure = scatter([(name, result.summary(), result.embedding) for name, result in results.items()], first.labels)
    rows = [[name, *(getattr(result, score) for score in _SCORES)] for name, result in results.items()]
    sections = [Section("Pictures", figure=figure, name="compare"), Section("Scores", header=["", *_SCORES], rows=rows)]
    summary = f"{len(first.embedding):,} rows at perplexity {first.perplexity:g}. "
    summary += f"mnp is for {first.neighbours} neighbours."
    return write_page(folder, "Optimisers, with and without perplexity stepping", summary, sections)


def _short(text: str) -> str:
    return literal(text if len(text) <= 24 else text[:23] + "…")


def _colours(labels: Labels | None, n: int) -> tuple[Array, dict[str, Any]]:
    """A colour for each point, or a number for a colour bar; and the legend, if one fits."""
    if labels is None:
        return np.tile(colormaps["tab10"](0), (n, 1)), {}
    classes, first, numbers = np.unique(labels.values, return_index=True, return_inverse=True)
    are_whole = np.all(np.nan_to_num(classes) % 1 == 0)
    if labels.levels is None and not (are_whole and len(classes) <= min(_MOST_CLASSES, max(10, n / 5))):
        return np.where(np.isnan(labels.values), np.nanmean(labels.values), labels.values), {}
    if len(classes) > _MOST_IN_A_LEGEND:
        return colormaps["turbo"](numbers * 0.618 % 1), {}
    palette, cells = colormaps["tab10" if len(classes) <= 10 else "tab20"], labels.cells
    legend = {str(cells[row]) or "(empty)": palette(k) for k, row in enumerate(first)}
    return palette(numbers), dict(sorted(legend.items())) if labels.levels else legend
