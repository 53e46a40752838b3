"""Everything that is fixed before the first step, with each automatic choice made."""

import socket
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..comm.communicator import Communicator
from ..comm.launcher import launched_as
from ..data.dataset import Dataset, load
from ..data.partition import parse_partition
from ..data.preprocessing.encoding import Schema
from ..data.readers.source import Given
from ..data.readers.text import reading
from ..data.sharding import ShardedRows
from ..errors import ImpossibleError, InputError, counted, listing
from ..gossip.mixer import Mixer
from ..memory import require_memory
from ..methods import Method, registry
from ..models import catalogue
from ..models.architectures import Architecture
from ..models.penalties import Penalty, make_penalty
from ..models.protocol import Model, buffers_among
from ..models.randomness import START_STREAM
from ..options import Options
from ..threads import usual_threads
from ..topology import ALL_REDUCE, Topology, make_topology
from .defaults import default_pace


@dataclass(frozen=True)
class Problem:
    options: Options
    data: Dataset
    topology: Topology
    method: Method
    model_name: str
    architecture: Architecture
    training_model: Model
    validation_model: Model
    penalty: Penalty
    start: Array
    l2: float
    batch_size: int
    epoch_length: int
    period: int
    """The steps after which the stop rules first judge the training objective."""
    safe_step_size: float
    """The automatic step's first value."""
    check: str
    max_steps: int | None
    bound: dict[str, Any] | None = None
    """The guarantee that the step size was chosen for."""
    gap: float | None = None
    """A bound on the distance between the checked gradient and the training gradient, if one is known."""

    @property
    def first_step_size(self) -> float:
        return self.options.step_size if isinstance(self.options.step_size, float) else self.safe_step_size

    @property
    def checks_training(self) -> bool:
        return self.check == "training" or self.data.validation is self.data.training

    @property
    def judges_training(self) -> bool:
        """Whether any rule looks at the training objective. If not, the run is the paper's algorithm."""
        return self.options.step_size is None or self.options.epsilon is None

    @property
    def is_convex(self) -> bool:
        return self.architecture.is_convex and not self.options.nonconvex_penalty

    @property
    def knows_its_step_size(self) -> bool:
        """Whether the first one is already right, as Adam's is for networks."""
        return self.method.is_scale_free and self.architecture.is_neural_network

    def changed(self, data: Dataset | None = None, **options: Any) -> "Problem":
        settled = self.topology, self.method, self.model_name, self.architecture, self.start
        return _problem(replace(self.options, **options), data or self.data, *settled)


class Supplier:
    """The costly parts of a problem. A study's supplier keeps them for the next run."""

    def topology(self, options: Options, ranks: int) -> Topology:
        return make_topology(
            options.topology,
            options.workers,
            weights=options.weights,
            rho=options.rho,
            seed=options.seed,
            default=ranks,
        )

    def method(self, options: Options) -> Method:
        return registry.resolve(options)

    def model(self, options: Options) -> Any:
        return catalogue.resolve(options)

    def place_on_host(self, comm: Communicator) -> int:
        """How many of the ranks before this one share its host."""
        hosts = comm.allgather(socket.gethostname())
        return hosts[: comm.rank].count(hosts[comm.rank])

    def data(
        self, given: Given, options: Options, task: catalogue.TargetKind | None, workers: int, comm: Communicator
    ) -> Dataset:
        return load(given, options, task, workers, comm, thread_count(options, comm))


def set_up(given: Given, options: Options, comm: Communicator, supplier: Supplier | None = None) -> Problem:
    supplier = supplier or Supplier()
    # Quick checks come first, so that a typing error is reported before a large file is read.
    if options.epsilon == 0 and options.max_steps is None and options.max_seconds is None:
        comm.refuse("--epsilon 0 turns every stop rule off, so it needs --max-steps or --max-seconds")
    is_automatic = isinstance(options.algorithm, str) and options.algorithm == "auto"
    method = None if is_automatic else comm.on_each(lambda: supplier.method(options))
    if len(methods := set(comm.allgather(str(method)))) > 1:
        comm.refuse(f"the ranks have unlike methods: {listing(sorted(methods))}")
    topology = comm.on_root(lambda: _topology(options, method, comm, supplier))
    model = comm.on_each(lambda: supplier.model(options))
    options = catalogue.with_defaults(model, options)
    if options.partition == "auto" and (options.step_size is not None or options.encoding_version < 3):
        options = replace(options, partition="shared")  # as in the paper
    task = comm.on_each(lambda: catalogue.task_of(model, options))
    data = supplier.data(given, options, task, topology.workers, comm)
    width = data.encoding.columns.width
    if not data.encoding.classes and comm.on_each(lambda: catalogue.needs_classes(model, options, width)):
        data = supplier.data(given, options, "classes", topology.workers, comm)
    width, classes = data.encoding.columns.width, len(data.encoding.classes or ())
    place = supplier.place_on_host(comm)
    name, architecture = comm.on_each(lambda: catalogue.build(model, options, width, classes, place))
    if method is None:
        options = replace(options, algorithm=registry.automatic_choice(options, topology, architecture.is_linear))
        method = registry.resolve(options)
    comm.on_each(lambda: _require_compatible(method, options, topology, architecture))
    if architecture.frozen is not None:
        architecture.load_frozen(comm.bcast(architecture.frozen))
    comm.on_each(lambda: _require_room(architecture.size, data, topology.workers))
    start = comm.on_root(lambda: _start(architecture, method, data, options))
    return comm.on_each(lambda: _problem(options, data, topology, method, name, architecture, start))


