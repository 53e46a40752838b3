"""How good a model is, in the terms that people use: accuracy or R2."""

from typing import Any

import numpy as np

from ..arrays import Array
from ..comm.communicator import Communicator
from ..data.sharding import ShardedRows
from ..errors import InputError
from ..models.custom import Custom
from .predictor import Predictor, class_numbers

_CHUNK = 4096


def on_rows(predictor: Predictor, rows: ShardedRows, comm: Communicator) -> dict[str, float]:
    """Accuracy or R2 on rows that are spread over the ranks. Every row counts the same."""
    if not _has_quality(predictor):
        return {}
    chunks = [slice(row, min(row + _CHUNK, stop)) for start, stop in rows.blocks for row in range(start, stop, _CHUNK)]
    own = [_tally(predictor, rows.held.features[chunk], rows.held.targets[chunk]) for chunk in chunks]
    return _quality(predictor, [tally for tallies in comm.allgather(own) for tally in tallies])


def evaluate(predictor: Predictor, data: Any, y: Any, **reading: Any) -> dict[str, float]:
    from ..models.full_pass import block_sums

    features, labels = predictor.read(data, y, **reading)
    encoding = predictor.encoding
    if encoding.target and labels is None:
        raise InputError(f"{features.source} has no target, so there is nothing to compare the predictions with")
    targets = encoding.target.encode(labels) if encoding.target and labels else np.zeros(len(features))
    rows, loss, tallies = int(np.count_nonzero(~np.isnan(targets))), 0.0, []
    if not rows:
        raise InputError(f"{features.source} has no row with a target")
    for numbers, chunk in encoding.features(features, ~np.isnan(targets)):
        own = targets[numbers]
        model = predictor.architecture.bind(chunk, encoding.scaling.offset, own, np.empty(0))
        loss += block_sums(model, predictor.parameters.astype(float), np.array([[0, len(own)]]))[0, -1]
        if _has_quality(predictor):
            tallies.append(_tally(predictor, chunk, own))
    return {"rows": rows, "loss": float(loss / rows), **(_quality(predictor, tallies) if tallies else {})}


def _has_quality(predictor: Predictor) -> bool:
    return predictor.encoding.target is not None and not isinstance(predictor.architecture, Custom)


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
