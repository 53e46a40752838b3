"""The files of the whole jobs. They are kept under TMPDIR between runs, and written a million rows at a time."""

import tempfile
from pathlib import Path

import numpy as np

FOLDER = Path(tempfile.gettempdir(), "dsgd-benchmark")
COLUMNS, SPARSE_COLUMNS, STORED_A_ROW = 40, 50_000, 30
_BATCH = 1_000_000


def numbers(random, rows, bend=0.0):
    """Correlated columns with four decimals, and the scores of a logistic target."""
    fixed = np.random.default_rng(0)
    mixing, weights = np.eye(COLUMNS) + fixed.standard_normal((COLUMNS, COLUMNS)) / 6, fixed.standard_normal(COLUMNS)
    X = (random.standard_normal((rows, COLUMNS)) @ mixing).round(4)
    return {f"x{j}": X[:, j] for j in range(COLUMNS)}, X @ weights / 4 + bend * (X[:, 0] * X[:, 1] + abs(X[:, 2]) - 1)


def words(random, rows):
    """Half of those columns, four of words and two of timestamps."""
    import polars as pl

    columns = dict(list(numbers(random, rows)[0].items())[:20])
    scores = sum(column * np.sin(j) for j, column in enumerate(columns.values())) / 3
    for name, count in {"country": 20, "device": 4, "plan": 3, "channel": 8}.items():
        codes = random.integers(count, size=rows)
        columns[name], scores = pl.Series([f"{name} {k}" for k in range(count)])[codes], scores + np.cos(codes) / 2
    for name in ("created", "seen"):
        seconds = random.integers(10**8, size=rows)
        moments = np.datetime64("2021-01-01", "ms") + 1000 * seconds
        columns[name], scores = pl.Series(moments).dt.strftime("%Y-%m-%d %H:%M:%S"), scores + seconds / 1e8 - 0.5
    return columns, scores


def labels(random, scores):
    return (random.logistic(size=len(scores)) < scores).astype(int)


def frame(kind, random, rows):
    import polars as pl

    columns, scores = words(random, rows) if kind == "words" else numbers(random, rows, bend=kind == "network")
    return pl.DataFrame(columns | {"y": labels(random, scores)})


def libsvm_lines(random, rows):
    """One index from each of some ranges, within which the low ones are far more common."""
    import polars as pl

    span = SPARSE_COLUMNS // STORED_A_ROW
    indices = (span * random.random((rows, STORED_A_ROW)) ** 3).astype(int) + span * np.arange(STORED_A_ROW) + 1
    values = random.uniform(0.1, 1, indices.shape).round(3)
    weights = np.random.default_rng(0).standard_normal(SPARSE_COLUMNS + 1)
    y = pl.Series(labels(random, (weights[indices] * values).sum(axis=1) / 2))
    pairs = [
        pl.format("{}:{}", pl.Series(each), pl.Series(value)) for each, value in zip(indices.T, values.T, strict=True)
    ]
    return pl.select(pl.concat_str([y, *pairs], separator=" "))


def table(kind, rows, suffix, seed=1):
    """`kind` is numbers, words, sparse or network, whose target no linear model fits."""
    import polars as pl

    path = FOLDER / f"{kind}-{rows}-{seed}{suffix}"
    if path.exists():
        return path
    FOLDER.mkdir(exist_ok=True)
    random, draft = np.random.default_rng(seed), path.with_suffix(".partial")
    sizes = [min(_BATCH, rows - start) for start in range(0, rows, _BATCH)]
    if suffix == ".parquet":
        pl.concat([frame(kind, random, size) for size in sizes]).write_parquet(draft)
    elif suffix == ".npy":
        cells = np.lib.format.open_memmap(draft, "w+", float, (rows, COLUMNS + 1))
        for number, size in enumerate(sizes):
            cells[number * _BATCH :][:size] = frame(kind, random, size).to_numpy()
        cells.flush()
    else:
        with draft.open("wb") as file:
            for number, size in enumerate(sizes):
                if kind == "sparse":
                    libsvm_lines(random, size).write_csv(file, include_header=False, quote_style="never")
                else:
                    frame(kind, random, size).write_csv(file, include_header=number == 0)
    return draft.rename(path)
