"""This rank's workers, compiled and ready to step and to be checked."""

import math
import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np

from .._jit import kind_of, warm_up
from ..arrays import Array
from ..comm.communicator import Communicator
from ..gossip.mixer import Mixer
from ..methods.barrier import SpinBarrier
from ..methods.sampling import Sampler
from ..methods.stepper import MethodContext
from ..models.protocol import Buffers
from ..models.randomness import Seeded
from ..models.wrappers import Watched
from ..runs.progress import Progress
from ..threads import ALONE, Threads
from .buffers import workers_buffers
from .evaluation import Check, Evaluator
from .pacing import ThreadScheduler
from .problem import Problem

_TRIAL_SECONDS = 0.02


class Engine:
    def __init__(self, problem: Problem, comm: Communicator, progress: Progress, threads: Threads = ALONE) -> None:
        self.problem, self.comm = problem, comm
        self.evaluator = Evaluator(problem, comm, progress, threads)
        self.buffers = workers_buffers(problem, comm)
        data, start, model = problem.data, problem.start, problem.training_model
        self._farthest_sq = np.zeros(1)
        self.is_watched = bool(problem.bound and problem.bound["radius"])
        if self.is_watched:
            model = Watched(model, self._farthest_sq)

        mixer = Mixer.of(problem.options, problem.topology, comm, all_reduce=not problem.method.uses_graph)
        self._sampler = Sampler.of(problem.options.seed, mixer.own_workers, data.shards, problem.batch_size)
        self.stepper = stepper = problem.method.stepper(
            MethodContext(
                model,
                problem.penalty,
                len(start),
                start.dtype.name,
                self._sampler,
                data.shard_weights,
                mixer,
                data.has_unlike_shards,
            )
        )
        is_thread_safe = stepper.is_thread_safe and not self.is_watched
        self._scheduler = ThreadScheduler(threads if is_thread_safe else ALONE, len(mixer.own_workers))
        kind = kind_of((stepper, *stepper.compiled_parts, problem.penalty, model, start))
        warm_up(kind, stepper.compile, progress.compiling)
        comm.allgather(None)  # so that no deadline runs while another rank compiles

    def restart(self, x: Array, buffers: Buffers, step: int, step_size: float) -> None:
        """Put every worker at x. A buffer that is not given is as it was before training."""
        self.buffers.restart(buffers)
        with self._stepping(range(0)):
            self.stepper.restart(x, step, step_size)

    def advance(self, steps: range, step_size: float) -> None:
        def take(steps: range, workers: range, barrier: SpinBarrier) -> None:
            self.problem.data.training.request(batches := self._sampler.batches(steps, workers))
            self.stepper.advance(steps.start, batches, step_size, barrier)

        with self._stepping(steps):
            self._scheduler.take(steps, take)

    def check(self, step: int, with_training: bool) -> Check:
        buffers = self.buffers.average()
        self.buffers.evaluate_with(buffers)
        check = self.evaluator.check(step, self.stepper.parameters, with_training)
        return replace(check, buffers=buffers) if buffers else check

    def largest_norm(self) -> float:
        """Of any worker's parameters so far, if `is_watched`."""
        now = np.square(self.stepper.parameters).sum(axis=1).max()
        return math.sqrt(self.comm.start_max(np.maximum(self._farthest_sq, now))()[0])

    def pace(self) -> tuple[float, float]:
        """The seconds that a step and a check take, from a short trial. Call it before the run starts."""
        problem, steps, seconds = self.problem, 0, 0.0
        while seconds < _TRIAL_SECONDS:
            self.restart(problem.start, {}, 0, problem.first_step_size)
            steps, began = 2 * steps + 1, time.perf_counter()
            self.advance(range(steps), problem.first_step_size)
            seconds = self.comm.start_max(np.array([time.perf_counter() - began]))()[0]
        began = time.perf_counter()
        self.check(0, problem.check == "training" or problem.method.is_anchored)
        self.stepper.reset_counts()
        self._farthest_sq[:] = 0
        return float(seconds / steps), time.perf_counter() - began

    def _stepping(self, steps: range) -> AbstractContextManager[None]:
        """Tell a model that draws random numbers whose gradients come next."""
        if isinstance(model := self.problem.training_model, Seeded):
            return model.stepping(self._sampler.keys, steps, self.stepper.gradients_a_step)
        return nullcontext()
