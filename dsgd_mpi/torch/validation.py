"""The loss and its gradient over all ranks' validation batches."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn

from ..comm.communicator import Communicator
from .tensors import add_up, as_real


def loss_and_gradient_sq(
    model: nn.Module,
    parameters: Sequence[nn.Parameter],
    loss_of: Callable[[Any], torch.Tensor],
    batches: Iterable[Any],
    comm: Communicator,
) -> tuple[float, float]:
    """Of the mean over all rows, if `loss_of` gives the mean over a batch's."""
    with _evaluating(model, parameters), torch.enable_grad():
        totals = np.zeros(2)
        for batch in batches:
            weight, loss = _rows_in(batch) or 1, loss_of(batch)
            with torch.autocast(loss.device.type, enabled=False):
                (weight * loss).backward(inputs=parameters)
            totals += weight, weight * float(loss.detach())
        comm.allreduce_sum(totals)
        rows, total_loss = totals.tolist()
        if not rows:
            comm.refuse("check needs validation batches, and no rank has one")
        gradients = [torch.zeros_like(each) if each.grad is None else each.grad.to_dense() for each in parameters]
        add_up(gradients, rows, comm)
        norms = (torch.linalg.vector_norm(as_real(each).cpu(), dtype=_wide(each)) for each in gradients)
        return comm.bcast((total_loss / rows, sum(float(norm) ** 2 for norm in norms)))


def _wide(tensor: torch.Tensor) -> torch.dtype:
    return torch.promote_types(as_real(tensor).dtype, torch.float32)


@contextmanager
def _evaluating(model: nn.Module, parameters: Sequence[nn.Parameter]) -> Iterator[None]:
    """Afterwards every layer has its mode again, and every parameter the gradient that it had accumulated."""
    modes, gradients = {layer: layer.training for layer in model.modules()}, [each.grad for each in parameters]
    model.eval()
    for each in parameters:
        each.grad = None
    try:
        yield
    finally:
        for layer, was_training in modes.items():
            layer.training = was_training
        for each, gradient in zip(parameters, gradients, strict=True):
            each.grad = gradient


def _rows_in(batch: Any) -> int | None:
    """The length of its first tensor."""
    if isinstance(batch, torch.Tensor):
        return len(batch) if batch.ndim else None
    parts = batch.values() if isinstance(batch, Mapping) else batch if isinstance(batch, list | tuple) else ()
    return next(filter(None, map(_rows_in, parts)), None)
