"""`embed`, and one run of it from the caller's arguments to the result."""

import os
import socket
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..comm.communicator import Communicator
from ..comm.connect import connect
from ..data.readers.source import Given
from ..errors import InputError
from ..memory import require_memory
from ..runs import RunFolder
from ..runs.life_cycle import Request, open_run, raise_for
from ..threads import usual_threads
from .coordinator import FORMAT, Coordinator
from .objective import Objective
from .options import PRESETS, EmbedOptions
from .pairs import Pairs, pairs_before
from .result import Embedding

_COMPARED = {
    optimizer + suffix: {"optimizer": optimizer, "perplexity_stepping": stepping}
    for optimizer in ("dbd", "lbfgs")
    for suffix, stepping in (("", False), ("-stepped", True))
}


def embed(X: Any, y: Any = None, *, comm: Any = None, **options: Any) -> Embedding:
    """Exact t-SNE. Under mpirun every rank calls this and gets the result, and rank 0's data is embedded.

    It minimises KL(P || Q) = sum_ij p_ij ln(p_ij / q_ij), where P holds the rows' Gaussian affinities and q_ij is
    proportional to 1 / (1 + |y_i - y_j|^2). See van der Maaten and Hinton (2008), "Visualizing Data using t-SNE".

    Args:
        X: An array, a data frame, a sparse matrix, a file's name or `example:NAME`.
        y: Labels for the plot.
        comm: An mpi4py communicator. Default: all ranks of the job.
        **options: Those of `dsgd embed --help`, as in `perplexity_stepping=True`. `init` also takes an array.

    Returns:
        The points as `embedding`, with `kl`, `stop_reason` and the other fields of docs/embedding.md.

    >>> embed("example:iris", quiet=True).embedding.shape
    (150, 2)
    """
    result = run_embedding(Request(Given(X, y), options), connect(comm))
    raise_for(result)
    return result


def run_embedding(request: Request, comm: Communicator) -> Embedding:
    if not request.resumes:
        preset = PRESETS.get(str(request.stated.get("preset")), {})
        request = replace(request, arguments=preset | request.stated)
    with open_run(request, comm, EmbedOptions, FORMAT) as run:
        options = run.options
        coordinator = Coordinator(run.given, options, run.recorder, run.progress, run.resumed)
        run.prepare_libraries()
        threads = run.threads(_thread_count(comm.on_root(coordinator.read), options, comm))
        pairs = Pairs(comm.on_root(coordinator.prepare), comm, threads)
        pairs.compile(options.dimensions, run.progress.compiling)
        run.begin(*(run.resumed.state.iteration, run.resumed.state.checks) if run.resumed else (0, 0))

        def descend(objective: Objective) -> Any:
            if not comm.is_root:
                return objective.serve()
            with objective.directing():
                return coordinator.descend(objective, comm.size)

        with run.guarded() as signals:
            objective = Objective(pairs, options.dimensions, signals)
            result: Embedding = comm.bcast(comm.on_each(lambda: descend(objective)))
        return run.finish(result, coordinator.write)


def _thread_count(rows: int, options: EmbedOptions, comm: Communicator) -> int:
    """This rank's share of its host's cores, if the host has room for its ranks' part of P."""
    host, cores = socket.gethostname(), os.sched_getaffinity(0)
    on_host = [theirs for their_host, theirs in comm.allgather((host, cores)) if their_host == host]
    size = 4 * pairs_before(rows) * len(on_host) / comm.size
    remedy = "fewer rows, or more hosts under mpirun"
    comm.on_each(lambda: require_memory(size, f"exact t-SNE of {rows:,} rows", remedy, len(on_host)))
    return options.threads or usual_threads(len(cores) // sum(bool(theirs & cores) for theirs in on_host))


def compare(given: Given, options: dict[str, Any]) -> dict[str, Embedding]:
    """Both optimisers, with and without stepping, each in a folder of its own below `out`."""
    from .pictures import write_comparison

    if options["optimizer"] or options["perplexity_stepping"]:
        raise InputError("--compare runs both optimisers with and without stepping; leave those two options out")
    comm, folder = connect(), Path(options["out"]).expanduser()
    with comm.running():
        comm.on_root(lambda: RunFolder(options["out"], FORMAT).open(resumes=False))
    results = {}
    for name, choice in _COMPARED.items():
        results[name] = run_embedding(Request(given, options | choice | {"out": str(folder / name)}), comm)
        if results[name].signal or results[name].stop_reason == "diverged":
            return results
    if comm.is_root:
        write_comparison(folder, results)
    return results
