"""`plan`: all that can be said about a run before it starts."""

import math
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ...arrays import is_sparse
from ...comm.communicator import Communicator
from ...data.readers.source import Given
from ...methods.registry import features
from ...options import Options
from ...runs.life_cycle import agreed
from ...runs.progress import Progress
from ...theory import generalisation, paper
from ...threads import one_thread
from ..engine import Engine
from ..problem import set_up
from . import estimates
from .bounds import Bound, Bounds
from .facts import Facts, Status


@dataclass(frozen=True)
class Plan:
    """What `plan` returns: the constants, and a `Bound` for each choice of step size. See docs/guarantees.md."""

    model: str
    algorithm: str
    workers: int
    topology: str
    rho: float
    check: str
    epsilon: float
    start_gradient_sq: float
    d1: float
    d1_exact: bool
    threshold: float
    certified_threshold: float
    floor: float
    typical_floor: float
    constants: dict[str, float]
    constant_status: dict[str, Status]
    radius: float | None
    drift: dict[str, float] | None
    bounds: dict[str, Bound]
    generalisation: dict[str, Any]

    def summary(self) -> dict[str, Any]:
        """The fields that `--json` prints."""
        return asdict(self)


def make_plan(given: Given, arguments: dict[str, Any], comm: Communicator) -> Plan:
    with comm.running(), ExitStack() as stack, np.errstate(all="ignore"):
        options = replace(agreed(Options, arguments, comm), out=None)
        if comm.size == 1:  # planning needs no job, only the number of workers
            default = options.ranks if options.workers is None and options.ranks != 1 else None
            options = replace(options, workers=options.workers or default, ranks=None)
        if options.algorithm == "auto":  # a plan is about a constant step
            options = replace(options, algorithm="dsgd")
        if options.partition == "auto":
            options = replace(options, partition="shared")
        progress = Progress(comm.is_root and not options.quiet)
        problem = set_up(given, options, comm)
        for line in problem.data.notes:
            progress.note(line)
        stack.enter_context(one_thread())
        pace = Engine(problem, comm, progress).pace()
        facts = Facts.gathered(problem, comm, progress)
        return comm.on_root(lambda: _plan(facts, pace))


def _plan(facts: Facts | None, pace: tuple[float, float]) -> Plan:
    assert facts
    problem, topology = facts.problem, facts.problem.topology
    checked = Bounds(facts, problem.checks_training)
    bounds = {"paper": checked.paper(), "certified": checked.certified()}
    if isinstance(problem.options.step_size, float):
        bounds["given"] = checked.certified(problem.options.step_size)
    if not checked.on_training:
        other = Bounds(facts, on_training=True)
        bounds["check_training"] = other.paper() if facts.declared.is_biased else other.certified()

    constants: dict[str, float] = {}
    statuses: dict[str, Status] = {}
    for status in reversed(facts.statuses):
        known = {name: value for name, value in vars(facts.constants(status)).items() if math.isfinite(value)}
        constants, statuses = constants | known, statuses | dict.fromkeys(known, status)
    drift = paper.drift(L=constants["L"], v=constants["sigma2"] / problem.batch_size, rho=topology.rho)
    is_plain_dsgd = str(problem.method) == "dsgd" and features(problem.options, topology).keys() == {"workers"}
    return Plan(
        problem.model_name,
        str(problem.method),
        topology.workers,
        topology.name,
        topology.rho,
        "training" if checked.on_training else "validation",
        checked.epsilon,
        checked.start_gradient_sq,
        *facts.d1,
        checked.threshold(certified=False),
        checked.threshold(certified=True),
        *_floors(facts),
        constants,
        statuses,
        facts.radius if "conditional" in facts.statuses else None,
        drift._asdict() if is_plain_dsgd and problem.data.is_shared else None,
        {name: bound.timed(problem, *pace) for name, bound in bounds.items()},
        _generalisation(facts, checked),
    )


def _floors(facts: Facts) -> tuple[float, float]:
    """The squared validation gradient at a good fit: on this split, and as its variance predicts for any."""
    problem, x = facts.problem, facts.path[-1]
    training, validation = problem.data.training, problem.data.validation
    if validation is training:
        return 0.0, 0.0
    fit = facts.evaluator.check(0, x[None], with_training=True)
    gradients = estimates.row_gradients(problem.validation_model, x, estimates.some_rows(validation.total, len(x)))
    on_this_split = float(np.sum((fit.validation.gradient - fit.on("training").gradient) ** 2))
    return on_this_split, estimates.variance(gradients) * (1 / training.total + 1 / validation.total)


def _generalisation(facts: Facts, checked: Bounds) -> dict[str, Any]:
    if "proved" not in facts.statuses or math.isinf(G := facts.constants("proved").G):
        reason = "it needs a G for every x, which only the location model and --bounded linear models have"
        return {"population_gradient_sq": None, "status": "none", "reason": reason}
    points = facts.points(facts.sets.training if checked.on_training else facts.sets.validation)
    sides = points.max(axis=0) - points.min(axis=0)
    sides = sides.toarray() if is_sparse(sides) else sides
    w = generalisation.box_distance(
        diagonal=float(np.linalg.norm(sides)), q=int(np.count_nonzero(sides)) or 1, N=points.shape[0]
    )
    return {
        "population_gradient_sq": generalisation.population_gradient_sq(eps=checked.epsilon, G=G, w=w),
        "status": "estimated",
        "reason": "a mean over data sets, which takes the box around these rows for the whole population's",
    }
