"""What is known about a problem. Each fact is found on the coordinator, and only if a bound asks for it."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import scipy.linalg  # noqa: F401 (loaded now, so that a limit on threads covers its BLAS)

from ...arrays import Array, Matrix, is_sparse
from ...comm.communicator import Communicator
from ...data.sharding import ShardedRows
from ...memory import require_memory
from ...models.architectures import Layers, Point, Squashed
from ...models.custom import Custom
from ...models.losses import LeastSquares, Softmax
from ...runs.progress import Progress
from ...theory import constants, least_squares
from ...theory.constants import Constants, Sets
from ...theory.design import Design
from ...theory.wasserstein import EFFORT, Distance, wasserstein
from ..evaluation import Check, Evaluator
from ..problem import Problem
from . import estimates
from .declared import Declared

Status = Literal["proved", "conditional", "estimated", "none"]


class Facts:
    def __init__(self, problem: Problem, progress: Progress, effort: int = EFFORT, proved_only: bool = False) -> None:
        """`problem` holds all of its rows."""
        self.problem, self._effort, self._proved_only = problem, effort, proved_only
        self.evaluator = Evaluator(problem, Communicator(), progress)
        self._known: dict[Status, Constants] = {}
        architecture = problem.architecture
        self.is_declared = isinstance(architecture, Custom)
        """Whether the constants are the user's word, and not ours."""
        self.declared = Declared.of(architecture.user_model if self.is_declared else None)
        inner = architecture.inner if isinstance(architecture, Squashed) else architecture
        self.loss = inner.loss if isinstance(inner, Layers) else None
        self._linear = inner if isinstance(inner, Layers) and inner.is_linear else None

    @classmethod
    def gathered(cls, problem: Problem, comm: Communicator, progress: Progress, effort: int = EFFORT) -> Self | None:
        """None on all ranks but the coordinator. With all rows in one place, no constant depends on the ranks."""
        data = problem.data
        if not data.encoding.columns.sparse:
            size = 3 * 8 * (data.training.total + data.validation.total) * data.encoding.columns.width
            comm.on_root(lambda: require_memory(size, "a bound's constants", "a sample of the rows"))
        training = data.training.gathered(comm)
        validation = training if data.validation is data.training else data.validation.gathered(comm)
        whole = replace(data, training=training, validation=validation)
        return comm.on_each(lambda: cls(problem.changed(whole), progress, effort) if comm.is_root else None)

    @property
    def statuses(self) -> list[Status]:
        """The kinds of constants that this model has, from the most to the least certain."""
        return [status for status in self._statuses() if status == "proved" or not self._proved_only]

    def _statuses(self) -> list[Status]:
        if self.is_declared:
            return ["proved", "estimated"]
        if self.problem.architecture.has_global_G:
            return ["proved"]
        if self._linear and self._linear.loss.has_bounds:
            return ["proved", "conditional"]
        return ["estimated"]

    def constants(self, status: Status) -> Constants:
        if status not in self._known:
            self._known[status] = self._constants(status)
        return self._known[status]

    def transport_gap(self, status: Status) -> float:
        """The paper's G d1."""
        G = self.constants(status).G
        if self._has_one_set:
            return 0.0
        return G * self.d1.value if math.isfinite(G) else math.inf

    def least_gap(self, status: Status) -> float:
        return min(self.constants(status).D, self.transport_gap(status))

    @cached_property
    def start(self) -> Check:
        return self.evaluator.check(0, self.problem.start[None], with_training=True)

    @cached_property
    def d1(self) -> Distance:
        if self._has_one_set:
            return Distance(0.0, True)
        training, validation, _ = self.sets
        return wasserstein(
            self.points(training), self.points(validation), training.weights, validation.weights, self._effort
        )

    @cached_property
    def path(self) -> list[Array]:
        """Some points on the way from the start to a good fit."""
        return estimates.quick_fit(self.evaluator)

    @property
    def radius(self) -> float:
        return self.problem.options.radius or 2 * float(np.linalg.norm(self.path, axis=1).max()) or 1.0

    @cached_property
    def about_optimum(self) -> least_squares.AboutOptimum | None:
        options = self.problem.options
        if not (self._linear and isinstance(self.loss, LeastSquares)) or options.bounded or options.nonconvex_penalty:
            return None
        return least_squares.about_optimum(self.sets.training, self.sets.validation, self.problem.l2)

    @cached_property
    def sets(self) -> Sets:
        data, workers = self.problem.data, self.problem.topology.workers
        training = self._design(data.training)
        shards = [training]
        if not data.is_shared and workers > 1:
            blocks = data.training.blocks.tolist()
            shards = [training.shard(start, stop, workers * (stop - start) / len(training)) for start, stop in blocks]
        return Sets(training, self._design(data.validation), shards)

    def points(self, rows: Design) -> Matrix:
        """The paper's y: a row's features and its label, which for softmax is one-hot."""
        if self.problem.data.encoding.target is None:
            return rows.features
        from scipy import sparse

        labels = sparse.csr_array(rows.labels[:, None])
        if isinstance(self.loss, Softmax):
            classes = len(self.problem.data.encoding.classes or ())
            labels = sparse.eye_array(classes, format="csr")[rows.labels.astype(int)]
        if is_sparse(rows.features):
            return sparse.hstack([rows.features, labels], "csr")
        return np.hstack([rows.features, labels.toarray()])

    @property
    def _has_one_set(self) -> bool:
        return self.problem.data.validation is self.problem.data.training

    def _design(self, rows: ShardedRows) -> Design:
        features, labels, weights = rows.held
        intercept = bool(self._linear and self._linear.intercept)
        weights = weights if len(weights) else np.ones(len(labels))
        return Design(
            features.astype(float, copy=False), self.problem.data.encoding.scaling.offset, intercept, labels, weights
        )

    def _constants(self, status: Status) -> Constants:
        if status == "estimated":
            return self.constants("proved").where_known(self._measured) if "proved" in self.statuses else self._measured
        if status == "conditional" and self.loss:
            return self.constants("proved").least(constants.linear_on_ball(self.sets, self.loss, self.radius))
        problem, objective = self.problem, self.start.on("training").objective
        if self.loss and problem.options.bounded:
            found = constants.bounded(self.sets, self.loss, problem.options.bounded, len(problem.start))
        elif self.loss:
            found = constants.linear(self.sets, self.loss)
        elif isinstance(problem.architecture, Point):
            found = constants.location(self.sets)
        else:
            heaviest = max(float(shard.weights[0]) for shard in self.sets.shards)
            found = self.declared.constants(objective, len(self.sets.shards), heaviest)
        found = found.penalised(problem.l2, problem.options.nonconvex_penalty)
        if not self.is_declared:
            least = self.loss.bounds().least if self.loss else 0
            return replace(found, F=objective - least)
        if self.declared.values:
            self.declared.require_consistent(found, self._measured)
            self.declared.require_small_bias(estimates.bias_sq(problem))
        return found

    @cached_property
    def _measured(self) -> Constants:
        return estimates.measure(self.evaluator, self.path, self.points(self.sets.training))
