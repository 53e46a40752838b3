"""Learn a `Target` from a data set's files: whether it is classes or a quantity, and which classes."""

import operator
from collections import Counter, defaultdict
from functools import reduce
from typing import Any

import numpy as np

from ..errors import InputError
from ..models.catalogue import Task
from ..options import Options
from .column_types import Census
from .columns import numbers
from .identifiers import numeric_identifiers
from .parts import Parts
from .spellings import STRAY_WORD, count_spellings, folded, loose
from .table import Table
from .target import Target, text_classes

MOST_CLASSES = 10_000
_LARGEST_CODE = 20
_MOST_IN_DOUBT = 100


def learn_target(targets: Parts[Table], task: Task, is_categorical: bool, options: Options) -> tuple[Target, str]:
    """The target, and if it could as well be the other task, how to ask for that."""
    comm, is_folded = targets.comm, options.encoding_version == 1
    label, source = targets.survey(lambda table: (table.label(0), table.source))[0]
    where = f"{source}, {label}"
    kind = "category" if is_categorical else _kind(targets, task, options)
    if kind in ("date", "identifier"):
        holds = "dates" if kind == "date" else "a different text on nearly every row"
        comm.refuse(f"{where} holds {holds}; choose the column to predict with --target")

    if kind in ("category", "code"):
        classes = _text_classes(targets, where, options)
        if task == "quantity":
            comm.refuse(f"this model predicts a number, but {where} holds text, such as {str(classes[0])!r}")
        doubt = "quantity" if kind == "code" and task == "auto" else ""
        return Target(label, classes, is_folded=is_folded), doubt

    values = np.unique(np.concatenate(targets.survey(_values))).tolist()
    doubt = ""
    if task in ("auto", "classes") and not is_folded and (twins := _twins(targets, values)):
        if task == "auto" and len(values) > 2:
            comm.refuse(
                f"{where} has both {twins[0]!r} and {twins[1]!r}. Pass --task classes "
                "if they are two classes, or --task quantity if they are one number"
            )
        return Target(label, _text_classes(targets, where, options)), ""
    if task == "auto":
        task = "classes" if _are_class_codes(values, options) else "quantity"
        are_whole = all(value.is_integer() for value in values)
        if 2 < len(values) <= (_MOST_IN_DOUBT if are_whole else _LARGEST_CODE):
            doubt = "quantity" if task == "classes" else "classes"
    comm.on_each(lambda: _require_learnable(values, task == "classes", where))
    if task != "classes":
        return Target(label, None), doubt
    return Target(label, _number_classes(targets, values, where, options), is_folded=is_folded), doubt


def refuse_identifier(targets: Parts[Table]) -> None:
    """For a column that is the target only because it comes last."""
    if all(targets.survey(lambda table: bool(numeric_identifiers(table)))):
        where = targets.survey(lambda table: f"{table.source}, {table.label(0)}")[0]
        targets.comm.refuse(f"{where} comes last, but looks like an ID; name the column to predict with --target")


def _kind(targets: Parts[Table], task: Task, options: Options) -> str:
    if not any(targets.survey(lambda table: bool(table.texts() or table.code_like()))):
        return "number"
    census: Census = reduce(operator.add, targets.survey(lambda table: Census.of(table, 0, None)))
    if options.encoding_version > 1:
        if options.task == "classes" and (census.words.cells or census.dates.cells or census.has_codes):
            return "category"
        if task not in ("auto", "classes") and _are_booleans(targets):
            return "number"
        if task in ("auto", "classes") and census.has_codes and not census.mostly_differs:
            return "code"
    return census.kind


def _values(table: Table) -> Any:
    values = np.unique(numbers(table, 0))[: MOST_CLASSES + 2]
    return values[~np.isnan(values)]


def _twins(targets: Parts[Table], values: list[float]) -> list[str]:
    """Among a few decimals, two spellings of one that are both in use, as the versions 3.1 and 3.10 are."""
    if len(values) > _LARGEST_CODE or all(value.is_integer() for value in values):
        return []
    by_value = defaultdict(list)
    for spelling, count in _counts(targets).most_common():
        if count >= STRAY_WORD and "." in loose(spelling):
            by_value[folded(spelling)].append(spelling)
    return next((spelled for spelled in by_value.values() if len(spelled) > 1), [])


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
    if not are_whole and len(values) > _LARGEST_CODE:
        is_short = options.task == "classes" and len(values) <= sum(targets.survey(len)) / 5
        if not is_short:
            targets.comm.refuse(f"this model predicts classes, but {where} holds a quantity; is --target right?")
    if options.encoding_version > 1 and _are_booleans(targets):
        return [False, True]
    as_numbers = [int(value) for value in values] if are_whole else values
    are_strings = all(targets.survey(lambda table: table.is_strings(0)))
    if options.encoding_version == 1 or (are_whole and not are_strings):
        return as_numbers
    typed = {spelling for spelling in _counts(targets) if loose(spelling)}
    if not are_strings and all(loose(spelling) == folded(spelling) for spelling in typed):
        return as_numbers
    return _text_classes(targets, where, options)


def _text_classes(targets: Parts[Table], where: str, options: Options) -> list[Any]:
    counts, comm = _counts(targets), targets.comm
    classes: list[Any]
    if options.encoding_version == 1:
        usual = {folded(spelling): spelling for spelling, _ in reversed(counts.most_common())}
        classes = [usual[name] for name in sorted(usual) if name]
    else:
        classes = comm.on_each(lambda: text_classes(counts, options.spellings, where))
        has_long_numbers = any(targets.survey(lambda table: bool(table.code_like())))
        if has_long_numbers and all(map(_is_plain_integer, classes)):
            classes = sorted(map(int, classes))
        are_strings = any(targets.survey(lambda table: table.is_strings(0)))
        if len(classes) == 2 and (_are_booleans(targets) or (classes == ["False", "True"] and not are_strings)):
            classes = [False, True]
    comm.on_each(lambda: _require_learnable(classes, True, where))
    return classes


def _are_booleans(targets: Parts[Table]) -> bool:
    return all(targets.survey(lambda table: table.is_booleans(0)))


def _counts(targets: Parts[Table]) -> Counter[str]:
    """Of a file with too many labels for classes, only enough to show that."""

    def count(table: Table) -> Counter[str]:
        return Counter(dict(count_spellings(table, 0).most_common(2 * MOST_CLASSES)))

    return sum(targets.survey(count), Counter())


def _is_plain_integer(spelling: str) -> bool:
    return spelling.removeprefix("-").isdecimal() and len(spelling) < 100 and str(int(spelling)) == spelling
