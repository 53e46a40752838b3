"""`embed`, as Python callers see it."""

from pathlib import Path
from typing import Any

from ..comm.connect import connect
from ..data.readers.source import Given
from ..errors import InputError
from ..runs import RunFolder
from ..runs.life_cycle import Request, raise_for
from .checkpoint import FORMAT
from .result import Embedding
from .run import run_embedding

_COMPARED = {
    f"{optimizer}{'-stepped' * stepping}": {"optimizer": optimizer, "perplexity_stepping": stepping}
    for optimizer in ("dbd", "lbfgs")
    for stepping in (False, True)
}


def embed(X: Any, y: Any = None, *, comm: Any = None, **options: Any) -> Embedding:
    """Exact t-SNE. Under mpirun every rank calls this and gets the result, and rank 0's data is embedded.

    Args:
        X: An array, a data frame, a sparse matrix, a file's name or `example:NAME`.
        y: Labels for the plot.
        **options: Those of `dsgd embed --help`, as in `perplexity_stepping=True`. `init` also takes an array.

    >>> embed("example:iris", quiet=True).embedding.shape
    (150, 2)
    """
    raise_for(result := run_embedding(Request(Given(X, y), options), connect(comm)))
    return result


def compare(given: Given, options: dict[str, Any]) -> dict[str, Embedding]:
    """Both optimisers, with and without stepping, each in a folder of its own below `out`."""
    from .pictures import write_comparison

    if options["optimizer"] or options["perplexity_stepping"]:
        raise InputError("--compare runs both optimisers with and without stepping; leave those two options out")
    comm, folder, results = connect(), Path(options["out"]).expanduser(), {}
    with comm.running():
        comm.on_root(lambda: RunFolder(options["out"], FORMAT).open(resumes=False))
    for name, choice in _COMPARED.items():
        results[name] = run_embedding(Request(given, options | choice | {"out": str(folder / name)}), comm)
        if results[name].signal or results[name].stop_reason == "diverged":
            return results
    if comm.is_root:
        write_comparison(folder, results)
    return results
