"""dsgd plan"""

import math
import shlex
import textwrap
from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

from ..comm.launcher import is_first_process
from ..declaring import flag
from ..errors import counted, duration, printable
from .options import Data, Json, with_options
from .output import as_json, show

if TYPE_CHECKING:
    from ..training.planning.bounds import Bound
    from ..training.planning.plan import Plan


@with_options()
def plan(data: Data, json: Json = False, **options: Any) -> None:
    """Show step sizes and bounds on the run's length, before training.

    Takes the options of train. Without --epsilon, it plans for 1% of the squared gradient at the start.
    """
    from .. import api

    result = api.plan(data, **options)
    if is_first_process():
        lines = chain(_facts(result), _bounds(result), _advice(result, data, options))
        show(as_json(result.summary()) if json else "\n".join(lines))


def _facts(plan: "Plan") -> Iterator[str]:
    graph = f" on {printable(plan.topology)}, rho {plan.rho:.6g}" if plan.workers > 1 else ""
    yield f"{plan.model}, {plan.algorithm}, {counted(plan.workers, 'worker')}{graph}"
    yield _entry("goal", f"a squared {plan.check} gradient of {plan.epsilon:.3g}, from {plan.start_gradient_sq:.3g}")
    yield _entry("d1", f"{plan.d1:.4g}, {'exact' if plan.d1_exact else 'an upper bound'}")
    if plan.check == "validation":
        paper, certified = (
            f"{t:.3g}" if math.isfinite(t) else "infinite" for t in (plan.threshold, plan.certified_threshold)
        )
        limits = f"epsilon must exceed {paper} for the paper's SGD and DSGD, and {certified} for a certified step"
        is_estimate = "estimated" in plan.constant_status.values()
        yield _entry("threshold", f"by estimates, {limits}" if is_estimate else limits)
    if plan.floor:
        floors = f"about {plan.floor:.2g} at a good fit ({plan.typical_floor:.2g} on a typical split)"
        yield _entry("floor", f"the squared validation gradient will be {floors}")
    for status in dict.fromkeys(reversed(plan.constant_status.values())):
        values = ", ".join(
            f"{name}={plan.constants[name]:.3g}" for name, each in plan.constant_status.items() if each == status
        )
        if status == "conditional":
            values += f", for |x| <= {plan.radius or 0:.3g}"
        yield _entry(status, values)
    general = plan.generalisation
    value = general["population_gradient_sq"]
    amount = "no bound" if value is None else f"a squared gradient of perhaps {value:.3g}, {general['status']}"
    yield _entry("population", f"{amount}: {general['reason']}")


def _bounds(plan: "Plan") -> Iterator[str]:
    for name, bound in plan.bounds.items():
        if name != "check_training":
            yield ""
            yield from _bound(f"--step-size {bound.step_size or 'as given' if name == 'given' else name}", bound)


def _bound(title: str, bound: "Bound") -> Iterator[str]:
    yield f"{title}: {'no bound' if bound.status == 'none' else bound.status}"
    yield _entry("because" if bound.status == "none" else "by", bound.reason)
    if bound.expected_seconds is not None:
        most = "perhaps" if bound.status == "estimated" else "at most"
        settings = f"batch {bound.batch_size}, a check every {counted(bound.epoch_length or 0, 'step')}"
        yield _entry("step size", f"{bound.step_size:.3g}; {settings}")
        work = f"{bound.expected_ifo:.3g} gradients, about {duration(bound.expected_seconds)} here"
        yield _entry("mean tau", f"{most} {bound.expected_tau:.3g}: {work}")


def _advice(plan: "Plan", data: str, options: dict[str, Any]) -> Iterator[str]:
    is_vacuous = plan.epsilon >= plan.start_gradient_sq
    usable = {name: bound for name, bound in plan.bounds.items() if bound.status != "none"}
    if is_vacuous:
        yield "\nThe start already meets this epsilon, so the run would stop before its first step."
    elif plan.threshold >= plan.start_gradient_sq and plan.check == "validation":
        yield "\n" + textwrap.fill(
            "The paper's threshold is above the starting gradient, as on most real tables: by the Wasserstein "
            "distance, the validation rows could differ so much that their gradient is never small.",
            100,
        )
    if usable.keys() == {"check_training"}:
        if plan.epsilon <= plan.certified_threshold < plan.start_gradient_sq / 2:
            yield f"\nThe certified bound applies to this check too, with --epsilon {2 * plan.certified_threshold:.2g}."
        bound = usable["check_training"]
        yield ""
        yield from _bound(f"With --check training --epsilon {bound.epsilon:g}", bound)
    if usable:
        yield "\nBounds are ceilings on the mean, and often a thousand times the real one."
    for name in ("certified", "paper", "check_training"):
        if name in usable and usable[name].status != "estimated" and not is_vacuous:
            step = "paper" if name == "paper" or usable[name].reason.startswith("Proposition") else "certified"
            changes = {"step_size": step, "epsilon": usable[name].epsilon, "quiet": None}
            changes |= {"max_steps": None, "max_seconds": None}
            if plan.workers > 1:
                changes["workers"] = plan.workers
            if name == "check_training":
                changes["check"] = "training"
            yield f"This run carries the guarantee:\n  {printable(_command(data, options | changes))}"
            return


def _command(data: str, options: dict[str, Any]) -> str:
    words = ["dsgd", "train", data]
    for name, value in options.items():
        if isinstance(value, bool):
            words.append(flag(name if value else f"no_{name}"))
        elif value is not None:
            for each in value if isinstance(value, list) else [value]:
                words += [flag(name), str(each)]
    return shlex.join(words)


def _entry(name: str, text: str) -> str:
    return textwrap.fill(text, 110, initial_indent=f"  {name:<13}", subsequent_indent=" " * 15)
