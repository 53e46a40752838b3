"""`Gossip` against products with the dense mixing matrix."""

import networkx as nx
import numpy as np
import plain
import plain_methods
import pytest
from mpi4py import MPI
from numpy.testing import assert_allclose, assert_array_equal

from dsgd_mpi import Gossip, InputError, make_topology

pytestmark = pytest.mark.mpi

RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size


def everyones(shape, dtype=float):
    return (10 * np.random.default_rng(1).standard_normal((SIZE, *shape))).astype(dtype)


@pytest.mark.parametrize("name", ["ring", "star", "one-peer-exponential", "random-matching", "directed-ring"])
@pytest.mark.parametrize("shape", [(3, 5), (300_001,)])
def test_rounds_follow_the_topology(name, shape):
    X = everyones(shape)
    with Gossip(name, seed=4) as gossip:
        x = X[RANK]
        for t, W in enumerate(plain.rounds_taken(make_topology(name, SIZE, seed=4), 6, 4)):
            x, X = gossip.start(x).wait() if t % 2 else gossip.average(x), np.tensordot(W, X, 1)
            assert_allclose(x, X[RANK], rtol=0, atol=1e-13)
        assert (gossip.rank, gossip.size, gossip.rounds) == (RANK, SIZE, 6)


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", ">f8", "int16"])
def test_any_shape_layout_and_type(dtype):
    kept = np.dtype(dtype if "int" not in dtype else float).newbyteorder("=")
    with Gossip("star") as gossip:
        for shape in [(), (0,), (7,), (2, 0, 3), (4, 6), (401, 1003)] * 2:
            X = everyones(shape, dtype)
            x, X = X[RANK].T, np.moveaxis(X.T, -1, 0).astype(float)
            expected = np.tensordot(gossip.topology.matrix.toarray(), X, 1)[RANK]
            for result, value in [(gossip.average(x), expected), (gossip.mean(x), X.mean(axis=0))]:
                assert (result.shape, result.dtype) == (x.shape, kept)
                assert_allclose(result, value, rtol=0, atol=100 * np.finfo(kept).eps)


def test_started_rounds_take_a_copy_and_keep_their_order():
    X, Y = everyones((50_000,)), everyones((3,))
    with Gossip("star") as gossip:
        W, x = gossip.topology.matrix.toarray(), X[RANK].copy()
        first, second = gossip.start(x), gossip.start(Y[RANK])
        x[:] = np.nan
        third = gossip.average(2 * Y[RANK])
        assert_allclose(second.wait(), (W @ Y)[RANK])
        assert_allclose(first.wait(), (W @ X)[RANK], atol=1e-13)
        assert_array_equal(third, 2 * second.wait())


def test_compression_is_choco_gossip_and_reaches_the_mean():
    X = everyones((6,))
    with Gossip("star", compress="top-k:0.3", consensus_step=0.4) as gossip:
        W, x, public, mean = gossip.topology.matrix.toarray(), X[RANK], 0 * X, X.mean(axis=0)
        for _ in range(5):
            public = public + [plain_methods.top_2(row) for row in X - public]
            x, X = gossip.average(x), X + 0.4 * (W @ public - public)
        assert_allclose(x, X[RANK], atol=1e-6)
        for _ in range(400):
            x = gossip.average(x)
        assert_allclose(x, mean, atol=1e-9)


def test_an_unbalanced_directed_graph_still_reaches_the_mean():
    graph = nx.cycle_graph(SIZE, nx.DiGraph) if SIZE > 1 else nx.empty_graph(1)
    graph.add_edges_from((0, other) for other in range(1, SIZE))
    with Gossip(graph) as gossip:
        x = everyones((4,))[RANK]
        for _ in range(200):
            x = gossip.average(x)
        assert_allclose(x, everyones((4,)).mean(axis=0))


def test_two_on_parts_of_the_world_leave_each_other_alone():
    half = MPI.COMM_WORLD.Split(RANK % 2)
    with Gossip("complete") as whole, Gossip("complete", comm=half) as part:
        pending = whole.start([float(RANK)])
        assert part.average([RANK]) == pytest.approx(np.mean(range(RANK % 2, SIZE, 2)))
        assert pending.wait() == pytest.approx((SIZE - 1) / 2)
    half.Free()


def test_what_all_ranks_can_know_is_an_ordinary_exception():
    with pytest.raises(KeyError), Gossip():
        raise KeyError
    if SIZE > 1:
        with pytest.raises(InputError, match="rank 0 passes seed=0, but rank 1 passes 1"):
            Gossip(seed=RANK)
        with pytest.raises(InputError, match=r"rank 1 takes the mean of float64\[2\]"), Gossip() as gossip:
            gossip.mean(np.ones(1 + RANK))
    if SIZE > 2:
        with pytest.raises(InputError, match=r"rank 2 \(star\) is not that of rank 0 \(complete\)"):
            Gossip("star" if RANK == 2 else "complete")
