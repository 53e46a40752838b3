"""The three algorithms against plain numpy, step by step."""

import networkx as nx
import numpy as np
import plain
import pytest
from helpers import NumpyLogistic, steps, train
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from dsgd_mpi.training import pacing

MODELS = ["logistic", "softmax", "least-squares"]


def close(ours, theirs):
    assert_allclose(ours, theirs, rtol=0, atol=1e-12)


def test_the_reference_generator_gives_the_published_splitmix64_outputs():
    assert [plain.splitmix(1234567, k) for k in (1, 2)] == [6457827717110365317, 3203168211198807973]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("batch_size", [1, 3])
def test_sgd(model, batch_size):
    X, y, size = plain.rows_for(model)
    _, ours = steps(X, y, 40, model=model, algorithm="sgd", l2=0.3, batch_size=batch_size, epoch_length=1, seed=7)
    gradient = plain.linear_gradient(model, 0.3)
    theirs = plain.dsgd(gradient, X, y, np.zeros(size), np.eye(1), [range(53)], 0.1, batch_size, 40, seed=7)
    close(ours, [x[0] for x in theirs])


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "graph", [nx.cycle_graph(5), nx.star_graph(5), nx.path_graph(2), nx.lollipop_graph(4, 3)], ids=str
)
@pytest.mark.parametrize("partition", ["shared", "contiguous"])
def test_dsgd(model, graph, partition):
    X, y, size = plain.rows_for(model)
    result, ours = steps(
        X, y, 30, model=model, topology=graph, partition=partition, l2=0.3, batch_size=2, epoch_length=1
    )
    shards = [range(53)] * len(graph) if partition == "shared" else np.array_split(range(53), len(graph))
    gradient = plain.linear_gradient(model, 0.3)
    theirs = np.array(list(plain.dsgd(gradient, X, y, np.zeros(size), plain.metropolis(graph), shards, 0.1, 2, 30)))
    close(ours, theirs.mean(axis=1))
    close(result.history["consensus_error"], theirs.var(axis=1).sum(axis=1))
    close(result.history["validation_gradient_sq"], [np.sum(gradient(x, X, y) ** 2) for x in ours])
    assert result.bytes_sent == 30 * 2 * graph.number_of_edges() * size * 8


@pytest.mark.parametrize("model", MODELS)
def test_svrg(model):
    X, y, size = plain.rows_for(model)
    theirs = plain.svrg(plain.linear_gradient(model, 0.3), X, y, np.zeros(size), 0.1, 2, 4, 14)
    for count, x in enumerate(theirs):
        close(steps(X, y, count, model=model, algorithm="svrg", l2=0.3, batch_size=2, epoch_length=4)[0].parameters, x)


@pytest.mark.parametrize("options", [{"workers": 4}, {"algorithm": "sgd"}, {"algorithm": "svrg"}], ids=str)
def test_a_numpy_model_takes_the_steps_of_the_built_in_one(options):
    X, y, _ = plain.rows_for("logistic")
    options |= {"l2": 0, "epoch_length": 5, "batch_size": 2}
    close(steps(X, y, 30, model=NumpyLogistic, **options)[1], steps(X, y, 30, **options)[1])


def test_the_general_svrg_loop_applies_the_penalty_as_the_paper_does():
    X, y, size = plain.rows_for("logistic")
    model = NumpyLogistic()
    theirs = plain.svrg(lambda x, X, y: model.gradient(x, X, y) + 0.3 * x, X, y, np.zeros(size), 0.1, 2, 4, 12)
    ours = steps(X, y, 12, model=model, algorithm="svrg", l2=0.3, batch_size=2, epoch_length=4)[1]
    close(ours, list(theirs)[::4])


@pytest.mark.parametrize("options", [{"workers": 3}, {"algorithm": "sgd"}, {"algorithm": "svrg"}], ids=str)
@pytest.mark.parametrize("standardize", [False, True])
def test_sparse_rows_take_the_steps_of_dense_ones(options, standardize):
    X, y, _ = plain.rows_for("softmax", features=40)
    X[np.random.default_rng(0).random(X.shape) < 0.8] = 0
    options |= {"l2": 0.2, "epoch_length": 20, "batch_size": 2, "standardize": standardize, "step_size": 0.05}
    result, ours = steps(sparse.csr_array(X), y, 60, **options)
    assert result.encoding.columns.sparse
    close(ours, steps(X, y, 60, **options)[1])


@pytest.mark.parametrize("l2", [5.0, 10.0, 15.0])
def test_lazy_weights_survive_a_shrink_that_underflows_or_is_zero_or_negative(l2):
    X, y, size = plain.rows_for("logistic")
    theirs = plain.dsgd(
        plain.linear_gradient("logistic", l2), X, y, np.zeros(size), np.eye(1), [range(53)], 0.1, 1, 1200
    )
    close(steps(X, y, 1200, l2=l2, batch_size=1, epoch_length=1200)[0].parameters, list(theirs)[-1][0])


@pytest.mark.parametrize("options", [{"workers": 3}, {}, {"algorithm": "svrg"}], ids=str)
def test_slicing_an_epoch_never_changes_the_bits(options, monkeypatch):
    X, y, _ = plain.rows_for("logistic")
    whole = train(X, y, **options)
    monkeypatch.setattr(pacing, "_MOST_DRAWS", 50)
    assert_array_equal(train(X, y, **options).parameters, whole.parameters)


def test_sgd_refuses_more_workers_and_names_the_alternative():
    with pytest.raises(ValueError, match=r"2 workers; use --algorithm dsgd"):
        train("example:iris", algorithm="sgd", workers=2)
