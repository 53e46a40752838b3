"""Files as other programs save them: encodings, archives, thousands, weights and foreign formats."""

import lzma
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import train
from numpy.testing import assert_allclose, assert_array_equal

from dsgd_mpi.data.readers.source import read
from dsgd_mpi.data.readers.text import read_utf8
from dsgd_mpi.options import Options

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "größe": RANDOM.normal(size=60).round(2),
        "shop": RANDOM.choice(["Café €", "Œuvre"], 60),
        "label": RANDOM.choice(["sí", "no"], 60),
    }
)
X, Y, WEIGHTS = RANDOM.normal(size=(60, 2)).round(3), RANDOM.integers(0, 2, 60), RANDOM.integers(1, 9, 60) / 2


def trained(*data, **options):
    return train(*data, epsilon=0, max_steps=50, **options)


def cells(name, **options):
    return read(name, None, Options(**options)).table.matrix


def assert_is_the_frame(name):
    result, expected = trained(name), trained(FRAME)
    assert_array_equal(result.parameters, expected.parameters)
    assert_array_equal(result.predict(FRAME), expected.predict(name))


@pytest.mark.parametrize(
    ("encoding", "mark", "separator"),
    [
        ("cp1252", "", ","),
        ("cp1252", "", ";"),
        *((f"utf-{each}", "\ufeff", "\t") for each in ("16-le", "16-be", "32-le")),
    ],
)
def test_encodings(encoding, mark, separator):
    text = mark + FRAME.to_csv(index=False, sep=separator, lineterminator="\r\n")
    Path("a.txt").write_bytes(text.encode(encoding))
    assert_is_the_frame("a.txt")


@pytest.mark.parametrize(("word", "encoding"), [("é", "cp1252"), ("é", "utf-8"), ("東京", "utf-8")])
def test_a_lone_word_at_the_end_of_a_long_file(word, encoding):
    text = "1,a\n" * 100_000 + f"2,{word}\n"
    Path("a.csv").write_bytes(text.encode(encoding))
    assert read_utf8(Path("a.csv")).decode() == text


@pytest.mark.parametrize("name", ["a.csv.zip", "a.ZIP", "a.csv.xz", "a.csv.bz2", "a.tar", "a.csv.tar.gz"])
def test_archives_as_pandas_writes_them(name):
    FRAME.to_csv(name, index=False)
    assert_is_the_frame(name)


def test_feather():
    FRAME.to_feather("a.feather")
    assert_is_the_frame("a.feather")


def test_an_archive_must_hold_one_file_apart_from_hidden_ones():
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("__MACOSX/._a.csv", b"\0\5")
        archive.writestr("folder/a.csv", FRAME.to_csv(index=False))
    assert_is_the_frame("a.zip")
    with zipfile.ZipFile("a.zip", "a") as archive:
        archive.writestr("b.csv", "1,2")
    with pytest.raises(ValueError, match=r"several files.*b\.csv"):
        cells("a.zip")
    tarfile.open("a.tar", "w").close()
    with pytest.raises(ValueError, match="holds no file"):
        cells("a.tar")


@pytest.mark.parametrize("name", ["a.zip", "a.csv.xz", "a.tar.gz"])
def test_an_archive_that_is_cut_short(name):
    FRAME.to_csv(name, index=False)
    Path(name).write_bytes(Path(name).read_bytes()[:150])
    with pytest.raises(ValueError, match=f"cannot read {name}"):
        cells(name)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xlsx", b"PK\3\4", "Excel workbook.*CSV"),
        ("a.arff", b"@relation a\n", "ARFF.*CSV"),
        ("a.arff.xz", lzma.compress(b"@relation a\n"), "ARFF.*CSV"),
        ("a.txt", b"% about\n\n@RELATION a\n@attribute x real\n@data\n1\n", "ARFF.*CSV"),
    ],
    ids=range(4),
)
def test_other_formats_are_named_with_the_way_out(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        cells(name)


@pytest.mark.parametrize("separator", ";\t")
def test_a_point_that_may_mark_thousands_is_not_guessed(separator):
    Path("a.csv").write_text("cases;cost\n4.268;12.900\n512;1.500\n".replace(";", separator))
    with pytest.raises(ValueError, match=r"'4\.268'.*--decimal"):
        cells("a.csv")
    Path("b.csv").write_text("cases;cost\n4268;12900\n512;1500\n")
    options = {"validation": "train", "task": "quantity"}
    assert_array_equal(trained("a.csv", decimal="comma", **options).parameters, trained("b.csv", **options).parameters)
    assert_array_equal(cells("a.csv", decimal="point"), [[4.268, 12.9], [512, 1.5]])


@pytest.mark.parametrize(
    ("text", "mark"),
    [("4.268;0.125", "."), ("4.268;1.5", "."), ("4.268;1,5", ","), ("4.268;1.204.268", ","), ("4.268\t1.250", ".")],
)
def test_other_cells_settle_what_a_point_marks(text, mark):
    Path("a.csv").write_text(f"{text}\n{text}\n")
    assert read("a.csv", None, Options()).table.decimal == mark


def write_weighted(name, labels, weights, first=1):
    rows = zip(labels, weights, X, strict=True)
    Path(name).write_text("".join(f"{y}:{w} {first}:{a} {first + 1}:{b}\n" for y, w, (a, b) in rows))


@pytest.mark.parametrize(("labels", "first"), [(Y, 1), (Y, 2), (2 * Y - 1, 1), (X[:, 0] + 9, 1)], ids=range(4))
def test_libsvm_weights_are_sample_weights(labels, first):
    write_weighted("a.svm", labels, WEIGHTS, first)
    dense = np.c_[np.zeros((60, first - 1)), X]
    result, expected = trained("a.svm"), trained(dense, labels, sample_weight=WEIGHTS)
    assert_allclose(result.parameters, expected.parameters, atol=1e-12)
    assert not np.allclose(result.parameters, trained(dense, labels).parameters)
    assert_allclose(result.predict("a.svm"), expected.predict(dense))


def test_libsvm_weights_multiply_the_callers():
    write_weighted("a.svm", Y, WEIGHTS)
    expected = trained(X, Y, sample_weight=WEIGHTS * (1 + Y))
    assert_allclose(trained("a.svm", sample_weight=1 + Y).parameters, expected.parameters, atol=1e-12)


def test_bad_libsvm_weights_are_refused():
    write_weighted("a.svm", Y, np.where(np.arange(60) == 6, -1, WEIGHTS))
    with pytest.raises(ValueError, match="line 7: the weight"):
        cells("a.svm")
    write_weighted("part-0.svm", Y, WEIGHTS)
    Path("part-1.svm").write_text("".join(f"{y} 1:{a} 2:{b}\n" for y, (a, b) in zip(Y, X, strict=True)))
    with pytest.raises(ValueError, match="weights in all or none"):
        trained("part-{worker}.svm", workers=2)


def test_libsvm_rows_without_labels_keep_their_first_feature():
    Path("a.svm").write_text("1:2 2:3\n2:5 3:1\n")
    assert_array_equal(cells("a.svm").toarray(), [[2, 3, 0], [0, 5, 1]])


def test_a_run_of_the_first_encoding_reads_its_file_as_it_did():
    Path("a.csv").write_text("cases;cost\n4.268;12.900\n512;1.500\n")
    assert_array_equal(cells("a.csv", encoding_version=1), [[4.268, 12.9], [512, 1.5]])
    write_weighted("a.svm", Y, WEIGHTS, first=2)
    assert read("a.svm", None, Options(encoding_version=1)).target is None
