"""One of Arrow's columns as a `Table`'s."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ...arrays import Array
from ..levels import Levels, Timestamps
from ..table import Spellings


def decode(column: Any, out: Array) -> Sequence[str] | None:
    """Write a column's numbers, or else the codes of its texts, which are returned."""
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or pa.types.is_null(column.type):
        copy_numbers(column.chunks, out)
        return None
    if pa.types.is_duration(column.type):
        copy_numbers(column.cast(pa.int64()).chunks, out)
        out /= np.timedelta64(1, "D") / np.timedelta64(1, column.type.unit)
        return None
    distinct = _encode(column, out)
    if pa.types.is_timestamp(distinct.type) or pa.types.is_date(distinct.type):
        return Timestamps.of(_as_datetime64(distinct), distinct, _as_text)
    return _as_text(distinct)


def _encode(column: Any, out: Array) -> Any:
    """Write each row's code, and return the distinct values in the order of their first rows."""
    from ..arrow_levels import STRING_TYPES

    kind = column.type
    if pa.types.is_dictionary(kind) and not any(chunk.dictionary.null_count for chunk in column.chunks):
        # Only the indices are encoded again, since a dictionary may be in any order and hold what no row uses.
        coded = column.cast(pa.dictionary(pa.int32(), pa.large_string())).combine_chunks()
        used = coded.indices.dictionary_encode()
        copy_numbers([used.indices], out)
        return coded.dictionary.take(used.dictionary)
    if not (kind in STRING_TYPES or pa.types.is_timestamp(kind) or pa.types.is_date(kind)):
        column = column.cast(pa.large_string())
    chunks = column.dictionary_encode().chunks
    copy_numbers([chunk.indices for chunk in chunks], out)
    return chunks[-1].dictionary if chunks else pa.nulls(0, column.type)


def _as_text(values: Any) -> Levels:
    from ..arrow_levels import from_arrow

    return from_arrow(values.cast(pa.large_string()))


def _as_datetime64(moments: Any) -> Array:
    if moments.type == pa.date32():
        return np.from_dlpack(moments.view(pa.int32())).astype("datetime64[D]")
    unit = "ms" if moments.type == pa.date64() else moments.type.unit
    return np.from_dlpack(moments.view(pa.int64())).view(f"datetime64[{unit}]")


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
