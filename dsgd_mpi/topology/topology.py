"""Checked mixing matrices, from whatever describes them."""

import math
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..errors import ImpossibleError, InputError, counted
from ..options import Options
from .spectrum import directed_rate, mixing_rate, period_rate, require_connected
from .weights import WEIGHTS, checked, is_symmetric, push_sum_weights, slowed, without_diagonal

ALL_REDUCE = "all-reduce"
"""The name of a topology without edges, for a method in which all workers average with each other."""


@dataclass(frozen=True, eq=False)
class Topology:
    """The mixing matrices W of a graph: in a round, worker i's x_i becomes sum_j W_ij x_j. `make_topology` builds one.

    Attributes:
        rounds: Sparse matrices with a row for each worker. A fixed graph has one.
        rho: The square of W's second largest eigenvalue modulus. For a time-varying graph, the largest factor
            that multiplies the squared consensus error over a `period`, or in expectation over one random step.
        is_random: Whether each step draws one of the rounds, instead of taking them in turn.

    >>> ring = make_topology("ring", 4)
    >>> ring.edges, round(ring.spectral_gap, 3)
    (4, 0.667)
    """

    name: str
    rounds: tuple[Any, ...]
    rho: float
    is_random: bool = False

    @property
    def workers(self) -> int:
        return int(self.rounds[0].shape[0])

    @property
    def is_fixed(self) -> bool:
        return len(self.rounds) == 1

    @cached_property
    def is_two_way(self) -> bool:
        return self.workers == 1 or all(map(is_symmetric, self.rounds))

    @property
    def period(self) -> int:
        return 1 if self.is_random else len(self.rounds)

    @cached_property
    def matrix(self) -> Any:
        """The mixing matrix, or the mean of those that vary."""
        return self.rounds[0] if self.is_fixed else _mean(self.rounds)

    @property
    def spectral_gap(self) -> float:
        return 1 - math.sqrt(self.rho)

    @property
    def mixing_steps(self) -> float:
        """The time scale of mixing, by which fixed and varying graphs can be compared."""
        return self.period / self.spectral_gap

    @property
    def tenfold_steps(self) -> int:
        """The steps that shrink the workers' distance from their average tenfold."""
        return self.period * (math.ceil(math.log(100) / -math.log(self.rho)) if self.rho else 1)

    @property
    def spectrum(self) -> Array:
        """The factor by which a period scales each mode: 1, sqrt(rho) and downwards. It makes W dense."""
        if self.is_fixed and not self.is_two_way:
            return -np.sort(-abs(np.linalg.eigvals(self.matrix.toarray())))
        if self.is_random:
            return np.asarray(np.sqrt(np.linalg.svdvals(self.matrix.toarray())))
        return np.asarray(np.linalg.svdvals(reduce(lambda so_far, W: W @ so_far, self.rounds, np.eye(self.workers))))

    @cached_property
    def degrees_by_round(self) -> Array:
        return np.array([np.diff(matrix.indptr) - (matrix.diagonal() != 0) for matrix in self.rounds])

    @property
    def degrees(self) -> Array:
        """The most neighbours that each worker receives from in a step."""
        return np.asarray(self.degrees_by_round.max(axis=0))

    @property
    def messages(self) -> float:
        """The mean number of messages that all workers together send in a step."""
        return float(self.degrees_by_round.sum(axis=1).mean())

    @cached_property
    def edges(self) -> int:
        """The pairs of workers that are neighbours in some round."""
        return int(self._pairs.nnz)

    @property
    def graph(self) -> Any:
        """The networkx graph of those pairs, on the nodes 0 to workers - 1."""
        import networkx as nx

        if not self.is_two_way:
            return nx.from_scipy_sparse_array(without_diagonal(self.matrix).T, create_using=nx.DiGraph)
        return nx.from_scipy_sparse_array(self._pairs)

    def is_like(self, other: "Topology") -> bool:
        """Whether the matrices are the same, up to rounding, and are taken in the same order."""
        if (self.workers, len(self.rounds), self.is_random) != (other.workers, len(other.rounds), other.is_random):
            return False
        return all(abs(own - theirs).max() < 1e-6 for own, theirs in zip(self.rounds, other.rounds, strict=True))

    @property
    def _pairs(self) -> Any:
        return sparse.triu(self.matrix + self.matrix.T, k=1) / 2


def make_topology(
    spec: Any = "ring",
    workers: int | None = None,
    *,
    weights: str = "metropolis",
    rho: float | None = None,
    seed: int = 0,
    default: int | None = None,
) -> Topology:
    """The topology that `spec` describes: a family's name, a file, a networkx graph or a matrix.

    Args:
        spec: See docs/topologies.md for the families and the file formats.
        workers: The number of nodes. Default: that of `spec`, or `default` if it has none.
        weights: How a graph becomes a mixing matrix: `metropolis`, W_ij = 1 / (1 + max(d_i, d_j)); `max-degree`;
            or `optimal` (Boyd, Diaconis and Xiao, 2004).
        rho: Replace W with (1 - a) I + a W, with a chosen to give this rho. It can only slow the mixing.
        seed: Draws the random families.

    Returns:
        A connected `Topology` whose matrices have been checked.

    >>> round(make_topology("hypercube", 8).rho, 6)
    0.25
    """
    options = Options.of(workers=workers, weights=weights, rho=rho, seed=seed)
    topology = spec if isinstance(spec, Topology) else _build(spec, options.workers or default, options)
    if options.workers not in (None, topology.workers):
        raise ImpossibleError(
            f"the topology {topology.name} has {counted(topology.workers, 'node')}, "
            f"but the run has {counted(options.workers or 0, 'worker')}; pass --workers {topology.workers}"
        )
    return topology if options.rho is None else _slowed(topology, options.rho)


