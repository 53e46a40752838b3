"""A study's folder. Each run is a line of runs.jsonl as soon as it ends, and all else is made from those."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import InputError, as_input_error, listing
from .files import DAMAGE, DRAFT, as_csv, hold, replacing, require_known_format, stamp, strict_json, writing

_DESCRIPTION, _JOURNAL = "study.json", "runs.jsonl"


class Journal:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with writing(folder):
            is_used = folder.exists() and any(
                path.name != DRAFT and (path.name != _JOURNAL or path.stat().st_size) for path in folder.iterdir()
            )
        if is_used and not is_study(folder):
            raise InputError(f"{folder} already holds something, and a study never overwrites; choose another --out")
        self._file = hold(folder / _JOURNAL, "study")

    def earlier(self) -> tuple[dict[str, Any] | None, list[dict[str, Any]]]:
        """The description and the runs that are already there."""
        if not is_study(self.folder):
            return None, []
        self._file.seek(0)
        self._file.truncate(self._file.read().rfind(b"\n") + 1)  # a kill can leave half a line
        return read_study(self.folder)

    def describe(self, description: dict[str, Any]) -> None:
        self.write(_DESCRIPTION, strict_json(stamp() | description, 1).encode() + b"\n")

    def append(self, run: dict[str, Any]) -> None:
        with writing(self.folder):
            self._file.write(strict_json(run).encode() + b"\n")
            self._file.flush()

    def write_table(self, name: str, rows: Sequence[dict[str, Any]]) -> None:
        header = list(dict.fromkeys(column for row in rows for column in row))
        self.write(name, as_csv([header, *(map(row.get, header) for row in rows)]).encode())

    def write(self, name: str, content: bytes) -> None:
        with writing(self.folder), replacing(self.folder / name) as file:
            file.write(content)

    def close(self) -> None:
        with suppress(OSError):  # a line that did not fit, which has been reported
            self._file.close()


def is_study(folder: Path) -> bool:
    return (folder / _DESCRIPTION).is_file()


def encoding_version(folder: Path) -> int | None:
    """The rules by which a study's runs so far have read their data. Format 1 does not store them."""
    if not is_study(folder):
        return None
    description, runs = read_study(folder)
    return int(description.get("encoding_version", 1)) if runs else None


def read_study(folder: Path) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    with as_input_error(DAMAGE, lambda error: f"the study in {folder} is damaged: {error!r}"):
        description = json.loads((folder / _DESCRIPTION).read_bytes())
        require_known_format(description, folder)
        if absent := {"cells", "seeds", "varied"} - description.keys():
            raise KeyError(listing(absent))
        return description, [json.loads(line) for line in (folder / _JOURNAL).read_bytes().split(b"\n")[:-1]]
