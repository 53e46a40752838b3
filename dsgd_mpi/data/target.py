"""The target: classes or a quantity, to the numbers that a loss takes and back."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import InputError, listing
from .cells import key
from .columns import numbers
from .spellings import MISSING_OR_LABEL, STRAY_WORD, category_codes, distinct_spellings, folded, group_alike, has_words
from .table import LARGEST_EXACT, Table


@dataclass(frozen=True)
class Target:
    """Classes are numbered in sorted order. A quantity is trained as (value - center) / scale."""

    label: str
    classes: list[Any] | None
    center: float = 0.0
    scale: float = 1.0
    is_folded: bool = False
    """Whether all spellings of a label are one class, as in version 1."""

    @property
    def labels(self) -> Array:
        """The classes as an array that loses no digit."""
        is_huge = any(isinstance(label, int) and abs(label) >= 2**63 for label in self.classes or ())
        return np.array(self.classes, object if is_huge else None)

    @property
    def is_text(self) -> bool:
        """Whether labels are matched by their spelling, as whole numbers are if a float cannot hold them."""
        return any(
            isinstance(label, str) or (isinstance(label, int) and abs(label) >= LARGEST_EXACT and not self.is_folded)
            for label in self.classes or ()
        )

    def encode(self, table: Table) -> Array:
        """Class numbers or the scaled quantity, with NaN where a row has no target."""
        if self.classes is None:
            return (numbers(table, 0) - self.center) / self.scale
        if self.is_text:
            names = [str(label) for label in self.classes]
        else:
            table = Table.of(table.source, numbers(table, 0)[:, np.newaxis], place=table.place)
            names = [repr(float(label)).removesuffix(".0") for label in self.classes]
        if self.is_folded:
            names = [folded(name) for name in names]
        codes = category_codes(table, 0, [*names, ""])
        if (codes < 0).any():
            row, (own_codes, spelled) = int(np.argmax(codes < 0)), table.spellings(0)
            raise InputError(
                f"{table.source}, {table.place(row)}: the label {spelled[own_codes[row]].strip()!r} is not "
                f"among the training labels, which are {listing(map(repr, self.classes))}"
            )
        return np.where(codes == len(names), np.nan, codes)

    def describe(self) -> str:
        if self.classes is None:
            return f"{self.label}, a quantity"
        return f"{self.label}, {len(self.classes)} classes ({listing(self.classes, 5)})"


def text_classes(counts: Counter[str], rule: str | None, where: str) -> list[str]:
    """The classes among a target's spellings. Without a `rule`, the option `spellings`, a close call is refused."""
    classes = sorted(filter(None, distinct_spellings(counts, rule)))
    if rule is not None or not classes:
        return classes
    groups = group_alike(classes).values()
    # Codes such as a, A and b, or AA, Aa and aa, are classes, unless one is scarce or they pair up as y, Y, n and N.
    may_be_slips = has_words(classes) or (len(groups) > 1 and all(len(group) > 1 for group in groups))
    for group in groups:
        sizes = [counts[label] for label in group]
        if len(group) > 1 and (may_be_slips or STRAY_WORD * min(sizes) <= max(sizes)):
            raise InputError(
                f"{where} has both {group[0]!r} and {group[1]!r}. Pass --spellings merged "
                "if they are one class, or --spellings distinct if they are two"
            )
    usual_size = sum(counts[label] for label in classes) / len(classes)
    for marker in sorted(counts.keys() - classes):
        if key(marker) in MISSING_OR_LABEL and counts[marker] > max(2, usual_size / 2):
            raise InputError(
                f"{where} has {marker!r} on {counts[marker]:,} rows. Pass --spellings distinct "
                "if that is a class, or --spellings merged if those rows have no label"
            )
    return classes
