"""What an embedding's checkpoint holds. The fields of `CLASSES` are the stored format."""

from dataclasses import dataclass
from typing import Any

from ..data.place import Place
from ..declaring import flag
from ..errors import InputError, listing
from .descent import State
from .objective import Forces
from .optimisers import Dbd, Lbfgs
from .options import CHANGEABLE


@dataclass(frozen=True)
class Layout:
    options: dict[str, Any]
    data: Place | None
    digest: str
    state: State

    def arguments(self, data: Any, changes: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """The data and the options with which to go on."""
        if fixed := [flag(name) for name in changes if name not in (*CHANGEABLE, "out")]:
            raise InputError(
                f"an embedding keeps its {listing(fixed)}; only {listing(map(flag, CHANGEABLE))} can change"
            )
        if changes.get("checkpoint_seconds") == "off":
            raise InputError("a resumed run keeps checkpoints; for fewer, raise --checkpoint-seconds")
        if data is None and self.data is None:
            raise InputError("this embedding's data came from Python, so pass it again: dsgd_mpi.resume(folder, X)")
        found = self.data.find(changes["out"], "data", [self.digest]) if self.data and data is None else data
        saved = {"encoding_version": 1} | self.options  # which format 1 does not store
        return found, saved | {"quiet": None, "threads": None} | changes


CLASSES = (Layout, Place, State, Dbd, Lbfgs, Forces)
