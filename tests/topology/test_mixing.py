"""Optimal weights, slowed mixing, and graphs that vary."""

import math

import networkx as nx
import numpy as np
import plain
import pytest
from helpers import DSGD, assert_same_run, resume, run, steps, strictly, train
from numpy.testing import assert_allclose

from dsgd_mpi import make_topology


def second_modulus(matrix):
    return np.sort(abs(np.linalg.eigvalsh(matrix.toarray())))[-2]


@pytest.mark.parametrize(
    ("edges", "modulus"),
    [
        ("01 12 23", 2**0.5 / 2),
        ("01 12 13 23", 7 / 11),
        ("02 03 04 12 13 14", 3 / 7),
        ("01 12 23 30 40 41 42 43", 1 / 4),
        ("01 04 12 13 16 17 23 26 37 45 46 56 67", 0.680961),
    ],
)
def test_optimal_weights_reach_the_rates_of_boyd_diaconis_and_xiao(edges, modulus):
    graph = nx.Graph([tuple(map(int, edge)) for edge in edges.split()])
    made = make_topology(graph, weights="optimal")
    assert second_modulus(made.matrix) == pytest.approx(modulus, abs=2e-6)
    assert made.matrix.min() >= 0
    assert all(graph.has_edge(*edge) for edge in made.graph.edges)


def test_optimal_weights_on_a_dense_graph_beat_metropolis():
    assert make_topology("barbell", 52, weights="optimal").spectral_gap > 3 * make_topology("barbell", 52).spectral_gap


@pytest.mark.parametrize("spec", ["complete", "ring", "star", "hypercube", np.roll(np.eye(8), 1, 0)])
@pytest.mark.parametrize("rho", [0.8, 0.9999])
def test_rho_slows_the_same_graph(spec, rho):
    if not isinstance(spec, str):  # its slowest mode has a negative eigenvalue
        spec = 0.47 * (spec + spec.T) + 0.06 * np.eye(8)
    made = make_topology(spec, 8, rho=rho)
    assert (made.rho, second_modulus(made.matrix) ** 2) == pytest.approx((rho, rho), abs=1e-12)
    assert sorted(made.graph.edges) == sorted(make_topology(spec, 8).graph.edges)


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [
        ("ring", {"rho": 0.1}, "can only slow"),
        ("ring", {"rho": 1}, "below 1"),
        ("base:1", {"rho": 0.9}, "needs a fixed graph"),
        ("base:1", {"weights": "optimal"}, "weights of its own"),
        ("ring", {"weights": "optimal", "workers": 5000}, "at most 200"),
    ],
)
def test_what_cannot_be_weighed(spec, options, message):
    with pytest.raises(ValueError, match=message):
        make_topology(spec, **{"workers": 8} | options)


def test_one_peer_exponential_has_the_published_rates():
    assert make_topology("one-peer-exponential", 6).rho ** 0.5 == pytest.approx(0.216506, abs=1e-6)
    exact = make_topology("one-peer-exponential", 1024)
    assert (exact.rho, exact.period, exact.degrees.max()) == (0, 10, 1)


@pytest.mark.parametrize("k", [1, 2, 4])
def test_base_graphs_reach_the_exact_average_in_time(k):
    for n in [*range(2, 34), 127]:
        rounds = [matrix.toarray() for matrix in make_topology(f"base:{k}", n).rounds]
        assert len(rounds) <= 2 * math.log(n, k + 1) + 2
        assert all((W >= 0).all() and (W == W.T).all() and (W > 0).sum(axis=1).max() <= k + 1 for W in rounds)
        assert_allclose(np.linalg.multi_dot([np.eye(n), *reversed(rounds)]), 1 / n, atol=1e-14)


@pytest.mark.parametrize("n", [5, 12])
def test_a_random_matching_leaves_rho_of_the_disagreement_on_average(n):
    made, x = make_topology("random-matching", n), np.random.default_rng(0).standard_normal(n)
    assert (made.edges, made.messages, made.degrees.max()) == (n * (n - 1) / 2, n // 2 * 2, 1)
    assert np.mean([(W @ x).var() for W in made.rounds]) == pytest.approx(made.rho * x.var())


@pytest.mark.filterwarnings("ignore::dsgd_mpi.StopWarning")
@pytest.mark.parametrize("spec", ["one-peer-exponential", "base:2", "random-matching"])
def test_dsgd_takes_one_round_at_each_step_also_across_a_resume(spec):
    X, y, size = plain.rows_for("logistic")
    options = {"algorithm": "dsgd", "topology": spec, "workers": 7, "seed": 3}
    options |= {"batch_size": 2, "l2": 0.1, "epoch_length": 4}
    result, _ = steps(X, y, 23, **options)
    mixings = plain.rounds_taken(make_topology(spec, 7, seed=3), 23, seed=3)
    *_, x = plain.dsgd(
        plain.linear_gradient("logistic", 0.1), X, y, np.zeros(size), mixings, [range(53)] * 7, 0.1, 2, 23, 3
    )
    assert_allclose(result.parameters, x.mean(axis=0), atol=1e-12)
    assert result.consensus_error == pytest.approx(x.var(axis=0).sum())
    assert result.bytes_sent == 8 * size * sum(np.count_nonzero(W) - 7 for W in mixings)
    train(X, y, **options, max_steps=9, out="run")
    assert_same_run(resume("run", X, y, max_steps=50), train(X, y, **options, max_steps=50))


def test_compare_ranks_the_families_that_fit():
    ranked = strictly(run(DSGD, "topology", "--compare", "--workers", 16, "--max-degree", 2, "--json").stdout)
    names = [each["topology"] for each in ranked["topologies"]]
    assert ({*names[:3]}, names[3]) == ({"base:1", "base:2", "one-peer-exponential"}, "random-matching")
    assert (names[-2:], max(each["max_degree"] for each in ranked["topologies"])) == (["ring", "path"], 2)
