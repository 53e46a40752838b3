"""What all figures share."""

import math
import re
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from ..arrays import Array
from ..errors import printable

# Okabe and Ito's colours, which most readers can tell apart, crossed with dashes and markers.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MOST_POINTS = 2000
_MARKERS, _DASHES = "osD^vPX*<>", ("-", "--", ":", "-.")


def panels(
    count: int = 1, columns: int = 3, size: tuple[float, float] = (4.2, 3.4), **shared: Any
) -> tuple[Figure, list[Any]]:
    columns = 2 if count == 4 else min(count, columns)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(max(size[0] * columns, 6.4), size[1] * rows + 0.6), layout="constrained")
    every = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for axes in every:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        axes.set_axisbelow(True)
    for axes in every[count:]:
        axes.set_visible(False)
    return figure, every[:count]


def history_curves(history: Array, label: str, suffix: str, epsilon: float | None = None) -> Figure:
    """The columns whose names end in `suffix`."""
    history = history[np.unique(np.linspace(0, len(history) - 1, _MOST_POINTS).astype(int))]
    figure, (axes,) = panels(size=(7.5, 3.4))
    names = [name for name in history.dtype.names or () if name.endswith(suffix)]
    values = np.concatenate([history[name] for name in names])
    for number, name in enumerate(sorted(names, reverse=True)):
        known = history[abs(history[name]) < 1e100]  # beyond that, a run has diverged and the ticks overflow
        known = known[known[name] > 0] if name == "consensus_error" else known
        marker = "." if len(known) < 60 else None
        axes.plot(known["step"], known[name], marker=marker, label=name.partition("_")[0], **line(number))
    if epsilon:
        axes.axhline(epsilon, color="black", linestyle=":", label="epsilon")
    is_logarithmic = (values > 0).any() and not (values < 0).any()
    axes.set(xlabel="step", ylabel=label, yscale="log" if is_logarithmic else "linear")
    if len(names) > 1 or epsilon:
        axes.legend(frameon=False)
    return figure


def plain_ticks(figure: Figure) -> None:
    """On logarithmic axes, a few plain numbers. Minor ticks and typeset powers take most of a figure's time."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis) if axis.get_scale() == "log"):
        low, high = sorted(axis.get_view_interval())
        within = LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,), numticks=9)
        axis.set_major_locator(within if high > 4 * low else MaxNLocator(5))
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(lambda value, _: re.sub(r"e\+?(-?)0?", r"e\1", f"{value:.4g}"))


def line(number: int) -> dict[str, Any]:
    return {"color": _COLOURS[number % len(_COLOURS)], "linestyle": _DASHES[number // len(_COLOURS) % len(_DASHES)]}


def point(number: int) -> dict[str, Any]:
    return {"color": _COLOURS[number % len(_COLOURS)], "marker": _MARKERS[number % len(_MARKERS)], "markersize": 5}


def literal(text: object) -> str:
    """Users' text, which matplotlib would otherwise read as mathematics, or hide from a legend."""
    escaped = printable(str(text)).replace("$", r"\$")
    return "\u200b" + escaped if escaped.startswith("_") else escaped
