"""A large file is read in pieces, and a folder part by part. Neither may change what is learned or said."""

import csv
import gc
import gzip
import io
import os
import shutil
from itertools import accumulate
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same_run, resume, train
from hypothesis import given, strategies as st
from large_files import FORMS, FRAME, NUMBERS, ROWS, SPARSE, libsvm, written
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import dsgd_mpi
from dsgd_mpi.data import reading, storage
from dsgd_mpi.data.readers import delimited, files, quotes
from dsgd_mpi.data.readers.lines import Lines
from dsgd_mpi.data.readers.pieces import Reading
from dsgd_mpi.options import Options

pytestmark = pytest.mark.filterwarnings("ignore::dsgd_mpi.StopWarning")
STEPS = {"step_size": 1e-4, "epsilon": 0, "max_steps": 40, "workers": 3, "partition": "interleaved"}


def assert_same_model(result, expected):
    assert result.encoding.columns == expected.encoding.columns
    assert_allclose(result.encoding.scaling.factor, expected.encoding.scaling.factor, rtol=1e-12)
    assert_allclose(result.parameters, expected.parameters, rtol=1e-8, atol=1e-14)
    assert result.validation_loss == pytest.approx(expected.validation_loss, rel=1e-10)


@pytest.mark.parametrize("form", FORMS)
def test_pieces_give_the_model_the_notes_and_the_predictions_of_the_whole(form, small_pieces, capsys):
    def notes():
        return [line for line in capsys.readouterr().err.partition("model:")[0].splitlines() if "compil" not in line]

    data = FORMS[form]()
    whole, said = train(data, **STEPS, quiet=False), notes()
    predicted = whole.predict(data)
    small_pieces()
    cut = train(data, **STEPS, quiet=False, threads=2)
    assert notes() == said
    assert_same_model(cut, whole)
    assert whole.predict(data).tolist() == pytest.approx(predicted.tolist())
    assert_same_run(train(data, **STEPS, threads=1), cut)


def test_polars_reads_regular_pieces_and_leaves_the_others(small_pieces, monkeypatch):
    found, parse = [], delimited.parse_regular
    monkeypatch.setattr(delimited, "parse_regular", lambda *given: found.append(parse(*given)) or found[-1])
    small_pieces()
    train(FORMS["one line a row"](), max_steps=0)
    assert len(found) > 10
    assert None not in found
    train(FORMS["csv"](), max_steps=0)
    assert found[-1] is None


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1,oops,2,3", "line 778, column 'heavy': 'oops' is not a number"),
        ("1,2,3", "line 778 has 3 cells, but most have 4"),
        ("1,2,3,4,5", "line 778 has 5 cells"),
        ("1,inf,3,4", "line 778, column 'heavy' is infinite"),
        ('1,"2,3,4', "line 778"),
    ],
)
def test_a_bad_line_in_a_later_piece_is_named_by_its_place_in_the_file(line, message, small_pieces):
    lines = NUMBERS.to_csv(index=False).splitlines()
    lines[100], lines[777] = "", line
    small_pieces()
    with pytest.raises(ValueError, match=message):
        train(written("a.csv", "\n".join(lines)))


def test_so_is_one_in_the_other_formats(small_pieces):
    frame = NUMBERS.copy()
    frame.iloc[777, 1] = np.inf
    frame.to_parquet("a.parquet", row_group_size=300)
    np.save("a.npy", frame.to_numpy())
    small_pieces()
    for name in ("a.parquet", "a.npy"):
        with pytest.raises(ValueError, match=r"row 778, column .* is infinite"):
            train(name)
    with pytest.raises(ValueError, match="line 901: expected index:value"):
        train(written("a.svm", libsvm(SPARSE, range(ROWS)) + "1 x:1\n"))


def test_a_value_in_a_column_that_began_empty_and_has_no_name_is_not_dropped(small_pieces):
    small_pieces()
    with pytest.raises(ValueError, match="line 901, column 3 has a value"):
        train(written("a.csv", "".join(f"{i % 7},{i % 2},\n" for i in range(900)) + "1,1,5\n"))


@given(
    st.lists(st.lists(st.text('a,"\n ', max_size=4), min_size=2, max_size=2), min_size=1, max_size=12),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.booleans(),
)
def test_rows_are_found_from_any_byte(rows, quoting, with_inches):
    def line(row):
        csv.writer(text := io.StringIO(), quoting=quoting, lineterminator="\n").writerow(row)
        return ('5" nail,' if with_inches else "") + text.getvalue()

    starts = list(accumulate((len(line(row)) for row in rows), initial=0))
    lines = Lines(Path(written("a.csv", "".join(map(line, rows)))), Reading(Options()))
    for position in range(starts[-1] + 1):
        assert quotes.row_start(lines, position, ",") == min(start for start in starts if start >= position)


