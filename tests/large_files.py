"""One table in many forms. With the fixture `small_pieces` they stand for large files."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

_RANDOM, ROWS = np.random.default_rng(0), 900
FRAME = pd.DataFrame(
    {
        "order_id": _RANDOM.permutation(ROWS),
        "x": _RANDOM.normal(size=ROWS).round(4),
        "heavy": _RANDOM.standard_cauchy(ROWS).round(3),
        "late": np.where(np.arange(ROWS) < 400, np.nan, _RANDOM.normal(size=ROWS).round(2)),
        "zip": np.sort(_RANDOM.choice(["02134", "07030", "10001", "94110"], ROWS)),
        "note": _RANDOM.choice(["plain", "two\nlines", 'a "quote"', "a, comma", "ends\n", ",", "é"], ROWS),
        "day": (pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(ROWS) // 30, "D")).strftime("%d/%m/%Y"),
    }
)
FRAME["label"] = np.where(FRAME["x"] + (FRAME["note"] == "plain") + _RANDOM.normal(size=ROWS) > 0, "yes", "no")
NUMBERS = FRAME[["x", "heavy", "late"]].assign(y=FRAME["x"] * 2 + _RANDOM.normal(size=ROWS).round(2))
SPARSE = sparse.random_array((ROWS, 60), density=0.05, rng=0, format="csr")
SPARSE.data = SPARSE.data.round(3) + 1


def written(name, text, encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return name


def libsvm(matrix, labels):
    rows = zip(
        labels, np.split(matrix.indices, matrix.indptr[1:-1]), np.split(matrix.data, matrix.indptr[1:-1]), strict=True
    )
    return "".join(f"{label} {' '.join(map('{}:{}'.format, indices, values))}\n" for label, indices, values in rows)


def _saved(name, save):
    save(name)
    return name


def _untidy():
    lines = NUMBERS.to_csv(index=False, na_rep="NA", sep=";", decimal=",").replace("\n", ";\n").splitlines()
    lines[300:300] = ["", '# a comment with a " in it', lines[0], ";;;;"]
    return written("untidy.csv", "\r\n".join(["A title", *lines]))


FORMS = {
    "csv": lambda: written("a.csv", FRAME.to_csv(index=False)),
    "one line a row": lambda: written("b.csv", FRAME.drop(columns="note").to_csv(quoting=csv.QUOTE_NONNUMERIC)),
    "windows": lambda: written("c.csv", FRAME.to_csv(index=False).replace("\n", "\r\n"), "cp1252"),
    "utf-16": lambda: written("d.csv", FRAME.to_csv(index=False), "utf-16"),
    "untidy": _untidy,
    "gzip": lambda: _saved("a.csv.gz", lambda name: FRAME.to_csv(name, index=False)),
    "parquet": lambda: _saved("a.parquet", lambda name: FRAME.to_parquet(name, row_group_size=170)),
    "feather": lambda: _saved("a.feather", FRAME.to_feather),
    "npy": lambda: _saved("a.npy", lambda name: np.save(name, NUMBERS.to_numpy())),
    "libsvm": lambda: written("a.svm", libsvm(SPARSE, (SPARSE[:, :30].sum(axis=1) > 1).astype(int))),
    "frame": lambda: FRAME,
}
