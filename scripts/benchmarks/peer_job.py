"""The short script that workload I compares with. Its arguments are KIND FILE MODEL, and "loss" to score that file."""

import sys

import joblib
import numpy as np

kind, path, saved, *scores_only = sys.argv[1:]


def read():
    if kind == "sparse":
        from sklearn.datasets import load_svmlight_file

        return load_svmlight_file(path, n_features=50_000)
    import polars as pl

    frame = pl.read_parquet(path) if path.endswith(".parquet") else pl.read_csv(path, try_parse_dates=kind == "words")
    if kind == "words":
        years = (pl.col(pl.Datetime).dt.epoch("s") - 1.66e9) / 3.2e7
        frame = frame.with_columns(years).to_dummies(pl.selectors.string())
    return frame.drop("y").to_numpy(), frame["y"].to_numpy()


X, y = read()
if scores_only:
    print(-np.log(joblib.load(saved).predict_proba(X)[np.arange(len(y)), y.astype(int)]).mean())
    sys.exit()
if kind == "network":
    from sklearn.neural_network import MLPClassifier

    model = MLPClassifier(early_stopping=True, n_iter_no_change=2, random_state=0)
else:
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(solver="lbfgs" if kind == "sparse" else "newton-cholesky")
training = len(y) * 4 // 5  # as many rows as we train on; they are in random order, so this needs no copy
joblib.dump(model.fit(X[:training], y[:training]), saved)
