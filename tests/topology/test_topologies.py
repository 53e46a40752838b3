from math import cos, pi
from pathlib import Path

import networkx as nx
import numpy as np
import plain
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose

from dsgd_mpi import make_topology

ANY_SIZE = ["ring", "path", "star", "complete", "grid", "torus", "exponential", "tree", "barbell", "erdos-renyi:0.7"]


def dense_rho(matrix):
    return np.sort(np.abs(np.append(np.linalg.eigvals(matrix), 0)))[-2] ** 2


def assert_mixes(topology, workers):
    matrix = topology.matrix.toarray()
    assert matrix.shape == (workers, workers)
    assert (matrix == matrix.T).all()
    assert matrix.min() >= 0
    assert_allclose(matrix.sum(axis=1), 1, rtol=0, atol=1e-14)
    assert topology.rho == pytest.approx(dense_rho(matrix), abs=1e-12)
    assert topology.rho < 1


@pytest.mark.parametrize("spec", [*ANY_SIZE, "geometric:0.8"])
@pytest.mark.parametrize("weights", ["metropolis", "max-degree"])
def test_every_size_from_one(spec, weights):
    for workers in range(1, 19):
        assert_mixes(make_topology(spec, workers, weights=weights), workers)


@given(st.integers(3, 40), st.data(), st.integers(0, 1000))
def test_random_families(workers, data, seed):
    degree = data.draw(st.sampled_from([k for k in range(2, workers) if k * workers % 2 == 0]))
    regular = make_topology(f"regular:{degree}", workers, seed=seed)
    assert_mixes(regular, workers)
    assert set(regular.degrees) == {degree}
    assert (make_topology(f"regular:{degree}", workers, seed=seed).matrix != regular.matrix).nnz == 0
    assert_mixes(make_topology(f"small-world:{degree // 2 * 2},0.2", workers, seed=seed), workers)


@given(st.integers(2, 25), st.floats(0, 1), st.integers(0, 1000))
def test_weights_on_any_connected_graph(workers, density, seed):
    graph = nx.compose(nx.gnp_random_graph(workers, density, seed), nx.random_labeled_tree(workers, seed=seed))
    assert_allclose(make_topology(graph).matrix.toarray(), plain.metropolis(graph), atol=1e-15)
    laplacian = nx.laplacian_matrix(graph, range(workers)).toarray()
    by_largest_degree = np.eye(workers) - laplacian / (1 + laplacian.diagonal().max())
    assert_allclose(make_topology(graph, weights="max-degree").matrix.toarray(), by_largest_degree, atol=1e-15)


@pytest.mark.parametrize(
    ("spec", "workers", "modulus"),
    [
        *[("ring", n, (1 + 2 * cos(2 * pi / n)) / 3) for n in (3, 4, 17, 10_000)],
        *[("path", n, (1 + 2 * cos(pi / n)) / 3) for n in (3, 8, 2000)],
        *[("torus", k * k, (3 + 2 * cos(2 * pi / k)) / 5) for k in (3, 6, 70)],
        ("torus", 4, 1 / 3),
        *[("hypercube", 2**d, (d - 1) / (d + 1)) for d in (1, 3, 11)],
        *[("star", n, 1 - 1 / n) for n in (3, 9, 3000)],
        *[("complete", n, 0) for n in (1, 2, 601)],
    ],
)
def test_closed_forms(spec, workers, modulus):
    topology = make_topology(spec, workers)
    assert topology.rho == pytest.approx(modulus**2, abs=1e-10)
    assert topology.spectral_gap == pytest.approx(1 - modulus, abs=1e-6)


def test_the_published_rate_of_boyds_example():
    edges = ["01", "04", "12", "13", "16", "17", "23", "26", "37", "45", "46", "56", "67"]
    assert make_topology(nx.Graph(map(tuple, edges))).rho ** 0.5 == pytest.approx(0.812555, abs=1e-6)


def test_a_large_matrix_whose_slowest_mode_is_negative():
    assert make_topology(nx.adjacency_matrix(nx.cycle_graph(2001)) / 2).rho == pytest.approx(
        cos(pi / 2001) ** 2, abs=1e-10
    )


@pytest.mark.parametrize(
    ("spec", "workers", "message"),
    [
        ("hypercube", 12, "--workers 8 or 16"),
        ("regular:3", 7, "--workers 6 or 8"),
        ("regular:3", 1, "--workers 4$"),
        ("small-world:4,0.1", 3, "--workers 5$"),
        ("torus:4x8", 30, "--workers 32"),
        ("rign", 4, "did you mean 'ring'"),
        ("regular", 4, "as in regular:3"),
        ("erdos-renyi:2", 4, "probability"),
        ("erdos-renyi:0.001", 50, "fell into pieces"),
        ("complete", 50_000, "past the limit"),
        ("ring", None, "--workers"),
        ("ring", 0, "whole number"),
        (nx.Graph([(0, 1), (2, 3)]), None, "not connected"),
        (nx.disjoint_union(nx.cycle_graph(400), nx.cycle_graph(400)), None, "not connected"),
        (nx.DiGraph([(0, 1)]), None, "directed"),
        ([[0.5, 0.5], [0.4, 0.6]], None, "not symmetric"),
        ([[1.5, -0.5], [-0.5, 1.5]], None, "negative"),
        ([[0.6, 0.6], [0.6, 0.6]], None, "sums to 1.2"),
        ([[0.5, np.nan], [0.5, 0.5]], None, "NaN"),
        ([[0.5, 0.5]], None, "square"),
        (nx.to_numpy_array(nx.cycle_graph(4)) / 2, None, "rho = 1"),
    ],
)
def test_refusals(spec, workers, message):
    with pytest.raises(ValueError, match=message):
        make_topology(spec, workers)


def test_files_give_the_graph_that_they_hold():
    graph = nx.relabel_nodes(nx.lollipop_graph(4, 8), lambda node: node * 5 % 12)
    expected = plain.metropolis(graph)
    nx.set_edge_attributes(graph, 3, "weight")
    nx.write_edgelist(graph, "attributes.edgelist")
    nx.write_weighted_edgelist(graph, "weighted.edgelist")
    nx.write_graphml(graph, "graph.graphml")
    lines = ["\ufeff# two racks", "source,target", *(f" {i},{j}" for i, j in graph.edges), ""]
    Path("typed.edgelist").write_text("\r\n".join(lines), "utf-8")
    np.savetxt("rounded.csv", expected, "%.9f", ";")
    np.savetxt("adjacency.csv", nx.to_numpy_array(graph, range(12), weight=None), "%d", ",")
    for path in Path().iterdir():
        assert_allclose(make_topology(path).matrix.toarray(), expected, atol=1e-8, err_msg=path.name)
        assert_mixes(make_topology(path.name), 12)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [("a.edgelist", "0 1\n2\n", "line 2"), ("a.graphml", "<graph", "not valid"), ("a.csv", "1,0\n0,x\n", "line 2")],
)
def test_damaged_files(name, text, message):
    Path(name).write_text(text)
    with pytest.raises(ValueError, match=message):
        make_topology(name)
