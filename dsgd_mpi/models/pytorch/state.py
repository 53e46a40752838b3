"""What a PyTorch module holds, by the part that it plays in training, and how all of it is copied."""

import copy
from collections.abc import Iterable
from contextlib import suppress
from types import CellType, FunctionType
from typing import Any

import numpy as np
import torch
from torch import nn

from ...arrays import Array
from ..protocol import Buffers


def trained(module: nn.Module) -> list[torch.Tensor]:
    return [tensor for tensor in module.parameters() if tensor.requires_grad]


def untrained(module: nn.Module) -> list[torch.Tensor]:
    return [tensor for tensor in module.parameters() if not tensor.requires_grad]


def flat(tensors: Iterable[torch.Tensor]) -> Array:
    return np.concatenate([np.empty(0), *(tensor.detach().cpu().double().numpy().ravel() for tensor in tensors)])


def load_flat(tensors: list[torch.Tensor], values: Array) -> None:
    with torch.no_grad():
        for tensor, own in zip(tensors, torch.tensor(values).split([each.numel() for each in tensors]), strict=True):
            tensor.copy_(own.view(tensor.shape))


def buffers_of(module: nn.Module) -> Buffers:
    """Copies, in which whole numbers keep every digit."""
    tensors = {name: tensor.detach().cpu() for name, tensor in module.named_buffers()}
    return {
        name: (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy().copy()  # numpy has no bfloat16
        for name, tensor in tensors.items()
    }


def load_buffers(module: nn.Module, buffers: Buffers, device: torch.device) -> None:
    """A layer may have resized a buffer, or made it, only when it was called."""
    present = dict(module.named_buffers())
    for name, values in buffers.items():
        if name in present and present[name].shape == values.shape:
            present[name].detach().copy_(torch.tensor(values))
        else:
            path, _, attribute = name.rpartition(".")
            tensor = torch.tensor(values, device=device, dtype=present[name].dtype if name in present else None)
            module.get_submodule(path).register_buffer(attribute, tensor)


def converted(module: nn.Module, device: torch.device, dtype: str) -> nn.Module:
    """In place. `module.to(dtype)` would drop the imaginary part of a complex buffer."""
    return (module.double() if dtype == "float64" else module.float()).to(device)


def copied(module: nn.Module, sharing: Iterable[torch.Tensor] = ()) -> nn.Module:
    """Unlike `deepcopy`, this keeps gradient hooks and takes a weight that is computed, as a pruned one is."""
    copies: dict[int, Any] = {id(tensor): tensor for tensor in sharing}
    for layer in module.modules():
        for value in vars(layer).values():
            if isinstance(value, torch.Tensor) and not value.is_leaf:
                copies[id(value)] = value.detach().clone()
    twin = copy.deepcopy(module, copies)
    for original, tensor in zip(trained(module), trained(twin), strict=True):
        for hook in (original._backward_hooks or {}).values():
            tensor.register_hook(_redirected(hook, copies))
        for hook in (original._post_accumulate_grad_hooks or {}).values():
            tensor.register_post_accumulate_grad_hook(_redirected(hook, copies))
    for layer in twin.modules():
        for hooks in layer._forward_pre_hooks, layer._forward_hooks, layer._backward_pre_hooks, layer._backward_hooks:
            for key, hook in list(hooks.items()):
                if isinstance(hook, FunctionType):  # deepcopy has seen to the others
                    hooks[key] = _redirected(hook, copies)
    return twin


def _redirected(hook: Any, copies: dict[int, Any]) -> Any:
    """The hook, such that what it knows of the module is the copy's: the `self` of `lambda g: g * self.mask`."""
    if not isinstance(hook, FunctionType):
        return copy.deepcopy(hook, copies)

    def counterpart(value: Any) -> Any:
        return copies.get(id(value), value)

    def cell_for(cell: CellType) -> CellType:
        with suppress(ValueError):  # an empty cell
            if id(cell.cell_contents) in copies:
                return CellType(counterpart(cell.cell_contents))
        return cell

    defaults, closure = tuple(map(counterpart, hook.__defaults__ or ())), tuple(map(cell_for, hook.__closure__ or ()))
    twin = FunctionType(hook.__code__, hook.__globals__, hook.__name__, defaults, closure)
    twin.__kwdefaults__ = hook.__kwdefaults__
    return twin


# A run that was saved without named buffers has batch norm's statistics after the trained parameters,
# and the other floating-point buffers after the frozen ones.


def split_parameters(module: nn.Module, parameters: Array) -> tuple[Array, Buffers]:
    parameters, statistics = _split(parameters, trained(module), _floats(module, are_statistics=True))
    # A method's corrections could take a variance below zero.
    return parameters, {name: each.clip(0) if name.endswith("var") else each for name, each in statistics.items()}


def split_frozen(module: nn.Module, frozen: Array) -> tuple[Array, Buffers]:
    return _split(frozen, untrained(module), _floats(module, are_statistics=False))


def frozen_with_buffers(module: nn.Module) -> Array:
    return flat([*untrained(module), *_floats(module, are_statistics=False).values()])


def _floats(module: nn.Module, are_statistics: bool) -> dict[str, torch.Tensor]:
    return {
        name: tensor
        for name, tensor in module.named_buffers()
        if tensor.is_floating_point() and name.endswith(("running_mean", "running_var")) == are_statistics
    }


def _split(vector: Array, parameters: list[torch.Tensor], buffers: dict[str, torch.Tensor]) -> tuple[Array, Buffers]:
    """A vector of any other length is left whole."""
    ends = np.cumsum([sum(each.numel() for each in parameters), *(each.numel() for each in buffers.values())])
    if vector.shape != (ends[-1],):
        return vector, {}
    head, *rest = np.split(vector, ends[:-1])
    return head, {name: values.reshape(buffers[name].shape) for name, values in zip(buffers, rest, strict=True)}
