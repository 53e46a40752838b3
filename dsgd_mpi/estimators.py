"""scikit-learn estimators, for pipelines and parameter searches."""

import warnings
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.preprocessing import LabelEncoder
from sklearn.utils import check_random_state
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from .api import train
from .arrays import Array
from .data.preprocessing.spellings import count_spellings, merges, tidy
from .data.preprocessing.target import Target, text_classes
from .data.readers.arrays import from_python
from .data.table import Original
from .errors import listing
from .options import Options
from .tsne.api import embed

_ACCEPTED = {"accept_sparse": "csr", "ensure_all_finite": "allow-nan"}


def _seed(random_state: Any) -> Any:
    return random_state if isinstance(random_state, Integral) else check_random_state(random_state).randint(2**31)


def _with_names(X: Any, estimator: Any) -> Any:
    """A data frame's checked rows get their names back, so that an ID is left out as `train` leaves it out."""
    if not hasattr(estimator, "feature_names_in_"):
        return X
    return replace(from_python(X, "X"), names=list(estimator.feature_names_in_), original=Original())


def _warn_of_ids(names: list[str]) -> None:
    if names:
        warnings.warn(f"left out as an ID: {listing(names)}; see keep=", stacklevel=3)


@dataclass(eq=False, repr=False)
class _Estimator(BaseEstimator):  # type: ignore[misc]
    """What the classifier and the regressor share."""

    model: str = "auto"
    _: KW_ONLY
    keep: Any = None
    spellings: str | None = None
    hidden: Any = None
    loss_width: float | None = None
    l2: float | None = None
    nonconvex_penalty: float = 0.0
    bounded: float | None = None
    class_weight: Any = None
    intercept: bool = True
    standardize: bool | None = None
    dtype: str | None = None
    init: Any = None
    validation: Any = 0.2
    algorithm: Any = "auto"
    momentum: float | None = None
    local_steps: int | None = None
    compress: str | None = None
    consensus_step: float | None = None
    link_failure: float | None = None
    workers: int | None = None
    ranks: int | None = None
    threads: int | None = None
    topology: Any = "ring"
    weights: str = "metropolis"
    rho: float | None = None
    partition: str = "auto"
    step_size: float | str = "auto"
    radius: float | None = None
    batch_size: int | None = None
    epoch_length: int | None = None
    epsilon: float | None = None
    check: str | None = None
    max_steps: int | None = None
    max_seconds: float | None = None
    stall_seconds: float = 300
    random_state: Any = 0
    quiet: bool = True

    def _train(self, X: Any, y: Array, sample_weight: Any, task: str) -> Self:
        options = self.get_params(deep=False)
        options["seed"] = _seed(options.pop("random_state"))
        if isinstance(options["validation"], tuple | list) and task == "classes":
            rows, labels, *weights = options["validation"]
            options["validation"] = rows, self._class_numbers(labels), *weights
        if isinstance(options["class_weight"], dict) and task == "classes":
            by_class = compute_sample_weight(options.pop("class_weight"), self.classes_)[np.nan_to_num(y).astype(int)]
            sample_weight = by_class if sample_weight is None else by_class * np.asarray(sample_weight)
        self.result_ = train(_with_names(X, self), y, sample_weight=sample_weight, task=task, **options)
        schema = self.result_.encoding.schema
        _warn_of_ids([*map(schema.name, schema.ignored)])
        return self

    @property
    def coef_(self) -> Array:
        """With a zero for each column that was left out."""
        used = self.result_.coefficients
        if used.shape[1] == self.n_features_in_:
            return used
        coefficients = np.zeros((len(used), self.n_features_in_))
        coefficients[:, self.result_.encoding.schema.features] = used
        return coefficients

    def _validated(self, X: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **_ACCEPTED)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


class DSGDClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """A classifier trained by decentralized SGD: by default, logistic or softmax regression.

    The parameters are the options of `dsgd_mpi.train`, with `random_state` for `seed`. After `fit`, `result_` is
    the run's `Result` and `classes_` has the labels. A linear model also has `coef_` and `intercept_`.

    >>> X = np.linspace(-1, 1, 100)[:, None]
    >>> DSGDClassifier(workers=2).fit(X, X[:, 0] > 0).predict([[-0.9], [0.9]]).tolist()
    [False, True]
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = validate_data(self, X, y, ensure_min_samples=2, **_ACCEPTED)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        if isinstance(self.classes_[0], str):
            self.classes_ = self._merged_classes(y)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, so there is nothing to learn")
        return self._train(X, self._class_numbers(y), sample_weight, "classes")

    def _merged_classes(self, y: Array) -> Array:
        """The classes that `train` finds, each as the caller most often wrote it."""
        counts = count_spellings(from_python(y, "y"), 0)
        names = text_classes(counts, Options.of(spellings=self.spellings).spellings, "y")
        if merged := merges(counts, names):
            warnings.warn(f"merged spellings in y: {listing(merged)}", stacklevel=3)
        labels, times = np.unique(y, return_counts=True)
        usual = {tidy(label): label for label in labels[np.argsort(times, kind="stable")]}
        return np.array(sorted(usual[name] for name in names), y.dtype)

    def _class_numbers(self, y: Any) -> Array:
        """NaN for a label that marks a missing one."""
        if isinstance(self.classes_[0], str):
            return Target("y", [tidy(label) for label in self.classes_]).encode(from_python(y, "y"))
        return np.asarray(LabelEncoder().fit(self.classes_).transform(y))

    def predict(self, X: Any) -> Array:
        rows = self._validated(X)
        return np.asarray(self.classes_[self.result_.predict(rows)])

    def decision_function(self, X: Any) -> Array:
        rows, predictor = self._validated(X), self.result_.predictor
        scores = np.concatenate([*predictor.scores(rows)])
        if len(self.classes_) > 2:
            return scores
        return np.asarray(scores[:, 0] if scores.shape[1] == 1 else scores[:, 1] - scores[:, 0])

    def predict_proba(self, X: Any) -> Array:
        rows = self._validated(X)
        return self.result_.predict_proba(rows)

    @property
    def intercept_(self) -> Array:
        return self.result_.intercepts


class DSGDRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """A regressor trained by decentralized SGD: by default, least squares.

    The parameters are the options of `dsgd_mpi.train`, with `random_state` for `seed`. After `fit`, `result_` is
    the run's `Result`. A linear model also has `coef_` and `intercept_`.

    >>> X = np.linspace(-1, 1, 100)[:, None]
    >>> DSGDRegressor(workers=2).fit(X, 3 * X[:, 0]).coef_.round(1).tolist()
    [3.0]
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = validate_data(self, X, y, y_numeric=True, ensure_min_samples=2, **_ACCEPTED)
        return self._train(X, y, sample_weight, "quantity")

    def predict(self, X: Any) -> Array:
        rows = self._validated(X)
        return self.result_.predict(rows)

    @property
    def coef_(self) -> Array:
        return np.asarray(super().coef_[0])

    @property
    def intercept_(self) -> float:
        return float(self.result_.intercepts[0])


@dataclass(eq=False, repr=False)
class TSNE(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Exact t-SNE under scikit-learn's names. The other parameters, and what `None` means, are `dsgd_mpi.embed`'s.

    After `fit` it has `embedding_`, `kl_divergence_`, `n_iter_`, and the whole `result_`.

    >>> TSNE(perplexity=5).fit_transform(np.random.default_rng(0).random((30, 4))).shape
    (30, 2)
    """

    n_components: int = 2
    _: KW_ONLY
    perplexity: float | None = None
    early_exaggeration: float | None = None
    learning_rate: float | str | None = None
    max_iter: int | None = None
    init: Any = None
    random_state: Any = 0
    preset: str | None = None
    optimizer: str | None = None
    perplexity_stepping: bool = False
    keep: Any = None
    scale: str | None = None
    pca: int | None = None
    tolerance: float | None = None
    epsilon: float | None = None
    threads: int | None = None
    quiet: bool = True

    def fit(self, X: Any, y: Any = None) -> Self:
        X = validate_data(self, X, accept_sparse="csr", ensure_min_samples=2)
        renamed = {"n_components": "dimensions", "early_exaggeration": "exaggeration", "max_iter": "iterations"}
        options = {renamed.get(name, name): value for name, value in self.get_params().items()}
        self.result_ = result = embed(_with_names(X, self), seed=_seed(options.pop("random_state")), **options)
        self.embedding_, self.kl_divergence_, self.n_iter_ = result.embedding, result.kl, result.iterations
        _warn_of_ids(result.left_out)
        self._n_features_out = self.n_components
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        return self.fit(X).embedding_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
