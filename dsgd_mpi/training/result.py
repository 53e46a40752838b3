"""What a run hands back, and its way to and from a run folder."""

import os
from dataclasses import MISSING, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .. import runs
from ..arrays import Array
from ..data.preprocessing.encoding import Encoding
from ..errors import InputError
from ..models import catalogue
from ..models.custom import import_model
from ..models.protocol import SAVED_BUFFER, Buffers, buffers_among
from ..options import Options
from ..runs.life_cycle import EXIT_CODES
from .predictor import Predictor, evaluate

_MODEL_OPTIONS = ("hidden", "loss_width", "bounded", "intercept", "input_shape", "seed")


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """A finished run: why it stopped, what it cost, and the model, which is the workers' average.

    docs/results.md describes each field. Losses and gradients are those at the returned `parameters`.

    Example:
        >>> import dsgd_mpi
        >>> result = dsgd_mpi.train("example:iris", quiet=True)
        >>> result.coefficients.shape
        (3, 4)
        >>> result.predict_proba([[5.1, 3.5, 1.4, 0.2]]).argmax(axis=1).tolist()
        [0]
    """

    stop_reason: str
    message: str
    steps: int
    tau: int
    checks: int
    ifo_calls: int
    validation_gradient_sq: float
    training_gradient_sq: float
    validation_loss: float
    training_loss: float
    validation_accuracy: float | None
    validation_r2: float | None
    consensus_error: float
    bytes_sent: int
    workers: int
    ranks: int
    topology: str
    rho: float
    model: str
    l2: float
    step_size: float
    batch_size: int
    epoch_length: int
    epsilon: float | None
    seconds: float
    out: str | None
    bound: dict[str, Any] | None = None
    training_gradient_sq_bound: float | None = None
    largest_norm: float | None = None
    algorithm: str | None = None
    rounds: int | None = None
    optimality_gap: float | None = None

    parameters: Array = field(repr=False)
    history: Array = field(repr=False)
    options: dict[str, Any] = field(repr=False)
    encoding: Encoding = field(repr=False)
    custom_model: Any = field(repr=False, default=None)
    loss: Any = field(repr=False, default=None)
    frozen: Array | None = field(repr=False, default=None)
    """Of a PyTorch model, the parameters that are not trained."""
    buffers: Buffers = field(repr=False, default_factory=dict)
    """Of a PyTorch model, its buffers at the returned point."""
    signal: int = field(repr=False, default=0)
    """The one that reached a rank during the run, if any."""

    def summary(self) -> dict[str, Any]:
        """The fields that `--json` prints."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.repr}

    @property
    def exit_code(self) -> int:
        is_planned = self.stop_reason == "budget" and self.epsilon == 0
        is_all_that_the_step_allows = self.stop_reason == "stalled" and self.options["step_size"] is not None
        return 0 if is_planned or is_all_that_the_step_allows else EXIT_CODES.get(self.stop_reason, 0)

    @property
    def classes(self) -> list[Any] | None:
        """The labels, in the order of `predict_proba`'s columns."""
        return self.encoding.classes

    @property
    def coefficients(self) -> Array:
        """A linear model's weights on the unscaled features, a row for each score; or the location."""
        return self.predictor.linear_form()[0]

    @property
    def feature_names(self) -> list[str]:
        """What the columns of `coefficients` stand for."""
        return self.encoding.feature_names

    @property
    def intercepts(self) -> Array:
        return self.predictor.linear_form()[1]

    @cached_property
    def module(self) -> Any:
        """Of a PyTorch model, a copy with the workers' average, in evaluation mode."""
        if self.frozen is None:
            raise AttributeError("only a run of a PyTorch model has a module")
        return self.predictor.architecture.module_at(self.predictor.parameters)

    def predict(self, X: Any, **reading: Any) -> Array:
        """Labels or quantities for an array, a data frame, a sparse matrix or a file."""
        return np.concatenate([*map(self.predictor.predictions, self.predictor.scores(X, **reading))])

    def predict_proba(self, X: Any, **reading: Any) -> Array:
        """A row for each row of X, and a column for each of `classes`."""
        return np.concatenate([*map(self.predictor.probabilities, self.predictor.scores(X, **reading))])

    def evaluate(self, X: Any, y: Any = None, **reading: Any) -> dict[str, float]:
        """The mean `loss`, in the units of `validation_loss`, and `accuracy` or `r2`, over the rows with a target."""
        scores = evaluate(self.predictor, X, y, **reading)
        if self.options.get("loss") and self.loss is None:  # it was a Python object, which a folder does not keep
            del scores["loss"]
        return scores

    @cached_property
    def predictor(self) -> Predictor:
        model = self.model if catalogue.is_builtin(self.model) else self.custom_model
        if model is None:
            raise InputError(
                f"this run used a model of your own ({self.options['model']}). A run folder never runs code by "
                "itself, so name the model again: --model module:object, or load(folder, model=...)"
            )
        options = Options.of(**{name: self.options.get(name) for name in _MODEL_OPTIONS}, loss=self.loss)
        _, architecture = catalogue.build(model, options, self.encoding.columns.width, len(self.classes or ()))
        if self.frozen is not None:
            architecture.load_frozen(self.frozen)
        parameters = architecture.start_from(self.parameters, self.buffers)
        if parameters.shape != (architecture.size,):
            raise InputError(f"this model takes {architecture.size:,} parameters, but the run has {parameters.size:,}")
        return Predictor(self.encoding, architecture, parameters)

    def record(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """What JSON can hold, and the model's arrays."""
        encoding, arrays = self.encoding.record()
        arrays = {"parameters": self.parameters, **arrays}
        if self.frozen is not None:
            arrays["frozen"] = self.frozen
        arrays |= {SAVED_BUFFER + name: values for name, values in self.buffers.items()}
        return {**self.summary(), "options": self.options, "encoding": encoding}, arrays


def load(folder: str | os.PathLike[str], model: Any = None) -> Result:
    """Read the result that a run saved. This runs no code from the folder.

    Args:
        folder: The run's `out`.
        model: If the run used a model of your own, that object or its `module:object`. Only predictions need it.

    Returns:
        The run's `Result`.

    Example:
        >>> import tempfile, dsgd_mpi
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     trained = dsgd_mpi.train("example:iris", out=folder, quiet=True)
        ...     dsgd_mpi.load(folder).steps == trained.steps
        True
    """
    record, arrays, history = runs.read_run(Path(folder).expanduser())
    if record["kind"] == "embedding":
        raise InputError(f"{folder} holds an embedding, which has no model; its points are in embedding.csv")
    if arrays is None:
        raise InputError(f"the run in {folder} diverged, and so has no model: {record['message']}")
    try:
        return from_record(record | {"out": os.fspath(folder)}, arrays, history, model)
    except KeyError as error:
        raise InputError(f"the run in {folder} is damaged: it lacks {error}") from error


def from_record(record: dict[str, Any], arrays: dict[str, Array], history: Array, model: Any) -> Result:
    # An earlier release did not store the fields that have a default.
    stored = [each.name for each in fields(Result) if each.repr and (each.default is MISSING or each.name in record)]
    summary = {name: record[name] for name in stored}
    loss = record["options"].get("loss")
    return Result(
        **summary,
        parameters=arrays["parameters"],
        history=history,
        options=record["options"],
        encoding=Encoding.from_record(record["encoding"], arrays),
        frozen=arrays.get("frozen"),
        buffers=buffers_among(arrays),
        loss=None if str(loss).startswith("<") else loss,  # only a Python object's type is stored
        custom_model=None if model is None else import_model(model),
    )
