"""Going on from a PyTorch checkpoint without named buffers, whose vectors end in batch norm's statistics."""

from dataclasses import is_dataclass, replace
from hashlib import sha256
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from .checkpoint import Checkpoint
from .evaluation import Check
from .problem import Problem

if TYPE_CHECKING:
    from ..models.pytorch.architecture import Torch


def with_buffers_apart(checkpoint: Checkpoint, problem: Problem) -> Checkpoint:
    """One that does not suit the module keeps the size or the digest for which its spec will be refused."""
    if not problem.architecture.has_buffers or checkpoint.buffers:
        return checkpoint
    from ..models.pytorch.state import frozen_with_buffers, split_parameters

    architecture, spec = cast("Torch", problem.architecture), checkpoint.spec
    vectors, statistics = zip(*(split_parameters(architecture.module, x) for x in checkpoint.state["x"]), strict=True)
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
    state = {name: shortened(rows) for name, rows in checkpoint.state.items()}
    stopping = shortened(checkpoint.stopping)
    return Checkpoint(replace(spec, parameters=size), checkpoint.loop, stopping, state, list(statistics))
