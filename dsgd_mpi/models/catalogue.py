"""From the `model` option to an `Architecture`."""

from dataclasses import replace
from typing import Any, Literal, cast

from ..declaring import flag
from ..errors import ImpossibleError, InputError, unknown
from ..options import Options
from .architectures import Architecture, Layers, Point, Squashed
from .custom import Custom, import_model, is_pytorch
from .losses import LOSSES, LeastSquares, Logistic, Loss, Softmax
from .randomness import seeded

TargetKind = Literal["auto", "classes", "quantity", "as given"]
"""What a model predicts. A user's own takes numbers as given, and text as class numbers."""


def builtin_tasks() -> dict[str, TargetKind | None]:
    """Each built-in model's name, and what it predicts."""
    tasks: dict[str, TargetKind | None] = {name: loss.task for name, loss in LOSSES.items()}
    return {"auto": "auto", **tasks, "mlp": "auto", "location": None}


def is_builtin(model: Any) -> bool:
    return isinstance(model, str) and model in builtin_tasks()


def is_robust(options: Options) -> bool:
    """Whether the loss has a width, which outliers in the target must not set."""
    return isinstance(options.model, str) and options.model in LOSSES and LOSSES[options.model].takes_width


def resolve(options: Options, fresh: bool = False) -> Any:
    """A built-in model's name, or the user's own object."""
    model = options.model
    if isinstance(model, str) and ":" not in model and not is_builtin(model):
        raise unknown("model", model, [*builtin_tasks(), "module:object"])
    with_width = [name for name, loss in LOSSES.items() if loss.takes_width]
    for option, models in {"hidden": ["mlp"], "loss_width": with_width}.items():
        if getattr(options, option) is not None and model not in models:
            raise ImpossibleError(f"{flag(option)} needs --model {' or '.join(models)}")
    if not is_builtin(model):
        if options.bounded:
            raise ImpossibleError("--bounded needs a built-in model")
        with seeded(options.seed):  # its file or its constructor may draw
            model = import_model(model, fresh)
    for option in ("loss", "device"):
        if getattr(options, option) not in (None, "cpu") and not is_pytorch(model):
            raise ImpossibleError(f"{flag(option)} needs a PyTorch model")
    return model


def with_defaults(model: Any, options: Options) -> Options:
    """A PyTorch module gets its rows as it would in PyTorch, so that it can be used on its own afterwards."""
    standardize = not is_pytorch(model) if options.standardize is None else options.standardize
    default_dtype = "float32" if is_pytorch(model) else "float64"
    return replace(options, standardize=standardize, dtype=options.dtype or default_dtype)


def task_of(model: Any, options: Options) -> TargetKind | None:
    """None for a model that has no target."""
    if isinstance(model, str):
        if options.task and builtin_tasks()[model] not in ("auto", options.task):
            raise InputError(f"--model {model} cannot learn --task {options.task}; leave one of them out")
        return cast(TargetKind | None, options.task or builtin_tasks()[model])
    if is_pytorch(model):
        from .pytorch.losses import task_of_loss

        return cast(TargetKind, options.task or task_of_loss(options.loss))
    if not getattr(model, "needs_target", True):
        return None
    return "classes" if options.task == "classes" else "as given"


def needs_classes(model: Any, options: Options, features: int) -> bool:
    """Whether a target that was taken for a quantity must be classes after all, which only a built module can tell."""
    if not is_pytorch(model) or task_of(model, options) != "auto":
        return False
    from .pytorch import architecture

    return architecture.needs_classes(model, options, features)


def build(
    model: Any, options: Options, features: int, classes: int, place_on_host: int = 0
) -> tuple[str, Architecture]:
    """The model's name, with `auto` settled, and its architecture. A quantity has 0 classes."""
    if is_pytorch(model):
        from .pytorch.architecture import Torch

        return "torch", Torch(model, options, features, classes, place_on_host)
    if not isinstance(model, str):
        return "custom", Custom(model, features, options.seed)
    if model == "location":
        architecture: Architecture = Point(features)
    else:
        architecture = _layers(model, options, features, classes)
    name = _default_loss(classes).name if model == "auto" else model
    return name, Squashed(architecture, options.bounded) if options.bounded else architecture


def _layers(model: str, options: Options, features: int, classes: int) -> Layers:
    loss = LOSSES.get(model) or _default_loss(classes)
    if loss.task == "classes" and loss is not Softmax and classes != 2:
        raise InputError(f"--model {model} needs two classes, but the target has {classes}; use --model softmax")
    hidden = (options.hidden or (100,)) if model == "mlp" else ()
    outputs = classes if loss is Softmax else 1
    return Layers((features, *hidden, outputs), options.intercept, loss(options.loss_width or 1.0))


def _default_loss(classes: int) -> type[Loss]:
    if not classes:
        return LeastSquares
    return Logistic if classes == 2 else Softmax
