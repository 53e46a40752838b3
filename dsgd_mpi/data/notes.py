"""What a run says about the rows that it has read."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from ..errors import counted, listing
from .parts import TRAINING, VALIDATION, Part, Parts
from .preprocessing.encoding import Encoding
from .preprocessing.features import FeatureEncoder
from .preprocessing.outliers import Bulk
from .preprocessing.scaling import Moments
from .preprocessing.spellings import count_spellings, group_alike, merges
from .readers.pieces import Source
from .table import Table

_FEW_ROWS = 5


def describe_rows(
    name: str, parts: Parts[Part], checked: Parts[Part] | None, encoding: Encoding, other_task: str
) -> Iterator[str]:
    """`checked` holds the validation rows, unless the training rows are checked."""
    columns, target = encoding.columns, encoding.target
    rows, unlabelled, training = parts.sum(
        lambda part: np.array([len(part.targets), np.isnan(part.targets).sum(), part.count(TRAINING)])
    )
    features = counted(columns.width, "feature") + (", sparse" if columns.sparse else "")
    validate = f"{checked.sum(lambda part: part.count(VALIDATION)):,} validate" if checked else "also validate"
    yield f"{name}: {counted(rows, 'row')}, {features}; {training:,} rows train and {validate}"
    if target is not None:
        remedy = f"; if that is wrong, pass --task {other_task}" if other_task else ""
        yield f"target: {target.describe()}{remedy}"
    if unlabelled:
        yield f"left out {counted(unlabelled, 'row')} with no target"
    if encoding.schema.used is not None:
        yield f"left out {counted(encoding.schema.width - columns.width, 'column')} with no value in any row"


def describe_shards(smallest: int) -> Iterator[str]:
    if smallest < _FEW_ROWS:
        yield f"warning: the smallest shard has only {counted(smallest, 'row')}, so the fit may suffer"


def describe_reading(sources: Parts[Source]) -> list[str]:
    notes = sources.sum(lambda source: dict.fromkeys(source.table.notes), lambda a, b: a | b)
    skipped: Counter[str] = sources.sum(lambda source: source.skipped)
    return [*notes, *(f"skipped {counted(count, kind)}" for kind, count in sorted(skipped.items()))]


def describe_columns(table: Table, columns: FeatureEncoder, moments: Moments, bulk: Bulk | None) -> list[str]:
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
    }
    is_far = np.isin(np.arange(len(gaps)), bulk.columns if bulk else [])
    for middle, filled in ("mean", gaps * ~is_far), ("median", gaps * is_far):
        what = f"filled {counted(filled.sum(), 'empty training cell')} with the {middle}"
        treated[what] = [table.name(j) for j in columns.numeric[filled > 0]]
    numbered = "" if table.names else "column "
    return [f"{what}: {numbered}{listing(names)}" for what, names in treated.items() if names]


def describe_merges(data_sets: list[Parts[Part]], encoding: Encoding) -> list[str]:
    """A line for each column in which a spelling was read as another."""
    target = encoding.target

    def in_piece(part: Part) -> set[tuple[str, str]]:
        columns = [(part.features, j, names) for j, names in encoding.columns.categories.items()]
        if target and target.is_text and part.target:
            columns.append((part.target, 0, [str(label) for label in target.classes or ()]))
        return {
            (table.label(j), merge)
            for table, j, names in columns
            for merge in merges(count_spellings(table, j, with_markers=False), names)
        }

    by_column = defaultdict(set)
    for parts in data_sets:
        for column, merge in sorted(parts.union(in_piece)):
            by_column[column].add(merge)
    return [f"merged spellings in {column}: {listing(sorted(found))}" for column, found in by_column.items()]
