"""One run on the ranks that are already there, from the caller's arguments to the result."""

from dataclasses import replace
from typing import Any

from ..arrays import Array
from ..comm.communicator import Communicator
from ..data.readers.source import Given
from ..errors import counted
from ..options import Options
from ..runs.life_cycle import Request, open_run
from .checkpoint import FORMAT, Checkpoint, Checkpointer
from .engine import Engine
from .format_1 import under_new_rules, with_buffers_apart
from .planning.guarantee import describe, guaranteed, verdict
from .predictor import Predictor, quality_on_rows
from .problem import Problem, Supplier, set_up, thread_count
from .result import Result
from .spec import RunSpec
from .trainer import Outcome, Trainer


def run_training(request: Request, comm: Communicator, supplier: Supplier | None = None) -> Result:
    with open_run(request, comm, Options, FORMAT) as run:
        progress, recorder = run.progress, run.recorder
        problem, resumed = _migrated(set_up(run.given, run.options, comm, supplier), run.resumed, comm)
        run.prepare_libraries()
        problem = guaranteed(problem, comm, progress, comm.bcast(resumed.spec.bound if resumed else None))
        spec = comm.on_each(lambda: _spec(problem, run.given, run.options, resumed, request.stated))
        if not run.options.quiet:
            for line in [*problem.data.notes, *problem.data.far_cells, *_settings(problem, comm.size)]:
                progress.note(line)
        if resumed:
            progress.note(f"going on from step {resumed.loop.step:,}")
            run.begin(resumed.loop.step, resumed.loop.checks)
        else:
            run.begin(0, 0)

        def observe(row: dict[str, Any], average: Array) -> object:
            recorder.append(row)
            progress.checked(row)
            return request.callback and request.callback(dict(row), average.copy())

        def save(result: Result) -> None:
            record, arrays = result.record()
            recorder.finish(record | {"data_sha256": problem.data.digest}, arrays)

        threads = run.threads(thread_count(problem.options, comm) if problem.architecture.is_thread_safe else 1)
        engine = Engine(problem, comm, progress, threads)
        if problem.bound and not run.options.quiet:
            for line in describe(problem, engine.pace()):
                progress.note(line)
        trainer = Trainer(engine, progress, observe, Checkpointer(problem, comm, recorder, spec, resumed))
        with run.guarded() as signals:
            outcome = trainer.run(signals)
            engine.buffers.evaluate_with(outcome.ending.returned.buffers)
            history, options = comm.bcast((recorder.history(), spec.options))
            return run.finish(_result(problem, outcome, history, options, comm), save)


def _migrated(problem: Problem, resumed: Checkpoint | None, comm: Communicator) -> tuple[Problem, Checkpoint | None]:
    start = None
    if resumed:
        resumed, start = under_new_rules(with_buffers_apart(resumed, problem), problem)
    start = comm.bcast(start)
    return problem if start is None else replace(problem, start=start), resumed


def _spec(
    problem: Problem, given: Given, options: Options, resumed: Checkpoint | None, changes: dict[str, Any]
) -> RunSpec:
    settled = replace(options, dtype=problem.options.dtype, standardize=problem.options.standardize)
    spec = RunSpec.of(problem, given, settled)
    return resumed.spec.continued(spec, [name for name, _ in problem.data.digests], changes) if resumed else spec


def _settings(problem: Problem, ranks: int) -> list[str]:
    options, topology = problem.options, problem.topology
    workers = counted(topology.workers, "worker") + (f" on {ranks} ranks" if ranks > 1 else "")
    graph = f", {topology.name} (rho {topology.rho:.6g})" if topology.edges else ""
    step_size = f"{'constant' if options.step_size else 'first'} step size {problem.first_step_size:.3g}"
    budgets = [] if problem.max_steps is None else [counted(problem.max_steps, "step")]
    if options.max_seconds:
        budgets.append(f"{options.max_seconds:g} seconds")
    return [
        f"model: {problem.model_name}, {counted(len(problem.start), 'parameter')}; {problem.method}, {workers}{graph}",
        f"batch {problem.batch_size}, {step_size}, a check every {counted(problem.epoch_length, 'step')}; "
        f"budget {' or '.join(budgets)}",
    ]


def _result(problem: Problem, outcome: Outcome, history: Array, options: dict[str, Any], comm: Communicator) -> Result:
    check, encoding = outcome.ending.returned, problem.data.encoding
    quality = quality_on_rows(Predictor(encoding, problem.architecture, check.average), problem.data.validation, comm)
    lapse, training_gradient_sq_bound = verdict(problem, outcome)
    return Result(
        bound=problem.bound,
        training_gradient_sq_bound=training_gradient_sq_bound,
        stop_reason=outcome.ending.reason,
        message="; ".join([outcome.ending.message + lapse, *problem.data.far_cells[:1]]),
        **{name: value for name, value in vars(outcome).items() if name != "ending"},
        validation_gradient_sq=check.validation.gradient_sq,
        training_gradient_sq=check.on("training").gradient_sq,
        validation_loss=check.validation.loss,
        training_loss=check.on("training").loss,
        validation_accuracy=quality.get("accuracy"),
        validation_r2=quality.get("r2"),
        consensus_error=check.consensus_error,
        workers=problem.topology.workers,
        ranks=comm.size,
        topology=problem.topology.name,
        rho=problem.topology.rho,
        algorithm=str(problem.method),
        model=problem.model_name,
        epsilon=problem.options.epsilon,
        l2=problem.l2,
        batch_size=problem.batch_size,
        epoch_length=problem.epoch_length,
        out=problem.options.out,
        parameters=check.average,
        history=history,
        options=options,
        encoding=encoding,
        loss=problem.options.loss,
        frozen=problem.architecture.frozen,
        buffers=dict(problem.architecture.buffers),
        custom_model=problem.architecture.user_model,
    )
