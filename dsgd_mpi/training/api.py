"""`train`, as Python callers see it."""

import warnings
from typing import Any

from ..data.load import Given
from ..errors import DivergenceError, StopWarning
from ..network.connect import connect
from ..options import Options
from .progress import Callback
from .result import Result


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
            `(X, y)`, `topology` a networkx graph or a matrix, and `model` an object.

    Raises:
        ValueError: For bad data or options.
        DivergenceError: If the step size is too large.

    Warns:
        StopWarning: If the run ended at the floor or at its budget.

    >>> train("example:iris", workers=4, quiet=True).validation_accuracy > 0.9
    True
    """
    result = run(Given(X, y, sample_weight), options, callback, comm)
    if result.stop_reason == "diverged":
        raise DivergenceError(result.message)
    if result.exit_code == 3:
        warnings.warn(result.message, StopWarning, stacklevel=2)
    return result


def run(given: Given, options: dict[str, Any], callback: Callback | None = None, comm: Any = None) -> Result:
    """Like `train`, but every ending is simply a result."""
    network = connect(comm)
    if network.size == 1 and ((parsed := Options.of(**options)).ranks or 1) > 1:
        from .job import run_as_job

        return run_as_job(given, parsed, callback)
    from .here import run_here

    return run_here(given, options, callback, network)
