"""The target: whether it is classes or a quantity, and its encoding for a loss."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...arrays import Array
from ...errors import InputError, listing
from ...models.catalogue import TargetKind
from ...options import Options
from ..cells import key
from ..parts import TRAINING, Part, Parts
from ..table import LARGEST_EXACT, Table
from .column_types import ColumnProfile
from .identifiers import numeric_identifiers
from .numbers import numbers
from .outliers import Bulk, find_bulk, sampled_rows
from .scaling import Moments
from .spellings import (
    MISSING_OR_LABEL,
    STRAY_WORD,
    category_codes,
    count_spellings,
    distinct_spellings,
    folded,
    group_alike,
    has_words,
    loose,
)

MOST_CLASSES = 10_000
_LARGEST_CODE = 20
_MOST_AMBIGUOUS = 100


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
            table = Table(table.source, numbers(table, 0)[:, np.newaxis], place=table.place)
            names = [repr(float(label)).removesuffix(".0") for label in self.classes]
        if self.is_folded:
            names = [folded(name) for name in names]
        codes = category_codes(table, 0, [*names, ""])
        if (codes < 0).any():
            row = int(np.argmax(codes < 0))
            own_codes, spelled = table.spellings(0)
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


def learn_target(targets: Parts[Table], task: TargetKind, is_categorical: bool, options: Options) -> tuple[Target, str]:
    """The target, and the other value for --task if the choice is close."""
    comm = targets.comm
    is_folded = options.encoding_version == 1
    label, source = targets.first(lambda table: (table.label(0), table.source))
    where = f"{source}, {label}"
    kind = "category" if is_categorical else _kind(targets, task, options)
    if kind in ("date", "identifier"):
        holds = "dates" if kind == "date" else "a different text on nearly every row"
        comm.refuse(f"{where} holds {holds}; choose the column to predict with --target")

    if kind in ("category", "code"):
        classes = _text_classes(targets, where, options)
        if task == "quantity":
            comm.refuse(f"this model predicts a number, but {where} holds text, such as {str(classes[0])!r}")
        other_task = "quantity" if kind == "code" and task == "auto" else ""
        return Target(label, classes, is_folded=is_folded), other_task

    values = _lowest_values(targets, (MOST_CLASSES if task == "classes" else _MOST_AMBIGUOUS) + 2)
    other_task = ""
    if task in ("auto", "classes") and not is_folded and (pair := _spelled_twice(targets, values)):
        if task == "auto" and len(values) > 2:
            comm.refuse(
                f"{where} has both {pair[0]!r} and {pair[1]!r}. Pass --task classes "
                "if they are two classes, or --task quantity if they are one number"
            )
        return Target(label, _text_classes(targets, where, options)), ""
    if task == "auto":
        task = "classes" if _are_class_codes(values, options) else "quantity"
        are_whole = all(value.is_integer() for value in values)
        if 2 < len(values) <= (_MOST_AMBIGUOUS if are_whole else _LARGEST_CODE):
            other_task = "quantity" if task == "classes" else "classes"
    comm.on_each(lambda: _require_learnable(values, task == "classes", where))
    if task != "classes":
        return Target(label, None), other_task
    return Target(label, _number_classes(targets, values, where, options), is_folded=is_folded), other_task


def refuse_identifier(targets: Parts[Table]) -> None:
    """For a column that is the target only because it comes last."""
    if numeric_identifiers(targets):
        where = targets.first(lambda table: f"{table.source}, {table.label(0)}")
        targets.comm.refuse(f"{where} comes last, but looks like an ID; name the column to predict with --target")


def _kind(targets: Parts[Table], task: TargetKind, options: Options) -> str:
    if not any(targets.allgather(lambda table: bool(table.texts() or table.code_like()))):
        return "number"
    profile = targets.sum(lambda table: ColumnProfile.of(table, 0, None))
    if options.encoding_version == 1:
        return profile.kind
    if options.task == "classes" and (profile.words.cells or profile.dates.cells or profile.has_codes):
        return "category"
    if task not in ("auto", "classes"):
        return "number" if profile.is_boolean else profile.kind
    if profile.has_codes and not profile.mostly_differs:
        return "code"
    if profile.kind == "number" and profile.has_word_labels(_LARGEST_CODE):
        return "category"
    return profile.kind


def _lowest_values(targets: Parts[Table], most: int) -> list[float]:
    def of(table: Table) -> Array:
        values = np.unique(numbers(table, 0, remedy=", or pass --task classes if it is a class"))[:most]
        return np.asarray(values[~np.isnan(values)])

    return list(targets.sum(of, lambda a, b: np.union1d(a, b)[:most]).tolist())


def _spelled_twice(targets: Parts[Table], values: list[float]) -> list[str]:
    """Among a few decimals, two spellings of one that are both in use, as the versions 3.1 and 3.10 are."""
    if len(values) > _LARGEST_CODE or all(value.is_integer() for value in values):
        return []
    in_use = [text for text, count in _counts(targets).most_common() if count >= STRAY_WORD and "." in loose(text)]
    return next((group for group in group_alike(in_use, folded).values() if len(group) > 1), [])


def _are_class_codes(values: list[float], options: Options) -> bool:
    """Two values, or small whole numbers from the start on, of which most occur."""
    if len(values) <= 2:
        return len(values) == 2
    if values[-1] > _LARGEST_CODE or not all(value.is_integer() for value in values):
        return False
    span = values[-1] - values[0] + 1
    if options.encoding_version == 1:
        return values[0] in (0, 1) and len(values) == span
    return values[0] in (-1, 0, 1) and 2 * len(values) > span


def _require_learnable(labels: list[Any], are_classes: bool, where: str) -> None:
    if len(labels) < (2 if are_classes else 1):
        has = f"only the value {labels[0]!r}" if labels else "no values"
        raise InputError(f"{where} has {has}, so there is nothing to learn; is --target right?")
    if are_classes and len(labels) > MOST_CLASSES:
        raise InputError(f"{where} has over {MOST_CLASSES:,} classes; is --target right?")


def _number_classes(targets: Parts[Table], values: list[float], where: str, options: Options) -> list[Any]:
    """Numbers, unless they would not come back as they were typed."""
    are_whole = all(value.is_integer() for value in values)
    are_few = len(values) <= _LARGEST_CODE or (options.task == "classes" and len(values) <= targets.sum(len) / 5)
    if not are_whole and not are_few:
        targets.comm.refuse(f"this model predicts classes, but {where} holds a quantity; is --target right?")
    if options.encoding_version > 1 and _are_booleans(targets):
        return [False, True]
    as_numbers = [int(value) for value in values] if are_whole else values
    are_strings = all(targets.allgather(lambda table: table.is_strings(0)))
    if options.encoding_version == 1 or (are_whole and not are_strings):
        return as_numbers
    typed = {spelling for spelling in _counts(targets) if loose(spelling)}
    if not are_strings and all(loose(spelling) == folded(spelling) for spelling in typed):
        return as_numbers
    return _text_classes(targets, where, options)


def _text_classes(targets: Parts[Table], where: str, options: Options) -> list[Any]:
    counts = _counts(targets)
    classes: list[Any]
    if options.encoding_version == 1:
        usual = {folded(spelling): spelling for spelling, _ in reversed(counts.most_common())}
        classes = [usual[name] for name in sorted(usual) if name]
    else:
        classes = targets.comm.on_each(lambda: text_classes(counts, options.spellings, where))
        has_long_numbers = any(targets.allgather(lambda table: bool(table.code_like())))
        if has_long_numbers and all(map(_is_plain_integer, classes)):
            classes = sorted(map(int, classes))
        are_strings = any(targets.allgather(lambda table: table.is_strings(0)))
        if len(classes) == 2 and (_are_booleans(targets) or (classes == ["False", "True"] and not are_strings)):
            classes = [False, True]
    targets.comm.on_each(lambda: _require_learnable(classes, True, where))
    return classes


def _are_booleans(targets: Parts[Table]) -> bool:
    return all(targets.allgather(lambda table: table.is_booleans(0)))


def _counts(targets: Parts[Table]) -> Counter[str]:
    """Of a file with too many labels for classes, only enough to show that."""

    def commonest(counts: Counter[str]) -> Counter[str]:
        return Counter(dict(counts.most_common(2 * MOST_CLASSES)))

    return targets.sum(lambda table: commonest(count_spellings(table, 0)), lambda a, b: commonest(a + b))


def _is_plain_integer(spelling: str) -> bool:
    return spelling.removeprefix("-").isdecimal() and len(spelling) < 100 and str(int(spelling)) == spelling


def standardized(target: Target, statistics: tuple[Moments, Bulk], intercept: bool, is_robust: bool) -> Target:
    """A quantity, scaled to mean square 1 on the training rows; for a robust loss, on those that are not far."""
    moments, bulk = statistics
    center, deviation = float(moments.mean[0]), float(moments.variance[0] ** 0.5)
    if is_robust and len(bulk.columns):
        center, deviation = float(bulk.median[0]), float(bulk.deviation[0])
    scale = deviation if intercept else float(np.hypot(deviation, center))
    return replace(target, center=center if intercept else 0.0, scale=scale or 1.0)


def target_statistics(parts: Parts[Part]) -> tuple[Moments, Bulk]:
    moments = parts.sum(lambda part: Moments.of(part.targets[:, np.newaxis], part.rows(TRAINING)))
    samples = parts.zip(sampled_rows(parts)).map(lambda piece: piece[0].targets[piece[1], np.newaxis])
    return moments, find_bulk(samples, moments.low, moments.high, ~moments.two_valued)
