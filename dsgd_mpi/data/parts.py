"""A data set as a sequence of pieces, of which each rank holds a run, and the sums that are taken over them."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Generic, TypeVar, cast

import numpy as np

from ..arrays import Array
from ..comm.communicator import Communicator
from ..comm.tree import Tree
from ..errors import InputError
from ..threads import ALONE, Threads
from .table import Table

T = TypeVar("T")
U = TypeVar("U")

UNUSED, TRAINING, VALIDATION = range(3)


@dataclass
class Part:
    """One piece's rows. Each array has an entry for each of them, and the split sets the last two."""

    features: Table
    target: Table | None
    weights: Array | None = None
    targets: Array = field(init=False)
    roles: Array = field(init=False)
    """UNUSED, TRAINING or VALIDATION."""

    def rows(self, role: int) -> Array:
        return np.flatnonzero(self.roles == role)

    def count(self, role: int) -> int:
        return int(np.count_nonzero(self.roles == role))


@dataclass(frozen=True)
class Parts(Generic[T]):
    """Something for each piece that this rank has read. Every rank calls the methods in the same order.

    Where the pieces are cut depends only on the data, so no result depends on the ranks or the threads.
    """

    own: list[T]
    comm: Communicator = field(default_factory=Communicator)
    threads: Threads = ALONE
    counts: Sequence[int] = ()
    """Of each rank's pieces, if there are several ranks."""
    workers: list[int] | None = None
    """If each worker has a file of its own: for each piece, whose it is."""

    @property
    def per_worker(self) -> bool:
        return self.workers is not None

    def by_worker(self) -> list["Parts[T]"]:
        """Each worker's file as a data set of its own, which needs no other rank; or else the whole."""
        if self.workers is None:
            return [self]
        files = groupby(zip(self.workers, self.own, strict=True), operator.itemgetter(0))
        return [Parts([piece for _, piece in pieces], threads=self.threads) for _, pieces in files]

    def in_each_file(self, function: Callable[["Parts[T]"], U]) -> list[U]:
        """On every rank, the function's result for each of the data sets of `by_worker`."""
        if self.workers is None:
            return [function(self)]
        return Parts(self.by_worker(), self.comm).allgather(function)

    def holding(self, own: list[U]) -> "Parts[U]":
        """Something else for each of the same pieces."""
        return Parts(own, self.comm, self.threads, self.counts, self.workers)

    def map(self, function: Callable[[T], U]) -> "Parts[U]":
        return self.holding(self.comm.on_each(lambda: list(self.threads.in_order(function, self.own))))

    def zip(self, others: Iterable[U]) -> "Parts[tuple[T, U]]":
        return self.holding(list(zip(self.own, others, strict=True)))

    def allgather(self, function: Callable[[T], U]) -> list[U]:
        """On every rank, the function's result for all pieces in order."""
        return [result for results in self.comm.allgather(self.map(function).own) for result in results]

    def first(self, function: Callable[[T], U]) -> U:
        return self.at(0, function)

    def at(self, number: int, function: Callable[[T], U]) -> U:
        """On every rank, the function's result for one piece."""
        number -= sum(self.counts[: self.comm.rank])
        own = self.own[number : number + 1] if number >= 0 else []
        results = self.comm.allgather(self.comm.on_each(lambda: [*map(function, own)]))
        return next(filter(None, results))[0]

    def sum(self, function: Callable[[T], U], add: Callable[[U, U], U] = operator.add) -> U:
        """On every rank, the sum of the function's results, along a binary tree that is fixed by the pieces' numbers.

        A rank never holds more of them than the tree has levels, which matters for the summaries of wide rows.
        """

        results = self.threads.in_order(function, self.own)

        def leaf(_: int) -> U | InputError | None:
            try:
                return next(results, None)
            except InputError as error:  # which travels up the tree, so that no rank is left waiting
                return error

        def merge(left: Any, right: Any) -> Any:
            for each in (left, right):
                if each is None or isinstance(each, InputError):  # None follows an error
                    return each
            return add(left, right)

        def checked() -> U:
            if isinstance(total, InputError):
                raise total
            return cast(U, total)

        total = Tree(self.comm, self.counts or [len(self.own)]).reduce_each(leaf, merge)
        return self.comm.on_root(checked)

    def union(self, function: Callable[[T], Iterable[U]]) -> set[U]:
        return self.sum(lambda piece: set(function(piece)), operator.or_)

    def offsets(self, count: Callable[[T], int]) -> tuple[list[int], Array]:
        """Count something over all pieces. The count before each own piece; and before each rank, and then in all."""
        counts = [count(piece) for piece in self.own]
        by_rank = np.cumsum([0, *self.comm.allgather(sum(counts))])
        return (by_rank[self.comm.rank] + np.cumsum([0, *counts])[:-1]).tolist(), by_rank

    def joined(self, function: Callable[[T], Array]) -> Array:
        """On every rank, the pieces' vectors end to end."""
        return np.concatenate(self.allgather(function))

    def __iter__(self) -> Iterator[T]:
        return iter(self.own)
