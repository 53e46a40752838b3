"""`train` and `plan`, as Python callers see them."""

from typing import TYPE_CHECKING, Any

from ..comm.connect import connect
from ..data.readers.source import Given
from ..options import Options
from ..runs.endings import raise_for
from ..runs.life_cycle import Request
from ..runs.progress import Callback
from .result import Result

if TYPE_CHECKING:
    from .planning.plan import Plan


def train(
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    callback: Callback | None = None,
    comm: Any = None,
    **options: Any,
) -> Result:
    """Train until a stop rule fires. Under mpirun, every rank calls this and gets the result.

    Args:
        X: An array, a data frame, a sparse matrix, a file's name or `example:NAME`.
        y: The targets, unless they are a column of X.
        sample_weight: A non-negative weight for each row.
        callback: Called on the coordinator at each check, with the history row and the workers'
            average. Returning true ends the run.
        comm: The mpi4py communicator to run on. By default, all ranks that the launcher started.
        **options: Those of `dsgd train --help`, as in `step_size=0.1`. `validation` also takes
            `(X, y)`, `topology` a networkx graph or a matrix, and `model` an object or an nn.Module.

    Raises:
        ValueError: For bad data or options.
        DivergenceError: If the step size is too large.

    Warns:
        StopWarning: If the run ended at the floor or at its budget.

    >>> train("example:iris", workers=4, quiet=True).validation_accuracy > 0.9
    True
    """
    if len(shape := getattr(X, "shape", ())) > 2:
        options = {"input_shape": tuple(shape[1:])} | options
    raise_for(result := run(Request(Given(X, y, sample_weight), options, callback), comm))
    return result


def plan(X: Any, y: Any = None, *, sample_weight: Any = None, comm: Any = None, **options: Any) -> "Plan":
    """The constants, step sizes and bounds for a run of `train` with the same arguments, which is not started.

    >>> plan("example:iris", check="training", quiet=True).bounds["certified"].status
    'proved'
    """
    from .planning.plan import make_plan

    return make_plan(Given(X, y, sample_weight), options, connect(comm))


def run(request: Request, comm: Any = None) -> Result:
    """Every ending is simply a result."""
    comm = connect(comm)
    if comm.size == 1 and ((options := Options.of(**request.arguments)).ranks or 1) > 1:
        from .spawn import spawn_training

        return spawn_training(request, options)
    from .run import run_training

    return run_training(request, comm)
