"""One embedding on the ranks that are already there, from the caller's arguments to the result."""

import os
import socket
from dataclasses import replace
from typing import Any

from ..comm.communicator import Communicator
from ..memory import require_memory
from ..runs.life_cycle import Request, open_run
from ..threads import usual_threads
from .checkpoint import FORMAT
from .coordinator import Coordinator
from .objective import Objective
from .options import EmbedOptions, with_preset
from .pairs import Pairs, pairs_before
from .result import Embedding


def run_embedding(request: Request, comm: Communicator) -> Embedding:
    if not request.resumes:
        request = replace(request, arguments=with_preset(request.arguments))
    with open_run(request, comm, EmbedOptions, FORMAT) as run:
        options, coordinator = run.options, Coordinator(run.given, run.options, run.recorder, run.progress, run.resumed)
        run.prepare_libraries()
        threads = run.threads(_thread_count(comm.on_root(coordinator.read), options, comm))
        pairs = Pairs(comm.on_root(coordinator.prepare), comm, threads)
        pairs.compile(options.dimensions, run.progress.compiling)
        run.begin(*(run.resumed.state.iteration, run.resumed.state.checks) if run.resumed else (0, 0))

        def descend(objective: Objective) -> Any:
            if not comm.is_root:
                return objective.serve()
            with objective.leading():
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
