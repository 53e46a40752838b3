"""The batch, the epoch and the first step size, where the options leave them open."""

import math
from typing import NamedTuple

from ..data.dataset import Dataset
from ..methods import Method
from ..models.architectures import Architecture
from ..options import Options


class Pace(NamedTuple):
    batch_size: int
    epoch_length: int
    period: int
    """The steps after which the stop rules first judge the training objective."""
    step_size: float


def default_pace(
    options: Options, data: Dataset, workers: int, method: Method, architecture: Architecture, l2: float
) -> Pace:
    rows = data.training.total
    if method.uses_curvature:
        batch_size = options.batch_size or math.ceil(min(rows / 20, 4096) / workers)
        # A step's noise grows with the number of parameters for each row of the batches.
        step_size = 0.5 / (1 + 2 * architecture.size / (batch_size * workers))
        return Pace(batch_size, options.epoch_length or 4, 0, step_size)
    if method.is_scale_free:
        batch_size = options.batch_size or max(math.ceil(64 / workers), 8)
        # The noise of a worker's own small batch enlarges Adam's divisor, which the workers' mean then makes up for.
        step_size, least_period = 0.004 * math.sqrt(min(workers, max(1, 64 / batch_size))), 30
    else:
        batch_size = options.batch_size or max(math.ceil(16 / workers), architecture.least_batch)
        step_size, least_period = architecture.first_step_size(data.mean_squared_length, l2), 100
    period = max(least_period, math.ceil(rows / (workers * batch_size)))
    return Pace(batch_size, options.epoch_length or period, period, step_size)
