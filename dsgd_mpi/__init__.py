"""Decentralized SGD over MPI that knows when to stop."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .comm.departures import report_departure
from .comm.launcher import launch_of_this_process
from .comm.shared_memory import avoid_forbidden_reads

if TYPE_CHECKING:
    from .errors import DivergenceError, InputError, StopWarning
    from .gossip.api import Gossip
    from .methods import Method
    from .resuming import resume
    from .studies.study import study
    from .topology import Topology, make_topology
    from .training.api import plan, train
    from .training.result import Result, load
    from .tsne.api import embed

__version__ = "0.3.0"
__all__ = [
    "DivergenceError",
    "Gossip",
    "InputError",
    "Method",
    "Result",
    "StopWarning",
    "Topology",
    "embed",
    "load",
    "make_topology",
    "plan",
    "resume",
    "study",
    "train",
]

_HOMES = {
    "DivergenceError": ".errors",
    "Gossip": ".gossip.api",
    "InputError": ".errors",
    "Method": ".methods",
    "StopWarning": ".errors",
    "Topology": ".topology",
    "make_topology": ".topology",
    "plan": ".training.api",
    "embed": ".tsne.api",
    "resume": ".resuming",
    "study": ".studies.study",
    "train": ".training.api",
    "Result": ".training.result",
    "load": ".training.result",
}

if launch_of_this_process():
    report_departure()
    avoid_forbidden_reads()


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `dsgd --help` loads neither numpy nor numba.
    if name == "methods":
        return import_module(".methods", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
