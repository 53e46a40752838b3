"""From each format to scaled rows, and from rows to predictions, beside pandas and scikit-learn."""

import gzip
import tempfile
import warnings
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
from harness import least_seconds
from scipy import sparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.linear_model import SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, StandardScaler

import dsgd_mpi
from dsgd_mpi.estimators import DSGDClassifier


def scaling(X):
    if isinstance(X, pd.DataFrame):
        text = make_column_selector(dtype_exclude="number")
        return make_column_transformer((OneHotEncoder(handle_unknown="ignore"), text), remainder=StandardScaler())
    return MaxAbsScaler() if sparse.issparse(X) or X.min() == 0 else StandardScaler()


def saved(rows):
    """A table of 30 columns in every format. In the mixed one, ten of them are words."""
    random = np.random.default_rng(2)
    X, y = random.standard_normal((rows, 30)).round(5), random.integers(2, size=rows)
    numbers = pd.DataFrame(X).add_prefix("x").assign(y=y)
    words = np.array(["red", "green", "blue", "amber", "violet", "grey"])
    mixed = numbers.assign(**{f"x{j}": random.choice(words, rows) for j in range(10)})
    scattered = sparse.random_array((rows, 20_000), density=30 / 20_000, format="csr", rng=random)
    scattered.data = scattered.data.round(5)
    numbers.to_csv("numbers.csv", index=False)
    Path("numbers.csv.gz").write_bytes(gzip.compress(Path("numbers.csv").read_bytes(), 1))
    numbers.to_csv("spaces.txt", index=False, sep=" ")
    mixed.to_csv("mixed.csv", index=False)
    mixed.to_parquet("mixed.parquet")
    np.save("numbers.npy", numbers.to_numpy())
    np.savez("numbers.npz", X=X, y=y)
    dump_svmlight_file(sparse.csr_matrix(scattered), y, "sparse.svm")
    return {
        "CSV, numbers": (["numbers.csv"], lambda: pd.read_csv("numbers.csv").to_numpy()[:, :-1]),
        "The same, gzipped": (["numbers.csv.gz"], lambda: pd.read_csv("numbers.csv.gz").to_numpy()[:, :-1]),
        "The same, with spaces": (["spaces.txt"], lambda: pd.read_csv("spaces.txt", sep=r"\s+").to_numpy()[:, :-1]),
        "CSV, with words": (["mixed.csv"], lambda: pd.read_csv("mixed.csv").iloc[:, :-1]),
        "Parquet, with words": (["mixed.parquet"], lambda: pd.read_parquet("mixed.parquet").iloc[:, :-1]),
        "LIBSVM": (["sparse.svm"], lambda: load_svmlight_file("sparse.svm", n_features=20_000)[0]),
        ".npy": (["numbers.npy"], lambda: np.load("numbers.npy")[:, :-1]),
        ".npz": (["numbers.npz"], lambda: np.load("numbers.npz")["X"]),
        "An array": ([X, y], lambda: X),
        "A sparse matrix": ([scattered, y], lambda: scattered),
        "A data frame, with words": ([mixed.iloc[:, :-1], y], lambda: mixed.iloc[:, :-1]),
    }, y


def one_pass(rows):
    return {"algorithm": "dsgd", "epsilon": 0, "max_steps": rows // 16, "epoch_length": rows}


def compare(given, read, y):
    def fitted():
        X = read()
        return make_pipeline(scaling(X), SGDClassifier("log_loss", max_iter=1, tol=None)).fit(X, y)

    def trained():
        return dsgd_mpi.train(*given, **one_pass(len(y)), quiet=True)

    with warnings.catch_warnings(action="ignore"):
        ours, theirs = trained(), fitted()
    yield least_seconds(trained), least_seconds(fitted)
    yield least_seconds(lambda: ours.predict_proba(given[0])), least_seconds(lambda: theirs.predict_proba(read()))


def main():
    print("\nMilliseconds to read, scale and train for a pass, and then to read and predict; 2,000 and 200,000 rows")
    cells = {}
    for rows in (2000, 200_000):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            sources, y = saved(rows)
            for title, (given, read) in sources.items():
                cells.setdefault(title, []).extend(compare(given, read, y))
            X, ours = sources["An array"][1](), DSGDClassifier(**one_pass(rows))
            theirs = make_pipeline(scaling(X), SGDClassifier("log_loss", max_iter=1))
            cells.setdefault("An array, through DSGDClassifier", []).extend(
                [least_seconds(lambda: getattr(side, task)(*data)) for side in (ours, theirs)]  # noqa: B023
                for task, data in [("fit", (X, y)), ("predict_proba", (X,))]
            )
    for title, pairs in cells.items():
        shown = [
            f"{1e3 * we:,.{3 if we < 1 else 4}g} ({they / we:.1f}x)" for we, they in (pairs[i] for i in (0, 2, 1, 3))
        ]
        print("|", " | ".join([title, *shown]), "|")
