"""A PyTorch module as a `Model`: its parameters are views of whichever flat vector it is given."""

import copy
from functools import cached_property
from itertools import compress
from typing import Any

import torch
from torch import nn

from ...arrays import Array, Matrix, dense
from ...errors import InputError
from ..protocol import Buffers
from ..randomness import Seeded
from . import state
from .architecture import Torch, isolated

_MOST_VECTORS = 4096


class Replica:
    """A copy of the module, with what every gradient needs of it at hand."""

    def __init__(self, module: nn.Module) -> None:
        self.module, self.trained = module, state.trained(module)

    def take_gradients(self) -> list[torch.Tensor]:
        gradients = [torch.zeros_like(tensor) if tensor.grad is None else tensor.grad for tensor in self.trained]
        for tensor in self.trained:
            tensor.grad = None
        return gradients


class TorchModel(Seeded):
    """Its gradients stay tensors until they are added up, so the factors only say whose they are."""

    chunk = 256

    def __init__(self, architecture: Torch, features: Matrix, center: Array, targets: Array) -> None:
        super().__init__(architecture.seed)
        self._architecture = architecture
        self._features, self._center, self._targets = features, center, targets
        self._dtype, self._device = getattr(torch, features.dtype.name), architecture.device
        self._is_on_accelerator = self._device != torch.device("cpu")
        self._module = state.converted(state.copied(architecture.module), self._device, features.dtype.name).eval()
        self._loss = architecture.loss
        if isinstance(self._loss, nn.Module):
            self._loss = state.converted(copy.deepcopy(self._loss), self._device, features.dtype.name).eval()
        self._workers: list[Replica] = []
        self._shapes = [tensor.shape for tensor in state.trained(self._module)]
        self._views: dict[int, list[torch.Tensor]] = {}
        self._gradients: dict[int, list[torch.Tensor]] = {}

    def factor_count(self, batch_size: int) -> int:
        return 1

    def workers_buffers(self) -> list[Buffers]:
        self._require_frozen()
        return [state.buffers_of(worker.module) for worker in self._workers]

    def start_workers(self, buffers: list[Buffers]) -> None:
        """Give each a module of its own, in training mode and with these buffers."""
        self._workers = []
        for own in buffers:
            module = self._copy().train()
            for layer in compress(module.modules(), self._architecture.kept_evaluating):
                layer.eval()
            state.load_buffers(module, own, self._device)
            self._workers.append(Replica(module))

    def differentiate(self, x: Array, batch: Array, factors: Array, with_loss: bool) -> float:
        rows = dense(self._features[batch], self._center)
        worker, seed = self.next_turn(rows)
        if worker is None:
            replica = self._replica_for_checks
            # Some buffers change in evaluation mode too.
            state.load_buffers(replica.module, self._architecture.buffers, self._device)
        else:
            replica = self._workers[worker]
        views = self._as_tensors(x)
        if self._is_on_accelerator:
            views = [view.to(self._device, copy=True) for view in views]
        for tensor, view in zip(replica.trained, views, strict=True):
            tensor.data = view

        with self.drawing_from(seed), isolated(seed, self._device), torch.enable_grad():
            output = replica.module(torch.from_numpy(rows).view(len(batch), *self._architecture.shape).to(self._device))
            loss = self._mean_loss(output, torch.from_numpy(self._targets[batch]))
            _backward(loss)
        self._gradients[factors.ctypes.data] = replica.take_gradients()
        return len(batch) * float(loss.detach()) if with_loss else 0.0

    def accumulate(self, batch: Array, factors: Array, scale: float, out: Array) -> None:
        for view, gradient in zip(self._as_tensors(out), self._gradients.pop(factors.ctypes.data), strict=True):
            view.add_(gradient.cpu(), alpha=scale * len(batch))

    @cached_property
    def _replica_for_checks(self) -> Replica:
        return Replica(self._copy())

    def _copy(self) -> nn.Module:
        return state.copied(self._module, sharing=state.untrained(self._module))

    def _require_frozen(self) -> None:
        """The workers share the parameters that are not trained."""
        originals = self._architecture.module.parameters()
        for (name, tensor), original in zip(self._module.named_parameters(), originals, strict=True):
            if not tensor.requires_grad and not torch.equal(tensor, original.to(tensor)):
                raise InputError(
                    f"the module changes {name}, a parameter without a gradient; make it a buffer with register_buffer"
                )

    def _as_tensors(self, flat: Array) -> list[torch.Tensor]:
        """Steps come back to the same few vectors, and so their views are kept; a view keeps its address in use."""
        address = flat.ctypes.data
        views = self._views.get(address)
        if not views:
            pieces = torch.from_numpy(flat[: self._architecture.size]).split([shape.numel() for shape in self._shapes])
            views = [piece.view(shape) for piece, shape in zip(pieces, self._shapes, strict=True)]
            if self.is_stepping and len(self._views) < _MOST_VECTORS:
                self._views[address] = views
        return views

    def _mean_loss(self, output: torch.Tensor, targets: torch.Tensor) -> Any:
        if output.numel() > len(targets):
            return self._loss(output.reshape(len(targets), -1), targets.to(self._device, torch.long))
        return self._loss(output, targets.to(self._device, self._dtype).view_as(output))


def _backward(loss: torch.Tensor) -> None:
    """Outside any autocast, as PyTorch asks."""
    if torch.is_autocast_enabled(loss.device.type):
        with torch.autocast(loss.device.type, enabled=False):
            loss.backward()
    else:
        loss.backward()
