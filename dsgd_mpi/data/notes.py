"""A few lines on what was read, and on everything that was encoded, imputed or left out."""

import numpy as np

from ..errors import counted, listing
from .encoding import Encoding
from .parts import Part, Parts
from .scaling import Moments
from .sharding import Rows
from .spellings import count_spellings, group_alike, merges

_FEW_ROWS = 5


def describe(
    name: str,
    parts: Parts[Part],
    encoding: Encoding,
    moments: Moments,
    training: Rows,
    validation: Rows,
    shared: bool,
    other_task: str,
) -> list[str]:
    columns, target = encoding.columns, encoding.target
    rows, unlabelled = np.sum(parts.survey(lambda part: (len(part.targets), np.isnan(part.targets).sum())), axis=0)
    checked = "and also validate" if validation is training else f"and {validation.total:,} validate"
    notes = [
        f"{name}: {counted(rows, 'row')}, {counted(columns.width, 'feature')}{', sparse' * columns.sparse}; "
        f"{training.total:,} rows train {checked}"
    ]
    if target is not None:
        remedy = f"; if that is wrong, pass --task {other_task}" if other_task else ""
        notes.append(f"target: {target.describe()}{remedy}")
    if unlabelled:
        notes.append(f"left out {counted(unlabelled, 'row')} with no target")
    if not shared and training.sizes.min() < _FEW_ROWS:
        notes.append(
            f"warning: the smallest shard has only {counted(training.sizes.min(), 'row')}, so the fit may suffer"
        )
    if not parts.own:
        return notes  # only the coordinator's notes are shown, and it has a file

    table = parts.own[0].features
    gaps = moments.rows - moments.present[: len(columns.numeric)]
    treated = {
        "encoded as categories": [f"{table.name(j)} ({len(names)})" for j, names in columns.categories.items()],
        "spellings that stay apart, unless --spellings merged": [
            f"{table.name(j)} ({' and '.join(map(repr, group))})"
            for j, names in columns.categories.items()
            for group in group_alike(names).values()
            if len(group) > 1
        ],
        "read as dates": [table.name(j) for j in columns.dates],
        f"filled {counted(gaps.sum(), 'empty training cell')} with the mean": [
            table.name(j) for j in columns.numeric[gaps > 0]
        ],
    }
    numbered = "" if table.names else "column "
    return [
        *notes,
        *table.notes,
        *(f"{what}: {numbered}{listing(names)}" for what, names in treated.items() if names),
    ]


def describe_merges(data_sets: list[Parts[Part]], encoding: Encoding) -> list[str]:
    """A line for each column in which a spelling was read as another."""
    target = encoding.target

    def in_file(part: Part) -> list[tuple[str, str]]:
        columns = [(part.features, j, names) for j, names in encoding.columns.categories.items()]
        if target and target.is_text and part.target:
            columns.append((part.target, 0, [str(label) for label in target.classes or ()]))
        return [
            (table.label(j), merge) for table, j, names in columns for merge in merges(count_spellings(table, j), names)
        ]

    by_column: dict[str, set[str]] = {}
    for parts in data_sets:
        for found in parts.survey(in_file):
            for column, merge in found:
                by_column.setdefault(column, set()).add(merge)
    return [f"merged spellings in {column}: {listing(sorted(found))}" for column, found in by_column.items()]
