"""Distinct values stay distinct, come back as they were typed, and IDs are not learned."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import train
from numpy.testing import assert_allclose, assert_array_equal
from pyarrow import parquet

import dsgd_mpi
from dsgd_mpi.estimators import DSGDClassifier

RANDOM = np.random.default_rng(0)
GROUP = RANDOM.integers(3, size=150)
POINTS = pd.DataFrame(RANDOM.normal(size=(150, 2)) + 12 * np.eye(3)[GROUP, :2], columns=["u", "v"])
UNTRAINED = {"epsilon": 0, "max_steps": 0}
LONG = [9_007_199_254_740_993_001 + i for i in range(3)]


def saved(frame, name="data.csv", **writing):
    frame.to_parquet(name) if name.endswith(".parquet") else frame.to_csv(name, index=False, **writing)
    return name


def labelled(labels):
    return POINTS.assign(label=[labels[group] for group in GROUP])


@pytest.mark.parametrize(
    "labels",
    [
        ["a", "A", "b"],
        ["AA", "Aa", "aa"],
        ["NA", "EU", "AS"],
        ["Na", "Cl", "Fe"],
        ["073", "0073", "73"],
        ["01", "02", "03"],
        ["250.1", "250.10", "401.9"],
        ["x2", "x\N{SUPERSCRIPT TWO}", "y"],
        LONG,
        [1, 3, 0],
    ],
    ids=str,
)
def test_labels_come_back_as_typed_from_files_frames_and_the_estimator(labels):
    frame = labelled(labels)
    expected, rule = frame["label"].tolist(), "distinct" if "x2" in labels else None
    for source in (saved(frame), saved(frame, "data.parquet"), frame):
        train(source, out=(out := f"run{len(list(Path().iterdir()))}{type(source).__name__}"), spellings=rule)
        result = dsgd_mpi.load(out)
        assert result.classes == sorted(labels)
        assert result.predict(POINTS).tolist() == expected
        assert result.evaluate("data.csv")["accuracy"] == 1
    estimator = DSGDClassifier(spellings=rule).fit(POINTS, frame["label"])
    assert estimator.predict(POINTS).tolist() == expected
    assert_allclose(estimator.predict_proba(POINTS), result.predict_proba(POINTS), atol=1e-9)


@pytest.mark.parametrize(
    "y",
    [
        np.array(["1", "2", "3"])[GROUP],
        np.array([1, 2, 3], object)[GROUP],
        np.array([1, 2**63 + 1, 2**63 + 2], np.uint64)[GROUP],
        pd.Series([None, *np.array(LONG)[GROUP[1:]].tolist()], dtype="Int64"),
        np.array([0.5, 1.5, 2.5])[GROUP],
    ],
)
def test_labels_from_python_keep_their_type(y):
    assert train(POINTS, y, task="classes").predict(POINTS).tolist()[1:] == y.tolist()[1:]


@pytest.mark.launcher
def test_long_numbers_reach_the_ranks_digit_for_digit():
    frame = labelled(LONG).assign(account=np.resize(LONG[:2], 150))
    result = train(frame, target="label", ranks=2, **UNTRAINED)
    assert (result.classes, result.feature_names[2:]) == (LONG, [f"account={code}" for code in LONG[:2]])


@pytest.mark.parametrize(("usual", "stray"), [("yes", "YES"), (">50K", ">50K."), ("M", "m")])
def test_a_stray_spelling_gives_the_clean_result_and_is_listed(usual, stray, capsys):
    clean = labelled([usual, "no", "no"]).assign(side=np.resize(["Left", "right"], 150))[["u", "side", "label"]]
    dirty = clean.copy()
    dirty.loc[GROUP.argmin(), "label"], dirty.loc[0, "side"] = stray, "LEFT"
    expected = train(saved(clean))
    for result in (train(saved(dirty), quiet=False), train(dirty)):
        assert (result.classes, result.feature_names) == (expected.classes, ["u", "side=Left", "side=right"])
        assert_array_equal(result.parameters, expected.parameters)
    train(clean, validation=dirty, quiet=False, **UNTRAINED)
    said = capsys.readouterr().err
    assert said.count(f"merged spellings in column 'label': {stray!r} as {usual!r}") == 2
    assert said.count("merged spellings in column 'side': 'LEFT' as 'Left'") == 2
    with pytest.warns(UserWarning, match="merged spellings"):
        estimator = DSGDClassifier().fit(POINTS, dirty["label"])
    assert estimator.classes_.tolist() == expected.classes
    assert_array_equal(estimator.coef_, DSGDClassifier().fit(POINTS, clean["label"]).coef_)


@pytest.mark.parametrize(
    "labels",
    [["yes", "YES", "no"], ["no", "No", "yes"], ["Asia", "NA", "Europe"], ["walk", "null", "run"], ["!", "?", ","]],
)
def test_an_ambiguous_target_is_refused_until_the_option_decides(labels):
    frame = labelled(labels)
    name = saved(frame)
    for classes in (
        lambda **options: train(name, **options, **UNTRAINED).classes,
        lambda **options: train(frame, **options, **UNTRAINED).classes,
        lambda **options: DSGDClassifier(**options).fit(POINTS, frame["label"]).classes_.tolist(),
    ):
        with pytest.raises(ValueError, match=f"'{re.escape(labels[1])}'.*--spellings"):
            classes()
        assert classes(spellings="distinct") == sorted(labels)
    assert len(train(name, spellings="merged", **UNTRAINED).classes) == 2


def test_short_labels_that_may_be_slips_are_refused_and_a_full_stop_never_counts():
    for labels in (["y", "Y", "n", "N"], ["m"] + ["M", "F"] * 5):
        with pytest.raises(ValueError, match="--spellings"):
            train(POINTS, np.resize(labels, 150))
    assert train(POINTS, np.resize(["<5", ">5", "<5.", ">5."], 150), **UNTRAINED).classes == ["<5", ">5"]


@pytest.mark.parametrize(
    ("codes", "options"),
    [
        (["073", "0073", "V21"], {"categorical": "code"}),
        (["073", "0073", "V21"], {}),
        (["250.1", "250.10", "250"], {"categorical": "code"}),
        (["02134", "90210", "10001"], {}),
        (["a", "A", "b"], {}),
        (["NA", "", "EU"], {}),
        (list(map(str, LONG)), {}),
    ],
    ids=str,
)
@pytest.mark.parametrize("name", ["data.csv", "data.parquet"])
def test_codes_are_categories(codes, options, name):
    frame = pd.DataFrame({"code": np.array(codes)[GROUP], "cost": np.array([900, 100, 500])[GROUP] + POINTS["u"] % 1})
    result = train(saved(frame, name), **options)
    assert sorted(result.feature_names) == sorted(f"code={code}" for code in codes)
    assert result.evaluate(name)["r2"] > 0.99
    assert_array_equal(result.predict(frame), result.predict(name))


def test_a_code_that_lost_its_zeros_is_found_but_another_code_is_not():
    result = train(pd.DataFrame({"zip": np.array(["0213", "0900", "1000"])[GROUP]}), 10.0 * GROUP, task="quantity")
    known, stripped, other, unseen = result.predict(pd.DataFrame({"zip": ["0213", "213", "00213", "5"]}))
    assert known == stripped != other == unseen


def test_zero_padding_is_found_late_in_a_large_file_and_a_slip_or_a_month_is_a_number():
    codes = ["90210", "10001"] * 20_000 + ["02134"] * 100
    frame = pd.DataFrame({"zip": codes, "rooms": ["07", *["3", "12"] * 20_049, "3"], "month": "01", "y": 0.5})
    assert train(saved(frame), **UNTRAINED).feature_names == ["rooms", "month", "zip=10001", "zip=02134", "zip=90210"]
    assert train("data.csv", keep="zip", **UNTRAINED).feature_names == ["zip", "rooms", "month"]


@pytest.mark.parametrize(("labels", "other"), [([0, 1, 3], "quantity"), ([4, 5, 6], "classes"), ([0, 1, 1], None)])
def test_a_close_choice_of_task_names_the_option(labels, other, capsys):
    train(labelled(labels), quiet=False, **UNTRAINED)
    said = capsys.readouterr().err
    assert f"--task {other}" in said if other else "--task" not in said


ROWS = np.arange(150)


@pytest.mark.parametrize(
    ("name", "values", "is_id"),
    [
        ("id", ROWS + 1, True),
        ("patient", RANDOM.permutation(ROWS) + 5000, True),
        ("patient", np.sort(RANDOM.choice(400, 150, replace=False)), True),
        ("CustomerID", RANDOM.integers(10**9, size=150), True),
        ("order_id", np.where(ROWS % 50, ROWS * 10, np.nan), True),
        ("ticket", [f"{i:06d}" for i in ROWS * 37], True),
        ("userid", ROWS * 977, True),
        ("invoice_no", ROWS * 977, True),
        ("unpaid", ROWS * 977, False),
        ("price index", ROWS * 977, False),
        ("year", ROWS + 1870, False),
        ("built", ROWS + 1870, False),
        ("day", ROWS, False),
        ("dose", ROWS * 5, False),
        ("price", RANDOM.choice(10**6, 150, replace=False), False),
        ("shop_id", ROWS % 7, False),
    ],
)
def test_an_id_is_left_out_unless_it_is_kept(name, values, is_id, capsys):
    frame = pd.DataFrame({name: values, "u": POINTS["u"], "y": GROUP == 0})
    result = train(saved(frame), quiet=False, **UNTRAINED)
    assert result.feature_names == (["u"] if is_id else [name, "u"])
    assert (f"differs: {name} (--keep" in capsys.readouterr().err) == is_id
    assert train(frame, **UNTRAINED).feature_names == result.feature_names
    assert train("data.csv", keep=name, **UNTRAINED).feature_names == [name, "u"]


def test_the_row_number_of_a_sorted_file_is_not_learned():
    y = np.sort(GROUP > 0)
    X = pd.DataFrame({"id": ROWS, "x": 3 * y + POINTS["u"] % 1})
    assert train(X, y).evaluate(X.assign(id=ROWS + 1000), y)["accuracy"] == 1
    with pytest.warns(UserWarning, match="left out as an ID: id"):
        estimator = DSGDClassifier().fit(X, y)
    assert_allclose(estimator.coef_, [[0, *train(X, y).coefficients[0]]])
    assert estimator.score(X.assign(id=ROWS + 1000), y) == 1
    assert train(X.to_numpy(), y, **UNTRAINED).feature_names == ["1", "2"]
    assert train(X[["id"]], y, **UNTRAINED).feature_names == ["id"]


def test_an_embedding_is_standardised_only_if_a_few_columns_dwarf_the_rest(capsys):
    def embedded(rows, **options):
        return dsgd_mpi.embed(rows, perplexity=5, iterations=2, **options).embedding

    mixed = RANDOM.normal(size=(40, 5)) * [1, 1, 1, 1, 1000]
    pixels = RANDOM.integers(256, size=(40, 16)) // np.arange(1, 17)
    assert_array_equal(embedded(mixed), embedded(mixed, scale="standardize"))
    assert "standardised" in capsys.readouterr().err
    assert_array_equal(embedded(pixels), embedded(pixels, scale="absmax"))
    assert not np.allclose(embedded(mixed), embedded(mixed, scale="absmax"))


@pytest.mark.parametrize("labels", [["NA", "EU", ""], ["073", "0073", "73"], ["2.1", "2.10", "3"], [*map(str, LONG)]])
def test_an_embeddings_labels_come_back_as_typed(labels):
    frame = labelled(labels)
    result = dsgd_mpi.embed(saved(frame), target="label", iterations=0, quiet=True)
    assert result.labels.cells == frame["label"].tolist()


TOWNS = pd.DataFrame(
    {"size": POINTS["u"].round(1), "town": np.resize(["Bern", "Vigo"], 150), "y": np.where(GROUP, "no", "yes")}
)


@pytest.mark.parametrize("columns", [["size", "town", "y"], ["town", "y"]])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_files_that_were_joined_with_their_headers(columns, mark):
    pieces = [mark + TOWNS[columns][start : start + 50].to_csv(index=False) for start in (0, 50, 100)]
    Path("joined.csv").write_text("".join(pieces), "utf-8")
    result = train("joined.csv")
    assert_array_equal(result.parameters, train(TOWNS[columns]).parameters)
    assert len(result.predict("joined.csv")) == 150


def test_parquet_with_a_bare_index_or_an_ignored_list_and_feather():
    expected = train(TOWNS).parameters
    parquet.write_table(pa.Table.from_pandas(TOWNS, preserve_index=True).replace_schema_metadata(), "index.parquet")
    assert_array_equal(train("index.parquet").parameters, expected)
    for tags in ([1, 2], {"a": 1}, b"\xff"):
        result = train(name := saved(TOWNS.assign(tags=[tags] * 150), "list.parquet"), ignore="tags")
        assert_array_equal(result.parameters, expected)
        assert len(result.predict(name)) == 150
        with pytest.raises(ValueError, match=r"column 'tags' holds .*--ignore"):
            train(name, target="y")
    TOWNS.to_feather("towns.feather")
    assert_array_equal(train("towns.feather").parameters, expected)
    for name in ("text.feather", "text.parquet"):
        with pytest.raises(ValueError, match=f"cannot read {name}"):
            train(Path(saved(TOWNS)).rename(name))


@pytest.mark.parametrize("row", [1, 100])
@pytest.mark.parametrize("text", ["x", "x, y"])
def test_a_huge_cell_is_named_as_the_cause(row, text):
    frame = TOWNS.copy()
    frame.loc[row, "town"] = text * (5_000_000 // len(text))
    with pytest.raises(ValueError, match="cell or row of over 2 MB"):
        train(saved(frame))
