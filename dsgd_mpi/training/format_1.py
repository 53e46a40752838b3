"""Going on from a checkpoint of format 1."""

from dataclasses import is_dataclass, replace
from hashlib import sha256
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ..arrays import Array
from .checkpoint import Checkpoint, LoopState
from .evaluation import Check
from .problem import Problem

if TYPE_CHECKING:
    from ..models.pytorch.architecture import Torch


def with_buffers_apart(checkpoint: Checkpoint, problem: Problem) -> Checkpoint:
    """A PyTorch run's vectors ended in batch norm's statistics, which are now named buffers.

    One that does not suit the module keeps the size or the digest for which its spec will be refused.
    """
    if not problem.architecture.has_buffers or checkpoint.buffers:
        return checkpoint
    from ..models.pytorch.state import frozen_with_buffers, split_parameters

    architecture, spec = cast("Torch", problem.architecture), checkpoint.spec
    state = _whole_state(checkpoint)
    vectors, statistics = zip(*(split_parameters(architecture.module, x) for x in state["x"]), strict=True)
    size = len(vectors[0])

    def shortened(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return value[..., :size]
        if isinstance(value, Check):
            value = replace(value, buffers=split_parameters(architecture.module, value.average)[1])
        if is_dataclass(value):
            return replace(cast(Any, value), **{name: shortened(part) for name, part in vars(value).items()})
        return value

    if spec.frozen_digest == sha256(frozen_with_buffers(architecture.module).data).hexdigest():
        spec = replace(spec, frozen_digest=sha256(architecture.frozen.data).hexdigest())
    state = {name: shortened(rows) for name, rows in state.items()}
    stopping = shortened(checkpoint.stopping)
    return Checkpoint(replace(spec, parameters=size), checkpoint.loop, stopping, state, list(statistics))


def under_new_rules(checkpoint: Checkpoint, problem: Problem) -> tuple[Checkpoint, Array | None]:
    """An automatic run of plain DSGD goes on with the method that `auto` chooses now. With it, where that starts."""
    spec, old, stopping = checkpoint.spec, checkpoint.loop, checkpoint.stopping
    if not spec.was_automatic or str(problem.method).startswith("dsgd") or spec.parameters != len(problem.start):
        return checkpoint, None
    start = stopping.least_overfit.average if stopping and stopping.overfit_checks else _average(checkpoint, problem)
    # The gradients of all steps are counted at the present batch size.
    batch_now = problem.batch_size * (2 if problem.method.is_anchored else 1)
    miscounted = old.step * problem.topology.workers * (spec.settled["batch_size"] - batch_now)
    loop = LoopState(problem.first_step_size, problem.period, step=old.step, epoch_end=old.step, seconds=old.seconds)
    loop.checks, loop.checked_rows = old.checks, old.checked_rows + miscounted
    return Checkpoint(spec, loop, None, {}, checkpoint.buffers), start.astype(problem.start.dtype)


def _whole_state(checkpoint: Checkpoint) -> dict[str, Array]:
    return {name: np.asarray(rows) for name, rows in checkpoint.state.items()}


def _average(checkpoint: Checkpoint, problem: Problem) -> Array:
    state = _whole_state(checkpoint)
    if "x" in state:
        return np.asarray(state["x"].mean(axis=0))
    # One worker's linear model, in the form of methods/lazy.py.
    weights = state["scalars"][0, 0] * state["vectors"][0]
    if problem.data.encoding.columns.sparse:
        weights += np.outer(state["along_center"][0], problem.data.encoding.scaling.offset).ravel()
    return np.append(weights, state["biases"][0])[: len(problem.start)]