@pytest.mark.parametrize("cell", ['","', '"\n"', '""', '"a\n"'])
def test_also_far_from_the_start_where_no_quote_tells_its_side(cell, monkeypatch):
    monkeypatch.setattr(quotes, "LONGEST_ROW", 5000)
    row = f"12,{cell},3\n"
    lines = Lines(Path(written("a.csv", row * 2000)), Reading(Options()))
    for position in range(9000, 9030):
        assert quotes.row_start(lines, position, ",") == -(-position // len(row)) * len(row)


@pytest.mark.parametrize("kind", ["csv", "csv.gz", "parquet", "one header", "no header"])
def test_a_folder_of_parts_is_the_table(kind):
    frame = NUMBERS if kind == "no header" else FRAME
    Path("table").mkdir()
    for number, rows in enumerate(np.split(np.arange(ROWS), [300, 301, 301, *range(400, 900, 60)])):
        if kind == "parquet":
            frame.iloc[rows].to_parquet(f"table/part.{number}.parquet")
        else:
            header = {"no header": False, "one header": number == 0}.get(kind, True)
            frame.iloc[rows].to_csv(
                f"table/part.{number}.{kind if 'csv' in kind else 'csv'}", index=False, header=header
            )
    for extra in ("_SUCCESS", ".part.0.crc"):
        written(f"table/{extra}", "\0")
    whole, parts = train(frame, **STEPS), train("table", **STEPS, out="run")
    assert_same_model(parts, whole)
    assert_same_run(train("table/part.*", **STEPS), parts)
    assert parts.predict("table").tolist() == pytest.approx(whole.predict(frame).tolist())
    assert_array_equal(resume("run", max_steps=60).parameters, train("table", **STEPS | {"max_steps": 60}).parameters)
    next(Path("table").glob("part.4.*")).unlink()
    with pytest.raises(ValueError, match="has changed"):
        resume("run", max_steps=70)


def folder_of(*texts, suffix=".csv"):
    Path("table").mkdir()
    for number, text in enumerate(texts):
        Path(f"table/{number}{suffix}").write_bytes(gzip.compress(text.encode()) if "gz" in suffix else text.encode())
    return "table"


@pytest.mark.parametrize("rows_in_the_first", [0, 100])
def test_parts_without_a_header_have_the_first_ones_columns_also_for_a_trained_model(rows_in_the_first):
    result = train(NUMBERS, **STEPS)
    lines = NUMBERS[["y", "late", "x", "heavy"]].to_csv().splitlines(keepends=True)
    parts = "", "".join(lines[: 1 + rows_in_the_first]), "\n", "".join(lines[1 + rows_in_the_first :])
    assert_allclose(result.predict(folder := folder_of(*parts, suffix=".csv.gz")), result.predict(NUMBERS))
    assert train(folder, target="y", **STEPS, out="table/run").feature_names == ["late", "x", "heavy"]
    assert resume("table/run", max_steps=50).steps == 50


def test_a_study_finds_a_folder_beside_it(monkeypatch):
    folder_of(NUMBERS[:500].to_csv(index=False), NUMBERS[500:].to_csv(index=False))
    expected, spec = train("table"), Path(written("study.toml", 'data = "table"\nseeds = 1\n')).absolute()
    monkeypatch.chdir("table")
    assert dsgd_mpi.study(spec, jobs=1, quiet=True).runs[0]["validation_loss"] == expected.validation_loss


def test_sorted_libsvm_parts_are_read_alike():
    from_index_2 = sparse.csr_array((SPARSE.data, SPARSE.indices + 2, SPARSE.indptr))
    lines = libsvm(from_index_2, [f"{k // 450}:2" for k in range(ROWS)]).splitlines(keepends=True)
    whole = train(written("a.svm", "".join(lines)), **STEPS)
    assert whole.classes == [0, 1]
    assert_same_model(train(folder_of("".join(lines[:450]), "".join(lines[450:]), suffix=".svm"), **STEPS), whole)


@pytest.mark.parametrize(
    ("usual", "late"), [("0,5", "1.500"), ("08:30", "unknown"), ("2024-01-01T10:00", "never"), ("Total", "Total")]
)
def test_what_only_a_late_piece_has_changes_nothing_in_the_others(usual, late, small_pieces):
    cells = [usual if k % 2 else usual.replace("0", "1").replace("Total", "Shop") for k in range(ROWS)]
    cells = [cell if k < 800 or usual != "Total" else "Shop" for k, cell in enumerate(cells)] + [late]
    name = written("a.csv", "a;x;y\n" + "".join(f"{cell};{k % 7},5;{k % 2}\n" for k, cell in enumerate(cells)))
    options = STEPS | {"validation": "train", "categorical": () if "," in usual else "a"}
    whole = train(name, **options)
    small_pieces()
    assert_same_model(train(name, **options), whole)
    assert "," in usual or usual in whole.encoding.columns.categories[0]


def test_a_folder_that_is_not_one_table_is_refused():
    Path("table").mkdir()
    with pytest.raises(ValueError, match="no file with rows"):
        train("table")
    NUMBERS.to_csv("table/a.csv", index=False)
    NUMBERS.rename(columns={"x": "z"}).to_csv("table/b.csv", index=False)
    with pytest.raises(ValueError, match=r"b\.csv and .*a\.csv are parts of one table, but only one has 'x', 'z'"):
        train("table")
    written("table/README.md", "about")
    with pytest.raises(ValueError, match=r"several kinds \(\.csv, \.md\)"):
        train("table")
    Path("table/year=2020").mkdir()
    with pytest.raises(ValueError, match="holds folders, such as year=2020"):
        train("table")


def test_a_change_anywhere_in_a_large_file_is_noticed(monkeypatch):
    monkeypatch.setattr(files, "_DIGESTED_BYTES", 1000)
    text = NUMBERS.to_csv(index=False)
    train(written("a.csv", text), **STEPS, out="run")
    assert resume("run", max_steps=50).steps == 50
    written("a.csv", text[:9000] + text[9000:].replace("1", "2", 1))
    with pytest.raises(ValueError, match="has changed"):
        resume("run", max_steps=60)


@pytest.mark.parametrize("form", ["csv", "parquet", "npy", "libsvm"])
def test_rows_that_do_not_fit_train_from_the_disk_and_leave_nothing(form, small_pieces, monkeypatch, capsys):
    data = FORMS[form]()
    small_pieces()
    in_memory = train(data, workers=3)
    Path("scratch").mkdir()
    monkeypatch.setattr(reading, "free_memory", lambda processes: 0)
    monkeypatch.setattr(storage, "scratch_folder", lambda: "scratch")
    monkeypatch.setattr(storage, "_FILE_BYTES", 1 << 16)
    assert_same_run(train(data, workers=3, quiet=False), in_memory)
    assert "do not fit in memory" in capsys.readouterr().err
    gc.collect()
    assert not os.listdir("scratch")  # noqa: PTH208
    assert f"{Path.cwd()}/scratch" not in Path("/proc/self/maps").read_text()
    shutil.rmtree("scratch")
    with pytest.raises(ValueError, match="set TMPDIR"):
        train(data)


@pytest.mark.parametrize("model", ["auto", "mlp"])
def test_hashed_features_cost_only_the_columns_that_occur(model):
    columns = np.sort(np.random.default_rng(0).choice(2**27, 60, replace=False))
    hashed = sparse.csr_array((SPARSE.data, columns[SPARSE.indices], SPARSE.indptr), (ROWS, 2**27))
    y = (SPARSE[:, :30].sum(axis=1) > 1).astype(int)
    narrow, wide = train(SPARSE, y, model=model), train(written("a.svm", libsvm(hashed, y)), model=model, out="run")
    assert_array_equal(wide.parameters, narrow.parameters)
    assert sum(path.stat().st_size for path in Path("run").iterdir()) < 2e6
    new = written("new.svm", f"0 {columns[3]}:2 {columns[3] + 1}:9 {2**27 + 5}:1\n")
    assert_allclose(dsgd_mpi.load("run").predict_proba(new), narrow.predict_proba(2 * np.eye(60)[3:4]))

    fewer = written("fewer.svm", libsvm(hashed[:12], y[:12]))
    warm = train(fewer, model=model, init="run/model.npz", max_steps=0, validation="train")
    kept = np.isin(columns, hashed[:12].indices)
    assert_array_equal(warm.parameters[: kept.sum()], wide.parameters[:60][kept])


def test_their_coefficients_still_go_by_the_files_columns():
    wide = sparse.csr_array((SPARSE.data, SPARSE.indices * 2000, SPARSE.indptr), (ROWS, 120_000))
    y = SPARSE @ np.arange(60.0)
    result = train(wide, y)
    assert (len(result.parameters), len(result.feature_names)) == (61, 120_000)
    assert_allclose(wide @ result.coefficients[0] + result.intercepts, result.predict(wide), atol=1e-9)
    assert_array_equal(train(wide, y, init=np.arange(120_001.0), max_steps=0).parameters, np.arange(0, 120_001, 2000))
