"""Every method on every kind of graph that it takes, against plain numpy, with a resume in the middle."""

from functools import partial

import networkx as nx
import numpy as np
import plain
import plain_methods as theirs
import pytest
from helpers import NumpyLogistic, resume, train
from mpi4py import MPI
from numpy.testing import assert_allclose, assert_array_equal
from own_methods import ByNeighbours, Diging

from dsgd_mpi import make_topology

pytestmark = pytest.mark.mpi

X, y, SIZE = plain.rows_for("logistic")
WORKERS, STEPS, SEED = 5, 21, 3
FIXED, VARYING = [{"topology": "star"}], [{"topology": name} for name in ("one-peer-exponential", "base:1")]
UNRELIABLE = [{"topology": "random-matching", "local_steps": 2}, {"topology": "ring", "link_failure": 0.3}]
DIRECTED = [
    {"topology": "directed-ring"},
    {"topology": nx.DiGraph([(0, 1), (1, 2), (2, 3), (3, 4), (4, 0), (0, 2), (0, 3)])},
]
ANY = FIXED + VARYING + UNRELIABLE
CHOCO = {"consensus_step": 0.4}
METHODS = {  # the options, the plain version, the bytes of a message and the graphs
    "dsgd": ({}, theirs.dsgd, 48, ANY),
    "tracking": ({"algorithm": "gradient-tracking"}, theirs.gradient_tracking, 96, ANY),
    "tracking, own model": (
        {"algorithm": "gradient-tracking", "model": NumpyLogistic},
        theirs.gradient_tracking,
        96,
        FIXED,
    ),
    "diffusion": ({"algorithm": "exact-diffusion"}, theirs.exact_diffusion, 48, FIXED),
    "push-sum": ({"algorithm": "push-sum"}, theirs.push_sum, 56, ANY + DIRECTED),
    "momentum": ({"momentum": 0.7}, theirs.momentum, 48, ANY),
    "top-k": (CHOCO | {"compress": "top-k:0.3"}, partial(theirs.choco, compress=theirs.top_2), 16, FIXED),
    "quantize": (CHOCO | {"compress": "quantize:3"}, partial(theirs.choco, compress=theirs.three_bits), 8, FIXED),
    "allreduce": ({"algorithm": "allreduce"}, partial(theirs.momentum, beta=0), 48, [{}, {"local_steps": 3}]),
    "allreduce, momentum": ({"algorithm": "allreduce", "momentum": 0.7}, theirs.momentum, 48, [{}]),
    "top-k, momentum": (
        CHOCO | {"compress": "top-k:0.3", "momentum": 0.7},
        partial(theirs.choco, compress=theirs.top_2, beta=0.7),
        16,
        [*FIXED, {"topology": "ring", "local_steps": 2}],
    ),
    "adam": ({"algorithm": "adam", "partition": "shared"}, theirs.adam, 48, ANY),
    "adam, other weights": (
        {"algorithm": "adam(beta2=0.9)", "momentum": 0.5, "partition": "shared", "model": NumpyLogistic},
        partial(theirs.adam, beta1=0.5, beta2=0.9),
        48,
        FIXED,
    ),
    "adam, unlike shards": ({"algorithm": "adam"}, partial(theirs.adam, mixes_v=True), 96, ANY),
    "numpy": ({"algorithm": Diging()}, theirs.diging, 96, ANY),
    "numpy, own model": ({"algorithm": Diging(), "model": NumpyLogistic}, theirs.diging, 96, FIXED),
    "numpy, by neighbours": ({"algorithm": ByNeighbours()}, theirs.dsgd, 48, ANY),
}


@pytest.mark.parametrize(("name", "number"), [(name, n) for name, row in METHODS.items() for n in range(len(row[3]))])
def test_a_method_follows_its_paper(name, number):
    own, reference, message_bytes, graphs = METHODS[name]
    graph, l2 = graphs[number], 0 if "model" in own else 0.1
    shards, gradient = np.array_split(range(53), WORKERS), plain.linear_gradient("logistic", l2)
    if own.get("partition") == "shared":
        shards = [range(53)] * WORKERS
    weights = [len(shard) / np.mean([len(each) for each in shards]) for shard in shards]

    def G(points, t):
        batches = [plain.batch(SEED, i, t, 2, shard) for i, shard in enumerate(shards)]
        return np.array([gradient(points[i], X[rows], y[rows], weights[i]) for i, rows in enumerate(batches)])

    every = graph.get("local_steps", 1)
    rounds = [np.full((WORKERS, WORKERS), 1 / WORKERS)] * (STEPS // every)
    messages = 2 * (WORKERS - 1) * len(rounds)
    if "topology" in graph:
        rounds = plain.rounds_taken(make_topology(graph["topology"], WORKERS, seed=SEED), STEPS // every, SEED)
        messages = sum(np.count_nonzero(W) - WORKERS for W in rounds)
    Ws = [np.eye(WORKERS) if (t + 1) % every else rounds[t // every] for t in range(STEPS)]
    Ws = [theirs.with_failures(W, t, graph.get("link_failure", 0), SEED) for t, W in enumerate(Ws)]
    expected = reference(np.zeros((WORKERS, SIZE)), G, Ws, 0.1)

    options = {"workers": WORKERS, "partition": "contiguous", "validation": "train", "standardize": False} | own | graph
    options |= {"step_size": 0.1, "epsilon": 0, "batch_size": 2, "epoch_length": 4, "seed": SEED, "l2": l2}
    train(X, y, **options, max_steps=10, out="run")
    again = {name: value for name, value in own.items() if not isinstance(value, str | float)}
    result = resume("run", X, y, max_steps=STEPS, **again)
    assert_allclose(result.parameters, expected.mean(axis=0), rtol=0, atol=1e-7 if "compress" in own else 1e-12)
    assert result.consensus_error == pytest.approx(expected.var(axis=0).sum(), rel=1e-5, abs=1e-20)
    assert result.bytes_sent == messages * message_bytes
    if "allreduce" not in name:
        assert_array_equal(result.parameters, train(X, y, **options, max_steps=STEPS, comm=MPI.COMM_SELF).parameters)


def test_svrg_anchors_every_worker_at_the_last_average():
    shards, gradient = np.array_split(range(53), WORKERS), plain.linear_gradient("logistic", 0.1)
    W, x = make_topology("star", WORKERS).matrix.toarray(), np.zeros((WORKERS, SIZE))
    for t in range(STEPS):
        if t % 4 == 0:
            snapshot = x.mean(axis=0)
        batches = [(X[rows], y[rows]) for i, shard in enumerate(shards) for rows in [plain.batch(SEED, i, t, 2, shard)]]
        weights = [len(shard) / 10.6 for shard in shards]
        g = [gradient(x[i], *batches[i], w) - gradient(snapshot, *batches[i], w) for i, w in enumerate(weights)]
        x = W @ (x - 0.1 * (g + gradient(snapshot, X, y)))

    options = {"workers": WORKERS, "partition": "contiguous", "validation": "train", "standardize": False, "l2": 0.1}
    options |= {"step_size": 0.1, "epsilon": 0, "batch_size": 2, "epoch_length": 4, "seed": SEED, "topology": "star"}
    train(X, y, algorithm="svrg", **options, max_steps=10, out="run")
    assert_allclose(resume("run", X, y, max_steps=STEPS).parameters, x.mean(axis=0), rtol=0, atol=1e-12)
