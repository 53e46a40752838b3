"""A trained model on new rows, in the target's own labels and units, and its accuracy or R2."""

import math
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from ..arrays import Array, Matrix, even_blocks
from ..comm.communicator import Communicator
from ..data.preprocessing.encoding import Encoding
from ..data.preprocessing.spellings import category_codes
from ..data.readers.pieces import Reading
from ..data.readers.source import sources_of
from ..data.sharding import ShardedRows
from ..data.table import Table
from ..errors import InputError
from ..models.architectures import Architecture, Layers, Point, Squashed
from ..options import Options
from ..threads import usual_threads

_CHUNK, _CHUNK_SCORES = 8192, 1 << 19


@dataclass(frozen=True)
class Predictor:
    encoding: Encoding
    architecture: Architecture
    parameters: Array

    @property
    def classes(self) -> list[Any] | None:
        return self.encoding.classes

    @property
    def has_probabilities(self) -> bool:
        return self.classes is not None and self.architecture.gives_scores

    @property
    def has_quality(self) -> bool:
        """Whether accuracy or R2 applies."""
        return self.encoding.target is not None and self.architecture.gives_scores

    @property
    def chunk_rows(self) -> int:
        """So few that their scores stay small, however many classes there are."""
        return min(_CHUNK, _CHUNK_SCORES // len(self.classes or [0]))

    def pieces(
        self, data: Any, y: Any = None, *, header: str | None = None, decimal: str | None = None
    ) -> Iterator[tuple[Table, Table | None]]:
        """For one piece after another: the features, matched to the trained ones, and the target if there is one."""
        options = Options.of(header=header, decimal=decimal, encoding_version=self.encoding.schema.version)
        categories, rows, unseen = self.encoding.columns.categories, 0, Counter[int]()
        for source in sources_of(data, y, Reading(options, known=self.encoding.known, threads=usual_threads())):
            features, target = self.encoding.schema.match(source)
            rows += len(features)
            unseen.update({j: int(np.sum(category_codes(features, j, names) < 0)) for j, names in categories.items()})
            yield features, target
        for j in (j for j in categories if rows >= 10 and unseen[j] > rows / 2):
            warnings.warn(
                f"{features.source}, {features.label(j)}: most values were never seen in training", stacklevel=2
            )

    def encoded(self, features: Table, wanted: Array | None = None) -> Iterator[tuple[Array, Matrix]]:
        """In chunks, each with its rows' numbers."""
        for numbers, chunk in self.encoding.features(features, wanted):
            runs = pairwise(even_blocks(len(numbers), math.ceil(len(numbers) / self.chunk_rows)))
            yield from ((numbers[start:stop], chunk[start:stop]) for start, stop in runs)

    def scores(self, data: Any, **reading: Any) -> Iterator[Array]:
        """A chunk at a time."""
        for features, _ in self.pieces(data, **reading):
            yield from (self.scores_of_encoded(chunk) for _, chunk in self.encoded(features))

    def scores_of_encoded(self, features: Matrix) -> Array:
        return self.architecture.scores(self.parameters, features, self.encoding.scaling.offset)

    def predictions(self, scores: Array) -> Array:
        target = self.encoding.target
        if not self.architecture.gives_scores or target is None:
            return target.labels[scores.astype(int)] if target and target.classes else scores
        if target.classes is None:
            return scores[:, 0] * target.scale + target.center
        return target.labels[class_numbers(scores)]

    def probabilities(self, scores: Array) -> Array:
        if not self.has_probabilities:
            raise InputError("only a built-in model of classes has probabilities")
        z = np.column_stack([np.zeros(len(scores)), scores]) if scores.shape[1] == 1 else scores
        odds = np.exp(z - z.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def linear_form(self) -> tuple[Array, Array]:
        """Weights (outputs by features) and biases that take unscaled features to scores or the quantity."""
        architecture, x, scaling = self.architecture, self.parameters, self.encoding.scaling
        if isinstance(architecture, Squashed):
            x, architecture = architecture.bound * np.tanh(x), architecture.inner
        if isinstance(architecture, Point):
            offset = np.divide(x, scaling.factor, out=np.zeros(len(x)), where=scaling.factor > 0)
            return scaling.center + offset, np.zeros(0)
        if not (isinstance(architecture, Layers) and architecture.is_linear and self.encoding.target):
            raise AttributeError("only a linear model has coefficients")
        weights, biases = architecture.unpack(x)[0]
        target = self.encoding.target
        weights = weights * scaling.factor
        return self.encoding.with_unused_columns(target.scale * weights), target.scale * (
            biases - weights @ scaling.center
        ) + target.center


def class_numbers(scores: Array) -> Array:
    return np.asarray(scores[:, 0] > 0 if scores.shape[1] == 1 else scores.argmax(axis=1), int)


def quality_on_rows(predictor: Predictor, rows: ShardedRows, comm: Communicator) -> dict[str, float]:
    """Accuracy or R2 on rows that are spread over the ranks. Every row counts the same."""
    if not predictor.has_quality:
        return {}
    most = predictor.chunk_rows
    chunks = [slice(row, min(row + most, stop)) for start, stop in rows.blocks for row in range(start, stop, most)]
    own = [_tally(predictor, rows.held.features[chunk], rows.held.targets[chunk]) for chunk in chunks]
    return _quality(predictor, [tally for tallies in comm.allgather(own) for tally in tallies])


def evaluate(predictor: Predictor, data: Any, y: Any, **reading: Any) -> dict[str, float]:
    from ..models.full_pass import block_sums

    encoding, rows, loss, tallies = predictor.encoding, 0, 0.0, []
    for features, labels in predictor.pieces(data, y, **reading):
        if encoding.target and labels is None:
            raise InputError(f"{features.source} has no target, so there is nothing to compare the predictions with")
        targets = encoding.target.encode(labels) if encoding.target and labels else np.zeros(len(features))
        for numbers, chunk in predictor.encoded(features, ~np.isnan(targets)):
            own = targets[numbers]
            model = predictor.architecture.bind(chunk, encoding.scaling.offset, own, np.empty(0))
            loss += block_sums(model, predictor.parameters.astype(float), np.array([[0, len(own)]]))[0, -1]
            rows += len(own)
            if predictor.has_quality:
                tallies.append(_tally(predictor, chunk, own))
    if not rows:
        raise InputError(f"{features.source} has no row with a target")
    return {"rows": rows, "loss": float(loss / rows), **(_quality(predictor, tallies) if tallies else {})}


def _tally(predictor: Predictor, features: Any, targets: Array) -> Array:
    """The rows, their errors (counted, or squared), the targets' mean and their squared spread."""
    scores = predictor.scores_of_encoded(features)
    errors = class_numbers(scores) != targets if predictor.classes else (scores[:, 0] - targets) ** 2
    mean = targets.sum() / max(1, len(targets))
    return np.array([len(targets), errors.sum(), mean, np.sum((targets - mean) ** 2)])


def _quality(predictor: Predictor, tallies: list[Array]) -> dict[str, float]:
    rows, errors, means, spreads = np.transpose(tallies)
    if predictor.classes:
        return {"accuracy": float(1 - errors.sum() / rows.sum())}
    spread = spreads.sum() + rows @ (means - np.average(means, weights=rows)) ** 2
    return {"r2": float(1 - errors.sum() / spread) if spread else np.nan}
