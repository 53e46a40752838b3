"""A user's own model or method, by the name that an option gives it."""

import importlib
import runpy
import sys
from pathlib import Path
from typing import Any

from .declaring import flag
from .errors import InputError


def import_object(spec: str, option: str) -> Any:
    """What `module:object` or `file.py:object` names. A file is run anew each time, so an edit takes effect."""
    where, _, name = spec.rpartition(":")
    is_file = where.endswith(".py")
    if is_file and not Path(where).is_file():
        raise InputError(f"{flag(option)}: there is no file {where}")
    # As under `python script.py`; an installed command does not have the current folder on its path.
    if (folder := str(Path(where).resolve().parent if is_file else Path.cwd())) not in sys.path:
        sys.path.append(folder)
    try:
        names = runpy.run_path(where) if is_file else vars(importlib.import_module(where or "?"))
    except ModuleNotFoundError as error:
        raise InputError(f"{flag(option)}: cannot import {where!r} from {folder}: {error}") from error
    if name not in names:
        raise InputError(f"{flag(option)} {spec}: {where} has nothing named {name!r}")
    return names[name]
