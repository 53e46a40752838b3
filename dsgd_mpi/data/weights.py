"""Class and sample weights. The loss becomes the weighted mean, so weights are scaled to mean 1."""

from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..options import Options
from .parts import Part, Parts
from .table import Table
from .target import Target


def row_weights(sample_weight: Any, table: Table, in_file: Array | None) -> Array | None:
    """The caller's times the file's, in a new array."""
    if sample_weight is None:
        return None if in_file is None else in_file.copy()
    try:
        weights = np.array(sample_weight, float)
    except (TypeError, ValueError):
        weights = np.empty(0)
    if weights.shape != (len(table),) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(f"sample_weight must be a non-negative number for each of the {len(table):,} rows")
    if not weights.any():
        raise InputError("sample_weight is zero for every row")
    return weights if in_file is None else weights * in_file


def weigh(trained: Parts[Part], checked: Parts[Part], target: Target | None, options: Options) -> None:
    """Settle `weights` for the training and the validation rows, which may be in the same files."""
    for parts in (trained, checked):
        if len(set(parts.survey(lambda part: part.weights is None))) > 1:
            parts.comm.refuse("some workers' files have label:weight and others none; give weights in all or none")
    if options.class_weight:
        if target is None or target.classes is None:
            trained.comm.refuse("--class-weight needs a target with classes")
        classes = len(target.classes)

        def mass(part: Part) -> Array:
            weights = None if part.weights is None else part.weights[part.training]
            return np.bincount(part.targets[part.training].astype(int), weights, classes)

        masses = np.sum(trained.survey(mass), axis=0)
        of_class = np.divide(1, masses, out=np.zeros(classes), where=masses > 0)
        for part in trained.own + (checked.own if checked is not trained else []):
            balance = of_class[np.nan_to_num(part.targets).astype(int)]
            part.weights = balance if part.weights is None else balance * part.weights
    _normalise(trained, "training")
    _normalise(checked, "validation")


def _normalise(parts: Parts[Part], role: str) -> None:
    def totals(part: Part) -> tuple[int, float]:
        rows = getattr(part, role)
        return len(rows), 0.0 if part.weights is None else float(part.weights[rows].sum())

    rows, mass = np.sum(parts.survey(totals), axis=0)
    for part in parts.own:
        if part.weights is not None and mass:
            part.weights[getattr(part, role)] *= rows / mass
