"""Workloads A and B, under mpiexec: two ranks, each a worker with its own half of the rows."""

import math
import sys
import warnings

import numpy as np
from harness import Contender, race
from mpi4py import MPI
from problems import L2, Logistic, Network

from dsgd_mpi._jit import kernel
from dsgd_mpi.comm.communicator import Route
from dsgd_mpi.comm.connect import connect

comm = MPI.COMM_WORLD


def by_hand(start, steps, local_step, check, epochs):
    """Careful mpi4py: persistent requests, the gradient taken while they travel, and no allocation."""
    x, theirs, total, stop = start.copy(), np.empty_like(start), np.empty_like(start), np.zeros(1)
    requests = [comm.Send_init(x, 1 - comm.rank), comm.Recv_init(theirs, 1 - comm.rank)]
    step_at = local_step(x)
    for _ in range(epochs):
        comm.Reduce(x, total)
        if comm.rank == 0:
            check(total / 2)
        comm.Bcast(stop)
        for batch in steps():
            MPI.Prequest.Startall(requests)
            step = step_at(batch)
            MPI.Request.Waitall(requests)
            x += theirs
            x *= 0.5
            x -= step
    for request in requests:
        request.Free()
    return comm.allreduce(x) / 2


def with_disropt(start, steps, local_step, epochs):
    """DISROPT's subgradient method, given the same hand-written numpy gradient."""
    from disropt.agents import Agent
    from disropt.algorithms import SubgradientMethod
    from disropt.functions.abstract_function import AbstractFunction
    from disropt.problems import Problem

    batches, point = [batch for _ in range(epochs) for batch in steps()], start.copy()
    step_at = local_step(point)

    class Sampled(AbstractFunction):
        input_shape, output_shape, differentiable, affine, quadratic = (len(start), 1), (1, 1), True, False, False

        def subgradient(self, x):
            point[:] = x[:, 0]
            return step_at(batches.pop())[:, np.newaxis]

    agent = Agent([1 - comm.rank], [1 - comm.rank], in_weights=[0.5, 0.5])
    agent.set_problem(Problem(Sampled()))
    method = SubgradientMethod(agent, start[:, np.newaxis].copy())
    method.run(len(batches), 1.0)
    return comm.allreduce(method.get_result()[:, 0]) / 2


@kernel
def _exchange(requests, steps):
    for step in range(steps):
        requests.post(step % 2)
        requests.wait(step % 2)


def bare_exchange(start, steps):
    communicator = connect()
    with communicator.running():
        buffers = np.zeros((2, 2, len(start)), start.dtype)
        _exchange(
            communicator.init_exchanges(
                [(each, [Route(1 - comm.rank, np.array([0]), np.array([1]))]) for each in buffers], len(start)
            ),
            steps,
        )


def compare(title, problem, ours, start, epoch_length, batch, local_step, check, epochs, goals):
    share, random = len(problem.y) // 2, np.random.default_rng(comm.rank)

    def steps():
        rows = comm.rank * share + random.integers(share, size=(epoch_length, batch))
        return rows[:, 0].tolist() if batch == 1 else rows

    contenders = [
        Contender("dsgd-mpi", ours, epochs[0]),
        Contender("numpy + mpi4py", lambda n: by_hand(start, steps, local_step, check, n), epochs[1], goals[0]),
        Contender("DISROPT", lambda n: with_disropt(start, steps, local_step, n), epochs[2], goals[1]),
        Contender("floor: a bare exchange", lambda n: bare_exchange(start, n * epoch_length), epochs[0]),
    ]
    race(title, "us a step", epoch_length, contenders, problem.loss, 1, comm.rank == 0, comm.Barrier)


def logistic(features=100):
    problem, step_size = Logistic(4000, features), 0.01
    rows, y = list(np.column_stack([problem.X, np.ones(4000)])), problem.y.tolist()
    shrink = np.append(np.full(features, step_size * L2), 0)

    def local_step(x):
        step, penalty = np.empty((2, features + 1))

        def at(i):
            np.multiply(rows[i], step_size * (1 / (1 + math.exp(-rows[i].dot(x))) - y[i]), step)
            return np.add(step, np.multiply(shrink, x, penalty), step)

        return at

    ours = problem.ours(2000, partition="contiguous", step_size=step_size)
    title, check = f"A  2 ranks, logistic, {features} features", problem.validation_gradient_sq
    compare(title, problem, ours, np.zeros(features + 1), 2000, 1, local_step, check, (300, 50, 2), (5, 100))


def network(batch=32):
    problem = Network(batch)
    gradient = np.empty_like(problem.start)
    out = problem.unpack(gradient)

    def local_step(x):
        layers = problem.unpack(x)

        def at(rows):
            problem.gradient(layers, problem.X[rows], problem.y[rows], problem.step_size, out)
            return gradient

        return at

    def check(average):
        problem.gradient(problem.unpack(average), *problem.validation, 1, out)

    title, ours = f"B  2 ranks, network 784-128-10, float32, batch {batch}", problem.ours(partition="contiguous")
    sizes = problem.epoch_length, problem.batch
    compare(title, problem, ours, problem.start, *sizes, local_step, check, (6, 4, 2), (1.3, 2))


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # DISROPT's docstrings
    {"A": logistic, "B": network}[sys.argv[1]](*map(int, sys.argv[2:]))
