"""A checked mixing matrix, from whatever describes it."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..errors import InputError, counted
from ..options import Options
from .spectrum import mixing_rate
from .weights import WEIGHTS, checked, require_symmetric, without_diagonal

FILE_TYPES = (".edgelist", ".graphml", ".csv")


@dataclass(frozen=True)
class Topology:
    """`matrix` is sparse, symmetric and doubly stochastic, with a row for each worker.

    `rho` is the paper's: the square of the largest eigenvalue modulus after the first.
    """

    name: str
    matrix: Any
    rho: float

    @property
    def workers(self) -> int:
        return int(self.matrix.shape[0])

    @property
    def spectral_gap(self) -> float:
        return 1 - math.sqrt(self.rho)

    @property
    def degrees(self) -> Array:
        """How many neighbours each worker has."""
        return np.asarray(np.diff(self.matrix.indptr) - (self.matrix.diagonal() != 0))

    @property
    def edges(self) -> int:
        return int(self.degrees.sum()) // 2

    @property
    def graph(self) -> Any:
        """The networkx graph, on the nodes 0 to workers - 1."""
        import networkx as nx

        return nx.from_scipy_sparse_array(sparse.triu(self.matrix, k=1))


def make_topology(
    spec: Any = "ring",
    workers: int | None = None,
    *,
    weights: str = "metropolis",
    seed: int = 0,
    default: int | None = None,
) -> Topology:
    """The topology that `spec` describes: a family's name, a file, a networkx graph or a matrix.

    Without `workers` the size is the description's own, or else `default`. `weights` turns a graph
    into a mixing matrix, and `seed` draws the random families.

    >>> round(make_topology("hypercube", 8).rho, 6)
    0.25
    """
    options = Options.of(workers=workers, weights=weights, seed=seed)
    topology = spec if isinstance(spec, Topology) else _build(spec, options.workers or default, options)
    if options.workers not in (None, topology.workers):
        raise InputError(
            f"the topology {topology.name} has {counted(topology.workers, 'node')}, "
            f"but the run has {counted(options.workers or 0, 'worker')}; pass --workers {topology.workers}"
        )
    return topology


def _build(spec: Any, workers: int | None, options: Options) -> Topology:
    if isinstance(spec, str) and spec == "ring" and workers == 1:
        return Topology("ring", sparse.csr_array([[1.0]]), 0.0)  # plain SGD need not wait for networkx
    from . import families, files

    if isinstance(spec, os.PathLike) or (isinstance(spec, str) and spec.lower().endswith(FILE_TYPES)):
        name, matrix = str(spec), files.read(Path(spec))
    elif isinstance(spec, str):
        name, graph = families.generate(spec, workers, options.seed)
        matrix = files.adjacency(graph, name)
    elif hasattr(spec, "is_directed"):
        name, matrix = "graph", files.adjacency(spec, "the graph")
    else:
        name, matrix = "matrix", files.square(spec, "the topology")

    require_symmetric(matrix, name)
    # As a mixing matrix, one of zeros and ones would never mix, so it can only mean a graph.
    if np.all(matrix.data == 1):
        matrix = WEIGHTS[options.weights](without_diagonal(matrix))
    matrix = checked(matrix, name)
    return Topology(name, matrix, mixing_rate(matrix, name))
