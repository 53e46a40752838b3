"""A PyTorch module as an `Architecture`."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn

from ...arrays import Array, Matrix, dense
from ...errors import ImpossibleError, InputError
from ...options import Options
from ..architectures import Architecture
from ..protocol import Buffers, Model
from ..randomness import GLOBAL_GENERATORS, seeded
from . import state
from .losses import checked_loss, task_of_loss


class Torch(Architecture):
    """The flat vector holds the trainable parameters. Buffers are each worker's own, as a replica's are in PyTorch.

    The caller's own module is never changed.
    """

    is_thread_safe = False
    is_neural_network = True
    has_buffers = True

    def __init__(self, model: Any, options: Options, features: int, classes: int, place_on_host: int = 0) -> None:
        self.user_model = model
        self.shape = options.input_shape or (features,)
        self.device = device_for(options.device, place_on_host)
        self.seed = options.seed
        self.module, own_loss, outputs = _build_and_try(model, options, features, classes)
        # In evaluation mode within a module that trains, as a frozen batch norm is.
        self.kept_evaluating = [self.module.training and not layer.training for layer in self.module.modules()]
        self.loss, self._gives_probabilities = checked_loss(options.loss or own_loss, self.module, outputs, classes)
        self.least_batch = 2 if any(isinstance(layer, nn.BatchNorm1d) for layer in self.module.modules()) else 1
        if (options.batch_size or 2) < self.least_batch:
            raise ImpossibleError("--batch-size 1 does not work with batch norm")
        self.size = self.penalised = sum(tensor.numel() for tensor in state.trained(self.module))
        if not self.size:
            raise InputError("the module has no parameter to train")
        kinds = " ".join(type(layer).__name__ for layer in self.module.modules())
        if "BatchNorm" in kinds or "Dropout" in kinds:
            self.obstacle_to_anchoring = "batch norm or dropout"
        self.initial_buffers = state.buffers_of(self.module)
        self.buffers = {}

    def first_step_size(self, mean_squared_length: float, l2: float) -> float:
        return 0.02  # the rows say nothing about the curvature of an arbitrary module

    @property
    def frozen(self) -> Array:
        return state.flat(state.untrained(self.module))

    def load_frozen(self, frozen: Array) -> None:
        frozen, buffers = state.split_frozen(self.module, frozen)
        if len(frozen) != len(self.frozen):
            raise InputError(f"this module has {len(self.frozen):,} frozen numbers, but the run has {len(frozen):,}")
        if len(frozen):
            state.load_flat(state.untrained(self.module), frozen)
        self.initial_buffers |= buffers

    def start_from(self, parameters: Array, buffers: Buffers) -> Array:
        if buffers and (lacking := self.initial_buffers.keys() - buffers.keys()):
            raise InputError(f"this module has the buffer {min(lacking)}, but the run's module had not")
        layers = dict(self.module.named_modules(remove_duplicate=False))
        if strange := [name for name in buffers if name.rpartition(".")[0] not in layers]:
            raise InputError(f"the run has the buffer {strange[0]}, but this module has no such layer")
        parameters, statistics = state.split_parameters(self.module, parameters)
        self.buffers = self.initial_buffers = self.initial_buffers | statistics | buffers
        return parameters

    def initial(self, random: np.random.Generator) -> Array:
        return state.flat(state.trained(self.module))

    def module_at(self, x: Array) -> nn.Module:
        module = state.converted(state.copied(self.module), self.device, x.dtype.name).eval()
        state.load_flat(state.trained(module), x)
        state.load_buffers(module, self.buffers, self.device)
        return module

    def bind(self, features: Matrix, center: Array, targets: Array, weights: Array) -> Model:
        from .steps import TorchModel

        if len(weights):
            raise InputError("class and sample weights need a built-in model; weigh the classes in your own loss")
        return TorchModel(self, features, center, targets)

    def scores(self, x: Array, features: Matrix, center: Array) -> Array:
        module, rows = self.module_at(x), np.array(dense(features, center), x.dtype).reshape(-1, *self.shape)
        with seeded(self.seed), isolated(self.seed, self.device), torch.no_grad():
            outputs = [module(chunk.to(self.device)) for chunk in torch.from_numpy(rows).split(512)]
        scores = torch.cat([output.reshape(-1) for output in outputs]).view(len(rows), -1).cpu().double()
        if self._gives_probabilities:
            scores = scores.clamp_min(1e-300).log() if scores.shape[1] > 1 else scores.logit(1e-15)
        return np.asarray(scores.numpy())


def needs_classes(model: Any, options: Options, features: int) -> bool:
    """Whether the module or its loss rules out a quantity as the target."""
    _, own_loss, outputs = _build_and_try(model, options, features, classes=0)
    task = task_of_loss(options.loss or own_loss)
    return outputs.shape[1] > 1 if task == "auto" else task == "classes"


@contextmanager
def isolated(seed: int, device: torch.device) -> Iterator[None]:
    """Span a use of a module, which draws from this seed and leaves nothing behind in PyTorch's global state."""
    generators = [torch.default_generator]
    if device.type == "cuda":
        generators.append(torch.cuda.default_generators[device.index])
    with GLOBAL_GENERATORS:
        callers = [generator.get_state() for generator in generators]
        for generator in generators:
            generator.manual_seed(seed % 2**63)
        try:
            yield
        finally:
            for generator, theirs in zip(generators, callers, strict=True):
                generator.set_state(theirs)
            torch.clear_autocast_cache()  # an autocast around the whole run would go on using these weights


