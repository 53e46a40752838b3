"""A PyTorch module's loss, checked against its output and the target, since a mismatch would train the wrong thing."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from ...errors import InputError, unknown

_EACH, _ONE, _QUANTITY = "a score for each class", "one score for two classes", "a quantity (--task quantity)"
_KNOWN = {
    "cross_entropy": (nn.CrossEntropyLoss, _EACH),
    "nll_loss": (nn.NLLLoss, _EACH),
    "multi_margin_loss": (nn.MultiMarginLoss, _EACH),
    "binary_cross_entropy_with_logits": (nn.BCEWithLogitsLoss, _ONE),
    "binary_cross_entropy": (nn.BCELoss, _ONE),
    "mse_loss": (nn.MSELoss, _QUANTITY),
    "l1_loss": (nn.L1Loss, _QUANTITY),
    "smooth_l1_loss": (nn.SmoothL1Loss, _QUANTITY),
    "huber_loss": (nn.HuberLoss, _QUANTITY),
    "poisson_nll_loss": (nn.PoissonNLLLoss, _QUANTITY),
}


def checked_loss(loss: Any, module: nn.Module, outputs: torch.Tensor, classes: int) -> tuple[Any, bool]:
    """The loss, and whether the module gives probabilities rather than scores. `outputs` are for some random rows."""
    width = outputs.shape[1]
    if width not in ((1, 2) if classes == 2 else (classes or 1,)):
        raise InputError(f"the module gives {width:,} numbers for a row, but the target needs {classes or 1}")
    if width > 1:
        kind = _EACH
    elif classes:
        kind = _ONE
    else:
        kind = _QUANTITY
    name = _name(loss)
    if name and _KNOWN[name][1] != kind:
        raise InputError(f"the loss {name} is for {_KNOWN[name][1]}, but this module and target have {kind}")
    if getattr(loss, "reduction", "mean") != "mean":
        raise InputError(f"the loss must be a mean over the rows, but its reduction is {loss.reduction!r}")

    if kind == _EACH:
        are_probabilities = bool((outputs >= 0).all() and (outputs.sum(1) - 1).abs().max() < 1e-5)
        default = _log_loss if are_probabilities else F.cross_entropy
    elif kind == _ONE:
        are_probabilities = name == "binary_cross_entropy" or isinstance([*module.modules()][-1], nn.Sigmoid)
        default = F.binary_cross_entropy if are_probabilities else F.binary_cross_entropy_with_logits
    else:
        are_probabilities, default = False, _half_squared_error
    if isinstance(loss, str):
        loss = getattr(F, loss)
    return loss or default, are_probabilities


def task_of_loss(loss: Any) -> str:
    """`auto` for a loss of the user's own, or none."""
    if (name := _name(loss)) is None:
        return "auto"
    return "quantity" if _KNOWN[name][1] == _QUANTITY else "classes"


def _name(loss: Any) -> str | None:
    """None for a loss of the user's own."""
    for name, (kind, _) in _KNOWN.items():
        if loss in (name, getattr(F, name)) or type(loss) is kind:
            return name
    if isinstance(loss, str) or str(getattr(loss, "__module__", "")).startswith("torch.nn"):
        raise unknown("loss", loss, _KNOWN)
    return None


def _log_loss(probabilities: torch.Tensor, targets: torch.Tensor) -> Any:
    return F.nll_loss(probabilities.clamp_min(1e-30).log(), targets)


def _half_squared_error(output: torch.Tensor, targets: torch.Tensor) -> Any:
    return F.mse_loss(output, targets) / 2
