"""Share out a data set's pieces among the ranks, and read them."""

import socket
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from ..comm.communicator import Communicator
from ..errors import InputError, counted, listing
from ..memory import free_memory
from ..options import Options
from ..threads import Threads
from .cells import name_key
from .parts import Parts
from .readers import files, pieces
from .readers.dialect import ModelHints
from .readers.pieces import Piece, Reading, Source
from .readers.source import Given, can_be_entered_midway, for_files, no_rows, pieces_of, read
from .sparse_columns import renumbered
from .storage import Storage

# What is not rows needs room too: the libraries that have yet to be loaded, and each thread's piece.
_RESERVE, _RESERVE_A_THREAD, _SHARE_FOR_ROWS = 300e6, 100e6, 0.8

Digests = list[tuple[str, str]]
"""The name and the digest of each file or array."""


@dataclass(frozen=True)
class Reader:
    """Every rank calls its methods in the same order."""

    options: Options
    workers: int
    comm: Communicator
    threads: Threads
    storage: Storage
    needs_digests: bool

    def read(self, given: Given, known: ModelHints | None = None) -> tuple[Parts[Source], Digests]:
        """With `known`, these are validation rows."""
        comm, data = self.comm, given.data
        how = Reading(self.options, "validation " if known else "", known, threads=self.threads.most)
        names = comm.allgather(str(data) if files.is_name(data) else None)
        if names[0] is None:
            return self._read_arrays(data, given.y, how)
        _require_the_same(names, how.role, comm)
        if files.is_example(names[0]):
            return self._read_arrays(names[0], given.y, how)
        if comm.bcast(given.y is not None):
            comm.refuse("a file holds its own target, so pass target= rather than y")
        sources, digests = (self._read_own_files if files.is_per_worker(names[0]) else self._read_files)(names[0], how)
        return _with_the_same_indices(sources), digests

    def _read_arrays(self, data: Any, y: Any, how: Reading) -> tuple[Parts[Source], Digests]:
        comm = self.comm
        whole = comm.on_each(
            lambda: read(data, y, self.options, how.role) if data is not None or comm.is_root else None
        )
        needs_digest = self.needs_digests or comm.size > 1
        digests = comm.allgather(whole.digest() if whole and needs_digest else None)
        _require_the_same(digests, how.role, comm)
        own = pieces_of(whole.table, whole.target, how) if whole else []
        if None not in digests:
            own = [own[number] for number in comm.share(len(own))]
        elif not comm.is_root:
            own = []
        sources = self._as_parts([source for piece in own for source in piece()])
        return sources, [(sources.first(lambda source: source.table.source), digests[0] or "")]

    def _read_files(self, name: str, how: Reading) -> tuple[Parts[Source], Digests]:
        """A rank takes the pieces that begin in its share of the bytes. If one cannot see them, rank 0 takes all."""
        comm = self.comm
        paths = comm.on_root(lambda: files.files_of(name))
        sizes = comm.on_root(lambda: [path.stat().st_size for path in paths])
        share = comm.share(max(1, sum(sizes)))  # of all the files' bytes, end to end; an empty file has one
        if comm.size > 1 and not self._all_see(paths, _within(sizes, share)):
            share = range(sum(sizes) + 1 if comm.is_root else 0)
        how = replace(how, total_bytes=sum(sizes), first_part=comm.on_root(lambda: for_files(paths, how).first_part))

        def own_pieces() -> list[Piece]:
            stretches = _within(sizes, share).items()
            return [each for k, own in stretches for each in _pieces_in(paths[k], sizes[k], own, how)]

        own = comm.on_each(own_pieces)
        counts = comm.allgather(len(own))
        if len(own) > 2 + 1.25 * sum(counts) / comm.size:  # a rank holds little more than its share
            self.storage.keep_on_disk()
        sources = self._as_parts([each for of_piece in self._sources_of(own) for each in of_piece])
        if not sum(sources.counts):
            comm.refuse(str(no_rows(name)))
        if len(paths) > 1:
            _require_the_same_columns(sources)
        return sources, self._digests(paths, sizes, share)

    def _read_own_files(self, pattern: str, how: Reading) -> tuple[Parts[Source], Digests]:
        def own_files() -> list[tuple[int, list[Source], Digests]]:
            if self.options.workers is None and not how.known:
                _refuse_spare_files(pattern, self.workers)
            alone = replace(self, comm=Communicator())
            results = [(w, alone._read_files(files.file_of(w, pattern), how)) for w in self.comm.share(self.workers)]
            return [(worker, sources.own, digests) for worker, (sources, digests) in results]

        found = self.comm.on_each(own_files)
        parts = self._as_parts([source for _, sources, _ in found for source in sources])
        digests = self.comm.allgather([digest for _, _, digests in found for digest in digests])
        workers = [worker for worker, sources, _ in found for _ in sources]
        return replace(parts, workers=workers), [digest for of_rank in digests for digest in of_rank]

    def _all_see(self, paths: list[Path], own: dict[int, range]) -> bool:
        theirs = self.comm.on_root(lambda: [files.fingerprint(path) for path in paths])
        return all(self.comm.allgather(all(files.fingerprint(paths[k]) == theirs[k] for k in own)))

    def _sources_of(self, own: list[Piece]) -> Parts[list[Source]]:
        def kept(piece: Piece) -> list[Source]:
            return [replace(each, table=self.storage.keep(each.table)) for each in piece() if len(each.table)]

        return Parts(own, self.comm, self.threads).map(kept)

    def _as_parts(self, own: list[Source]) -> Parts[Source]:
        return Parts(own, self.comm, self.threads, self.comm.allgather(len(own)))

    def _digests(self, paths: list[Path], sizes: list[int], share: range) -> Digests:
        if not self.needs_digests:
            return []
        tasks = []
        for k, stretch in _within(sizes, share).items():
            blocks = files.digested_blocks(sizes[k])
            if len(blocks) > 1 and self.options.encoding_version > 2:
                tasks += [(k, partial(files.block_digest, paths[k], start)) for start in blocks if start in stretch]
            elif 0 in stretch:
                tasks.append((k, partial(files.sha256, paths[k])))
        by_file: list[list[str]] = [[] for _ in paths]
        for k, digest in Parts(tasks, self.comm, self.threads).allgather(lambda task: (task[0], task[1]())):
            by_file[k].append(digest)
        return [(str(path), files.joined_digest(digests)) for path, digests in zip(paths, by_file, strict=True)]


