"""A count of cells and of their distinct values that stays small, and adds up over the pieces of a column."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ...arrays import Array
from ..levels import Levels

SKETCH_SIZE = 4096
"""Fewer distinct values are counted exactly. Beyond, the standard error is 1 / sqrt(SKETCH_SIZE), or 1.6%."""

_BLOCK = 1 << 13  # texts hashed at a time, so that the temporaries stay in cache
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_LOW_BYTES = np.array([256**count - 1 for count in range(8)], np.uint64)


@dataclass(frozen=True, eq=False)
class Tally:
    cells: int = 0
    smallest: Array = field(default_factory=lambda: np.empty(0, np.uint64))
    """A bottom-k sketch: the values' smallest hashes, in order. Names and identifiers stay on their rank."""

    @classmethod
    def of(cls, hashes: Array, counts: Array) -> Self:
        return cls(int(counts.sum()), _smallest(hashes))

    def __add__(self, other: Self) -> "Tally":
        return Tally(self.cells + other.cells, _smallest(np.concatenate([self.smallest, other.smallest])))

    @property
    def distinct(self) -> int:
        if len(self.smallest) < SKETCH_SIZE:
            return len(self.smallest)
        return min(self.cells, (SKETCH_SIZE - 1) * 2**64 // int(self.smallest[-1]))

    def is_within(self, texts: list[str]) -> bool:
        """Whether there is no other value than these few."""
        return {*self.smallest.tolist()} <= {*hash_texts(Levels(texts)).tolist()}


def _smallest(hashes: Array) -> Array:
    hashes = np.sort(hashes)
    is_new = np.ones(len(hashes), bool)
    is_new[1:] = hashes[1:] != hashes[:-1]
    return hashes[np.flatnonzero(is_new)[:SKETCH_SIZE]]


def hash_texts(texts: Levels) -> Array:
    """The same in every process, unlike Python's own hashes."""
    offsets, data = texts.utf8()
    hashes = np.empty(len(texts), np.uint64)
    for start in range(0, len(texts), _BLOCK):
        block = offsets[start : start + _BLOCK + 1]
        hashes[start : start + _BLOCK] = _hash_bytes(block - block[0], data[block[0] : block[-1]])
    return hashes


def _hash_bytes(offsets: Array, data: Array) -> Array:
    """A text's hash sums those of its 8-byte words, each with its place."""
    lengths = np.diff(offsets)
    words = lengths // 8 + 1
    first = np.cumsum(words) - words
    places = np.arange(words.sum()) - np.repeat(first, words)
    from_each_byte = np.ndarray(len(data) + 1, "<u8", np.append(data, np.zeros(8, np.uint8)), strides=(1,))
    values = from_each_byte[np.repeat(offsets[:-1], words) + 8 * places]
    values[first + words - 1] &= _LOW_BYTES[lengths % 8]
    values += _GOLDEN * places.view(np.uint64)
    return _mixed(np.add.reduceat(_mixed(values), first) + lengths.astype(np.uint64))


def hash_numbers(values: Array) -> Array:
    return _mixed(values.view(np.uint64) + _GOLDEN)


def _mixed(bits: Array) -> Array:
    """SplitMix64's finalizer, in place."""
    for shift, factor in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)]:
        bits ^= bits >> shift
        bits *= factor
    bits ^= bits >> 31
    return bits
