import inspect
from dataclasses import fields

import numpy as np
import pytest
from sklearn.datasets import load_diabetes, load_iris
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from dsgd_mpi.estimators import DSGDClassifier, DSGDRegressor
from dsgd_mpi.options import Options


@pytest.mark.parametrize("estimator", [DSGDClassifier(), DSGDRegressor()], ids=str)
def test_scikit_learns_own_checks(estimator):
    # scikit-learn exempts its own SGD estimators likewise.
    sampled = {f"check_sample_weight_equivalence_on_{kind}_data": "steps sample rows" for kind in ("dense", "sparse")}
    check_estimator(estimator, expected_failed_checks=sampled, on_skip=None)


def test_a_search_over_a_pipeline():
    X, y = load_iris(return_X_y=True)
    grid = {"dsgdclassifier__l2": [1e-3, 100], "dsgdclassifier__workers": [1, 4]}
    search = GridSearchCV(
        make_pipeline(PCA(3), DSGDClassifier()), grid, cv=3, scoring="neg_log_loss", error_score="raise"
    ).fit(X, y)
    assert search.best_params_["dsgdclassifier__l2"] == 1e-3
    assert np.mean(search.predict(X) == y) > 0.93


def test_a_regressor_has_coefficients_even_for_a_target_that_looks_like_classes():
    X, y = load_diabetes(return_X_y=True)
    model = DSGDRegressor().fit(X, y // 100)
    np.testing.assert_allclose(X @ model.coef_ + model.intercept_, model.predict(X))


def test_the_parameters_have_the_options_defaults():
    defaults = {each.name: each.default for each in fields(Options)}
    own = {name: each.default for name, each in inspect.signature(DSGDClassifier).parameters.items()}
    assert Options.of(seed=own.pop("random_state"), **own | {"quiet": False}) == Options(**defaults)


def test_validation_labels_are_the_callers_own():
    X, y = load_iris(return_X_y=True)
    assert DSGDClassifier(validation=(X[:50], y[:50] + 1)).fit(X, y + 1).result_.validation_accuracy == 1
