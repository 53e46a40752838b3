"""Run folders. docs/results.md describes the format; nothing in it is a pickle."""

import json
import math
import platform
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from . import __version__
from .arrays import Array
from .errors import InputError

FORMAT_VERSION = 1

HISTORY = np.dtype(
    [("step", np.int64)]
    + [(name, float) for name in ("seconds", "step_size", "validation_gradient_sq", "validation_loss")]
    + [(name, float) for name in ("consensus_error", "training_loss", "training_gradient_sq")]
)

_LIBRARIES = ("numpy", "scipy", "numba", "networkx", "mpi4py")


class Recorder:
    """A run's history and, if it has a folder, its files."""

    def __init__(self, folder: str | None) -> None:
        self._folder = Path(folder).expanduser() if folder else None
        self._rows: list[tuple[Any, ...]] = []
        self._file: IO[str] | None = None
        if self._folder:
            with _writing(self._folder):
                if self._folder.exists() and (not self._folder.is_dir() or any(self._folder.iterdir())):
                    raise FileExistsError

    @property
    def history(self) -> Array:
        return np.array(self._rows, HISTORY)

    def begin(self) -> None:
        """Creating the history's file is what keeps a second run out of the folder."""
        if self._folder:
            with _writing(self._folder):
                self._folder.mkdir(parents=True, exist_ok=True)
                self._file = (self._folder / "history.csv").open("x", buffering=1)
                print(*HISTORY.names or (), sep=",", file=self._file)

    def append(self, row: dict[str, Any]) -> None:
        self._rows.append(tuple(row[name] for name in HISTORY.names or ()))
        if self._folder and self._file:
            with _writing(self._folder):
                self._file.write(",".join("" if math.isnan(value) else repr(value) for value in self._rows[-1]) + "\n")

    def finish(self, record: dict[str, Any], arrays: dict[str, Any]) -> None:
        """run.json comes last and whole, so a folder that has it is complete."""
        if not self._folder:
            return
        from importlib.metadata import version

        versions = {"dsgd-mpi": __version__, "python": platform.python_version()} | {n: version(n) for n in _LIBRARIES}
        with _writing(self._folder):
            if record["stop_reason"] != "diverged":
                np.savez(self._folder / "model.npz", allow_pickle=False, **arrays)
            draft = self._folder / "run.json.partial"
            draft.write_text(strict_json({"format_version": FORMAT_VERSION, **record, "versions": versions}, 1) + "\n")
            draft.rename(self._folder / "run.json")

    def close(self) -> None:
        if self._file:
            self._file.close()


def read_run(folder: Path) -> tuple[dict[str, Any], dict[str, Array] | None, Array]:
    """run.json, the model's arrays unless the run diverged, and the history."""
    if not (folder / "run.json").is_file():
        raise InputError(f"{folder} is not the folder of a finished run: it has no run.json")
    try:
        record = json.loads((folder / "run.json").read_bytes())
        if record["format_version"] > FORMAT_VERSION:
            raise InputError(f"{folder} was written by a newer dsgd-mpi ({record['versions']['dsgd-mpi']}); upgrade")
        history = np.genfromtxt(folder / "history.csv", HISTORY, delimiter=",", skip_header=1, ndmin=1)
        if record["stop_reason"] == "diverged":
            return record, None, history
        with np.load(folder / "model.npz", allow_pickle=False) as archive:
            return record, dict(archive), history
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"the run in {folder} is damaged: {error!r}") from error


def strict_json(value: Any, indent: int | None = None) -> str:
    """JSON has no NaN or infinity, so they become null."""
    return json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), indent=indent)


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except FileExistsError:
        raise InputError(
            f"{folder} already holds something, and a run never overwrites; choose another --out"
        ) from None
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from error
