"""One embedding on the ranks that are already there, from the caller's arguments to the result."""

import os
import socket
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from .. import signals
from ..data.read import is_name
from ..memory import require_memory
from ..network.base import Network
from ..store import Recorder, RunFolder
from ..store.history import EMBEDDING
from ..threads import Threads, one_thread, usual_threads
from ..training.progress import Progress
from ..training.request import Request, agreed, resume_advice
from .checkpoint import CLASSES
from .lead import Lead
from .objective import Objective
from .options import EmbedOptions, with_preset
from .pairs import Pairs, pairs_before
from .result import Embedding


def embed_here(request: Request, network: Network) -> Embedding:
    with network.running(), ExitStack() as stack:
        given, arguments, resumed = request.given, with_preset(request.arguments), None
        out = network.announce(arguments.get("out"))
        recorder = RunFolder(os.fspath(out), EMBEDDING) if out and network.coordinates else Recorder(EMBEDDING)
        stack.callback(recorder.close)
        resumed = network.on_each(lambda: recorder.open(CLASSES, request.resumes))
        if request.resumes:
            data, arguments = network.on_each(
                lambda: resumed.arguments(given.data, request.stated) if resumed else (None, {})
            )
            given = replace(given, data=data)
        options = agreed(EmbedOptions, arguments, network)
        progress = Progress(network.coordinates and not options.quiet)
        stack.callback(progress.clear)
        lead = Lead(given, options, recorder, progress, resumed)

        stack.enter_context(one_thread())
        stack.enter_context(np.errstate(all="ignore"))  # a check reports divergence, once
        threads = _threads(network.on_coordinator(lead.read), options, network)
        pairs = Pairs(network.on_coordinator(lead.prepare), network, stack.enter_context(Threads(threads)))
        pairs.compile(options.dimensions, progress.compiling)
        advice = network.announce(resume_advice(options, is_name(given.data)))
        arrived = stack.enter_context(signals.held_back(network.size, bool(options.out)))
        objective = Objective(pairs, options.dimensions, arrived)

        def descend() -> Any:
            if not network.coordinates:
                return objective.serve()
            with objective.leading():
                return lead.descend(objective, advice, network.size)

        with network.watched(options.stall_seconds, advice):
            result: Embedding = network.announce(network.on_each(descend))
        network.on_coordinator(lambda: lead.write(result))
        return replace(result, signal=max(network.exchange(max(arrived, default=0))))


def _threads(n: int, options: EmbedOptions, network: Network) -> int:
    """This rank's share of its host's cores, if the host has room for its ranks' part of P."""
    own = socket.gethostname(), os.sched_getaffinity(0)
    neighbours = [cores for host, cores in network.exchange(own) if host == own[0]]
    size = 4 * pairs_before(n) * len(neighbours) / network.size
    remedy = "fewer rows, or more hosts under mpirun"
    network.on_each(lambda: require_memory(size, f"exact t-SNE of {n:,} rows", remedy, len(neighbours)))
    return options.threads or usual_threads(len(own[1]) // sum(bool(cores & own[1]) for cores in neighbours))
