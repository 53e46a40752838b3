"""Real data sets, read by pandas and scikit-learn, with a converged reference model for each.

The files are in the folder that DSGD_TEST_DATA names; docs/performance.md lists them.
"""

import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import datasets
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

FOLDER = Path(os.environ.get("DSGD_TEST_DATA", "data"))
pd.options.mode.max_threads = 1  # as for every other library here


def table(name, target=-1, drop=(), **reading):
    frame = pd.read_csv(FOLDER / name, na_values="?", skipinitialspace=True, **reading)
    frame.columns = frame.columns.astype(str)
    return frame.drop(columns=frame.columns[[target, *drop]]), frame.iloc[:, target].to_numpy()


def libsvm(*names):
    X, y, *test = datasets.load_svmlight_files([FOLDER / name for name in names])
    return X, y, *test


def adult():
    (X, y), (X_test, y_test) = (table(f"adult-{part}.csv.gz", header=None) for part in ("train", "test"))
    return X, y, X_test, np.array([label.rstrip(".") for label in y_test])


def from_statsmodels(name, target, drop=()):
    from statsmodels import datasets

    frame = getattr(datasets, name).load_pandas().data
    return frame.drop(columns=[target, *drop]), frame[target].to_numpy()


def from_plotnine(name, target, drop=()):
    from plotnine import data

    frame = getattr(data, name).dropna(subset=target)
    return frame.drop(columns=[target, *drop]), frame[target].to_numpy()


# name: (how to read it, model, seeds)
SETS = {
    "winequality-white": (lambda: table("winequality-white.csv", sep=";"), "least-squares", 20),
    "sonar": (lambda: table("sonar.csv", header=None), "auto", 20),
    "heart_scale": (lambda: libsvm("heart_scale"), "auto", 20),
    "a9a": (lambda: libsvm("a9a.gz", "a9a.t.gz"), "auto", 5),
    "digits": (lambda: datasets.load_digits(return_X_y=True), "auto", 10),
    "digits, mlp": (lambda: datasets.load_digits(return_X_y=True), "mlp", 5),
    "rcv1_small": (lambda: libsvm("rcv1_small.train.svm.gz", "rcv1_small.test.svm.gz"), "auto", 5),
    "penguins": (lambda: table("penguins.csv", 0), "auto", 20),
    "adult": (adult, "auto", 5),
    "agaricus": (lambda: libsvm("agaricus.txt.train.gz", "agaricus.txt.test.gz"), "auto", 10),
    "breast_cancer": (lambda: datasets.load_breast_cancer(return_X_y=True), "auto", 20),
    "abalone": (lambda: table("abalone.csv", header=None), "least-squares", 20),
    "housing": (lambda: table("housing.data", header=None, sep=r"\s+"), "least-squares", 20),
    "mnist_5k": (lambda: table("mnist_5k.csv.gz", header=None), "auto", 3),
    "mnist_5k, mlp": (lambda: table("mnist_5k.csv.gz", header=None), "mlp", 2),
    "winequality-red": (lambda: table("winequality-red.csv", sep=";"), "least-squares", 20),
    "horse-colic": (lambda: table("horse-colic.csv", 23, [2], header=None), "auto", 20),
    "iris": (lambda: table("iris.csv"), "auto", 20),
    "s1k": (lambda: table("s1k.csv"), "auto", 10),
    "diabetes": (lambda: datasets.load_diabetes(return_X_y=True), "least-squares", 20),
    "fashion6k": (lambda: table("fashion6k.csv.gz"), "auto", 3),
    "wine": (lambda: datasets.load_wine(return_X_y=True), "auto", 20),
    "anes96": (lambda: from_statsmodels("anes96", "vote"), "auto", 20),
    "fair": (lambda: from_statsmodels("fair", "religious"), "auto", 10),
    "randhie": (lambda: from_statsmodels("randhie", "mdvis"), "least-squares", 10),
    "modechoice": (lambda: from_statsmodels("modechoice", "choice", ["individual"]), "auto", 20),
    # No rule or constant was chosen on the rest.
    "diamonds, price": (lambda: from_plotnine("diamonds", "price"), "least-squares", 5),
    "diamonds, cut": (lambda: from_plotnine("diamonds", "cut"), "auto", 3),
    "txhousing": (lambda: from_plotnine("txhousing", "sales"), "least-squares", 10),
    "midwest": (lambda: from_plotnine("midwest", "inmetro", ["PID", "county", "category"]), "auto", 20),
    "mpg": (lambda: from_plotnine("mpg", "drv", ["model"]), "auto", 20),
}


def split(data, seed, classes):
    """Training, validation and test pairs: 60/20/20, or 80/20 beside a test file."""

    def parted(X, y, share):
        X, X_out, y, y_out = train_test_split(X, y, test_size=share, random_state=seed, stratify=y if classes else None)
        return (X, y), (X_out, y_out)

    rest, test = (data[:2], data[2:]) if len(data) == 4 else parted(*data, 0.2)
    return *parted(*rest, 0.2 if len(data) == 4 else 0.25), test


def reference(model, training, X_test, seed):
    """Test predictions of the same objective's optimum, or of scikit-learn's network, on columns scaled alike."""
    X, y = training
    X, X_test = (pd.DataFrame(part.toarray() if sparse.issparse(part) else part) for part in (X, X_test))
    X = pd.get_dummies(X, dummy_na=True, dtype=float)
    X_test = pd.get_dummies(X_test, dummy_na=True, dtype=float).reindex(columns=X.columns, fill_value=0.0)
    X, X_test = X.to_numpy(float), X_test.to_numpy(float)
    mean, spread = np.nanmean(X, axis=0), np.nanmax(X, axis=0) - np.nanmin(X, axis=0)
    two_valued = (np.isnan(X) | (np.nanmin(X, axis=0) == X) | (np.nanmax(X, axis=0) == X)).all(axis=0)
    by_range = two_valued | (np.mean(X != 0) < 0.05)
    X, X_test = (np.nan_to_num(part - mean) for part in (X, X_test))
    scale = np.where(by_range, spread / 2, np.maximum(X.std(axis=0), spread / 8))
    X, X_test = (part[:, spread > 0] / scale[spread > 0] for part in (X, X_test))
    if model == "least-squares":
        return Ridge(1).fit(X, y).predict(X_test)
    exact = LogisticRegression(max_iter=5000, tol=1e-8)
    with warnings.catch_warnings(action="ignore"):
        return (MLPClassifier(random_state=seed) if model == "mlp" else exact).fit(X, y).predict_proba(X_test)
