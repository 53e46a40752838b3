"""LIBSVM files: on each line a label, or label:weight, and then index:value pairs.

With each word on a line of its own, such a file is a table of two columns, which pyarrow parses.
scikit-learn has a reader, but importing it takes longer than a small run, and it names no line.
"""

import math
import re
from collections.abc import Iterator
from functools import partial
from io import BytesIO
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv
from scipy import sparse

from ...arrays import Array, Matrix
from ...errors import InputError
from ..cells import MISSING
from ..table import Table
from .columns import copy_numbers
from .lines import Lines
from .pieces import Piece, Reading, Source

MOST_FEATURES = 200_000_000

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_LINE_START = re.compile(
    rf"[ \t]*({_NUMBER}(:{_NUMBER})?[ \t]+)?(qid:\d+[ \t]+)?\d+:{_NUMBER}([ \t]+\d+:|[ \t]*(#|$))".encode()
)
_NO_LABEL = sorted({spell(word) for word in (*MISSING, "None") for spell in (str, str.lower, str.upper, str.title)})
_WORDS_TO_LINES = bytes.maketrans(b" \t\f\v", b"\n\n\n\n")
_RUN_BYTES = 1 << 22


def is_libsvm(text: bytes) -> bool:
    return any(map(_LINE_START.match, islice(BytesIO(text), 200)))


