"""Targets that are easy to take for something else."""

import numpy as np
import pandas as pd
import pytest
from helpers import train

import dsgd_mpi
from dsgd_mpi.estimators import TSNE, DSGDClassifier

GROUP = np.arange(120) % 2
POINTS = pd.DataFrame({"u": np.random.default_rng(0).normal(size=120) + 12 * GROUP})


def saved(frame):
    frame.to_csv("data.csv", index=False)
    return "data.csv"


@pytest.mark.parametrize("task", [{}, {"task": "classes"}, {"model": "logistic"}], ids=str)
def test_two_spellings_of_one_number_are_two_classes(task):
    frame = POINTS.assign(version=np.array(["3.1", "3.10"])[GROUP])
    for source in (saved(frame), frame):
        assert train(source, **task).predict(POINTS).tolist() == frame["version"].tolist()


def test_among_more_numbers_they_need_the_task():
    versions = ["3.1", "3.10", "3.11", "3.9"]
    name = saved(POINTS.assign(version=np.resize(versions, 120)))
    with pytest.raises(ValueError, match=r"'3\.1' and '3\.10'.*--task"):
        train(name)
    assert train(name, task="classes").classes == versions
    assert train(name, task="quantity").classes is None


@pytest.mark.parametrize("dtype", [bool, "boolean", object])
def test_booleans_come_back_as_booleans(dtype):
    frame = POINTS.assign(y=pd.Series(GROUP == 1, dtype=dtype))
    if dtype is not bool:
        frame.loc[0, "y"] = None
    frame.to_parquet("data.parquet")
    for i, given in enumerate([saved(frame), "data.parquet", frame]):
        train(given, out=f"run{i}")
        result = dsgd_mpi.load(f"run{i}")
        assert repr(result.predict(POINTS).tolist()) == repr((GROUP == 1).tolist())
        assert [result.evaluate(rows)["accuracy"] for rows in ("data.csv", "data.parquet", frame)] == [1, 1, 1]
    assert repr(train(POINTS, frame["y"]).classes) == "[False, True]"
    assert DSGDClassifier().fit(POINTS, GROUP == 1).predict(POINTS).dtype == bool


def test_other_words_for_true_and_false_stay_as_typed():
    assert train(saved(POINTS.assign(y=np.array(["FALSE", "TRUE"])[GROUP]))).classes == ["FALSE", "TRUE"]
    assert train(POINTS, np.array(["False", "True"])[GROUP]).classes == ["False", "True"]


@pytest.mark.parametrize("name", ["id", "patient"])
def test_an_id_is_no_target_unless_it_is_named(name):
    frame = POINTS.assign(y=GROUP, **{name: np.arange(120) + 7})
    for source in (saved(frame), frame):
        with pytest.raises(ValueError, match=f"'{name}'.*an ID.*--target"):
            train(source)
    assert train(frame, target=name).classes is None


def test_tsne_says_that_it_leaves_an_id_out():
    rows, tsne = POINTS.assign(v=GROUP), TSNE(perplexity=5, max_iter=2)
    with pytest.warns(UserWarning, match="left out as an ID: id"):
        embedding = tsne.fit_transform(rows.assign(id=np.arange(120)))
    np.testing.assert_array_equal(embedding, tsne.fit_transform(rows))


def test_a_word_that_recurs_among_a_few_numbers_is_a_class():
    frame = POINTS.assign(rooms=np.resize(["1", "2", "3+"], 120))
    for source in (saved(frame), frame):
        assert train(source).classes == ["1", "2", "3+"]
    assert DSGDClassifier().fit(POINTS, frame["rooms"]).classes_.tolist() == ["1", "2", "3+"]


def test_a_lone_word_among_a_few_numbers_needs_the_task():
    name = saved(POINTS.assign(rooms=["3+", *GROUP[1:]]))
    with pytest.raises(ValueError, match=r"line 2.*'3\+' is not a number.*--task classes"):
        train(name)
    assert train(name, task="classes").classes == ["0", "1", "3+"]
    assert train(saved(POINTS.assign(rooms=["None"] * 9 + [*GROUP[9:]]))).classes == [0, 1]


@pytest.mark.parametrize("dtype", [bool, "boolean"])
def test_a_boolean_feature_is_one_number_from_every_source(dtype):
    flag = pd.Series(np.arange(120) % 3 == 0, dtype=dtype)
    if dtype is not bool:
        flag[0] = None
    frame = POINTS.assign(flag=flag, y=GROUP)
    frame.to_parquet("data.parquet")
    expected = train(frame.astype(float)).parameters
    for source in (saved(frame), "data.parquet", frame):
        np.testing.assert_allclose(train(source).parameters, expected)
    assert train(frame, categorical="flag").feature_names != ["u", "flag"]
