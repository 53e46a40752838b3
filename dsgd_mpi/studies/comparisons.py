"""The figures that compare a study's cells."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ..report.style import line, literal, panels, point
from .tables import Row, Study, interval

_MOST_PANELS, _MOST_IN_A_LEGEND = 12, 24


def by_mixing(study: Study) -> Figure:
    """A line joins the cells that differ only in their mixing, and a marker's shape is the graph."""
    figure, (axes,) = panels(size=(8.5, 4.2))
    varied, rows = study.description["varied"], [row for row in study.summary if row["runs"]]
    graph = [name for name in varied if name in ("topology", "weights")]
    series = _grouped(rows, [name for name in varied if name not in (*graph, "rho")])
    shapes = list(_grouped(rows, graph))
    for number, group in enumerate(series.values()):
        colour = line(number)["color"]
        never = [row["mixing_steps"] for row in group if not row["stopped"]]  # marked along the top edge
        axes.plot(never, [1] * len(never), "x", color=colour, transform=axes.get_xaxis_transform(), clip_on=False)
        stopped = sorted((row for row in group if row["stopped"]), key=lambda row: row["mixing_steps"])
        mixing_steps, taus = [row["mixing_steps"] for row in stopped], [row["tau_mean"] for row in stopped]
        axes.plot(mixing_steps, taus, alpha=0.5, **line(number))
        for row in stopped:
            look = point(shapes.index(_name(row, graph))) | {"color": colour}
            _mark(axes, row["mixing_steps"], row["tau_mean"], row, look, yerr=_margins(row, "tau"))
    axes.set(xscale="log", yscale="log", xlabel="mixing time, 1 / (1 - √rho)", ylabel="mean tau")
    _span_a_decade(axes)
    keys = {name: line(number) for number, name in enumerate(series)}
    if not all(row["stopped"] for row in rows):
        keys["no run stopped"] = {"marker": "x", "color": "grey", "linestyle": ""}
    _legend(figure, keys | _grey_markers(shapes))
    return figure


def by_cell(study: Study) -> Figure:
    rows = study.summary
    measures = {"tau": "tau", "ifo_calls": "IFO calls", "bytes_sent": "bytes"}
    measures = {name: label for name, label in measures.items() if any(row.get(f"{name}_mean") for row in rows)}
    figure, every = panels(len(measures), size=(4, 0.6 + 0.24 * len(rows)), sharey=True)
    for axes, (name, label) in zip(every, measures.items(), strict=True):
        for place, row in enumerate(rows):
            if row.get(f"{name}_mean"):
                _mark(axes, row[f"{name}_mean"], place, row, point(0), xerr=_margins(row, name))
            if name == "tau" and row.get("bound"):
                axes.plot(row["bound"], place, "k|", markersize=9)
        axes.set(xscale="log", xlabel=label)
        _span_a_decade(axes, "x")
    every[0].set_yticks(range(len(rows)), [_name(row, study.description["varied"]) + _remark(row) for row in rows])
    every[0].set_ylim(len(rows) - 0.5, -0.5)
    return figure


def curves(study: Study, name: str) -> Figure:
    """A line for each value of the first varied option, and a panel for each choice of the others."""
    first, rest = study.description["varied"][:1], study.description["varied"][1:]
    cells = []
    for cell, records in study.cells:
        if histories := [record["curve"] for record in records if "curve" in record]:
            diverged = sum(record["stop_reason"] == "diverged" for record in records)
            cells.append(cell["labels"] | {"curves": histories, "diverged": diverged})
    series, all_facets = _grouped(cells, first), _grouped(cells, rest)
    facets = dict(list(all_facets.items())[:_MOST_PANELS])
    figure, every = panels(len(facets), size=(4, 3) if len(facets) > 1 else (8.5, 3.8), sharex=True, sharey=True)
    ends = [max(curve["step"][-1] for curve in cell["curves"]) for cell in cells]
    is_wide = max(ends) > 8 * min(ends) > 0  # then on a linear axis the quick cells could not be seen
    shown = slice(1 if is_wide else 0, None)  # a logarithmic axis has no step 0
    for axes, (title, group) in zip(every, facets.items(), strict=True):
        for cell in group:
            steps, (low, median, high) = _band(cell["curves"], name)
            look = line(list(series).index(_name(cell, first)))
            axes.plot(steps[shown], median[shown], **look)
            axes.fill_between(steps[shown], low[shown], high[shown], color=look["color"], alpha=0.15, linewidth=0)
        axes.set(title=title, xlabel="step", xscale="log" if is_wide else "linear")
    values = np.array([value for cell in cells for curve in cell["curves"] for value in curve[name]], float)
    label = name.replace("_sq", ", squared").replace("_", " ")
    every[0].set(ylabel=label, yscale="linear" if (values <= 0).any() else "log")
    start = np.nanmax([curve[name][0] or 0 for cell in cells for curve in cell["curves"]])
    if start > 0:
        every[0].set_ylim(max(every[0].get_ylim()[0], 0.7 * np.nanmin(values)), min(every[0].get_ylim()[1], 3 * start))
    if len(all_facets) > len(facets):
        figure.suptitle(f"the first {len(facets)} of {len(all_facets)} panels", size=10)
    keys = {}
    for number, (label, group) in enumerate(series.items()):
        diverged = sum(cell["diverged"] for cell in group)
        keys[f"{label} ({diverged} diverged)" if diverged else label] = line(number)
    _legend(figure, keys)
    return figure


