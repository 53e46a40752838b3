"""One step's messages, as compiled code starts them and waits for them."""

from typing import NamedTuple

import numpy as np

from .._jit import call, in_libc, method
from ..arrays import Array

# A few microseconds. A neighbour that takes longer may be waiting for this very core.
_POLLS_BEFORE_YIELDING = 50
_MOST_POLLS = 300


class Requests(NamedTuple):
    """Persistent MPI requests, a set for each exchange that a step may make.

    One process has no requests but the same type, so it runs the very same machine code as a
    cluster's ranks, and gets the same bits.
    """

    counts: Array
    handles: Array = np.zeros((2, 0, 0), np.uint8)
    status: Array = np.zeros(0, np.uint8)
    arrived: Array = np.zeros(1, np.int32)
    mpi_startall: int = 0
    mpi_test: int = 0
    long_wait: int = 0
    """The Python function that takes over a long wait, because it has a clock."""
    sched_yield: int = in_libc("sched_yield")

    @method
    def post(self, exchange: int) -> None:
        if self.counts[exchange]:
            call(self.mpi_startall, (self.counts[exchange], self.handles[exchange].ctypes.data))

    @method
    def wait(self, exchange: int) -> None:
        finished = polls = 0
        while finished < self.counts[exchange]:
            request = self.handles[exchange, finished].ctypes.data
            call(self.mpi_test, (request, self.arrived.ctypes.data, self.status.ctypes.data))
            if self.arrived[0]:
                finished += 1
                continue
            polls += 1
            if polls > _MOST_POLLS:
                call(self.long_wait, (np.int32(exchange),))  # and test again: ctypes swallows its exceptions
            elif polls > _POLLS_BEFORE_YIELDING:
                call(self.sched_yield, ())
