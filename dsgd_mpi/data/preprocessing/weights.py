"""Each row's weight in the loss: the caller's, the file's and its class's."""

import hashlib
from typing import Any

import numpy as np

from ...arrays import Array
from ...errors import InputError
from ...options import Options
from ..parts import TRAINING, VALIDATION, Part, Parts
from .target import Target


def apply_sample_weight(parts: Parts[Part], sample_weight: Any) -> None:
    """Multiply the file's weights by the caller's."""
    if parts.comm.bcast(sample_weight is None):
        return

    def apply(file: Parts[Part]) -> None:
        firsts, by_rank = file.offsets(lambda part: len(part.features))
        weights = file.comm.on_root(lambda: _checked(sample_weight, by_rank[-1]))
        for part, first in zip(file, firsts, strict=True):
            part.weights = weights[first : first + len(part.features)] * (1 if part.weights is None else part.weights)

    parts.in_each_file(apply)


def _checked(sample_weight: Any, rows: int) -> Array:
    try:
        weights = np.array(sample_weight, float)
    except (TypeError, ValueError):
        weights = np.empty(0)
    if weights.shape != (rows,) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(f"sample_weight must be a non-negative number for each of the {rows:,} rows")
    if not weights.any():
        raise InputError("sample_weight is zero for every row")
    return weights


def weight_digests(parts: Parts[Part]) -> list[str]:
    def of(file: Parts[Part]) -> list[str]:
        weights = file.joined(lambda part: np.empty(0) if part.weights is None else part.weights)
        return [hashlib.sha256(weights.data).hexdigest()] if len(weights) else []

    return [digest for digests in parts.in_each_file(of) for digest in digests]


def weigh(trained: Parts[Part], checked: Parts[Part], target: Target | None, options: Options) -> None:
    """Apply class weights, and scale all weights to mean 1, so that the loss is the weighted mean."""
    for parts in (trained, checked):
        if len(set(parts.allgather(lambda part: part.weights is None))) > 1:
            parts.comm.refuse("some files have label:weight and others none; give weights in all or none")
    if options.class_weight:
        if target is None or target.classes is None:
            trained.comm.refuse("--class-weight needs a target with classes")
        classes = len(target.classes)

        def mass(part: Part) -> Array:
            weights = None if part.weights is None else part.weights[part.rows(TRAINING)]
            return np.bincount(part.targets[part.rows(TRAINING)].astype(int), weights, classes)

        masses = trained.sum(mass)
        of_class = np.divide(1, masses, out=np.zeros(classes), where=masses > 0)
        for part in trained.own + (checked.own if checked is not trained else []):
            balance = of_class[np.nan_to_num(part.targets).astype(int)]
            part.weights = balance if part.weights is None else balance * part.weights
    _normalise(trained, TRAINING)
    _normalise(checked, VALIDATION)


def _normalise(parts: Parts[Part], role: int) -> None:
    def totals(part: Part) -> Array:
        return np.array([part.count(role), 0.0 if part.weights is None else part.weights[part.rows(role)].sum()])

    rows, mass = parts.sum(totals)
    for part in parts.own:
        if part.weights is not None and mass:
            part.weights[part.rows(role)] *= rows / mass