def _build_and_try(model: Any, options: Options, features: int, classes: int) -> tuple[nn.Module, Any, torch.Tensor]:
    """A module of our own, the loss that came with it, and its outputs for some random rows."""
    shape, cpu = options.input_shape or (features,), torch.device("cpu")
    if np.prod(shape) != features:
        raise InputError(f"--input-shape holds {np.prod(shape):,} numbers, but a row has {features:,}")
    try:
        with seeded(options.seed), isolated(options.seed, cpu), torch.autocast("cpu", enabled=False):
            module, loss = _built(model, features, classes or 1)
            return module, loss, _trial(module, shape)
    except InputError:
        raise
    except (RuntimeError, TypeError, ValueError, AttributeError, IndexError) as error:
        raise InputError(
            f"the module fails on rows of shape {shape}: {error!r}. It gets one floating-point tensor (see "
            "--input-shape; call .long() for an embedding), must return one, and must be built and copyable"
        ) from error


def _built(model: Any, features: int, outputs: int) -> tuple[nn.Module, Any]:
    if not isinstance(model, nn.Module):
        parameters = inspect.signature(model).parameters.values()
        wanted = sum(each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD for each in parameters)
        model = model(*(features, outputs)[:wanted])
    module, loss = model if isinstance(model, tuple) else (model, None)
    if not isinstance(module, nn.Module):
        raise InputError(f"the model's function must return an nn.Module, or one and a loss, not {type(module)}")
    if any(map(nn.parameter.is_lazy, module.parameters())):
        raise ValueError("it has lazy layers that have not been called yet")
    return state.copied(module).cpu(), loss


def _trial(module: nn.Module, shape: tuple[int, ...]) -> torch.Tensor:
    with torch.no_grad():
        rows = torch.rand((4, *shape), generator=torch.Generator().manual_seed(0), dtype=torch.float32)
        return state.copied(module).float().eval()(rows).reshape(4, -1)


def device_for(name: str | None, place_on_host: int) -> torch.device:
    """A host's ranks take its GPUs in turn, unless the name has a number. The first keeps the current one."""
    try:
        device = torch.device(name or "cpu")
        if device.type == "cuda" and device.index is None:
            current = torch.cuda.current_device()  # raises if there is none
            device = torch.device("cuda", place_on_host % torch.cuda.device_count() if place_on_host else current)
            torch.cuda.set_device(device)  # for a module that calls .cuda() itself
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"PyTorch cannot use --device {name}: {str(error).splitlines()[0]}") from error
    return device
