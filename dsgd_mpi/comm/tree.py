"""Reductions along a binary tree that the leaves' numbers fix, so that the bits do not depend on the ranks.

Leaves 0 and 1 are merged, and 2 and 3, and so on; then those pairs in pairs. One without a partner moves up as it is.
Each node is computed by the rank that holds its first leaf, so no rank receives more than log2(leaves) values.
"""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Self, TypeVar

import numpy as np

from .communicator import Communicator

T = TypeVar("T")
Merge = Callable[[T, T], T]
"""May overwrite its first argument."""


class Tree:
    """Rank r holds `counts[r]` leaves, which follow those of the rank before it."""

    def __init__(self, comm: Communicator, counts: Sequence[int]) -> None:
        self._comm, self._firsts = comm, [0, *accumulate(counts)]
        self._first, self._stop = self._firsts[comm.rank : comm.rank + 2]
        self._leaves = self._firsts[-1]

    @classmethod
    def of_workers(cls, comm: Communicator, workers: int) -> Self:
        return cls(comm, np.diff(comm.blocks(workers)).tolist())

    def reduce(self, fold: Callable[[slice], T], merge: Merge[T]) -> T | None:
        """On the coordinator, all leaves merged. `fold` does that to some of this rank's, in the tree's order."""
        if self._comm.is_root:
            return fold(slice(None)) if self._stop == self._leaves else self._node(0, self._leaves, fold, merge)
        start = self._first
        while start < self._stop:
            # Of the highest node that starts here, which is the right half of its parent, or else the root.
            span = start & -start or self._leaves
            node = self._node(start, min(start + span, self._leaves), fold, merge)
            self._comm.send(node, self._owner(start - span) if start else 0)
            start += span
        return None

    def reduce_each(self, leaf: Callable[[int], T], merge: Merge[T]) -> T | None:
        """The same for leaves that are made one at a time, by their index on this rank."""
        return self.reduce(lambda own: _fold(leaf, merge, *own.indices(self._stop - self._first)[:2]), merge)

    def _node(self, start: int, stop: int, fold: Callable[[slice], T], merge: Merge[T]) -> T:
        if start >= self._stop:
            received: T = self._comm.receive(self._owner(start))
            return received
        if stop <= self._stop:
            return fold(slice(start - self._first, stop - self._first))
        middle = _middle(start, stop)
        return merge(self._node(start, middle, fold, merge), self._node(middle, stop, fold, merge))

    def _owner(self, leaf: int) -> int:
        return bisect_right(self._firsts, leaf) - 1


def _fold(leaf: Callable[[int], T], merge: Merge[T], start: int, stop: int) -> T:
    if stop - start == 1:
        return leaf(start)
    middle = _middle(start, stop)
    return merge(_fold(leaf, merge, start, middle), _fold(leaf, merge, middle, stop))


def _middle(start: int, stop: int) -> int:
    """A node's left half has the largest power of two that leaves something for the right."""
    return start + (1 << (stop - start - 1).bit_length() - 1)
