"""One run of a study, by the same code as `train`, but with files, graphs and data cached for the next."""

import copy
from collections.abc import Callable, Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from ..comm.communicator import Communicator
from ..data.dataset import Dataset, load
from ..data.parts import Parts
from ..data.readers.dialect import ModelHints
from ..data.readers.files import is_name, is_per_worker, sha256
from ..data.readers.pieces import Source
from ..data.readers.source import Given
from ..data.reading import Digests, Reader
from ..errors import ImpossibleError
from ..methods import Method
from ..models.catalogue import TargetKind, resolve
from ..options import Options
from ..runs.life_cycle import Request
from ..runs.progress import Progress
from ..threads import one_thread
from ..topology import ALL_REDUCE, Topology
from ..topology.families import FAMILIES
from ..training.engine import Engine
from ..training.problem import Supplier, set_up
from ..training.result import Result
from ..training.run import run_training
from .cost import Workload
from .grid import Cell, Grid

T = TypeVar("T")

_CURVE_POINTS = 60
_CURVE_COLUMNS = ("step", "validation_gradient_sq", "validation_loss")
_CACHE_SIZES = {"source": 10_000, "topology": 256, "data": 4}
# An option that is missing from this set only makes the data be prepared more often.
_NOT_AFFECTING_DATA = {"topology", "weights", "rho", "algorithm", "step_size", "radius", "batch_size", "epoch_length"}
_NOT_AFFECTING_DATA |= {"epsilon", "check", "max_steps", "max_seconds", "l2", "nonconvex_penalty", "hidden", "init"}
_NOT_AFFECTING_DATA |= {"momentum", "local_steps", "compress", "consensus_step", "link_failure"}


class Runner(Supplier):
    def __init__(self, grid: Grid, place_on_host: int) -> None:
        self.grid, self._place_on_host = grid, place_on_host
        self._caches: dict[str, dict[Hashable, Any]] = {kind: {} for kind in _CACHE_SIZES}

    def run(self, cell: Cell, seed: int, **changes: Any) -> dict[str, Any]:
        """The run's line in the journal."""
        arguments = cell.options | {"seed": seed, "quiet": True, "threads": 1} | changes
        try:
            result = run_training(Request(self.grid.given, arguments), Communicator(), self)
        except ImpossibleError as error:
            return {"cell": cell.key, "seed": seed, "stop_reason": "impossible", "message": str(error)}
        options = Options.of(**arguments)
        rows = np.unique(np.geomspace(1, len(result.history), _CURVE_POINTS).round().astype(int) - 1)
        curve = {name: result.history[name][rows].tolist() for name in _CURVE_COLUMNS}
        mixing_steps = 1.0 if result.topology == ALL_REDUCE else self.topology(options, 1).mixing_steps
        extras = {"mixing_steps": mixing_steps, "bound": self._bound(result, options), "curve": curve}
        return {"cell": cell.key, "seed": seed} | result.summary() | extras

    def workload(self, cell: Cell, seed: int) -> Workload:
        problem = set_up(self.grid.given, Options.of(**cell.options, seed=seed), Communicator(), self)
        with one_thread(), np.errstate(all="ignore"):
            engine = Engine(problem, Communicator(), Progress(False))
            step_seconds, check_seconds = engine.pace()
        M, busiest = problem.topology.workers, problem.topology.degrees_by_round.max(axis=1)
        share = 1 / (problem.options.local_steps or 1)  # of the steps that communicate
        is_global = not problem.method.uses_graph
        messages = engine.stepper.message_bytes
        exchanges = share * len(messages) * (1.0 if is_global else float(np.mean(busiest > 0)))
        step_bytes = share * float(busiest.mean()) * sum(messages)
        return Workload(M, step_seconds / M, check_seconds, problem.start.nbytes, exchanges, step_bytes, is_global)

    def digests(self) -> dict[str, str]:
        """The base name of each file that has been read, by its hash; so a study can be moved."""
        sources = {digest: name for _, digests in self._caches["source"].values() for name, digest in digests}
        files = {sha256(Path(name)): name for name in self.grid.files}
        return {digest: Path(name).name for digest, name in (sources | files).items()}

    def method(self, options: Options) -> Method:
        return copy.deepcopy(super().method(options))

    def model(self, options: Options) -> Any:
        """No run may see what an earlier one in the same process did to a user's model."""
        return resolve(options, fresh=True)

    def place_on_host(self, comm: Communicator) -> int:
        """That of the study's rank, since each run is alone in its own communicator."""
        return self._place_on_host

    def topology(self, options: Options, ranks: int) -> Topology:
        name = str(options.topology).strip().lower().partition(":")[0] if is_name(options.topology) else ""
        seed = options.seed if name in FAMILIES and FAMILIES[name].random else None
        key = _identity(options.topology), options.workers, options.weights, options.rho, seed
        return self._cached("topology", key, lambda: Supplier.topology(self, options, ranks))

    def data(
        self, given: Given, options: Options, task: TargetKind | None, workers: int, comm: Communicator
    ) -> Dataset:
        key = tuple(_identity(value) for name, value in vars(options).items() if name not in _NOT_AFFECTING_DATA)
        key += task, workers
        return self._cached("data", key, lambda: load(given, options, task, workers, comm, read=self._read))

    def _read(self, reader: Reader, given: Given, known: ModelHints | None) -> tuple[Parts[Source], Digests]:
        key = _identity(given.data), id(given.y), reader.options.header, reader.options.decimal, known
        files = reader.workers if is_per_worker(given.data) else 1
        return self._cached("source", (key, files), lambda: replace(reader, needs_digests=True).read(given, known))

    def _cached(self, kind: str, key: Hashable, make: Callable[[], T]) -> T:
        """The least recently used entry makes room."""
        cache = self._caches[kind]
        cache[key] = cache.pop(key) if key in cache else make()
        if len(cache) > _CACHE_SIZES[kind]:
            del cache[next(iter(cache))]
        return cast(T, cache[key])

    def _bound(self, result: Result, options: Options) -> float | None:
        """The proved bound on the mean tau for this run's split, if it is the paper's algorithm and has one."""
        if result.bound:
            return cast(float, result.bound["expected_tau"]) if result.bound["status"] == "proved" else None
        if not (isinstance(options.step_size, float) and options.epsilon):
            return None
        from ..training.planning.bounds import Bounds
        from ..training.planning.facts import Facts

        problem = set_up(self.grid.given, options, Communicator(), self)
        with one_thread(), np.errstate(all="ignore"):
            facts = Facts(problem, Progress(False), proved_only=True)
            if not facts.statuses:
                return None
            return Bounds(facts, problem.checks_training).certified(options.step_size).expected_tau


def _identity(value: Any) -> Hashable:
    """The grid keeps its objects alive, so their ids last."""
    if isinstance(value, tuple):
        return tuple(map(_identity, value))
    return value if isinstance(value, str | int | float | None) else id(value)