def thread_count(options: Options, comm: Communicator) -> int:
    """Ranks have a core each."""
    if comm.size > 1:
        return 1
    return options.threads or (usual_threads() if launched_as()[1] == 1 else 1)


def _topology(options: Options, method: Method | None, comm: Communicator, supplier: Supplier) -> Topology:
    ranks = comm.size
    parse_partition(options.partition)
    if options.ranks not in (None, ranks):
        raise InputError(f"--ranks {options.ranks} starts a job itself, but a launcher started {ranks}; use only one")
    topology = supplier.topology(options, ranks)
    workers = topology.workers
    if workers < ranks:
        raise InputError(
            f"{counted(workers, 'worker')} cannot fill {ranks} ranks; use fewer ranks, or in a new run more workers"
        )
    if method and not method.uses_graph:  # which then only says how many workers there are
        topology = Topology(ALL_REDUCE, (sparse.eye_array(workers, format="csr"),), 0.0)
    if method:
        registry.require_support(method, options, topology)
    Mixer.of(options, topology, comm)  # which refuses what does not go together
    return topology


def _require_compatible(method: Method, options: Options, topology: Topology, architecture: Architecture) -> None:
    registry.require_support(method, options, topology)
    if method.uses_curvature and not architecture.is_linear:
        raise ImpossibleError(f"--algorithm {method} needs a built-in linear model; use --algorithm adam")
    if method.uses_curvature and options.step_size is not None:
        raise ImpossibleError(f"--algorithm {method} finds its own step size; leave --step-size out")
    if method.is_anchored and architecture.obstacle_to_anchoring:
        raise ImpossibleError(f"--algorithm {method} does not work with {architecture.obstacle_to_anchoring}; use sgd")


def _require_room(parameters: int, data: Dataset, workers: int) -> None:
    vectors = 7 * len(data.shards) + 20  # a worker's parameters, moments, messages and sums; and the checks
    size = vectors * parameters * data.training.held.features.dtype.itemsize
    require_memory(size, f"{counted(workers, 'worker')} of {parameters:,} parameters", "fewer of either")


def _problem(
    options: Options,
    data: Dataset,
    topology: Topology,
    method: Method,
    name: str,
    architecture: Architecture,
    start: Array,
) -> Problem:
    encoding, rows, workers = data.encoding, data.training.total, topology.workers

    def bind(rows: ShardedRows) -> Model:
        return architecture.bind(rows.held.features, encoding.scaling.offset, rows.held.targets, rows.held.weights)

    l2 = architecture.default_l2(rows) if options.l2 is None else options.l2
    pace = default_pace(options, data, workers, method, architecture, l2)
    has_budget = options.max_steps is not None or options.max_seconds is not None
    return Problem(
        options,
        data,
        topology,
        method,
        name,
        architecture,
        bind(data.training),
        bind(data.validation),
        make_penalty(l2, options.nonconvex_penalty, architecture.penalised, start.dtype.name),
        start,
        l2=l2,
        batch_size=pace.batch_size,
        epoch_length=pace.epoch_length,
        period=pace.period,
        safe_step_size=pace.step_size,
        check=options.check or ("training" if method.is_anchored and not method.uses_curvature else "validation"),
        max_steps=options.max_steps if has_budget else max(1_000_000, 1000 * max(pace.epoch_length, pace.period)),
    )


def _start(architecture: Architecture, method: Method, data: Dataset, options: Options) -> Array:
    if options.init is None:
        start = architecture.initial(random := np.random.default_rng([options.seed, START_STREAM]))
        if method.is_scale_free:
            architecture.spread_units(start, random)
    else:
        start = _given_start(options.init, architecture, data.encoding.schema)
    held, first_shard = data.training.held, data.shards[0, 1]
    rows = np.linspace(0, first_shard - 1, min(32, first_shard), dtype=int)
    architecture.verify(start, held.features[rows], data.encoding.scaling.offset, held.targets[rows])
    return start.astype(held.features.dtype)


def _given_start(init: Any, architecture: Architecture, schema: Schema) -> Array:
    size, buffers, their_columns = architecture.size, {}, None
    if isinstance(init, str):
        if not init.endswith((".npy", ".npz")):
            raise InputError(f"--init takes a .npy vector or a run's model.npz, not {init}")
        with reading(Path(init)):
            init = np.load(init, allow_pickle=False)
            if not isinstance(init, np.ndarray):  # a run's model.npz
                init, buffers, their_columns = init.get("parameters"), buffers_among(init), init.get("used_columns")
    start = architecture.start_from(np.asarray(init), buffers)
    if their_columns is not None:
        start = architecture.moved_to_columns(start, their_columns, schema.features)
    elif schema.used is not None and start.size != size:
        start = architecture.moved_to_columns(start, np.arange(schema.width), schema.used)
    if start.dtype.kind not in "iuf" or start.shape != (size,) or not np.isfinite(start).all():
        raise InputError(
            f"--init must be a flat vector of {size:,} finite numbers, not {start.dtype}{list(start.shape)}"
        )
    return start.astype(float)
