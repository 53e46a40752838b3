"""One run on the ranks that are already there, from the caller's arguments to the result."""

import os
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, cast

import numpy as np

from .. import signals
from ..arrays import Array
from ..data.load import Given
from ..data.read import is_name
from ..errors import counted
from ..models.catalogue import TASKS
from ..network.base import Network
from ..network.launcher import launched_as
from ..options import Options
from ..store import Recorder, RunFolder
from ..threads import Threads, one_thread, usual_threads
from . import metrics
from .checkpoint import CLASSES, Checkpoint, Keeper
from .flattened import with_buffers_apart
from .loop import Loop, Outcome
from .planning.guarantee import describe, guaranteed, verdict
from .predictor import Predictor
from .problem import Problem, Supplier, set_up
from .progress import Progress
from .recipe import Recipe
from .request import Request, agreed, resume_advice
from .result import Result
from .workers import Workers


def run_here(request: Request, network: Network, supplier: Supplier | None = None) -> Result:
    with network.running(), ExitStack() as stack:
        given, options = request.given, agreed(Options, request.arguments, network)
        recorder = RunFolder(options.out) if options.out and network.coordinates else Recorder()
        stack.callback(recorder.close)
        resumed: Checkpoint | None = network.on_each(lambda: recorder.open(CLASSES, request.resumes))
        if request.resumes:
            given, options = _as_before(request, resumed, network)
        progress = Progress(network.coordinates and not options.quiet)
        stack.callback(progress.clear)

        problem = set_up(given, options, network, supplier)
        resumed = resumed and with_buffers_apart(resumed, problem)
        stack.enter_context(one_thread())
        stack.enter_context(np.errstate(all="ignore"))  # the rules report divergence, once
        problem = guaranteed(problem, network, progress, network.announce(resumed.recipe.bound if resumed else None))
        recipe = network.on_each(lambda: _recipe(problem, given, options, resumed, request.stated))
        for line in [*problem.data.notes, *_settings(problem, network.size)]:
            progress.note(line)
        step, checks = (resumed.position.step, resumed.position.checks) if resumed else (0, 0)
        if resumed:
            progress.note(f"going on from step {step:,}")
        advice = network.announce(resume_advice(options, is_name(given.data)))
        network.on_each(lambda: recorder.begin(step, checks, advice))

        def observe(row: dict[str, Any], average: Array) -> object:
            recorder.append(row)
            progress.checked(row)
            return request.callback and request.callback(dict(row), average.copy())

        workers = Workers(problem, network, progress, stack.enter_context(Threads(_threads(problem, network))))
        for line in describe(problem, workers.pace()) if problem.bound and not options.quiet else []:
            progress.note(line)
        loop = Loop(workers, progress, observe, Keeper(problem, network, recorder, recipe, resumed))
        stack.enter_context(network.watched(options.stall_seconds, advice))
        arrived = stack.enter_context(signals.held_back(network.size, bool(options.out)))
        outcome = loop.run(arrived)
        workers.buffers.evaluate_with(outcome.ending.returned.buffers)

        result = _result(problem, outcome, *network.announce((recorder.history(), recipe.options)), network)
        if result.stop_reason == "interrupted" and advice:
            result = replace(result, message=f"{result.message}. {advice}")
        record, arrays = result.record()
        network.on_each(lambda: recorder.finish(record | {"data_sha256": problem.data.digest}, arrays))
        return replace(result, signal=max(network.exchange(max(arrived, default=0))))


def _as_before(request: Request, resumed: Checkpoint | None, network: Network) -> tuple[Given, Options]:
    given, changes = request.given, request.stated
    name, saved = network.on_coordinator(lambda: cast(Checkpoint, resumed).recipe.arguments(given.data, changes))
    return replace(given, data=name) if name else given, agreed(Options, saved | changes, network)


def _recipe(
    problem: Problem, given: Given, options: Options, resumed: Checkpoint | None, changes: dict[str, Any]
) -> Recipe:
    recipe = Recipe.of(
        problem, given, replace(options, dtype=problem.options.dtype, standardize=problem.options.standardize)
    )
    return resumed.recipe.continued(recipe, [name for name, _ in problem.data.digests], changes) if resumed else recipe


def _threads(problem: Problem, network: Network) -> int:
    """Ranks have a core each, and a model of the user's may not expect to be called twice at once."""
    if network.size > 1 or problem.model_name not in TASKS:
        return 1
    return problem.options.threads or usual_threads(len(os.sched_getaffinity(0)) if launched_as()[1] == 1 else 1)


def _settings(problem: Problem, ranks: int) -> list[str]:
    options, topology = problem.options, problem.topology
    workers = counted(topology.workers, "worker") + (f" on {ranks} ranks" if ranks > 1 else "")
    graph = f", {topology.name} (rho {topology.rho:.6g})" if topology.edges else ""
    step_size = f"{'constant' if options.step_size else 'first'} step size {problem.first_step_size:.3g}"
    budgets = [
        *([counted(problem.max_steps, "step")] if problem.max_steps is not None else []),
        *([f"{options.max_seconds:g} seconds"] if options.max_seconds else []),
    ]
    return [
        f"model: {problem.model_name}, {counted(len(problem.start), 'parameter')}; "
        f"{options.algorithm}, {workers}{graph}",
        f"batch {problem.batch_size}, {step_size}, a check every {counted(problem.epoch_length, 'step')}; "
        f"budget {' or '.join(budgets)}",
    ]


def _result(problem: Problem, outcome: Outcome, history: Array, options: dict[str, Any], network: Network) -> Result:
    check, encoding = outcome.ending.returned, problem.data.encoding
    quality = metrics.on_rows(
        Predictor(encoding, problem.architecture, check.average), problem.data.validation, network
    )
    lapse, training_gradient_sq_bound = verdict(problem, outcome)
    return Result(
        bound=problem.bound,
        training_gradient_sq_bound=training_gradient_sq_bound,
        stop_reason=outcome.ending.reason,
        message=outcome.ending.message + lapse,
        **{name: value for name, value in vars(outcome).items() if name != "ending"},
        validation_gradient_sq=check.validation.gradient_sq,
        training_gradient_sq=check.on("training").gradient_sq,
        validation_loss=check.validation.loss,
        training_loss=check.on("training").loss,
        validation_accuracy=quality.get("accuracy"),
        validation_r2=quality.get("r2"),
        consensus_error=check.consensus_error,
        workers=problem.topology.workers,
        ranks=network.size,
        topology=problem.topology.name,
        rho=problem.topology.rho,
        model=problem.model_name,
        l2=problem.l2,
        batch_size=problem.batch_size,
        epoch_length=problem.epoch_length,
        out=problem.options.out,
        parameters=check.average,
        history=history,
        options=options,
        encoding=encoding,
        loss=problem.options.loss,
        frozen=getattr(problem.architecture, "frozen", None),
        buffers=getattr(problem.architecture, "buffers", {}),
        custom_model=getattr(problem.architecture, "model", None),
    )
