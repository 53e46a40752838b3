"""A table as people save it gives the model that the clean one does, or a message that names the cause."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import train
from numpy.testing import assert_allclose, assert_array_equal

from dsgd_mpi.data.readers.source import read
from dsgd_mpi.options import Options

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "size": RANDOM.normal(3, 2, 80).round(2),
        "count": RANDOM.integers(900, 3000, 80),
        "colour": RANDOM.choice(["café", "red"], 80),
        "label": RANDOM.choice(["no", "yes"], 80),
    }
)
CLEAN = FRAME.to_csv(index=False)
HEADER, *ROWS = CLEAN.splitlines()


def lines(*parts):
    return "\n".join(parts) + "\n"


def changed(column, change, **writing):
    return FRAME.assign(**{column: FRAME[column].map(change)}).to_csv(index=False, **writing)


def trained(text, name="data.csv", **options):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return train(name, epsilon=0, max_steps=50, **options)


FORMS = {
    **{f"separator {sep!r}": FRAME.to_csv(index=False, sep=sep) for sep in ";\t| "},
    "comma and space": CLEAN.replace(",", ", "),
    "aligned": FRAME.to_string(index=False),
    "aligned with an index": FRAME.to_string(),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "no header": lines(*ROWS),
    "blank rows": lines("", HEADER, "", *ROWS[:5], ",,,", "  ", *ROWS[5:], "", ",,,"),
    "title": lines("Samples, spring 2024", "", HEADER, *ROWS),
    "padded title": lines("Samples,,,", ",,,", HEADER, *ROWS),
    "a year as title": lines("2024", HEADER, *ROWS),
    "a padded source line": lines("Source:,Acme,,", HEADER, *ROWS),
    "a title with a time": lines("Exported 10:30", HEADER, *ROWS),
    "rows numbered under #": "#" + FRAME.to_csv(),
    "comments": lines("# made by hand, mostly", HEADER, *ROWS[:9], "# second day", *ROWS[9:]),
    "commented header": "# " + CLEAN,
    "separator line": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "decimal commas, no header": FRAME.to_csv(index=False, sep=";", decimal=",", header=False),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "pandas index": FRAME.to_csv(),
    "R write.csv": FRAME.rename(index=str).to_csv(quoting=2),
    "R write.table": FRAME.rename(index=str).to_csv(sep=" ", quoting=2, index_label=False),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": lines(HEADER, *(row + "," for row in ROWS)),
    "all quoted": FRAME.to_csv(index=False, quoting=1),
    "quoted after a space": FRAME.to_csv(index=False, quoting=1).replace('","', '", "'),
    "thousands": changed("count", "${:,}".format),
    "case, spaces and Unicode form": lines(
        HEADER, *(r.upper() for r in ROWS[:9]), *(r + " " for r in ROWS[9:])
    ).replace("é", "e\u0301", 3),
    "a row of totals": lines(HEADER, *ROWS, "Total,153000,,"),
    "a row of totals, named in the target": lines(HEADER, *ROWS, "240,153000,,Total"),
    "rows without a target": lines(HEADER, "1,2,red,", *ROWS, "1,2,red,NA"),
}


@pytest.mark.parametrize("form", FORMS)
def test_everyday_forms(form):
    assert_array_equal(trained(FORMS[form]).parameters, trained(CLEAN).parameters)


def test_other_containers():
    expected = trained(CLEAN).parameters
    assert_array_equal(trained(gzip.compress(CLEAN.encode()), "data.csv.gz").parameters, expected)
    assert_array_equal(
        trained(FRAME.set_axis(np.arange(80) ** 2).rename_axis("id").to_parquet(), "data.parquet").parameters, expected
    )
    assert_array_equal(train(FRAME, epsilon=0, max_steps=50).parameters, expected)
    assert_array_equal(
        train(FRAME.iloc[:, :3].to_numpy(), FRAME["label"], epsilon=0, max_steps=50).parameters, expected
    )


def test_numpy_files():
    X, y = FRAME[["size", "count"]].to_numpy(), (FRAME["label"] == "yes").to_numpy()
    np.save("table.npy", np.asfortranarray(np.column_stack([X, y])))
    np.savez("pair.npz", y=y, X=X)
    pd.DataFrame(np.column_stack([X, y])).to_csv("numbered.csv", index=False)
    np.savetxt("plain.txt", np.column_stack([X, y]), header="a b c")
    for name in ("table.npy", "pair.npz", "numbered.csv", "plain.txt"):
        assert_allclose(train(name).parameters, train(X, y).parameters, rtol=1e-9, err_msg=name)


def with_cell(row, column, text):
    cells = ROWS[row].split(",")
    cells[column] = text
    return lines(HEADER, "", *ROWS[:row], ",".join(cells), *ROWS[row + 1 :])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_cell(70, 0, "about 3"), r"data.csv, line 73, column 'size': 'about 3' is not a number"),
        (with_cell(0, 1, "#DIV/0!"), r"line 3, column 'count': '#DIV/0!'"),
        (with_cell(5, 0, "#DIV/0!"), r"line 8, column 'size': '#DIV/0!'"),
        (with_cell(9, 0, "-inf"), r"line 12, column 'size' is infinite"),
        (with_cell(9, 0, "1e200"), r"column 'size' has values too large"),
        (with_cell(60, 0, "1,5"), r"line 63 has 5 cells, but most have 4"),
        (with_cell(60, 3, '"yes'), r"line 63.*quote left open takes in 19"),
        (with_cell(60, 2, '"red') + CLEAN * 100, r"quote left open"),
        (lines("1,2,3", "5,3,1", "2,2,4"), "--header yes or"),
        (FRAME.assign(colour="New York").to_string(index=False), "line 1 has 4 cells"),
        (lines("1.5,900", *ROWS), r"line 1 has 2 cells"),
        (lines("oops,900,red,no", *ROWS), r"line 1 mixes numbers with words.*--header yes"),
        (changed("size", lambda size: size if size > 5 else "unknown"), "'unknown' is not a number"),
        (changed("size", "{} mm".format), "mm' is not a number.*units"),
        (changed("label", lambda _: "yes"), "only the value 'yes'"),
        (FRAME[["count", "label"]].to_csv(index=False, sep=";").replace("\n1", "\n1,"), "--decimal"),
        (changed("size", lambda size: f"0{1 + int(abs(size)) % 9}/02/2024"), "--date-format"),
        ("", "is empty"),
        (HEADER, "no rows"),
        ("a\n1\n2\n", "no columns to learn from"),
        (CLEAN.encode("utf-16-le"), "UTF-16 without a byte-order mark"),
    ],
    ids=lambda value: value[:30] if len(value) < 70 else "",
)
def test_refusals(text, message):
    with pytest.raises(ValueError, match=message):
        trained(text, validation="train")


@pytest.mark.parametrize("name", ["a.csv.gz", "a.npy", "a.npz", "a.parquet", "a.xlsx"])
def test_a_file_that_is_not_what_its_name_says(name):
    with pytest.raises(ValueError, match=name):
        trained(CLEAN, name)


def test_pickles_are_not_loaded():
    np.save("objects.npy", np.array([[{}, 1]] * 3, object))
    np.savez("objects.npz", np.array([[{}, 1]] * 3, object))
    for name in ("objects.npy", "objects.npz"):
        with pytest.raises(ValueError, match=r"cannot read.*[Oo]bject"):
            train(name)


def test_options_settle_what_is_unclear():
    assert trained(with_cell(7, 0, "about 3"), ignore="size").encoding.columns.width == 3
    assert trained(with_cell(7, 0, "about 3"), categorical="1").encoding.columns.width > 50
    assert trained(lines("id,2020,colour,label", *ROWS), header="yes", target="2020").model == "least-squares"


@pytest.mark.parametrize(
    ("first", "row", "is_header"),
    [
        ("country,2019,2020,2021", "c{i},{x},{y},{x}", True),
        ("400,410,label", "{x},{y},{word}", True),
        (",0,1,2", "{i},{bit},{bit},{bit}", True),
        ("yes,outlook,play", "{word},{word},{word}", True),
        ("t,a,y", "2020-01-01 00:{i:02d},{x},{y}", True),
        ("0,1,no", "{x},{y},{word}", False),
        ("no,yes,no", "{word},{word},{word}", False),
        ("NA,NA,no", "{x},{y},{word}", False),
        ("#red,1.5,2", "#{word},{x},{y}", False),
        ("1,2,3", "{i},{twice},{thrice}", False),
    ],
)
def test_headers_that_look_like_rows_and_the_reverse(first, row, is_header):
    values = (
        {"i": i, "x": i % 7 / 4, "y": i % 5 / 3, "bit": i % 2, "word": ["no", "yes"][i % 2]} for i in range(2, 42)
    )
    rows = [row.format(**each, twice=2 * each["i"], thrice=3 * each["i"]) for each in values]
    Path("data.csv").write_text(lines(first, *rows))
    table = read("data.csv", None, Options()).table
    assert (len(table), table.names is not None) == (41 - is_header, is_header)


@pytest.mark.parametrize(
    ("training", "options", "new", "meant"),
    [
        ("{y},{a},{b}", {"target": 1}, "9,1,", [[1, np.nan]]),
        ("{a},{b},{y}", {}, "NA,1,5", [[np.nan, 1]]),
        ("{a},{b},{y}", {}, "0,1\n1.5,2", [[0, 1], [1.5, 2]]),
        ("{a},{b},{y}", {}, "1,2\nNA,NA\n,\n3,4", [[1, 2], [np.nan] * 2, [np.nan] * 2, [3, 4]]),
        ("{word},{word},{word}", {}, "no,yes", [["no", "yes"]]),
        ("{word},{a},{y}", {}, "no,1\nyes,2\ntotal,3", [["no", 1], ["yes", 2], ["total", 3]]),
        ("{comma};{y}", {}, "1,9\n0,5", [[1.9], [0.5]]),
        ("{word};{comma};{y}", {}, "no;2.500", [["no", 2500]]),
    ],
)
def test_a_short_file_is_read_in_the_light_of_the_model(training, options, new, meant):
    cells = (
        {"a": i % 7 / 4, "b": i % 5, "y": i % 23, "word": ["no", "yes", "total"][i % 3], "comma": f"{i},5"}
        for i in range(41)
    )
    result = trained(lines(*(training.format(**each) for each in cells)), **options)
    Path("new.csv").write_text(new)
    assert_array_equal(result.predict("new.csv"), result.predict(np.array(meant, object)))
