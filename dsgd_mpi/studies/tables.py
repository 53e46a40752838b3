"""A study's runs as two tables. Only a run that met a stop rule has a stopping time."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import stdtrit

from .cost import ClusterLink, Workload

Row = dict[str, Any]

STOPPED = ("epsilon", "converged", "plateau")
NOT_STOPPED = ("floor", "stalled", "budget", "diverged", "impossible")
_COSTS = ("steps", "ifo_calls", "bytes_sent", "seconds")
_AT_THE_END = ("validation_loss", "training_loss", "validation_accuracy", "validation_r2", "consensus_error")
_NOT_IN_TABLES = ("cell", "curve", "out", "largest_norm")


@dataclass(frozen=True)
class Study:
    """`runs` and `summary` are the rows of runs.csv and summary.csv; docs/studies.md describes them."""

    description: dict[str, Any]
    records: list[Row]

    def __repr__(self) -> str:
        return f"Study({self.description['title']!r}, {len(self.summary)} cells, {len(self.runs)} runs)"

    @cached_property
    def cells(self) -> list[tuple[Row, list[Row]]]:
        """Each cell's entry in the description, and its records in the order of the seeds."""
        by_key = {(record["cell"], record["seed"]): record for record in self.records}
        seeds = self.description["seeds"]
        return [
            (cell, [by_key[cell["key"], seed] for seed in seeds if (cell["key"], seed) in by_key])
            for cell in self.description["cells"]
        ]

    @cached_property
    def runs(self) -> list[Row]:
        return [
            _with_labels(cell["labels"], {name: value for name, value in record.items() if name not in _NOT_IN_TABLES})
            for cell, records in self.cells
            if not _cannot_exist(records)
            for record in records
        ]

    @cached_property
    def summary(self) -> list[Row]:
        link = self.description["link"] and ClusterLink(**self.description["link"])
        return [
            _with_labels(cell["labels"], _cell_summary(records, cell["workload"], link)) for cell, records in self.cells
        ]


def interval(name: str, values: Sequence[float | None]) -> Row:
    """The mean, and Student's 95% interval for it."""
    known = np.array([value for value in values if value is not None], float)
    mean = float(known.mean()) if len(known) else None
    if mean is None or len(known) < 2:
        return {f"{name}_mean": mean, f"{name}_low": None, f"{name}_high": None}
    margin = float(stdtrit(len(known) - 1, 0.975) * known.std(ddof=1) / np.sqrt(len(known)))
    return {f"{name}_mean": mean, f"{name}_low": mean - margin, f"{name}_high": mean + margin}


def _with_labels(labels: Row, fields: Row) -> Row:
    """A varied option stays as it was typed. The value that the run used follows it as NAME_used."""
    return labels | {
        f"{name}_used" if name in labels else name: value
        for name, value in fields.items()
        if name not in labels or name in ("rho", "step_size", "epsilon", "epoch_length", "batch_size")
    }


def _cannot_exist(records: list[Row]) -> bool:
    return bool(records) and all(record["stop_reason"] == "impossible" for record in records)


def _cell_summary(records: list[Row], workload: Row | None, link: ClusterLink | None) -> Row:
    if _cannot_exist(records):
        return {"runs": 0, "note": f"cannot exist: {records[0]['message']}"}
    endings = Counter(record["stop_reason"] for record in records)
    made = [record for record in records if record["stop_reason"] != "impossible"]
    stopped = [record for record in made if record["stop_reason"] in STOPPED]
    with_a_model = [record for record in made if record["stop_reason"] != "diverged"]
    row: Row = {"runs": len(records), "stopped": len(stopped)} | {reason: endings[reason] for reason in NOT_STOPPED}
    row |= {name: _mean(made, name) for name in ("rho", "mixing_steps")}
    row |= interval("tau", [record["tau"] for record in stopped])
    # Without a stop rule, a run that spends its budget has done as it was asked.
    finished = stopped or [record for record in with_a_model if record["epsilon"] == 0]
    for name in _COSTS:
        row |= interval(name, [record[name] for record in finished])
    row["bound"] = None if any(record["bound"] is None for record in made) else _mean(made, "bound")
    for name in _AT_THE_END:
        row |= interval(name, [record[name] for record in with_a_model])
    if link:
        seconds: tuple[float | None, ...] = None, None
        if workload and (steps := _mean(finished, "steps")) is not None:
            seconds = Workload(**workload).predict(link, steps, _mean(finished, "checks") or 0)
        row["predicted_seconds"], row["predicted_allreduce_seconds"] = seconds
    notes = {
        "tau and the costs are of the runs that stopped, and so too low": 0 < len(stopped) < len(made),
        "SVRG's tau counts checks": any(record["tau"] != record["steps"] + 1 for record in stopped),
    }
    return row | {"note": "; ".join(note for note, applies in notes.items() if applies)}


def _mean(records: list[Row], name: str) -> float | None:
    return float(np.mean([record[name] for record in records])) if records else None
