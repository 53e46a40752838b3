"""A vector in fewer 32-bit words. Each decodes to something nearer to the vector than zero is, as CHOCO needs."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from .._jit import method, same_bits
from ..arrays import Array


class Compressor(Protocol):
    @property
    def words(self) -> int:
        """The length of an encoded vector."""

    @property
    def consensus_step(self) -> float:
        """A safe one: the less is sent, the smaller."""

    def encode(self, v: Array, words: Array) -> None: ...

    def add_decoded(self, words: Array, scale: float, out: Array) -> None: ...


class TopK(NamedTuple):
    """The places of the k largest magnitudes, and then their values in float32."""

    k: int
    magnitudes: Array
    share: float

    @property
    def words(self) -> int:
        return 2 * self.k

    @property
    def consensus_step(self) -> float:
        return min(1.0, 2 * self.share)  # on the digits, it blew up from about four times the share

    @method
    def encode(self, v: Array, words: Array) -> None:
        # Magnitudes are in the order of their bits, NaN included. Bisecting on those is all vector work.
        sizes, k = self.magnitudes, self.k
        for j in range(len(sizes)):
            sizes[j] = same_bits(np.float32(v[j])) & 0x7FFFFFFF
        low, high, above = np.int64(0), np.int64(1 << 31), np.int64(0)
        while high - low > 1 and above < k:
            middle, count = np.int32((low + high) >> 1), np.int32(0)
            for j in range(len(sizes)):
                count = np.int32(count + np.int32(sizes[j] >= middle))
            if count > k:
                low = np.int64(middle)
            else:
                high, above = np.int64(middle), np.int64(count)
        taken, ties = 0, k - above
        for j in range(len(sizes)):
            if sizes[j] >= high or (ties > 0 and sizes[j] == low):
                ties -= sizes[j] < high
                words[taken], words[k + taken] = j, same_bits(np.float32(v[j]))
                taken += 1

    @method
    def add_decoded(self, words: Array, scale: float, out: Array) -> None:
        for i in range(self.k):
            out[words[i]] += scale * same_bits(words[self.k + i])


class Quantize(NamedTuple):
    """The spacing of 2^bits levels around zero, and then each number's level. The spacing is a least-squares fit."""

    bits: int
    levels: Array

    @property
    def words(self) -> int:
        return 1 + math.ceil(len(self.levels) / (32 // self.bits))

    @property
    def consensus_step(self) -> float:
        return {1: 0.4, 2: 0.4, 3: 0.7}.get(self.bits, 1.0)  # with a margin for heavy tails

    @method
    def encode(self, v: Array, words: Array) -> None:
        levels, top, largest = self.levels, (1 << self.bits) - 1, np.int32(0)
        for j in range(len(levels)):
            largest = max(largest, np.int32(same_bits(np.float32(v[j])) & 0x7FFFFFFF))
        density, along, length_sq = top / (2 * np.float64(same_bits(largest)) + 1e-300), 0.0, 0.0
        for j in range(len(levels)):
            levels[j] = np.int32(min(max(v[j] * density + (top + 1) / 2, 0.0), top))
            along, length_sq = along + v[j] * (levels[j] - top / 2), length_sq + (levels[j] - top / 2) ** 2
        words[:] = 0
        words[0], count = same_bits(np.float32(along / length_sq)), len(words) - 1
        for lane in range(32 // self.bits):  # numbers that are `count` apart share a word
            part, packed = levels[lane * count : (lane + 1) * count], words[1:]
            for j in range(len(part)):
                packed[j] |= part[j] << (lane * self.bits)

    @method
    def add_decoded(self, words: Array, scale: float, out: Array) -> None:
        top, count, spacing = (1 << self.bits) - 1, len(words) - 1, scale * np.float64(same_bits(words[0]))
        for lane in range(32 // self.bits):
            part, packed = out[: len(self.levels)][lane * count : (lane + 1) * count], words[1:]
            for j in range(len(part)):
                part[j] += spacing * (np.int32((packed[j] >> (lane * self.bits)) & top) - top / 2)


def make_compressor(spec: str, size: int) -> Compressor:
    kind, amount = spec.split(":")
    scratch = np.zeros(size, np.int32)
    if kind == "top-k":
        return TopK(min(size, max(1, round(float(amount) * size))), scratch, float(amount))
    return Quantize(int(amount), scratch)
