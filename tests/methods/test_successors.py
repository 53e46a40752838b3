from itertools import product

import networkx as nx
import numpy as np
import plain
import pytest
from helpers import steps, train
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays

import dsgd_mpi
from dsgd_mpi.gossip.compression import make_compressor

X, y, _ = plain.rows_for("logistic", rows=200)


@pytest.mark.parametrize(
    ("algorithm", "is_exact", "extra"),
    [
        *product(["dsgd"], [False], [{}, {"momentum": 0.5}]),
        *product(["gradient-tracking"], [True], [{}, {"momentum": 0.5}, {"momentum": 0.9, "compress": "quantize:1"}]),
        *product(["exact-diffusion"], [True], [{}, {"momentum": 0.5}]),
    ],
    ids=str,
)
def test_with_one_row_a_worker_only_dsgd_keeps_a_bias(algorithm, is_exact, extra):
    options = {"workers": 8, "partition": "contiguous", "batch_size": 1, "l2": 0.1, "epoch_length": 5000}
    result, _ = steps(X[:8], y[:8], 5000, algorithm=algorithm, **options, **extra)
    assert result.training_gradient_sq < 1e-16 if is_exact else result.training_gradient_sq > 1e-6


@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": "gradient-tracking"},
        {"algorithm": "exact-diffusion"},
        {"algorithm": "push-sum", "topology": "directed-ring"},
        {"algorithm": "allreduce", "local_steps": 4},
        {"momentum": 0.9},
        {"momentum": 0.9, "workers": 1},
        {"compress": "top-k:0.2"},
        {"compress": "quantize:1"},
        {"link_failure": 0.5},
        {"algorithm": "svrg"},
        {"algorithm": "newton", "link_failure": 0.5},
        {"algorithm": "adam"},
        {"momentum": 0.9, "local_steps": 2, "compress": "quantize:4"},
    ],
    ids=str,
)
def test_each_fits_under_the_default_rules_and_has_no_bound(options):
    options = {"algorithm": "dsgd", "workers": 6, "partition": "iid"} | options
    best = train(X, y, algorithm="svrg", epsilon=1e-12)
    assert train(X, y, **options).training_loss < 1.03 * best.training_loss
    bounds = dsgd_mpi.plan(X, y, **options, check="training", quiet=True).bounds
    assert {bound.status for bound in bounds.values()} == {"none"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"algorithm": "dsgd", "topology": "directed-ring"},
            "dsgd does not work with the directed graph directed-ring; use --algorithm push-sum",
        ),
        ({"algorithm": "exact-diffusion", "topology": "base:1"}, "exact-diffusion .* time-varying graph base:1"),
        ({"algorithm": "push-sum", "compress": "quantize:8"}, "push-sum .* --compress; use --algorithm dsgd"),
        ({"algorithm": "exact-diffusion", "compress": "top-k:0.5"}, "exact-diffusion does not work with --compress"),
        ({"link_failure": 0.1, "compress": "quantize:8"}, "--compress does not work with --link-failure"),
        ({"topology": "base:1", "compress": "quantize:8"}, "--compress needs a fixed graph"),
        ({"algorithm": "allreduce", "link_failure": 0.1}, "allreduce does not work with --link-failure"),
        ({"topology": "one-peer-exponential", "link_failure": 0.1}, "--link-failure .* one-peer-exponential"),
        ({"algorithm": "sgd"}, "sgd does not work with 4 workers"),
        ({"algorithm": "push-sum", "topology": nx.path_graph(4, nx.DiGraph)}, "no path leads both"),
        ({"compress": "top-k:10"}, "a share F"),
        ({"consensus_step": 0.5}, "needs --compress"),
        ({"device": "cuda"}, "needs a PyTorch model"),
    ],
)
def test_a_mismatch_names_both_sides(options, message):
    with pytest.raises(ValueError, match=message):
        train(X, y, workers=4, **options)


def test_an_edge_list_can_have_arrows(tmp_path):
    (tmp_path / "g.edgelist").write_text("0 -> 1\n1->2\n2 0\n")
    expected = [[1 / 3, 0, 1 / 2], [1 / 3, 1 / 2, 0], [1 / 3, 1 / 2, 1 / 2]]
    assert dsgd_mpi.make_topology("g.edgelist").matrix.toarray() == pytest.approx(np.array(expected))
    ring = dsgd_mpi.make_topology("directed-ring", 9)
    assert ring.rho == pytest.approx(dsgd_mpi.make_topology(ring.graph).rho)


@given(
    arrays(float, st.integers(1, 80), elements=st.floats(-1e6, 1e6, width=32) | st.sampled_from([0.0, 1.0, -1.0])),
    st.sampled_from(["top-k:0.01", "top-k:0.3", "top-k:1", *(f"quantize:{bits}" for bits in (1, 2, 5, 8, 16))]),
)
def test_a_codec_never_does_worse_than_sending_nothing(v, spec):
    codec = make_compressor(spec, len(v))
    words, decoded = np.full(codec.words + 1, -7, np.int32), np.zeros(len(v))
    codec.encode(v, words[:-1])
    codec.add_decoded(words[:-1], 1.0, decoded)
    assert words[-1] == -7
    assert np.linalg.norm(v - decoded) <= np.linalg.norm(v) * (1 + 1e-6) + 1e-37
    if "top-k" in spec:
        assert np.sort(abs(decoded))[-codec.k :].tolist() == np.sort(abs(v))[-codec.k :].tolist()
    elif spec == "quantize:16":
        assert abs(v - decoded).max() <= 1e-4 * abs(v).max() + 1e-37


@pytest.mark.parametrize("compress", ["top-k:0.5", "quantize:4"])
def test_a_compressed_run_that_blows_up_says_so(compress):
    with pytest.raises(dsgd_mpi.DivergenceError):
        train(X, y, model="least-squares", workers=3, compress=compress, step_size=100, epoch_length=1000)
