"""Runs that were saved without named buffers.

There batch norm's statistics follow the trained parameters, and the other floating-point buffers the frozen ones.
"""

import numpy as np
import torch
from torch import nn

from ..arrays import Array
from . import pytorch_state as state
from .protocol import Buffers


def split_parameters(module: nn.Module, parameters: Array) -> tuple[Array, Buffers]:
    parameters, statistics = _split(parameters, state.trained(module), _floats(module, are_statistics=True))
    # A method's corrections could take a variance below zero.
    return parameters, {name: each.clip(0) if name.endswith("var") else each for name, each in statistics.items()}


def split_frozen(module: nn.Module, frozen: Array) -> tuple[Array, Buffers]:
    return _split(frozen, state.untrained(module), _floats(module, are_statistics=False))


def frozen_with_buffers(module: nn.Module) -> Array:
    return state.flat([*state.untrained(module), *_floats(module, are_statistics=False).values()])


def _floats(module: nn.Module, are_statistics: bool) -> dict[str, torch.Tensor]:
    return {
        name: tensor
        for name, tensor in module.named_buffers()
        if tensor.is_floating_point() and name.endswith(("running_mean", "running_var")) == are_statistics
    }


def _split(flat: Array, parameters: list[torch.Tensor], buffers: dict[str, torch.Tensor]) -> tuple[Array, Buffers]:
    """A vector of any other length is left whole."""
    ends = np.cumsum([sum(each.numel() for each in parameters), *(each.numel() for each in buffers.values())])
    if flat.shape != (ends[-1],):
        return flat, {}
    head, *rest = np.split(flat, ends[:-1])
    return head, {name: values.reshape(buffers[name].shape) for name, values in zip(buffers, rest, strict=True)}
