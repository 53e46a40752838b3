"""One run on the ranks that are already there, from the caller's arguments to the result."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ..arrays import Array
from ..data.load import Given
from ..errors import counted
from ..network.base import Network
from ..options import Options
from ..store import Recorder
from . import metrics
from .loop import Loop, Outcome
from .predictor import Predictor
from .problem import Problem, set_up
from .progress import Callback, Progress
from .result import Result


def run_here(given: Given, arguments: dict[str, Any], callback: Callback | None, network: Network) -> Result:
    with network.running(), ExitStack() as stack:
        options = _agreed(arguments, network)
        progress = Progress(network.coordinates and not options.quiet)
        stack.callback(progress.clear)
        recorder = network.on_each(lambda: Recorder(options.out if network.coordinates else None))
        stack.callback(recorder.close)

        problem = set_up(given, options, network)
        for line in [*problem.data.notes, *_plan(problem, network.size)]:
            progress.note(line)
        network.on_each(recorder.begin)

        def observe(row: dict[str, Any], average: Array) -> object:
            recorder.append(row)
            progress.checked(row)
            return callback and callback(dict(row), average.copy())

        loop = Loop(problem, network, progress, observe)
        # More threads would fight the other ranks for cores, and would change the last bits.
        with threadpool_limits(1), np.errstate(all="ignore"):  # the rules report divergence, once
            outcome = loop.run()
            result = _result(problem, outcome, network.announce(recorder.history), network)
        record, arrays = result.record()
        network.on_each(lambda: recorder.finish(record | {"data_sha256": problem.data.digest}, arrays))
        return result


def _agreed(arguments: dict[str, Any], network: Network) -> Options:
    """The coordinator's options. Arrays, graphs and models do not travel: each rank keeps its own, if any."""
    own = network.on_each(lambda: Options.of(**arguments))
    agreed: dict[str, Any] = dict.fromkeys(own.plain()) | network.announce(own.plain())
    return replace(own, **agreed)


def _plan(problem: Problem, ranks: int) -> list[str]:
    options, topology = problem.options, problem.topology
    workers = counted(topology.workers, "worker") + (f" on {ranks} ranks" if ranks > 1 else "")
    graph = f", {topology.name} (rho {topology.rho:.6g})" if topology.workers > 1 else ""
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


def _result(problem: Problem, outcome: Outcome, history: Array, network: Network) -> Result:
    check, encoding = outcome.ending.returned, problem.data.encoding
    quality = metrics.on_rows(
        Predictor(encoding, problem.architecture, check.average), problem.data.validation, network
    )
    return Result(
        stop_reason=outcome.ending.reason,
        message=outcome.ending.message,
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
        options=problem.options.record(),
        encoding=encoding,
        custom_model=getattr(problem.architecture, "model", None),
    )
