import numpy as np
import pandas as pd
import pytest
from helpers import train
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from dsgd_mpi.data import cells
from dsgd_mpi.data.preprocessing.outliers import Bulk
from dsgd_mpi.data.preprocessing.scaling import Moments, Scaling

RANDOM = np.random.default_rng(0)
DAYS, KINDS = RANDOM.integers(400, size=200), RANDOM.choice(["a", "b", "c"], 200)
FRAME = pd.DataFrame(
    {"x": RANDOM.normal(size=200), "kind": KINDS, "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(DAYS, "D")}
)
FRAME["y"] = FRAME["x"] + 2 * (KINDS == "b") + DAYS / 100
EXACT = {"algorithm": "svrg", "l2": 0, "epsilon": 1e-20}


@pytest.mark.parametrize(
    "written", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%d-%b-%Y", "%B %d, %Y", "%Y-%m-%dT%H:%M:%SZ"]
)
def test_dates_and_categories_are_recovered(written):
    FRAME.to_csv("data.csv", index=False, date_format=written)
    result = train("data.csv", **EXACT)
    assert_allclose(result.predict("data.csv"), FRAME["y"], atol=1e-7)
    assert_allclose(result.predict(FRAME), FRAME["y"], atol=1e-7)


@pytest.mark.parametrize(
    ("text", "decimal", "value"),
    [
        ("1,234.5", ".", 1234.5),
        ("1.234,5 €", ",", 1234.5),
        ("1\xa0234", ",", 1234),
        ("(3.5)", ".", -3.5),
        ("-$2", ".", -2),
        ("12.3%", ".", 0.123),
        ("\N{MINUS SIGN}1E-3", ".", -0.001),
        *[(text, ".", None) for text in ("1,5", "0,500", "1_000", "-", ".", "e5", "0x1f", "1.2.3")],
    ],
)
def test_numbers_as_people_write_them(text, decimal, value):
    assert cells.number(cells.key(text), decimal) == value


def test_new_rows_are_matched_by_name_and_may_be_incomplete():
    result = train(FRAME, **EXACT, validation="train")
    new = pd.DataFrame({"note": "", "DAY ": "2024-04-10", "kind": [" B", "a", "new"], "x": [1, None, 0]})
    assert_allclose(result.predict(new)[:2], [4, FRAME["x"].mean() + 1], atol=1e-7)
    assert 1 < result.predict(new)[2] < 3
    with pytest.raises(ValueError, match="lacks the columns 'kind'"):
        result.predict(new.drop(columns="kind"))
    with pytest.raises(ValueError, match="2 columns, but the model has 3 features"):
        result.predict(np.zeros((1, 2)))


def test_statistics_and_categories_come_from_the_training_rows_alone():
    held_out = FRAME.assign(x=1e6, kind="other")
    encoding = train(FRAME, validation=held_out).encoding
    assert encoding.scaling.center[0] == pytest.approx(FRAME["x"].mean())
    assert encoding.columns.categories == {1: ["a", "b", "c"]}
    spikes = train(np.eye(20), np.arange(20.0) + 0.5).encoding.scaling.center
    assert sorted(spikes) == [0] * 4 + [1 / 16] * 16


def test_the_run_says_what_it_did(capsys):
    frame = FRAME.assign(
        name=[f"row {i}" for i in range(200)], x=FRAME["x"].mask(DAYS < 20), y=FRAME["y"].mask(DAYS > 390)
    )
    train(frame, target="y", validation="train", quiet=False)
    said = capsys.readouterr().err
    for line in (
        "target: column 'y', a quantity",
        f"left out {np.sum(DAYS > 390)} rows with no target",
        "encoded as categories: kind (3)",
        "read as dates: day",
        f"filled {np.sum(DAYS < 20)} empty training cells with the mean: x",
        "nearly every row differs: name",
    ):
        assert line in said


@pytest.mark.parametrize(
    ("values", "model"),
    [
        ([3, 9], "logistic"),
        ([0, 1, 2], "softmax"),
        (range(1, 21), "softmax"),
        ([0, 1, 3], "softmax"),
        ([-1, 0, 1], "softmax"),
        ([0, 5, 10], "least-squares"),
        (range(3, 10), "least-squares"),
        (range(22), "least-squares"),
    ],
)
def test_the_automatic_task(values, model):
    assert train(FRAME[["x"]], np.resize(list(values), 200), epsilon=0, max_steps=0).model == model


def test_validation_labels():
    X = FRAME[["x"]]
    with_stops = train(X, KINDS, validation=(X, np.char.add(KINDS, ".")))
    assert with_stops.validation_loss == train(X, KINDS, validation=(X, KINDS)).validation_loss
    with pytest.raises(ValueError, match="row 1: the label 'd' is not among"):
        train(X, KINDS, validation=(X, ["d", *KINDS[1:]]))


def test_many_categories_are_kept_sparse_and_give_the_same_fit():
    codes = np.arange(600) % 100
    frame = pd.DataFrame({"x": RANDOM.normal(50, 1, 600), "shop": [f"s{code}" for code in codes]})
    result = train(frame, frame["x"] + np.sin(codes), **EXACT, validation="train")
    assert result.encoding.columns.sparse
    assert_allclose(result.predict(frame), frame["x"] + np.sin(codes), atol=1e-6)


CELLS = st.sampled_from([0.0, 0.0, 1.0, -2.5, 1e3, np.nan])


@given(arrays(float, st.tuples(st.integers(2, 12), st.just(4)), elements=CELLS), st.integers(1, 11), st.booleans())
def test_moments_add_up_to_the_documented_scaling(matrix, cut, is_sparse):
    matrix[0], cut, form = (
        np.nan_to_num(matrix[0]),
        min(cut, len(matrix) - 1),
        sparse.csr_array if is_sparse else np.array,
    )
    moments = Moments.of(form(matrix[:cut])) + Moments.of(form(matrix[cut:]))
    no_far_cells = Bulk(np.empty(0, int), np.empty(0), np.empty(0))
    scaling = Scaling.fit(moments, no_far_cells, standardize=True, intercept=True)
    for j, column in enumerate(matrix.T):
        present = column[~np.isnan(column)]
        centred, spread = np.nan_to_num(column - present.mean()), np.ptp(present)
        by_range = len(set(present)) <= 2 or np.mean(matrix != 0) < 0.05
        scale = spread / 2 if by_range else max(centred.std(), spread / 8)
        assert_allclose(scaling.apply(matrix, float)[:, j], centred / (scale or 1), atol=1e-12)
    sizes = scaling.column_sizes(moments, no_far_cells, is_sparse)
    assert_allclose(sizes.mean_square, np.mean(scaling.apply(matrix, float) ** 2, axis=0), atol=1e-12)
    written = np.empty_like(matrix)
    scaling.write(matrix, np.arange(len(matrix)), written, np.arange(len(matrix))[::-1].copy())
    assert_array_equal(written[::-1], scaling.apply(matrix, float))


def test_the_callers_arrays_are_left_alone():
    X, y = np.where(RANDOM.random((50, 3)) < 0.1, np.nan, 1 + RANDOM.random((50, 3))), RANDOM.random(50)
    copies, weights = (X.copy(), y.copy()), np.arange(50.0)
    train(X, y, sample_weight=weights)
    assert_array_equal(np.column_stack([X, y, weights]), np.column_stack([*copies, np.arange(50)]))


def test_a_frame_its_csv_and_its_parquet_mean_the_same():
    frame = FRAME.assign(flag=KINDS == "a", waited=pd.to_timedelta(DAYS % 9, "h"), y=DAYS % 9 + 5 * (KINDS == "a") > 7)
    frame = frame[["x", "flag", "waited", "y"]]
    frame.to_parquet("data.parquet")
    frame.assign(waited=DAYS % 9 / 24).to_csv("data.csv", index=False)
    for trained_on in (sources := [frame, "data.parquet", "data.csv"]):
        result = train(trained_on)
        losses = [result.evaluate(source)["loss"] for source in sources]
        assert losses == pytest.approx([losses[0]] * 3)


def test_identifiers_are_not_needed_to_predict_and_features_have_names():
    result = train(FRAME.assign(id=[f"r{i}x" for i in range(200)]), target="y")
    assert result.feature_names == ["x", "day", "kind=a", "kind=b", "kind=c"]
    assert result.evaluate(FRAME)["r2"] > 0.99
    with pytest.warns(UserWarning, match="'kind': most values were never seen"):
        result.predict(FRAME.assign(kind="z"))
    with pytest.raises(ValueError, match="expects a date"):
        result.predict(FRAME.assign(day=20240103))


def test_a_frame_with_numbered_columns_is_matched_by_name_too():
    frame, y = pd.DataFrame({0: FRAME["x"], 1: DAYS}), FRAME["y"]
    for X in (frame, frame.to_numpy()):
        result = train(X, y)
        assert_array_equal(result.predict(frame[[1, 0]]), result.predict(frame))
