"""Measure the links between ranks, one at a time so that they do not compete."""

import time
from collections.abc import Sequence
from itertools import permutations
from statistics import median
from typing import TYPE_CHECKING, TypedDict

from .communicator import Tag

if TYPE_CHECKING:
    from .mpi import MpiCommunicator

_MOST_HOSTS_FOR_ALL_PAIRS = 4
_LARGEST_MESSAGE = 4 << 20
_ENOUGH_SECONDS = 0.05


class Link(TypedDict):
    ranks: tuple[int, int]  # sender, receiver
    hosts: tuple[str, str]
    latency_seconds: float
    bytes_per_second: float


def pairs_to_measure(hosts: Sequence[str]) -> list[tuple[int, int]]:
    """Given each rank's host: a pair within each host, and pairs in which every host both sends and receives."""
    ranks: dict[str, list[int]] = {}
    for rank, host in enumerate(hosts):
        ranks.setdefault(host, []).append(rank)
    within = [(each[0], each[-1]) for each in ranks.values() if len(each) > 1]
    firsts = [each[0] for each in ranks.values()]
    if len(firsts) <= _MOST_HOSTS_FOR_ALL_PAIRS:
        return [*within, *permutations(firsts, 2)]
    return [*within, *zip(firsts, firsts[1:] + firsts[:1], strict=True)]


def measure_links(comm: "MpiCommunicator", hosts: Sequence[str]) -> list[Link]:
    links = []
    for sender, receiver in pairs_to_measure(hosts):
        figures = _measure(comm, receiver) if comm.rank == sender else (0.0, 0.0)
        if comm.rank == receiver:
            _acknowledge(comm, sender)
        latency, bandwidth = comm.allgather(figures)[sender]
        ends = hosts[sender], hosts[receiver]
        links.append(Link(ranks=(sender, receiver), hosts=ends, latency_seconds=latency, bytes_per_second=bandwidth))
    return links


def _measure(comm: "MpiCommunicator", receiver: int) -> tuple[float, float]:
    """Latency and bandwidth. Messages grow only while they are quick, so a slow link takes little longer."""
    mpi, payload = comm.mpi, memoryview(b"\1" * _LARGEST_MESSAGE)

    def round_trip(message: bytes | memoryview) -> float:
        start = time.perf_counter()
        comm.wait([mpi.Irecv(bytearray(), receiver, Tag.PROBE), mpi.Isend(message, receiver, Tag.PROBE)])
        return time.perf_counter() - start

    round_trip(payload[:8])  # the first one connects, which must not use up the time
    trips: list[float] = []
    while len(trips) < 5 or (len(trips) < 500 and sum(trips) < _ENOUGH_SECONDS):
        trips.append(round_trip(payload[:8]))
    overhead, size, seconds = min(trips), 2048, 0.0  # the quickest, as any other may have waited for a core
    while size < _LARGEST_MESSAGE and seconds < overhead + _ENOUGH_SECONDS:
        size *= 2
        seconds = median(round_trip(payload[:size]) for _ in range(3))
    round_trip(b"\0")
    return overhead / 2, size / max(seconds - overhead, seconds / 2)  # on a busy host, the difference can be noise


def _acknowledge(comm: "MpiCommunicator", sender: int) -> None:
    """Answer each message, up to one that starts with a zero."""
    message = bytearray(b"\1") * _LARGEST_MESSAGE
    while message[0]:
        comm.wait([comm.mpi.Irecv(message, sender, Tag.PROBE)])
        comm.wait([comm.mpi.Isend(b"", sender, Tag.PROBE)])