def compare(workers: int, max_degree: int | None, weights: str, seed: int) -> list[Topology]:
    """The families that fit, by the fastest mixing and then by the fewest messages."""
    from .families import FAMILIES

    most = min(max_degree or workers, workers - 1)
    degrees = sorted({k for k in (1, 2, 3, 4, max_degree or 4) if k <= most})
    specs = [name for name, family in FAMILIES.items() if family.parameters in ("", "RxC") and name != "directed-ring"]
    specs += [f"base:{k}" for k in degrees] + [f"regular:{k}" for k in degrees if k > 2]
    if most > 4:
        specs.append("small-world:4,0.1")
    fitting = []
    for spec in specs:
        family = FAMILIES[spec.partition(":")[0]]
        if not family.parameters and 2 * family.edges(workers) > (most + 2) * workers:
            continue  # too dense, and slow to build
        with suppress(InputError):
            made = make_topology(spec, workers, seed=seed)
            if made.degrees.max() <= most:
                fitting.append(made)
    if weights != "metropolis":
        fitting = [
            make_topology(made.name, workers, weights=weights, seed=seed) if made.is_fixed else made for made in fitting
        ]
    return sorted(fitting, key=lambda made: (made.tenfold_steps, made.messages, made.rho))


def _build(spec: Any, workers: int | None, options: Options) -> Topology:
    if isinstance(spec, str) and spec == "ring" and workers:  # the default need not wait for networkx
        if workers == 1:
            return Topology("ring", (sparse.csr_array([[1.0]]),), 0.0)
        onward = sparse.eye_array(workers, k=1, format="csr") + sparse.eye_array(workers, k=1 - workers)
        return _weighted("ring", onward.maximum(onward.T), options)
    from . import families, files

    if isinstance(spec, os.PathLike) or (isinstance(spec, str) and files.is_file_name(spec)):
        name, matrix = str(spec), files.read(Path(spec).expanduser())
    elif isinstance(spec, str):
        name, family, built = families.generate(spec, workers, options.seed)
        if family.varies:
            return _varying(name, built, family.random, options)
        matrix = files.adjacency(built, name)
    elif hasattr(spec, "is_directed"):
        name, matrix = "graph", files.adjacency(spec, "the graph")
    else:
        name, matrix = "matrix", files.square(spec, "the topology")
    return _weighted(name, matrix, options)


def _weighted(name: str, matrix: Any, options: Options) -> Topology:
    if not is_symmetric(matrix):
        _require_own_weights(name, options)
        matrix = push_sum_weights(matrix, name)
        return Topology(name, (matrix,), directed_rate(matrix, name))
    # As a mixing matrix, one of zeros and ones would never mix, so it can only mean a graph.
    if np.all(matrix.data == 1):
        require_connected(matrix, name)
        matrix = WEIGHTS[options.weights](without_diagonal(matrix))
    matrix = checked(matrix, name)
    return Topology(name, (matrix,), mixing_rate(matrix, name))


def _require_own_weights(name: str, options: Options) -> None:
    if options.weights != "metropolis":
        raise ImpossibleError(f"{name} has weights of its own; leave --weights out")


def _varying(name: str, rounds: list[Any], is_random: bool, options: Options) -> Topology:
    _require_own_weights(name, options)
    for matrix in rounds:
        matrix.sort_indices()
    # A matching's W is a projection, so the expected squared consensus error after a step is x^T mean(W) x.
    rho = math.sqrt(mixing_rate(_mean(rounds), name)) if is_random else period_rate(rounds)
    return Topology(name, tuple(rounds), rho, is_random)


def _slowed(topology: Topology, rho: float) -> Topology:
    if not (topology.is_fixed and topology.is_two_way) or (topology.workers == 1 and rho):
        raise ImpossibleError(
            f"--rho needs a fixed graph, two-way and of several workers, which {topology.name} is not here"
        )
    if rho < topology.rho - 1e-12:
        raise ImpossibleError(
            f"--rho can only slow the mixing, and {topology.name} of {counted(topology.workers, 'worker')} "
            f"already has rho = {topology.rho:.6g}; start from a better connected graph"
        )
    if rho <= topology.rho:
        return topology
    return Topology(topology.name, (slowed(topology.matrix, rho, topology.name),), rho)


def _mean(rounds: Any) -> Any:
    own = sparse.eye_array(rounds[0].shape[0])
    return sparse.csr_array(sparse.hstack([own] * len(rounds)) @ sparse.vstack(rounds) / len(rounds))
