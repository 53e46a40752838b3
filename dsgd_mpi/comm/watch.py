"""The deadline on a rank's waits, and the roll call that finds out who is at fault.

A wait does not say whom it is for: a collective names nobody, and a neighbour may only be waiting in
turn. But ranks that wait answer a roll call, and so the silent ones are frozen, cut off or too slow.

Ranks whose calls do not match wait too, because their messages have unlike tags. So a rank that has waited
a while tells the coordinator which call it is in, and the coordinator compares.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from mpi4py import MPI

from ..errors import InputError, StallError, listing
from .communicator import Tag

_ANSWER_SECONDS, _SECONDS_BEFORE_COMPARING = 2.0, 0.5


@dataclass
class Watch:
    comm: MPI.Intracomm
    hosts: Sequence[str]
    seconds: float
    advice: str
    began: int
    """Identifies this run on all ranks, because MPI may deliver what an earlier run left unread."""
    departure: Callable[[int], str | None]
    """Says if the next rank has exited before the call of that number."""
    _calls_reported: int = 0
    _first_reports: dict[int, tuple[int, str]] = field(default_factory=dict)
    _quiet_until: float = -math.inf
    _sent: list[MPI.Request] = field(default_factory=list)

    def poll(self, waited: float, calls: int, call: str) -> None:
        """Call this again and again while waiting. Raises `StallError` once the time is up."""
        self._answer()
        if calls and waited > _SECONDS_BEFORE_COMPARING:
            self._compare(calls, call)
            if message := self.departure(calls):
                raise InputError(message)
        # Deadlines pass together. They are staggered, so that one rank calls the roll and the others answer.
        is_overdue = waited > self.seconds + min(1.0, 0.05 * self.comm.rank)
        if not is_overdue or time.monotonic() < self._quiet_until:
            return
        silent = self._roll_call()
        if not silent and waited < self.seconds + 4 * _ANSWER_SECONDS:
            self._quiet_until = time.monotonic() + 4 * _ANSWER_SECONDS  # the ends of a cut link get their turn
            return
        awaited = listing(map(self._name, silent)) or "a message, although every rank answers"
        raise StallError(
            f"{self._name(self.comm.rank)} has waited {self.seconds:g} seconds for {awaited}. A rank is frozen "
            f"or a link is cut; if they are only slow, raise --stall-seconds. {self.advice}".strip()
        )

    def _compare(self, calls: int, call: str) -> None:
        if calls > self._calls_reported:
            self._calls_reported = calls
            self._sent.append(self.comm.isend((self.began, self.comm.rank, calls, call), 0, Tag.WAITING))
        while message := self.comm.improbe(MPI.ANY_SOURCE, Tag.WAITING):
            began, rank, number, label = message.recv()
            if began == self.began:
                first_rank, first_label = self._first_reports.setdefault(number, (rank, label))
                if label != first_label:
                    raise InputError(unlike_calls({first_rank: first_label, rank: label}))

    def _roll_call(self) -> list[int]:
        silent = set(range(self.comm.size)) - {self.comm.rank}
        self._sent += [self.comm.Isend(b"", rank, Tag.CALL) for rank in silent]
        last_heard = time.monotonic()
        while silent and time.monotonic() < last_heard + _ANSWER_SECONDS:
            time.sleep(0.005)
            self._answer()
            if heard := self._senders(Tag.ANSWER):
                silent, last_heard = silent - heard, time.monotonic()
        return sorted(silent)

    def _answer(self) -> None:
        for rank in self._senders(Tag.CALL):
            self._sent.append(self.comm.Isend(b"", rank, Tag.ANSWER))
            self._quiet_until = max(self._quiet_until, time.monotonic() + 2 * _ANSWER_SECONDS)

    def _senders(self, tag: int) -> set[int]:
        senders, status = set(), MPI.Status()
        while message := self.comm.Improbe(MPI.ANY_SOURCE, tag, status):
            senders.add(status.source)
            message.Recv(bytearray())
        return senders

    def _name(self, rank: int) -> str:
        return f"rank {rank} on {self.hosts[rank]}"


def unlike_calls(labels: dict[int, str]) -> str:
    both = ", where ".join(f"rank {rank} {label}" for rank, label in sorted(labels.items()))
    return f"{both}. Every rank must make the same calls in the same order, on arrays of the same shape and type"
