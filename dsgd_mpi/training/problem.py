"""Everything that is settled before the first step, with each automatic choice made."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array, padded, require_memory
from ..data.load import Data, Given, load
from ..data.partition import parse_partition
from ..data.placement import Rows
from ..data.text import reading
from ..errors import InputError, counted
from ..methods import METHODS
from ..models import catalogue
from ..models.architectures import Architecture
from ..models.custom import Custom, dense
from ..models.penalties import Penalty, make_penalty
from ..models.protocol import Model
from ..network.base import Network
from ..options import Options
from ..topology import Topology, make_topology

_START_STREAM = 3


@dataclass(frozen=True)
class Problem:
    options: Options
    data: Data
    topology: Topology
    model_name: str
    architecture: Architecture
    training_model: Model
    validation_model: Model
    penalty: Penalty
    start: Array
    l2: float
    batch_size: int
    epoch_length: int
    pass_length: int
    """The automatic epoch length: about one pass over the rows."""
    first_step_size: float
    check: str
    max_steps: int | None


def set_up(given: Given, options: Options, network: Network) -> Problem:
    # First what is quick to refuse, so that nobody waits for a large file to learn of a typing error.
    topology = network.on_coordinator(lambda: _topology(options, network.size))
    model = network.on_each(lambda: catalogue.resolve(options))
    task = network.on_each(lambda: catalogue.task_of(model, options))
    data = load(given, options, task, topology.workers, network)
    problem = network.on_each(lambda: _problem(options, data, topology, model, network))
    return replace(problem, start=network.on_coordinator(lambda: _start(problem)))


def _topology(options: Options, ranks: int) -> Topology:
    parse_partition(options.partition)
    if options.ranks not in (None, ranks):
        raise InputError(f"--ranks {options.ranks} starts a job itself, but a launcher started {ranks}; use only one")
    topology = make_topology(
        options.topology, options.workers, weights=options.weights, seed=options.seed, default=ranks
    )
    workers = topology.workers
    if workers < ranks:
        raise InputError(f"{counted(workers, 'worker')} cannot fill {ranks} ranks; use more workers or fewer ranks")
    if workers > 1 and METHODS[options.algorithm].one_worker_only:
        raise InputError(
            f"{options.algorithm} runs on one worker, but this run has {workers}"
            f"{f' on {ranks} ranks' if ranks > 1 else ''}; use --algorithm dsgd, or a single rank and worker"
        )
    return topology


def _problem(options: Options, data: Data, topology: Topology, model: Any, network: Network) -> Problem:
    encoding, rows, workers = data.encoding, data.training.total, topology.workers
    name, architecture = catalogue.build(model, options, encoding.columns.width, len(encoding.classes or ()))
    dtype = data.training.held.features.dtype.name
    # Two buffers of this rank's workers, and on the coordinator all workers' parameters and gradients.
    vectors = 2 * len(data.shards) + 3 * workers * network.coordinates + 8
    size = vectors * padded(architecture.size, dtype) * np.dtype(dtype).itemsize
    require_memory(size, f"{counted(workers, 'worker')} of {architecture.size:,} parameters", "fewer of either")

    def bind(rows: Rows) -> Model:
        return architecture.bind(rows.held.features, encoding.scaling.offset, rows.held.targets, rows.held.weights)

    l2 = options.l2 if options.l2 is not None else 0.0 if name in ("custom", "location") else 1 / rows
    batch_size = options.batch_size or math.ceil(16 / workers)
    pass_length = max(100, math.ceil(rows / (workers * batch_size)))
    epoch_length = options.epoch_length or pass_length
    has_budget = options.max_steps is not None or options.max_seconds is not None
    return Problem(
        options,
        data,
        topology,
        name,
        architecture,
        bind(data.training),
        bind(data.validation),
        make_penalty(l2, options.nonconvex_penalty, architecture.penalised, dtype),
        start=np.zeros(0, dtype),
        l2=l2,
        batch_size=batch_size,
        epoch_length=epoch_length,
        pass_length=pass_length,
        first_step_size=options.step_size or 1 / (1 + data.mean_squared_length + l2),
        check=options.check or ("training" if METHODS[options.algorithm].variance_reduced else "validation"),
        max_steps=options.max_steps if has_budget else max(1_000_000, 1000 * max(epoch_length, pass_length)),
    )


def _start(problem: Problem) -> Array:
    architecture, init = problem.architecture, problem.options.init
    if init is None:
        start = architecture.initial(np.random.default_rng([problem.options.seed, _START_STREAM]))
    else:
        start = _given_start(init, architecture.size)
    if isinstance(architecture, Custom) and getattr(architecture.model, "check_gradient", True):
        held = problem.data.training.held
        rows = np.linspace(0, problem.data.shards[0, 1] - 1, min(32, problem.data.shards[0, 1]), dtype=int)
        architecture.check_gradient(
            start, dense(held.features[rows], problem.data.encoding.scaling.offset), held.targets[rows]
        )
    return start.astype(problem.start.dtype)


def _given_start(init: Any, size: int) -> Array:
    if isinstance(init, str):
        with reading(Path(init)):
            init = np.load(init, allow_pickle=False)
            init = init if isinstance(init, np.ndarray) else init.get("parameters")  # a run's model.npz
    start = np.asarray(init)
    if start.dtype.kind not in "iuf" or start.shape != (size,) or not np.isfinite(start).all():
        raise InputError(
            f"--init must be a flat vector of {size:,} finite numbers, not {start.dtype}{list(start.shape)}"
        )
    return start.astype(float)
