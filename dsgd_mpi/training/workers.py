"""This rank's workers, compiled and ready to step."""

import math
import time
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..compiled import kind_of, warm_up
from ..methods import Member, Sampler, Setting, make_method
from ..models.protocol import Buffers
from ..models.randomness import Seeded
from ..models.watched import Watched
from ..network.base import Network
from ..threads import ALONE, Threads
from .buffers import workers_buffers
from .check import Check, Checker
from .crew import Crew
from .problem import Problem
from .progress import Progress

_TRIAL_SECONDS = 0.02


class Workers:
    def __init__(self, problem: Problem, network: Network, progress: Progress, threads: Threads = ALONE) -> None:
        self.problem, self.network = problem, network
        self.checker = Checker(problem, network, progress, threads)
        data, start, model = problem.data, problem.start, problem.training_model
        self._farthest_sq = np.zeros(1)
        self.is_watched = bool(problem.bound and problem.bound["radius"])
        if self.is_watched:
            model = Watched(model, self._farthest_sq)
        descending = problem.architecture.penalised if problem.model_name == "torch" else len(start)
        sizes = len(start), descending, start.dtype.name, problem.batch_size
        setting = Setting(
            model, problem.penalty, *sizes, data.shard_weights, problem.topology, problem.options, network
        )
        self.method = make_method(setting)
        self.buffers = workers_buffers(problem, network)
        own = network.share(problem.topology.workers)
        self.sampler = Sampler.of(problem.options.seed, own, data.shards, problem.batch_size)
        self._crew = Crew(ALONE if self.is_watched else threads, len(own))
        warm_up(
            kind_of((self.method, getattr(self.method, "mixer", 0), problem.penalty, model, start)),
            self._call_kernels,
            progress.compiling,
        )
        self.restart(start, {})
        network.exchange(None)

    def restart(self, x: Array, buffers: Buffers) -> None:
        """Put every worker at x. A buffer that is not given is as it was before training."""
        self.method.restart(x)
        self.buffers.restart(buffers)

    def check(self, step: int, with_training: bool) -> Check:
        buffers = self.buffers.average()
        self.buffers.evaluate_with(buffers)
        check = self.checker.check(step, self.method.parameters, with_training)
        return replace(check, buffers=buffers) if buffers else check

    def _call_kernels(self) -> Array:
        """On no rows, so that later neither the clock nor a neighbour waits for numba."""
        self.method.restart(self.problem.start)
        self.advance(range(0), 0.0)
        return self.method.parameters

    def advance(self, steps: range, step_size: float) -> None:
        def take(steps: range, workers: range, member: Member) -> None:
            self.method.advance(steps.start, self.sampler.batches(steps, workers), step_size, member)

        model, turns = self.problem.training_model, self.method.gradients_per_sample
        with model.stepping(self.sampler.keys, steps, turns) if isinstance(model, Seeded) else nullcontext():
            self._crew.take(steps, take)

    def bytes_sent(self, steps: int) -> int:
        options, topology = self.problem.options, self.problem.topology
        messages = topology.degrees_by_round.sum(axis=1)  # the same in all rounds of a random graph
        if options.algorithm == "allreduce":
            messages = np.array([2 * (topology.workers - 1)])  # in whole vectors, on a ring or a tree
        periods, rest = divmod(steps // (options.local_steps or 1), len(messages))
        return (periods * int(messages.sum()) + int(messages[:rest].sum())) * self.method.message_bytes

    def largest_norm(self) -> float:
        """Of any worker's parameters so far, if `is_watched`."""
        now = np.square(self.method.parameters).sum(axis=1).max()
        return math.sqrt(self.network.vote(np.maximum(self._farthest_sq, now))()[0])

    def pace(self) -> tuple[float, float]:
        """The seconds that a step and a check take, from a short trial. Call it before the first real step."""
        steps, seconds = 0, 0.0
        while seconds < _TRIAL_SECONDS:
            steps, began = 2 * steps + 1, time.perf_counter()
            self.advance(range(steps), 0.0)
            seconds = self.network.vote(np.array([time.perf_counter() - began]))()[0]
        self.restart(self.problem.start, {})
        began, with_training = time.perf_counter(), self.problem.check == "training" or self.method.variance_reduced
        self.check(0, with_training)
        return float(seconds / steps), time.perf_counter() - began
