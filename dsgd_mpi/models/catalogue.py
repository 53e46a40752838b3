"""From the `model` option to an `Architecture`."""

from dataclasses import replace
from typing import Any, Literal, cast

from ..declaring import flag
from ..errors import ImpossibleError, InputError, unknown
from ..options import Options
from .architectures import Architecture, Layers, Point, Squashed
from .custom import Custom, import_model, is_pytorch
from .randomness import seeded

Task = Literal["auto", "classes", "quantity", "as given"]
"""What a model predicts. A user's own takes numbers as given, and text as class numbers."""

TASKS: dict[str, Task | None] = {
    "auto": "auto",
    "logistic": "classes",
    "softmax": "classes",
    "sigmoid": "classes",
    "least-squares": "quantity",
    "huber": "quantity",
    "geman-mcclure": "quantity",
    "mlp": "auto",
    "location": None,
}

_ONLY_FOR = {"hidden": ("mlp",), "loss_width": ("huber", "geman-mcclure"), "bounded": tuple(TASKS)}


def resolve(options: Options, fresh: bool = False) -> Any:
    """A built-in model's name, or the user's own object."""
    model = options.model
    if isinstance(model, str) and ":" not in model and model not in TASKS:
        raise unknown("model", model, [*TASKS, "module:object"])
    for option, models in _ONLY_FOR.items():
        if getattr(options, option) is not None and model not in models:
            which = "a built-in model" if option == "bounded" else f"--model {' or '.join(models)}"
            raise ImpossibleError(f"{flag(option)} needs {which}")
    if not (isinstance(model, str) and model in TASKS):
        with seeded(options.seed):  # its file or its constructor may draw
            model = import_model(model, fresh)
    for option in ("loss", "device"):
        if getattr(options, option) not in (None, "cpu") and not is_pytorch(model):
            raise ImpossibleError(f"{flag(option)} needs a PyTorch model")
    return model


def with_defaults(model: Any, options: Options) -> Options:
    """A PyTorch module gets its rows as it would in PyTorch, so that it can be used on its own afterwards."""
    standardize = not is_pytorch(model) if options.standardize is None else options.standardize
    return replace(
        options, standardize=standardize, dtype=options.dtype or ("float32" if is_pytorch(model) else "float64")
    )


def task_of(model: Any, options: Options) -> Task | None:
    """None for a model that has no target."""
    if isinstance(model, str):
        if options.task and TASKS[model] not in ("auto", options.task):
            raise InputError(f"--model {model} cannot learn --task {options.task}; leave one of them out")
        return cast(Task | None, options.task or TASKS[model])
    if is_pytorch(model):
        return cast(Task, options.task or _task_of_loss(options.loss))
    if not getattr(model, "needs_target", True):
        return None
    return "classes" if options.task == "classes" else "as given"


def _task_of_loss(loss: Any) -> Task:
    from .pytorch_losses import is_for_classes

    if (for_classes := is_for_classes(loss)) is None:
        return "auto"
    return "classes" if for_classes else "quantity"


def needs_classes(model: Any, options: Options, features: int) -> bool:
    """Whether a target that was taken for a quantity must be classes after all, which only a built module can tell."""
    if not is_pytorch(model) or task_of(model, options) != "auto":
        return False
    from . import pytorch

    return pytorch.needs_classes(model, options, features)


def build(
    model: Any, options: Options, features: int, classes: int, place_on_host: int = 0
) -> tuple[str, Architecture]:
    """The model's name, with `auto` settled, and its architecture. A quantity has 0 classes."""
    if is_pytorch(model):
        from .pytorch import Torch

        return "torch", Torch(model, options, features, classes, place_on_host)
    if not isinstance(model, str):
        return "custom", Custom.of(model, features, options.seed)
    natural = "least-squares" if not classes else "logistic" if classes == 2 else "softmax"
    name = natural if model == "auto" else model
    if name in ("logistic", "sigmoid") and classes != 2:
        raise InputError(f"--model {name} needs two classes, but the target has {classes}; use --model softmax")
    architecture: Architecture = Point(features)
    if name != "location":
        loss, hidden = (natural, options.hidden or (100,)) if name == "mlp" else (name, ())
        outputs = classes if loss == "softmax" else 1
        architecture = Layers((features, *hidden, outputs), options.intercept, loss, options.loss_width or 1.0)
    return name, Squashed(architecture, options.bounded) if options.bounded else architecture
