"""LIBSVM files: on each line a label and then index:value pairs.

scikit-learn has a reader, but importing it takes longer than a small run, and it names no line.
"""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv
from scipy import sparse

from ..arrays import Array
from ..errors import InputError
from .table import Table

MOST_FEATURES = 200_000_000

_NUMBER = r"[-+]?[\d.]+(?:[eE][-+]?\d+)?"
_LINE_START = re.compile(rf"[ \t]*({_NUMBER}[ \t]+)?(qid:\d+[ \t]+)?\d+:{_NUMBER}([ \t]+\d+:|[ \t]*(#|$))")


def is_libsvm(text: str) -> bool:
    return any(map(_LINE_START.match, text[:1_000_000].split("\n", 200)[:200]))


def read_libsvm(path: Path, text: str) -> tuple[Table, Table | None]:
    """The features, and the labels unless the file has none."""
    if "#" in text or "qid:" in text:
        text = re.sub(r"#.*|\bqid:\d+", "", text)
    whole_lines = csv.read_csv(
        pa.py_buffer(text.encode() + b"\n"),
        csv.ReadOptions(column_names=["line"], block_size=1 << 26),
        csv.ParseOptions(delimiter="\x01", quote_char=False, ignore_empty_lines=False),
        csv.ConvertOptions(column_types={"line": pa.large_string()}),
    )
    words = compute.ascii_split_whitespace(whole_lines[0].combine_chunks())
    line = np.from_dlpack(compute.list_parent_indices(words))
    words = words.flatten()
    filled = np.from_dlpack(compute.binary_length(words)) > 0
    words, line = words.filter(_mask(filled)), line[filled]

    starts_row = np.append(True, np.diff(line) > 0)
    row, lines = np.cumsum(starts_row) - 1, line[starts_row] + 1
    is_pair = np.from_dlpack(compute.count_substring(words, ":")) == 1
    labelled = not is_pair[0]

    def refuse(position: int, expected: str) -> InputError:
        return InputError(f"{path}, line {line[position] + 1}: expected {expected}, not {words[position].as_py()!r}")

    if (wrong := is_pair == (starts_row & labelled)).any():
        raise refuse(int(wrong.argmax()), "a label" if is_pair[wrong.argmax()] else "index:value")
    halves = compute.split_pattern(words.filter(_mask(is_pair)), ":").flatten()
    even = np.arange(len(halves)) % 2 == 0
    indices, values = (_numbers(halves.filter(_mask(mask))) for mask in (even, ~even))
    if (wrong := ~np.isfinite(values) | ~(indices <= MOST_FEATURES) | (indices % 1 != 0) | (indices < 0)).any():
        expected = f"a whole index from 0 to {MOST_FEATURES:,} and a finite value"
        raise refuse(np.flatnonzero(is_pair)[wrong.argmax()], expected)

    first_index = int(min(1, indices.min()))
    shape = len(lines), int(indices.max()) + 1 - first_index
    matrix = sparse.csr_array((values, (row[is_pair], indices.astype(np.int64) - first_index)), shape)
    if matrix.nnz < len(values):
        repeats = np.diff(matrix.indptr) < np.bincount(row[is_pair], minlength=len(lines))
        raise InputError(f"{path}, line {lines[repeats.argmax()]} has the same index twice")

    def place(row: int) -> str:
        return f"line {lines[row]}"

    features = Table.of(str(path), matrix, place=place, first_index=first_index)
    if not labelled:
        return features, None
    labels = words.filter(_mask(~is_pair)).dictionary_encode()
    codes, levels = np.from_dlpack(labels.indices)[:, np.newaxis], {0: labels.dictionary.to_pylist()}
    return features, Table.of(str(path), codes, names=["label"], levels=levels, place=place)


def _mask(flags: Array) -> Any:
    """`pa.array(flags)`, without its import of pandas."""
    return pa.Array.from_buffers(pa.bool_(), len(flags), [None, pa.py_buffer(np.packbits(flags, bitorder="little"))])


def _numbers(words: Any) -> Array:
    """The words as numbers, up to the first that is none. From there on, NaN."""
    try:
        return np.from_dlpack(words.cast(pa.float64()))
    except pa.ArrowInvalid:
        if len(words) == 1:
            return np.array([np.nan])
        half = len(words) // 2
        first = _numbers(words[:half])
        return np.append(first, np.full(len(words) - half, np.nan) if np.isnan(first[-1]) else _numbers(words[half:]))