def storage_for(comm: Communicator, threads: Threads) -> Storage:
    on_host = comm.allgather(socket.gethostname()).count(socket.gethostname())
    spare = free_memory(on_host) - _RESERVE - _RESERVE_A_THREAD * min(threads.most, 8)
    return Storage(max(_SHARE_FOR_ROWS * spare, pieces.PIECE_BYTES))


def _within(sizes: list[int], share: range) -> dict[int, range]:
    """For each file that the share reaches into, by its number: those of its own bytes."""
    starts = np.cumsum([0, *sizes[:-1]]).tolist()
    stretches = (
        range(max(0, share.start - at), min(max(1, size), share.stop - at))
        for at, size in zip(starts, sizes, strict=True)
    )
    return {k: stretch for k, stretch in enumerate(stretches) if stretch}


def _pieces_in(path: Path, size: int, stretch: range, how: Reading) -> list[Piece]:
    if size <= pieces.PIECE_BYTES and how.first_part:  # opening a small text file parses it, so leave that to a thread
        return [lambda: (source for piece in pieces_of(path, None, how) for source in piece())] if 0 in stretch else []
    if size <= pieces.PIECE_BYTES or not can_be_entered_midway(path):
        return pieces_of(path, None, how) if 0 in stretch else []
    found = pieces_of(path, None, how)
    return [piece for number, piece in enumerate(found) if -(-size * number // len(found)) in stretch]


def _require_the_same_columns(sources: Parts[Source]) -> None:
    first, names = sources.first(lambda source: (source.table.source, {*map(name_key, source.table.names or ())}))

    def require(source: Source) -> None:
        own = {*map(name_key, source.table.names or ())}
        if names and own and own != names:
            unlike = listing(map(repr, sorted(own ^ names)))
            raise InputError(f"{source.table.source} and {first} are parts of one table, but only one has {unlike}")

    sources.map(require)


def _with_the_same_indices(sources: Parts[Source]) -> Parts[Source]:
    """Each piece of a LIBSVM file has only the columns up to its own last index."""
    numberings = {*sources.allgather(lambda source: (source.table.first_index, source.table.width))}
    if len(numberings) == 1 or any(first is None for first, _ in numberings):
        return sources
    first = min(first or 0 for first, _ in numberings)
    stop = max((first or 0) + width for first, width in numberings)
    return sources.map(lambda source: replace(source, table=renumbered(source.table, first, stop - first)))


def _refuse_spare_files(pattern: str, workers: int) -> None:
    present = next(
        worker for worker in count(workers) if not Path(files.file_of(worker, pattern)).expanduser().exists()
    )
    if present > workers:
        raise InputError(
            f"{files.file_of(workers, pattern)} exists, but this run has {counted(workers, 'worker')}. "
            f"Pass --workers {present} to use every file, or --workers {workers} to leave the rest out"
        )


def _require_the_same(marks: list[str | None], role: str, comm: Communicator) -> None:
    """The ranks share one data set, so other rows on another rank would be lost unnoticed."""
    if others := [rank for rank, mark in enumerate(marks) if mark not in (None, marks[0])]:
        comm.refuse(
            f"rank {others[0]} passed other {role}data than rank 0. Pass the same on every rank (or None on "
            "all but rank 0), or give each worker a file of its own, as in 'part-{worker}.csv'"
        )
