import numpy as np
import plain
import pytest
from helpers import steps, train
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose

from dsgd_mpi.comm.communicator import Communicator
from dsgd_mpi.data import partition
from dsgd_mpi.data.partition import hold_out, shards
from dsgd_mpi.data.readers.source import Given
from dsgd_mpi.options import Options
from dsgd_mpi.training.problem import set_up

LABELS = st.lists(st.integers(0, 4), min_size=1, max_size=200).map(lambda labels: np.array(labels, float))


@given(LABELS, st.floats(0.01, 0.99), st.integers(0, 99))
def test_the_split_is_stratified_and_training_keeps_every_class(labels, share, seed):
    held = hold_out(labels, share, np.random.default_rng(seed))
    assert set(labels[~held]) == set(labels)
    for label in set(labels):
        assert abs(held[labels == label].sum() - share * np.sum(labels == label)) < 2


@given(LABELS, st.sampled_from(["iid", "by-label", "dirichlet:0.01", "dirichlet:5"]), st.data())
def test_shards_cover_each_row_once_and_none_is_empty(labels, spec, data):
    workers = data.draw(st.integers(1, len(labels)))
    found = shards(spec, labels, True, workers, np.random.default_rng(0))
    assert len(found) == workers
    assert all(map(len, found))
    assert sorted(np.concatenate(found)) == list(range(len(labels)))


def test_how_unlike_the_shards_are():
    labels = np.arange(4000.0) % 4

    def largest_share(spec):
        found = shards(spec, labels, True, 4, np.random.default_rng(0))
        return np.mean([np.bincount(labels[shard].astype(int)).max() / len(shard) for shard in found])

    assert largest_share("by-label") == 1
    assert largest_share("dirichlet:0.1") > 0.5 > 0.3 > largest_share("dirichlet:1000")
    assert largest_share("iid") < 0.3


def test_a_file_for_each_worker_is_a_shard_weighted_by_its_size():
    X, y, size = plain.rows_for("softmax", rows=90)
    X, y = X[np.argsort(y, kind="stable")], np.sort(y)  # so no file has every class
    parts = np.split(np.arange(90), [10, 40])
    for worker, rows in enumerate(parts):
        np.savetxt(f"part-{worker:02d}.csv", np.column_stack([X, y])[rows], delimiter=",")
    result, _ = steps("part-{worker:02d}.csv", None, 20, workers=3, l2=0.1, batch_size=2)
    theirs = plain.dsgd(
        plain.linear_gradient("softmax", 0.1), X, y, np.zeros(size), np.full((3, 3), 1 / 3), parts, 0.1, 2, 20
    )
    assert_allclose(result.parameters, list(theirs)[-1].mean(axis=0), atol=1e-12)
    merged, whole = train("part-{worker:02d}.csv", workers=3, validation="train"), train(X, y, validation="train")
    assert_allclose(merged.encoding.scaling.factor, whole.encoding.scaling.factor)
    with pytest.raises(ValueError, match="--workers 3 to use every file"):
        train("part-{worker:02d}.csv")
    with pytest.raises(ValueError, match=r"no file part-03\.csv"):
        train("part-{worker:02d}.csv", workers=4)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("abalone.csv", {"model": "least-squares"}),
        ("adult-train.csv.gz", {"validation": "adult-test.csv.gz"}),
        ("agaricus.txt.train.gz", {"validation": "agaricus.txt.test.gz"}),
        ("horse-colic.csv", {"target": 24, "ignore": 3}),
        ("housing.data", {}),
        ("penguins-raw.csv", {"target": "Species"}),
        ("penguins.csv", {"target": "species"}),
        ("rcv1_small.train.svm.gz", {"validation": "rcv1_small.test.svm.gz"}),
        ("s1k.csv", {}),
    ],
)
def test_public_files_train_and_predict(name, options, real_data, monkeypatch):
    monkeypatch.chdir(real_data)
    result = train(name, **options)
    scores = result.evaluate(options.get("validation", name))
    assert scores["accuracy"] > 0.8 if result.classes else scores["r2"] > 0.5


@given(st.integers(1, 9), st.integers(9, 300), st.integers(0, 2**64 - 1))
def test_interleaving_gives_each_row_a_place_of_its_own_and_each_worker_a_row_of_every_round(workers, rows, key):
    sizes = np.array([len(shard) for shard in np.array_split(range(rows), workers)])
    places = partition._dealt(sizes, np.uint64(key), np.arange(rows))
    assert sorted(places) == list(range(rows))
    for shard in np.split(np.argsort(places), np.cumsum(sizes)[:-1]):
        assert (shard // workers).tolist() == list(range(len(shard)))


@pytest.mark.parametrize("labels", [np.arange(4000) // 1000, np.arange(4000) % 4], ids=["sorted", "in turn"])
def test_a_default_run_gives_every_worker_a_like_shard_and_a_step_size_all_rows(labels):
    def shares(**options):
        given = Given(np.arange(4000.0)[:, None], labels)
        data = set_up(given, Options.of(**{"workers": 4, "validation": "train"} | options), Communicator()).data
        return [np.bincount(data.training.held.targets[start:stop].astype(int)) for start, stop in data.shards]

    assert_allclose(shares(), 250, atol=10)
    assert_allclose(shares(step_size=0.1), 1000)
    assert_allclose(shares(workers=41), 1000)


@pytest.mark.parametrize("order", ["random", "by label", "by a feature", "a rare class last"])
def test_rows_stay_where_they_were_read_only_if_their_order_shows_no_trend(order, small_pieces):
    small_pieces(40_000)
    random = np.random.default_rng(0)
    X, labels = random.normal(size=(20_000, 2)), random.integers(0, 2, 20_000)
    X = np.sort(X, axis=0) if order == "by a feature" else X
    labels = {"by label": np.sort(labels), "a rare class last": np.arange(20_000) >= 19_980}.get(order, labels)
    options = Options.of(workers=4, validation="train", standardize=False)
    data = set_up(Given(X, labels), options, Communicator()).data
    assert np.array_equal(data.training.held.features, X) == (order == "random")
    assert not data.has_unlike_shards


def test_spans_keep_the_split_stratified(small_pieces):
    small_pieces(span_rows=500)
    labels = np.sort(np.random.default_rng(0).integers(0, 3, 4000))
    data = set_up(Given(np.arange(4000.0)[:, None], labels), Options.of(standardize=False), Communicator()).data
    held = data.validation.held.features[:, 0]
    assert sorted([*held, *data.training.held.features[:, 0]]) == list(range(4000))
    assert_allclose(np.bincount(labels[held.astype(int)]), 0.2 * np.bincount(labels), atol=2)
    assert not np.array_equal(held[:100] + 500, held[100:200])