def line_starts(lines: Lines, opening: bytes, how: Reading) -> tuple[bool, bool]:
    """Whether the lines start with a label; and whether with label:weight."""
    if how.first_part and how.first_part.libsvm:
        return how.first_part.libsvm
    if not re.match(rf"\s*{_NUMBER}:".encode(), opening := _without_remarks(opening)):
        return True, False
    if len(lines.spans) > 1:  # a sorted file has other labels at its end
        opening += _without_remarks(
            lines.read(lines.line_start(max(lines.size // 2, lines.size - _RUN_BYTES)), lines.size)
        )
    expects_labels = not how.is_to_predict and how.options.target is None and how.options.encoding_version > 1
    try:
        return False, _starts_with_weighted_labels(*_parsed(opening, False)[1:], expects_labels)
    except ValueError:  # reading the piece will name the line
        return False, False


def libsvm_pieces(lines: Lines, opening: bytes, how: Reading) -> list[Piece]:
    labelled, weighted = line_starts(lines, opening, how)
    opening, path = _without_remarks(opening), lines.path
    is_one_piece = len(lines.spans) == 1

    def read(nominal: range, text: bytes = b"") -> list[Source]:
        start, stop = lines.line_start(nominal.start), lines.line_start(nominal.stop)
        if not (text := text or _without_remarks(lines.read(start, stop))) or text.isspace():
            return []

        def numbered() -> Iterator[tuple[int, list[str]]]:
            """The rows again, slowly, to find the line that a message should name."""
            found = enumerate(BytesIO(_without_remarks(lines.read(start, stop))), start=lines.lines_before(start) + 1)
            return ((number, [word.decode() for word in line.split()]) for number, line in found if line.strip())

        def place(row: int) -> str:
            return next((f"line {number}" for number, _ in islice(numbered(), row, None)), f"row {row + 1}")

        weights = None
        try:
            labels, counts, indices, values = _parsed(text, labelled, is_one_piece and how.threads > 1)
            if weighted:
                firsts = np.cumsum(counts) - counts
                labels, weights = indices[firsts], values[firsts]
                counts, indices, values = counts - 1, np.delete(indices, firsts), np.delete(values, firsts)
            matrix, first_index = _matrix(counts, indices, values)
        except ValueError:
            raise next(_faults(path, numbered(), labelled), InputError(f"cannot read {path} as LIBSVM")) from None
        if weights is not None and len(wrong := np.flatnonzero(~np.isfinite(weights) | (weights < 0))):
            raise InputError(f"{path}, {place(wrong[0])}: the weight in label:weight must be a non-negative number")
        notes = ["read the start of each line as label:weight"] if weighted else []
        features = Table(str(path), matrix, place=place, first_index=first_index, notes=notes)
        target = Table(str(path), labels[:, np.newaxis], names=["label"], place=place)
        return [Source(features, target if labelled or weighted else None, weights)]

    return [partial(read, span, opening if is_one_piece else b"") for span in lines.spans]


def _starts_with_weighted_labels(counts: Array, indices: Array, values: Array, expects_labels: bool) -> bool:
    """Whether the lines' first pairs are label:weight, which looks just like the first feature of an unlabelled row."""
    firsts = np.cumsum(counts) - counts
    labels, weights = indices[firsts], values[firsts]
    repeats_an_index = np.count_nonzero(np.repeat(labels, counts) == indices) > len(labels)
    if repeats_an_index or (labels < 0).any() or (labels % 1).any():
        return True
    is_one_hot = (values == 1).all()
    if not expects_labels or is_one_hot or np.ptp(labels) == 0 or weights.min() < 0:
        return False
    return not np.isin(np.delete(indices, firsts), labels).any()


def _without_remarks(text: bytes) -> bytes:
    text = re.sub(rb"#.*", b"", text) if b"#" in text else text
    return re.sub(rb"qid:\d+", b"", text) if b"q" in text else text


def _parsed(text: bytes, labelled: bool, use_threads: bool = False) -> tuple[Array, Array, Array, Array]:
    labels, counts, indices, values = map(np.concatenate, zip(*_parsed_runs(text, labelled, use_threads), strict=True))
    return labels, counts, indices, values


def _parsed_runs(text: bytes, labelled: bool, use_threads: bool) -> Iterator[tuple[Array, Array, Array, Array]]:
    """For a few megabytes at a time: each row's label and number of pairs, and each pair's index and value."""
    file, row_start = BytesIO(text), b"\n:" if labelled else b"\n: "  # a label is the value of a pair with no index
    while piece := file.readlines(_RUN_BYTES):
        if not (lines := list(filter(None, map(bytes.strip, piece)))):
            continue
        index, value = csv.read_csv(
            pa.py_buffer(row_start.join([b"", *lines]).translate(_WORDS_TO_LINES)),
            csv.ReadOptions(column_names=["index", "value"], block_size=_RUN_BYTES // 16, use_threads=use_threads),
            csv.ParseOptions(delimiter=":", quote_char=False),
            csv.ConvertOptions(column_types={"index": pa.float64(), "value": pa.float64()}, null_values=_NO_LABEL),
        ).columns
        is_pair = np.from_dlpack(index.is_valid().cast(pa.uint8()).combine_chunks()).view(bool)
        if len(firsts := np.flatnonzero(~is_pair)) != len(lines):
            raise ValueError
        # R writes 100000 as 1e+05. Where lines start with a pair, its index may turn out to be a label.
        indices = np.from_dlpack(index.drop_null().cast(pa.int32() if labelled else pa.float64()).combine_chunks())
        values = np.empty(len(value))
        copy_numbers(value.chunks, values)
        yield values[firsts], np.diff(firsts, append=len(values)) - 1, indices, values[is_pair]


def _matrix(counts: Array, indices: Array, values: Array) -> tuple[Matrix, int]:
    """Also the index of its first column."""
    if not (0 <= indices.min(initial=0) <= indices.max(initial=0) <= MOST_FEATURES and np.isfinite(values).all()):
        raise ValueError
    if indices.dtype != np.int32 and (indices % 1).any():
        raise ValueError
    indices = indices.astype(np.int32, copy=False)
    first_index, last_index = int(indices.min(initial=1)), int(indices.max(initial=1))
    indices -= first_index
    starts = np.append(0, np.cumsum(counts)).astype(sparse.get_index_dtype(maxval=len(values)))
    matrix = sparse.csr_array((values, indices, starts), (len(counts), last_index + 1 - first_index))
    matrix.sum_duplicates()
    if matrix.nnz < counts.sum():
        raise ValueError
    return matrix, first_index


def _faults(path: Path, lines: Iterator[tuple[int, list[str]]], labelled: bool) -> Iterator[InputError]:
    for number, words in lines:
        where, indices = f"{path}, line {number}", set()
        if labelled and words[0] not in _NO_LABEL and math.isnan(_number(words[0])):
            yield InputError(f"{where}: expected a label that is one number, not {words[0]!r}")
        if not labelled and any(math.isnan(_number(half)) for half in words[0].partition(":")[::2]):
            yield InputError(f"{where}: expected index:value or label:weight, as on the first line, not {words[0]!r}")
        for word in words[1:]:
            index, _, value = map(_number, word.partition(":"))
            if not (index.is_integer() and 0 <= index <= MOST_FEATURES and math.isfinite(value)):
                expected = f"index:value, with a whole index from 0 to {MOST_FEATURES:,} and a finite value"
                yield InputError(f"{where}: expected {expected}, not {word!r}")
            elif index in indices:
                yield InputError(f"{where} has the same index twice")
            else:
                indices.add(index)


def _number(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        return math.nan
