"""The target: classes or a quantity, to the numbers that a loss takes and back."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..arrays import Array
from ..errors import InputError, listing
from ..models.catalogue import Task
from .columns import category, category_codes, numbers, spellings
from .table import Table

MOST_CLASSES = 10_000


def labels_in(table: Table, is_text: bool) -> dict[Any, Any] | None:
    """A column's distinct labels, as {identity: spelling}, or None if they are too many for classes."""
    if is_text:
        codes, spelled = spellings(table, 0)
        used, counts = np.unique(codes, return_counts=True)
        common_last = used[np.argsort(counts, kind="stable")]
        labels = {category(spelled[code]): spelled[code].strip() for code in common_last}
        labels.pop("", None)
    else:
        values = np.unique(numbers(table, 0))[: MOST_CLASSES + 2]
        labels = {value: value for value in values[~np.isnan(values)].tolist()}
    return labels if len(labels) <= MOST_CLASSES else None


@dataclass(frozen=True)
class Target:
    """Classes are numbered in sorted order. A quantity is trained as (value - center) / scale."""

    label: str
    classes: list[Any] | None
    center: float = 0.0
    scale: float = 1.0

    @classmethod
    def of(cls, label: str, where: str, found: list[dict[Any, Any] | None], is_text: bool, task: Task) -> Self:
        """From each file's `labels_in`."""
        labels = {identity: spelling for each in reversed(found) for identity, spelling in (each or {}).items()}
        classes = [labels[identity] for identity in sorted(labels)]
        countable = None not in found and len(classes) <= MOST_CLASSES
        if task == "as given":
            task = "classes" if is_text else "quantity"
        if countable and len(classes) < (1 if task == "quantity" else 2):
            has = f"only the value {classes[0]!r}" if classes else "no values"
            raise InputError(f"{where}, {label} has {has}, so there is nothing to learn; is --target right?")
        if is_text and task == "quantity":
            raise InputError(f"this model predicts a number, but {where}, {label} holds text, such as {classes[0]!r}")
        if not is_text and task == "auto":
            counts_up = classes and classes[0] in (0, 1) and classes[-1] <= 20 and set(np.diff(classes)) == {1}
            task = "classes" if countable and (len(classes) == 2 or counts_up) else "quantity"
        if task == "quantity":
            return cls(label, None)
        if not countable:
            raise InputError(f"{where}, {label} has over {MOST_CLASSES:,} classes; is --target right?")
        whole = not is_text and all(value.is_integer() for value in classes)
        if not is_text and not whole and len(classes) > 20:
            raise InputError(f"this model predicts classes, but {where}, {label} holds a quantity; is --target right?")
        return cls(label, [int(value) for value in classes] if whole else classes)

    def encode(self, table: Table) -> Array:
        """Class numbers or the scaled quantity, with NaN where a row has no target."""
        if self.classes is None:
            return (numbers(table, 0) - self.center) / self.scale
        if not isinstance(self.classes[0], str):
            table = Table.of(table.source, numbers(table, 0)[:, np.newaxis], place=table.place)
        names = [category(name if isinstance(name, str) else repr(float(name))) for name in self.classes]
        known = {name: code for code, name in enumerate(names)}
        missing = known[""] = len(self.classes)
        codes = category_codes(table, 0, known)
        if (codes < 0).any():
            row, (own_codes, spelled) = int(np.argmax(codes < 0)), spellings(table, 0)
            raise InputError(
                f"{table.source}, {table.place(row)}: the label {spelled[own_codes[row]].strip()!r} is not "
                f"among the training labels, which are {listing(map(repr, self.classes))}"
            )
        return np.where(codes == missing, np.nan, codes)

    def describe(self) -> str:
        if self.classes is None:
            return f"{self.label}, a quantity"
        return f"{self.label}, {len(self.classes)} classes ({listing(self.classes, 5)})"
