"""Many levels, kept in Arrow and read by its kernels, which release the GIL.

`pa.array`, `pa.scalar` and `to_numpy` would import pandas, so arrays cross over as buffers.
"""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from ..arrays import Array
from . import cells, shapes
from .arrow_arrays import arrow_numbers, arrow_strings, to_arrow
from .levels import MANY, Levels

STRING_TYPES = pa.string(), pa.large_string(), pa.string_view()

_SPACES = "".join(filter(str.isspace, map(chr, range(128))))
# Any character but ASCII, some signs, and most Latin, Cyrillic and Chinese letters. Its key may be more than its lower
# case, and Python and RE2 may differ on whether it is a digit or a space.
_UNUSUAL = "[^\t\n\r -~€£¥₹\u2013\u2014\u2018-\u201eÀ-Þà-į\u0134-ľŁ-ňŊ-ž\u0400-\u045f\u4e00-\u9fa5]"
_LEAST_ALIKE = 32  # fewer cells of one shape are quicker one by one


class ArrowLevels(Levels):
    """`texts` is an array of `large_string` without nulls."""

    def __getitem__(self, code: Any) -> Any:
        return self.texts[code].as_py()

    def __iter__(self) -> Iterator[str]:
        for start in range(0, len(self), MANY):
            yield from self.texts[start : start + MANY].to_pylist()

    def take(self, codes: Array) -> Levels:
        return self if len(codes) == len(self) else from_arrow(self.texts.take(_integers(codes)))

    def with_empty(self) -> Levels:
        return ArrowLevels(pa.concat_arrays([self.texts, to_arrow([""])]))

    def replace(self, old: str, new: str) -> Levels:
        return self if old == new else ArrowLevels(compute.replace_substring(self.texts, old, new))

    def containing(self, part: str) -> list[int]:
        if part.encode() not in self.utf8()[1].tobytes():  # far quicker than a search in each text
            return []
        return list(map(int, np.flatnonzero(_mask(compute.match_substring(self.texts, part)))))

    def lengths(self) -> Array:
        return np.from_dlpack(compute.utf8_length(self.texts))

    def utf8(self) -> tuple[Array, Array]:
        _, offsets, data = self.texts.buffers()
        offsets = np.frombuffer(offsets, np.int64, len(self) + 1, 8 * self.texts.offset)
        return offsets - offsets[0], np.frombuffer(data, np.uint8)[offsets[0] : offsets[-1]]

    def as_keys(self) -> Levels:
        lower = compute.ascii_lower if self._is_printable_ascii else compute.utf8_lower
        keys = lower(compute.ascii_trim(self.texts, _SPACES))
        if self._is_unusual.any():
            unusual = to_arrow(map(cells.key, self.take(np.flatnonzero(self._is_unusual))))
            keys = compute.replace_with_mask(keys, _integers(self._is_unusual).cast(pa.bool_()), unusual)
        return ArrowLevels(keys)

    def matches(self, pattern: re.Pattern[str]) -> Array:
        in_re2 = pattern.pattern.replace(r"[^\W\d]", r"[\pL_]")  # its \w is ASCII
        found = _mask(compute.match_substring_regex(self.texts, f"^(?:{in_re2})$"))
        unusual = np.flatnonzero(self._is_unusual)
        found[unusual] = Levels.matches(self.take(unusual), pattern)
        return found

    def numbers(self, decimal: str) -> Array:
        values = np.empty(len(self))
        groups, others = self._by_shape()
        values[others] = Levels.numbers(self.take(others), decimal)
        for codes, characters in groups:
            values[codes] = shapes.numbers(characters, decimal)
        return values

    def dates(self, formats: tuple[str, ...]) -> tuple[Array, Array]:
        days, fits = np.empty(len(self)), np.empty(len(self), int)
        groups, others = self._by_shape()
        days[others], fits[others] = Levels.dates(self.take(others), formats)
        for codes, characters in groups:
            days[codes], fits[codes] = shapes.dates(characters, formats)
        return days, fits

    @cached_property
    def _is_printable_ascii(self) -> bool:
        data = self.utf8()[1]
        return bool(data.min(initial=ord(" ")) >= ord(" ") and data.max(initial=0) <= ord("~"))

    @cached_property
    def _is_unusual(self) -> Array:
        """Which texts are left to Python."""
        if self._is_printable_ascii:
            return np.broadcast_to(False, len(self))
        return _mask(compute.match_substring_regex(self.texts, _UNUSUAL))

    def _by_shape(self) -> tuple[list[tuple[Array, Array]], Array]:
        """For each common shape the codes and a row of bytes for each; and the codes of all other texts."""
        offsets, data = self.utf8()
        shape_of: Array = 1 + np.from_dlpack(arrow_strings(offsets, shapes.shape(data)).dictionary_encode().indices)
        is_other = (np.bincount(shape_of)[shape_of] < _LEAST_ALIKE) | self._is_unusual
        shape_of[is_other] = 0
        order = np.argsort(shape_of, kind="stable")
        others, *alike = np.split(order, np.flatnonzero(np.diff(shape_of[order], prepend=0)))
        groups = []
        for codes in alike:
            width = offsets[codes[0] + 1] - offsets[codes[0]]
            groups.append((codes, np.lib.stride_tricks.sliding_window_view(data, width)[offsets[codes]]))
        return groups, others


def from_arrow(texts: Any) -> Levels:
    return ArrowLevels(texts) if len(texts) >= MANY else Levels(texts.to_pylist())


def spell_integers(values: Array) -> Levels:
    return from_arrow(_integers(values).cast(pa.large_string()))


def _mask(booleans: Any) -> Array:
    return np.from_dlpack(booleans.cast(pa.uint8())).astype(bool)


def _integers(values: Array) -> Any:
    return arrow_numbers(values.astype(np.uint64 if values.dtype.kind == "u" else np.int64, copy=False))
