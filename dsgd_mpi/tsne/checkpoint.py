"""What an embedding's checkpoint holds. A new field of a stored class needs a default."""

from dataclasses import dataclass
from typing import Any

from ..data.readers.source import Location
from ..errors import InputError
from ..runs.archive import Format
from .descent import State
from .objective import Forces
from .optimisers import Dbd, Lbfgs


@dataclass(frozen=True)
class Checkpoint:
    options: dict[str, Any]
    data: Location | None
    digest: str
    state: State

    def arguments(self, needs_data: bool, changes: dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
        """The data's file and the options with which to go on."""
        if not needs_data:
            return None, self.options
        if self.data is None:
            raise InputError("this embedding's data came from Python, so pass it again: dsgd_mpi.resume(folder, X)")
        return self.data.find(changes["out"], "data", [self.digest]), self.options


FORMAT = Format(
    "embedding",
    {"Layout": Checkpoint, "Place": Location, "State": State, "Dbd": Dbd, "Lbfgs": Lbfgs, "Forces": Forces},
)
