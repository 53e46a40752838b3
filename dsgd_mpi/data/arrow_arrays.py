"""Arrow's arrays over numpy's buffers. `pa.array` would import pandas, which takes longer than a small run."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from ..arrays import Array
from .levels import join_bytes


def arrow_numbers(values: Array) -> Any:
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def arrow_strings(offsets: Array, data: Array) -> Any:
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])


def to_arrow(texts: Iterable[str]) -> Any:
    return arrow_strings(*join_bytes([text.encode() for text in texts]))
