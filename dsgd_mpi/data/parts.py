"""The files of one data set: a single one, which rank 0 reads, or one for each worker."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from itertools import count
from pathlib import Path
from typing import Generic, TypeVar

from ..arrays import Array
from ..comm.communicator import Communicator
from ..errors import InputError, counted
from ..options import Options
from .readers.dialect import ModelHints
from .readers.source import Given, Reader, Source, file_of, is_name, is_per_worker
from .table import Table

T = TypeVar("T")
U = TypeVar("U")


@dataclass
class Part:
    """One file. `weights` and `targets` have an entry for each of its rows. The last three are set by the split."""

    features: Table
    target: Table | None
    weights: Array | None
    targets: Array = field(init=False)
    training: Array = field(init=False)
    """Row numbers, as in `validation`."""
    validation: Array = field(init=False)


@dataclass(frozen=True)
class Parts(Generic[T]):
    """Something for each file that this rank reads. Every rank calls the methods in the same order."""

    own: list[T]
    per_worker: bool
    comm: Communicator

    def map(self, function: Callable[[T], U]) -> "Parts[U]":
        return Parts(self.comm.on_each(lambda: [function(part) for part in self.own]), self.per_worker, self.comm)

    def allgather(self, function: Callable[[T], U]) -> list[U]:
        """On every rank, the function's result for all files in worker order."""
        return [result for results in self.comm.allgather(self.map(function).own) for result in results]

    def sum(self, function: Callable[[T], U]) -> U:
        """On every rank, the sum of the function's results, added in worker order."""
        return reduce(operator.add, self.allgather(function))


def read_parts(
    given: Given, options: Options, workers: int, comm: Communicator, read: Reader, known: ModelHints | None = None
) -> Parts[Source]:
    """With `known`, these are validation rows."""
    data, y = given.data, given.y
    role = "validation " if known else ""

    def digest() -> str | None:
        return None if data is None and not comm.is_root else read(data, y, options, role, None).digest()

    names = comm.allgather(str(data) if is_name(data) else None)
    if names[0] is not None:
        _require_the_same(names, role, comm)
        data = names[0]
    elif comm.size > 1:
        _require_the_same(comm.allgather(comm.on_each(digest)), role, comm)
    if is_per_worker(data):
        if options.workers is None and not known:
            comm.on_each(lambda: _refuse_spare_files(data, workers))
        inputs = Parts([file_of(worker, data) for worker in comm.share(workers)], True, comm)
    else:
        inputs = Parts([data] if comm.is_root else [], False, comm)
    return inputs.map(lambda each: read(each, y, options, role, known))


def _refuse_spare_files(pattern: str, workers: int) -> None:
    files = next(worker for worker in count(workers) if not Path(file_of(worker, pattern)).expanduser().exists())
    if files > workers:
        raise InputError(
            f"{file_of(workers, pattern)} exists, but this run has {counted(workers, 'worker')}. "
            f"Pass --workers {files} to use every file, or --workers {workers} to leave the rest out"
        )


def _require_the_same(marks: list[str | None], role: str, comm: Communicator) -> None:
    """Only rank 0's rows are used, so other rows on another rank would be lost unnoticed."""
    if others := [rank for rank, mark in enumerate(marks) if mark not in (None, marks[0])]:
        comm.refuse(
            f"rank {others[0]} passed other {role}data than rank 0. Pass the same on every rank (or None on "
            "all but rank 0), or give each worker a file of its own, as in 'part-{worker}.csv'"
        )
