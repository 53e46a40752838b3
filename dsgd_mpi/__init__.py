"""Decentralized SGD over MPI that knows when to stop."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .comm.departures import report_departure
from .comm.launcher import launch_of_this_process
from .comm.shared_memory import avoid_forbidden_reads

if TYPE_CHECKING:
    from .api import plan as plan, resume as resume, train as train
    from .errors import DivergenceError as DivergenceError, InputError as InputError, StopWarning as StopWarning
    from .gossip.api import Gossip as Gossip
    from .methods import Method as Method
    from .studies.study import study as study
    from .topology import Topology as Topology, make_topology as make_topology
    from .training.result import Result as Result, load as load
    from .tsne.api import embed as embed

__version__ = "0.3.0"
_NAMES_BY_MODULE = {
    ".api": ("plan", "resume", "train"),
    ".errors": ("DivergenceError", "InputError", "StopWarning"),
    ".gossip.api": ("Gossip",),
    ".methods": ("Method",),
    ".studies.study": ("study",),
    ".topology": ("Topology", "make_topology"),
    ".training.result": ("Result", "load"),
    ".tsne.api": ("embed",),
}
__all__ = sorted(name for names in _NAMES_BY_MODULE.values() for name in names)

if launch_of_this_process():
    report_departure()
    avoid_forbidden_reads()


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `dsgd --help` loads neither numpy nor numba.
    if name == "methods":
        return import_module(".methods", __name__)
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(module, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
