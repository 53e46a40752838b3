"""The Python entry points. Each imports the layers that it needs only when it is called."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .comm.connect import connect
from .data.readers.source import Given
from .options import Options
from .runs.folder import kind_of_checkpoints, read_run
from .runs.journal import is_study, read_study
from .runs.life_cycle import Request, raise_for
from .runs.progress import Callback

if TYPE_CHECKING:
    from .training.planning.plan import Plan
    from .training.result import Result


def train(
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    callback: Callback | None = None,
    comm: Any = None,
    **options: Any,
) -> "Result":
    """Train a model by decentralized SGD until a stop rule fires.

    By default, worker i averages with its neighbours by the mixing matrix W, and steps along the gradient g_i
    of a batch of its rows: x_i <- sum_j W_ij x_j - eta g_i(x_i). Between epochs, the stop rules check the
    workers' average. Under mpirun, every rank calls this and gets the result.

    Args:
        X: An array, a data frame, a sparse matrix, a file's name or `example:NAME`.
        y: The targets, unless they are a column of X.
        sample_weight: A non-negative weight for each row.
        callback: Called on rank 0 at each check, with the history row and the workers' average.
            Returning true ends the run.
        comm: The mpi4py communicator to run on. By default, all ranks that the launcher started.
        **options: Those of `dsgd train --help`, as in `step_size=0.1`. `validation` also takes
            `(X, y)`, `topology` a networkx graph or a matrix, and `model` an object or an nn.Module.

    Returns:
        A `Result`: the trained model, why the run stopped, its counts and its history.

    Raises:
        ValueError: For bad data or options.
        DivergenceError: If the step size is too large.

    Warns:
        StopWarning: If the run ended at the floor or at its budget.

    Example:
        >>> train("example:iris", workers=4, quiet=True).validation_accuracy > 0.9
        True

    References:
        Flynn et al., "Bounding the expected run-time of nonconvex optimization with early stopping", 2020.
    """
    shape = getattr(X, "shape", ())
    if len(shape) > 2:
        options = {"input_shape": tuple(shape[1:])} | options
    result = run(Request(Given(X, y, sample_weight), options, callback), comm)
    raise_for(result)
    return result


def plan(X: Any, y: Any = None, *, sample_weight: Any = None, comm: Any = None, **options: Any) -> "Plan":
    """Bound the expected stopping time of a run of `train`, without starting it.

    Args:
        X, y, sample_weight, comm, **options: As for `train`. Without `epsilon`, the goal is 1% of the
            squared gradient at the start.

    Returns:
        A `Plan`: the problem's constants, and in `bounds` each step size with the bound that it carries.

    Example:
        >>> plan("example:iris", check="training", quiet=True).bounds["certified"].status
        'proved'

    References:
        Flynn et al., "Bounding the expected run-time of nonconvex optimization with early stopping", 2020.
    """
    from .training.planning.plan import make_plan

    return make_plan(Given(X, y, sample_weight), options, connect(comm))


def resume(
    folder: str | os.PathLike[str],
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    callback: Callback | None = None,
    comm: Any = None,
    **changes: Any,
) -> Any:
    """Continue from a folder's last checkpoint, to the same bits as an unbroken run.

    Args:
        folder: The `out` of a run of `train` or `embed`.
        X, y, sample_weight: Needed if the run's rows came from Python, or their file has moved.
        callback, comm: As for `train`.
        **changes: `epsilon`, `max_steps`, `max_seconds`, `checkpoint_seconds`, `stall_seconds`, `ranks`,
            `threads` and `quiet`. Also `validation` on the same terms as X, and `model` and `algorithm`
            if they are your own. For an embedding, also `iterations` and `tolerance`.

    Returns:
        What `train` or `embed` returns, with the same errors and warnings.

    Example:
        >>> import tempfile, warnings
        >>> with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        ...     train("example:iris", workers=4, epsilon=0, max_steps=100, out=folder, quiet=True).steps
        ...     resume(folder, max_steps=300, quiet=True).steps
        100
        300
    """
    result = run_from_checkpoint(folder, Request(Given(X, y, sample_weight), changes, callback), comm)
    raise_for(result)
    return result


def report(folder: str | os.PathLike[str]) -> Path:
    """Write report.html for a run, or for a study as far as it has come, and return its path."""
    path = Path(folder).expanduser()
    if is_study(path):
        from .studies.report import write_study_report
        from .studies.tables import Study

        return write_study_report(Study(*read_study(path)), path)
    record, arrays, history = read_run(path)
    if record["kind"] == "embedding":
        from .tsne.pictures import write_embedding_report

        return write_embedding_report(path, record, arrays, history)
    from .report.run import write_run_report

    return write_run_report(path, record, history)


def run(request: Request, comm: Any = None) -> "Result":
    """Like `train`, but divergence, a spent budget and a signal are only recorded in the result."""
    comm = connect(comm)
    if comm.size == 1:
        options = Options.of(**request.arguments)
        if options.ranks and options.ranks > 1:
            from .training.spawn import spawn_training

            return spawn_training(request, options)
    from .training.run import run_training

    return run_training(request, comm)


def run_from_checkpoint(folder: str | os.PathLike[str], request: Request, comm: Any = None) -> Any:
    """Like `resume`, but divergence, a spent budget and a signal are only recorded in the result."""
    out = os.fspath(folder) or "."
    changes = request.stated | {"out": out}
    ranks = connect(comm)
    with ranks.running():
        kind = ranks.on_root(lambda: kind_of_checkpoints(Path(out).expanduser()))
    if kind != "embedding":
        return run(replace(request, arguments=changes, resumes=True), comm)
    from .tsne.api import run_embedding

    changes = {"iterations" if option == "max_steps" else option: value for option, value in changes.items()}
    return run_embedding(replace(request, arguments=changes, resumes=True), ranks)
