"""The report of a study: its text and tables. `comparisons.py` has the figures."""

from pathlib import Path
from typing import Any

from ..errors import counted
from ..report.page import Section, shown, write_page
from . import comparisons
from .tables import NOT_STOPPED, Row, Study

_MOST_CELLS_IN_A_LIST = 60
_HOLLOW = "A hollow marker means that some runs did not stop, so its mean, of those that did, is too low."
_BANDS = "The median and the middle 80% over seeds. An ended run keeps its last value; a diverged one is infinite."


def write_study_report(study: Study, folder: Path) -> Path:
    about, rows = study.description, study.summary
    qualities = measures_of_quality(rows)
    sections = [_table(study, qualities)]
    quality = qualities[0] if len(qualities) == 1 else "validation_loss"
    if _has(rows, "tau_mean") and len({round(row.get("mixing_steps") or 0, 6) for row in rows} - {0}) > 1:
        text = f"Mean tau with its 95% interval. {_HOLLOW}"
        text += " For a time-varying graph, the mixing time is its period / (1 - √rho)."
        figure = comparisons.by_mixing(study)
        sections.append(Section("Stopping time against mixing time", text, figure, "tau-by-mixing"))
    if _has(rows, "ifo_calls_mean") and len(rows) <= _MOST_CELLS_IN_A_LIST:
        text = f"Means with their 95% intervals. A bar marks the proved bound on tau, if there is one. {_HOLLOW}"
        sections.append(Section("The cost of stopping", text, comparisons.by_cell(study), "cells"))
    if _has(rows, "runs"):
        for what, column in (("gradient", "validation_gradient_sq"), ("loss", "validation_loss")):
            figure = comparisons.curves(study, column)
            sections.append(Section(f"Validation {what}", _BANDS, figure, f"validation-{what}"))
    if any(record.get("bytes_sent") and record["stop_reason"] != "diverged" for record in study.records):
        text = "Means with their 95% intervals, over all runs that have a model, stopped or not."
        figure = comparisons.by_bytes(study, quality)
        sections.append(Section("Communication against quality", text, figure, "communication"))
    if about["link"]:
        sections.append(_predictions(study))
    if about["fixed"]:
        sections.append(Section("Fixed options", rows=[[name, value] for name, value in about["fixed"].items()]))

    planned = len(rows) * len(about["seeds"])
    summary = f"{about['data']}: {counted(len(rows), 'cell')} of {counted(len(about['seeds']), 'seed')} each."
    if len(study.records) < planned:
        summary += f" Unfinished: {len(study.records):,} of {planned:,} runs are done."
    return write_page(folder, about["title"], summary, sections)


def measures_of_quality(rows: list[Row]) -> list[str]:
    scores = [name for name in ("validation_accuracy", "validation_r2") if _has(rows, f"{name}_mean")]
    return scores or ["validation_loss"]


def endings(row: Row) -> str:
    return ", ".join(f"{row[reason]} {reason}" for reason in ("stopped", *NOT_STOPPED) if row.get(reason))


def with_margin(row: Row, name: str) -> str:
    mean, high = row[f"{name}_mean"], row[f"{name}_high"]
    return shown(mean) + ("" if high is None else f" ± {shown(float(f'{high - mean:.2g}'))}")


def _has(rows: list[Row], name: str) -> bool:
    return any(row.get(name) for row in rows)


def _table(study: Study, qualities: list[str]) -> Section:
    varied, rows = study.description["varied"], []
    means = {"tau": "tau", "IFO calls": "ifo_calls", "bytes": "bytes_sent"}
    means |= {name.replace("_", " "): name for name in qualities}
    bound = ["bound"] if _has(study.summary, "bound") else []
    for row in study.summary:
        cells: list[Any] = [str(row[name]) for name in varied]
        if not row["runs"]:
            rows.append([*cells, row["note"] or "not run yet"])
            continue
        cells += [row.get("rho_used", row["rho"]), endings(row)]
        cells += [with_margin(row, name) for name in means.values()]
        rows.append(cells + [row[name] for name in bound])
    text = (
        "Means ± half their 95% intervals. Tau, calls and bytes are of the runs that stopped; where others did not, "
        "they are too low. Quality is of all runs that have a model."
    )
    if any("SVRG" in row["note"] for row in study.summary):
        text += " SVRG's tau counts checks and not steps, so compare it by IFO calls."
    header = [*varied, "rho used" if "rho" in varied else "rho", "runs", *means, *bound]
    return Section("Cells", text, header=header, rows=rows)


def _predictions(study: Study) -> Section:
    varied, link = study.description["varied"], study.description["link"]
    text = (
        f"A prediction, not a measurement: seconds to stop with a host for each worker, a latency of "
        f"{link['latency_seconds'] * 1e6:,.1f} µs and {link['bytes_per_second'] / 1e6:,.4g} MB/s out of each host. "
        "All-reduce is for the same number of steps, although it may need fewer."
    )
    rows = [
        [*(str(row[name]) for name in varied), row["predicted_seconds"], row["predicted_allreduce_seconds"]]
        for row in study.summary
        if row.get("predicted_seconds")
    ]
    return Section("Predicted time on a cluster", text, header=[*varied, "this graph", "all-reduce"], rows=rows)
