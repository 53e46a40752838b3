"""What `train` takes from the theory: a step size that has a bound, and the D of inequality (10)."""

from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from ...comm.communicator import Communicator
from ...errors import ImpossibleError, duration
from ...runs.progress import Progress
from ...theory import paper
from ...threads import one_thread
from ..problem import Problem
from ..trainer import Outcome

if TYPE_CHECKING:
    from .facts import Facts

_SMALL_DATA, _QUICK_EFFORT = 10**7, 3 * 10**6


def guaranteed(problem: Problem, comm: Communicator, progress: Progress, earlier: dict[str, Any] | None) -> Problem:
    """The problem with a named step size settled. `earlier` is the bound that a resumed run began with."""
    options, bound = problem.options, earlier
    if isinstance(options.step_size, str):
        facts = _facts(problem, comm, progress)
        with one_thread():
            bound = comm.on_root(lambda: _chosen(facts, str(options.step_size)))
        settings = {name: bound[name] for name in ("step_size", "epsilon", "epoch_length", "batch_size")}
        if options.max_steps is None and options.max_seconds is None:
            # By Markov's inequality, 99 runs in 100 stop within this.
            steps = 100 * bound["expected_tau"] * (bound["epoch_length"] if problem.method.is_anchored else 1)
            settings["max_steps"] = int(min(max(steps, problem.max_steps or 0), 2**62))
        problem = problem.changed(**settings)
    elif bound and bound["epsilon"] != options.epsilon:
        lapsed = {"status": "none", "reason": "the step size was chosen for another epsilon"}
        bound = bound | lapsed | dict.fromkeys(["expected_tau", "expected_ifo"])
    gap = bound["gap"] if bound else _gap(problem, comm, progress)
    return replace(problem, bound=bound, gap=gap)


def describe(problem: Problem, pace: tuple[float, float]) -> list[str]:
    from .bounds import Bound

    bound = Bound(**problem.bound or {}).timed(problem, *pace)
    if bound.expected_tau is None or bound.expected_seconds is None:
        return [f"no bound: {bound.reason}"]
    return [
        f"bound, {bound.status}: the squared {problem.check} gradient reaches {bound.epsilon:.3g} at a mean tau of at "
        f"most {bound.expected_tau:.3g}, by {bound.reason}",
        f"that is at most about {duration(bound.expected_seconds)} here; real runs are often a thousand times shorter",
    ]


def verdict(problem: Problem, outcome: Outcome) -> tuple[str, float | None]:
    """What to add to the run's message, and inequality (10) if it applies to the returned point."""
    gap, lapse = problem.gap, ""
    radius = problem.bound["radius"] if problem.bound else None
    if radius and (outcome.largest_norm or 0) > radius:
        lapse = f"; the run left the ball |x| <= {radius:.3g}, and there its bound ended"
        if gap:  # a gap of 0, for a check on the training rows, holds outside the ball too
            gap = None
    if gap is None or outcome.ending.reason != "epsilon":
        return lapse, None
    return lapse, paper.training_gradient_sq(eps=problem.options.epsilon or 0.0, D=gap)


def _facts(problem: Problem, comm: Communicator, progress: Progress, **effort: int) -> "Facts | None":
    from .facts import Facts

    return Facts.gathered(problem, comm, progress, **effort)


def _chosen(facts: "Facts | None", name: str) -> dict[str, Any]:
    from .bounds import NEEDS_EPSILON, Bounds

    assert facts
    bounds = Bounds(facts, facts.problem.checks_training)
    bound = bounds.paper() if name == "paper" else bounds.certified()
    if bound.status == "estimated":
        raise ImpossibleError(
            f"no bound is proved for this model, so there is no --step-size {name}. Estimated constants "
            f"suggest --step-size {bound.step_size:.3g} --epsilon {bound.epsilon:g}; see dsgd plan"
        )
    if bound.status == "none":
        is_due_to_holdout = (
            bound.reason.startswith(NEEDS_EPSILON) and not bounds.on_training and facts.statuses != ["estimated"]
        )
        remedy = ". With --check training there is no such threshold" if is_due_to_holdout else ""
        raise ImpossibleError(f"--step-size {name} has no bound here: {bound.reason}{remedy}")
    return asdict(bound)


def _gap(problem: Problem, comm: Communicator, progress: Progress) -> float | None:
    """Only where the model has a G for every x, and d1 is quick to find."""
    if problem.checks_training:
        return 0.0
    is_small = problem.data.training.total * problem.data.encoding.columns.width <= _SMALL_DATA
    if not (problem.options.epsilon and problem.architecture.has_global_G and is_small):
        return None
    facts = _facts(problem, comm, progress, effort=_QUICK_EFFORT)
    return comm.on_root(lambda: facts.least_gap("proved") if facts else None)
