"""`Gossip.average` on two ranks, beside the same round in careful mpi4py."""

from contextlib import contextmanager

import numpy as np
from harness import Contender, race
from mpi4py import MPI

from dsgd_mpi import Gossip

comm = MPI.COMM_WORLD


@contextmanager
def by_hand(size):
    """Persistent requests and one allocation, for the result. A large array is sent from where it lies."""
    own, theirs, other = np.empty(size), np.empty(size), 1 - comm.rank
    requests = [comm.Recv_init(theirs, other), comm.Send_init(own, other)]

    def small(x):
        own[:] = x
        MPI.Prequest.Startall(requests)
        MPI.Request.Waitall(requests)
        out = np.add(x, theirs)
        out *= 0.5
        return out

    def large(x):
        comm.Sendrecv(x, other, recvbuf=theirs)
        out = np.add(x, theirs)
        out *= 0.5
        return out

    yield {"persistent requests": small, "Sendrecv": large}
    for request in requests:
        request.Free()


def repeated(average, x):
    def run(rounds):
        for _ in range(rounds):
            out = average(x)
        return out

    return run


with Gossip("ring") as gossip:
    for size, rounds in (100, 50_000), (3_000, 10_000), (10_000, 5_000), (100_000, 1000), (10**6, 100), (10**7, 10):
        x = np.full(size, float(comm.rank))
        with by_hand(size) as peers:
            contenders = [Contender("Gossip.average", repeated(gossip.average, x), rounds)]
            contenders += [Contender(name, repeated(each, x), rounds, 1) for name, each in peers.items()]
            race(f"2 ranks, {size:,} numbers", "us a round", 1, contenders, np.mean, 2, comm.rank == 0, comm.Barrier)