def by_bytes(study: Study, quality: str) -> Figure:
    figure, (axes,) = panels(size=(8.5, 4.2))
    first, rest = study.description["varied"][:1], study.description["varied"][1:]
    series, shapes = list(_grouped(study.summary, first)), list(_grouped(study.summary, rest))
    for row, (_, records) in zip(study.summary, study.cells, strict=True):
        with_a_model = [record for record in records if record["stop_reason"] not in ("diverged", "impossible")]
        sent = interval("sent", [record["bytes_sent"] for record in with_a_model])
        if sent["sent_mean"] and row[f"{quality}_mean"] is not None:
            look = point(shapes.index(_name(row, rest))) | {"color": line(series.index(_name(row, first)))["color"]}
            errors = {"xerr": _margins(sent, "sent"), "yerr": _margins(row, quality)}
            axes.errorbar(sent["sent_mean"], row[f"{quality}_mean"], **errors, elinewidth=0.8, **look)
    axes.set_ylim(top=None if "loss" in quality else min(axes.get_ylim()[1], 1.005))
    axes.set(xscale="log", xlabel="bytes sent", ylabel=quality.replace("_", " "))
    keys = {name: point(number) | {"marker": "o", "linestyle": ""} for number, name in enumerate(series)}
    _legend(figure, keys | _grey_markers(shapes))
    return figure


def _band(curves: list[Row], name: str) -> tuple[Any, Any]:
    steps = np.unique(np.concatenate([curve["step"] for curve in curves]))
    steps = steps[np.unique(np.geomspace(1, len(steps), 200).round().astype(int) - 1)]
    values = [np.interp(steps, curve["step"], np.array(curve[name], float)) for curve in curves]
    quantiles = np.quantile(np.minimum(np.nan_to_num(values, nan=1e30), 1e30), [0.1, 0.5, 0.9], axis=0)
    return steps, quantiles


def _name(row: Row, varied: list[str]) -> str:
    """A number is shown with its option's name, and a word alone."""
    words = {name for name in varied if isinstance(row[name], str) and not row[name][:1].isdigit()}
    return literal(", ".join(row[name] if name in words else f"{name} {row[name]}" for name in varied))


def _remark(row: Row) -> str:
    if row["note"].startswith("cannot"):
        return " (cannot exist)"
    return "" if row.get("stopped") else " (none stopped)"


def _grouped(rows: list[Row], varied: list[str]) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(_name(row, varied), []).append(row)
    return groups


def _margins(row: Row, name: str) -> list[list[float]] | None:
    mean, high = row[f"{name}_mean"], row[f"{name}_high"]
    return None if high is None else [[min(high - mean, 0.99 * abs(mean))], [high - mean]]


def _mark(axes: Any, x: float, y: float, row: Row, look: dict[str, Any], **errors: Any) -> None:
    face = "white" if 0 < row["stopped"] < row["runs"] else look["color"]
    axes.errorbar(x, y, **errors, **look, markerfacecolor=face, elinewidth=0.8)


def _span_a_decade(axes: Any, axis: str = "y") -> None:
    """A narrower range would make noise look like an effect."""
    low, high = getattr(axes, f"get_{axis}lim")()
    widening = max(1, 10 * low / high) ** 0.5
    axes.set(**{f"{axis}lim": (low / widening, high * widening)})


def _grey_markers(names: list[str]) -> dict[str, dict[str, Any]]:
    return {name: point(number) | {"color": "grey", "linestyle": ""} for number, name in enumerate(names)}


def _legend(figure: Figure, looks: dict[str, dict[str, Any]]) -> None:
    if handles := [Line2D([], [], label=name, **look) for name, look in looks.items() if name]:
        shown = handles[:_MOST_IN_A_LEGEND]
        title = f"{len(shown)} of {len(handles)}; see summary.csv" if len(shown) < len(handles) else ""
        figure.legend(handles=shown, title=title, loc="outside right upper", frameon=False, fontsize=9)
