"""Where a run's file lies."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ..declaring import flag
from ..errors import InputError
from .parts import file_of
from .read import file_digest, is_name


@dataclass(frozen=True)
class Location:
    """A file, which is still found if it has moved together with the run folder."""

    absolute: str
    from_folder: str

    @classmethod
    def of(cls, name: Any, folder: str) -> Self | None:
        if not is_name(name):
            return None
        if str(name).startswith("example:"):
            return cls(name, name)
        path = Path(name).expanduser().absolute()
        return cls(str(path), os.path.relpath(path, Path(folder).expanduser()))

    def find(self, folder: str, option: str, digests: list[str]) -> str:
        if self.absolute.startswith("example:"):
            return self.absolute
        names = dict.fromkeys([self.absolute, os.path.abspath(Path(folder).expanduser() / self.from_folder)])  # noqa: PTH100
        if not (there := [name for name in names if os.path.isfile(file_of(0, name))]):  # noqa: PTH113 (Path's can raise)
            raise InputError(f"cannot reach this run's {self.absolute}; if it has moved, name it with {flag(option)}")
        # A project that was copied has both, and one may have been edited since.
        return there[-1] if len(there) > 1 and file_digest(Path(file_of(0, there[-1]))) in digests else there[0]
