"""One of Arrow's columns as a `Table`'s."""

from typing import Any

import numpy as np
import pyarrow as pa

from ...arrays import Array
from ..table import Spellings


def decode(column: Any, out: Array) -> list[str] | None:
    """Write a column's numbers, or else the codes of its texts, which are returned."""
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or pa.types.is_null(column.type):
        copy_numbers(column.chunks, out)
        return None
    if pa.types.is_duration(column.type):
        copy_numbers(column.cast(pa.int64()).chunks, out)
        out /= np.timedelta64(1, "D") / np.timedelta64(1, column.type.unit)
        return None
    coded = column.cast(pa.large_string()).combine_chunks().dictionary_encode()
    copy_numbers([coded.indices], out)
    texts: list[str] = coded.dictionary.to_pylist()
    return texts


def copy_numbers(chunks: list[Any], out: Array) -> None:
    start = 0
    for chunk in filter(len, chunks):
        stop = start + len(chunk)
        # `to_numpy` would import pandas, which takes longer than a small run.
        if chunk.null_count == 0:
            out[start:stop] = np.from_dlpack(chunk)
        else:
            out[start:stop] = np.nan
            if chunk.null_count < len(chunk):
                present = np.from_dlpack(chunk.is_valid().cast(pa.uint8())).view(bool)
                out[start:stop][present] = np.from_dlpack(chunk.drop_null())
        start = stop


def as_spellings(column: Any) -> Spellings:
    """Of a column of strings that has no nulls."""
    codes = np.empty(len(column))
    spelled = decode(column, codes) or []
    return codes.astype(int), spelled
