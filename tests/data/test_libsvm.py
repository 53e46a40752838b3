from pathlib import Path

import numpy as np
import pytest
from helpers import train
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import datasets

from dsgd_mpi.data.readers.source import read
from dsgd_mpi.options import Options

X = sparse.random_array((90, 30), density=0.1, rng=0).toarray()
Y = np.where(X[:, :10].sum(axis=1) > 0.4, 1, -1)


@pytest.mark.parametrize("zero_based", [True, False])
def test_files_as_scikit_learn_writes_them(zero_based):
    datasets.dump_svmlight_file(X, Y, "data", zero_based=zero_based, comment="a: b", query_id=np.arange(90))
    Path("typed").write_text(Path("data").read_text().replace("\n1 ", " \r\n\r\n+1\t"))
    from_arrays = train(sparse.csr_array(X), Y)
    assert_allclose(from_arrays.predict_proba("data"), from_arrays.predict_proba(X))
    for name in ("data", "typed"):
        assert_allclose(train(name).parameters, from_arrays.parameters, atol=1e-12)


@pytest.mark.parametrize("zero_based", [True, False])
def test_another_file_may_lack_the_first_index_and_have_a_later_one(zero_based):
    other = np.column_stack([X, np.ones(90)]) * (np.arange(31) > 0)
    datasets.dump_svmlight_file(X, Y, "train", zero_based=zero_based)
    datasets.dump_svmlight_file(other, Y, "wider", zero_based=zero_based)
    datasets.dump_svmlight_file(other[:, :20], Y, "narrower", zero_based=zero_based)
    result = train("train", validation="wider")
    assert_allclose(result.predict_proba("wider"), result.predict_proba(other[:, :30]))
    assert_allclose(result.predict_proba("narrower"), result.predict_proba(other[:, :30] * (np.arange(30) < 20)))
    assert result.evaluate("wider")["loss"] == pytest.approx(result.validation_loss)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 2:x", "'2:x'"),
        ("1 2:inf", "finite"),
        ("1 2:1 oops", "index:value"),
        ("2:1", "a label"),
        ("1 0x10:1", "index:value"),
        ("1 2.5:1", "whole index"),
        ("1 :1", "index:value"),
        ("1 2:1 2:3", "twice"),
        ("1 99999999999:1", "index"),
    ],
)
def test_a_bad_line_is_named(line, message):
    Path("data").write_text(f"1 1:1\n\nnan 2:1\n{line}\n1 3:1\n")
    with pytest.raises(ValueError, match=f"line 4.*{message}"):
        train("data")


def test_indices_may_be_written_as_floats_and_labels_may_be_missing():
    Path("data").write_text("+1 1:1 2:0 1e+01:2\nnull 2.0:3\f3:4\n  -1\n")
    source = read("data", None, Options())
    assert_array_equal(source.table.matrix.toarray(), [[1, *[0] * 8, 2], [0, 3, 4, *[0] * 7], [0] * 10])
    assert_array_equal(source.target.column(0), [1, np.nan, -1])


@pytest.mark.slow
def test_ten_million_features_stay_sparse():
    rows = np.arange(4000)
    wide = sparse.csr_array((np.ones(4000), (rows, rows % 2 * 9_999_999)))
    assert_array_equal(train(wide, rows % 2, epsilon=0, max_steps=100).predict(wide), rows % 2)


@pytest.mark.parametrize("name", ["digits", "breast-cancer", "iris", "diabetes"])
def test_the_examples_are_scikit_learns(name):
    theirs = getattr(datasets, f"load_{name.replace('-', '_')}")(**{"scaled": False} if name == "diabetes" else {})
    assert_array_equal(
        read(f"example:{name}", None, Options()).table.matrix, np.column_stack([theirs.data, theirs.target])
    )
