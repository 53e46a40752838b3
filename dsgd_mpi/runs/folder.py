"""Where a run keeps its history, checkpoints and result: in memory, or in a folder that the coordinator holds."""

import json
import math
import os
import platform
import struct
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..arrays import Array
from ..errors import InputError, as_input_error, counted
from .archive import Format, read_kind, read_tree, write_tree
from .files import DAMAGE, DRAFT, hold, replacing, require_known_format, stamp, strict_json, writing

_LATEST, _PREVIOUS = "checkpoint.npz", "checkpoint-previous.npz"
_LIBRARIES = ("numpy", "scipy", "numba", "networkx", "mpi4py")


class History:
    """Packs a row for each check, or writes it as CSV. The columns are `step`, and then floating-point numbers."""

    def __init__(self, *names: str) -> None:
        self.names = ("step", "seconds", *names)
        self.header = ",".join(self.names).encode() + b"\n"
        self._row = np.dtype([(name, np.int64 if name == "step" else float) for name in self.names])
        self._packed = struct.Struct(f"q{len(self.names) - 1}d")

    def packed(self, row: dict[str, Any]) -> bytes:
        return self._packed.pack(*(row[name] for name in self.names))

    def unpacked(self, rows: bytearray) -> Array:
        return np.frombuffer(rows, self._row)

    def as_line(self, row: dict[str, Any]) -> bytes:
        return (",".join("" if math.isnan(row[name]) else repr(row[name]) for name in self.names) + "\n").encode()

    def read(self, file: IO[bytes]) -> Array:
        return np.fromiter(self._whole_rows(file), self._row)

    def cut_before(self, step: int, checks: int, file: IO[bytes]) -> int:
        """Keep the rows of the `checks` that came before `step`, and say how many of them are there."""
        kept = end = 0
        for row in islice(self._whole_rows(file), checks):  # a crash can leave anything after them
            if row[0] >= step:
                break
            kept, end = kept + 1, file.tell()
        file.truncate(end)
        if not kept:
            file.write(self.header)
        return kept

    def _whole_rows(self, file: IO[bytes]) -> Iterator[tuple[float, ...]]:
        file.seek(0)
        for line in islice(file, 1, None):
            if line.endswith(b"\n"):
                step, *others = cells = line.split(b",")
                if len(cells) != len(self.names):
                    raise ValueError(f"a row has {len(cells)} cells, not {len(self.names)}")
                yield int(step), *(float(cell.strip() or "nan") for cell in others)


_TRAINING = "validation_gradient_sq", "validation_loss", "consensus_error", "training_loss", "training_gradient_sq"
HISTORIES = {"training": History("step_size", *_TRAINING), "embedding": History("perplexity", "kl", "gradient_sq")}
"""By the kind of run."""


class Recorder:
    """For a run that has no folder, and for the ranks other than the coordinator."""

    def __init__(self, stored: Format) -> None:
        self.stored = stored
        self.columns = HISTORIES[stored.kind]
        self._rows = bytearray()

    def open(self, resumes: bool) -> Any:
        """The checkpoint, if the run `resumes`. Otherwise refuse early what `begin` would."""

    def begin(self, step: int, checks: int, advice: str) -> None:
        """Start at `step`, with `checks` made before it. `advice` says how to go on if a write fails."""

    def append(self, row: dict[str, Any]) -> None:
        self._rows += self.columns.packed(row)

    def history(self) -> Array:
        return self.columns.unpacked(self._rows)

    def save_checkpoint(self, checkpoint: Any) -> None:
        """`checkpoint` is a tree of plain values, arrays and dataclasses."""

    def save_file(self, name: str, content: bytes) -> None:
        """One more of the run's results."""

    def finish(self, record: dict[str, Any], arrays: dict[str, Any]) -> None:
        """Save the result and the model."""

    def close(self) -> None:
        """Release the folder's lock."""


class RunFolder(Recorder):
    """A run holds its folder by a lock on history.csv, which ends with the process however that dies."""

    def __init__(self, name: str, stored: Format) -> None:
        super().__init__(stored)
        self.path = Path(name).expanduser()
        self._advice = ""
        self._history: IO[bytes] | None = None
        self._latest_is_good = False

    def open(self, resumes: bool) -> Any:
        if resumes:
            return self._reopen()
        self._require_unused()
        return None

    def _require_unused(self) -> None:
        """What a run leaves if it dies before its first check does not count."""

        def is_leftover(path: Path) -> bool:
            is_bare = path.name == "history.csv" and path.stat().st_size <= len(self.columns.header)
            return path.name == DRAFT or (is_bare and self.columns.header.startswith(path.read_bytes()))

        with self._writing():
            if self.path.exists() and not (self.path.is_dir() and all(map(is_leftover, self.path.iterdir()))):
                remedy = ", or go on with dsgd resume" if has_checkpoint(self.path) else ""
                raise InputError(
                    f"{self.path} already holds something, and a run never overwrites; choose another --out{remedy}"
                )

    def _reopen(self) -> Any:
        """Lock the folder, and return its latest good checkpoint."""
        if not has_checkpoint(self.path):
            raise InputError(self._why_no_checkpoint())
        self._history = hold(self.path / "history.csv", "run")
        faults: list[str] = []
        for path in filter(Path.exists, [self.path / _LATEST, self.path / _PREVIOUS]):
            try:
                checkpoint = read_tree(path, self.stored)
            except InputError:
                raise
            except PermissionError as error:
                raise InputError(f"cannot read {path}: {error.strerror}") from error
            except Exception as error:  # zipfile, numpy and json have a dozen ways to say so
                faults.append(f"{path} is damaged ({type(error).__name__}: {error})")
            else:
                self._latest_is_good = path.name == _LATEST
                for fault in faults:
                    warnings.warn(f"{fault}, so the run goes on from the checkpoint before it", stacklevel=2)
                return checkpoint
        raise InputError(f"{' and '.join(faults)}, and there is no good checkpoint before it")

    def begin(self, step: int, checks: int, advice: str) -> None:
        if self._history is None:
            self._history = hold(self.path / "history.csv", "run")
            self._require_unused()  # again, now that no other run can get in
        assert self._history
        self._advice = advice
        with self._writing():
            try:
                kept = self.columns.cut_before(step, checks, self._history)
            except ValueError as error:
                raise InputError(f"{self._history.name} is damaged ({error}); move it away to go on") from error
            self._history.flush()
        if kept < checks:
            warnings.warn(f"{self._history.name} has lost {counted(checks - kept, 'row')}", stacklevel=2)

    def append(self, row: dict[str, Any]) -> None:
        assert self._history
        with self._writing():
            self._history.write(self.columns.as_line(row))
            self._history.flush()

    def history(self) -> Array:
        assert self._history
        return self.columns.read(self._history)

    def save_checkpoint(self, checkpoint: Any) -> None:
        def keep_previous() -> None:
            if self._latest_is_good:
                with suppress(FileNotFoundError):
                    (self.path / _LATEST).replace(self.path / _PREVIOUS)

        assert self._history
        with self._writing():
            os.fsync(self._history.fileno())
            with replacing(self.path / _LATEST, keep_previous) as file:
                write_tree(file, checkpoint, self.stored)
        self._latest_is_good = True

    def save_file(self, name: str, content: bytes) -> None:
        with self._writing(), replacing(self.path / name) as file:
            file.write(content)

    def finish(self, record: dict[str, Any], arrays: dict[str, Any]) -> None:
        """run.json comes last and whole, so a folder that has it is complete."""
        from importlib.metadata import version

        if record["stop_reason"] == "diverged" and (self.path / "model.npz").exists():
            return  # the result from before the run was resumed is worth more
        stamped = stamp()
        stamped["versions"] |= {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
        if record["stop_reason"] != "diverged":
            with self._writing(), replacing(self.path / "model.npz") as file:
                np.savez(file, allow_pickle=False, **arrays)
        self.save_file("run.json", strict_json(stamped | {"kind": self.stored.kind} | record, 1).encode() + b"\n")

    def close(self) -> None:
        if self._history:
            with suppress(OSError):  # a row that did not fit, which has been reported
                self._history.close()

    def _why_no_checkpoint(self) -> str:
        if not self.path.is_dir():
            return f"there is no folder {self.path}"
        if (self.path / "model.npz").exists():
            return f"{self.path} has no checkpoint; to train on from its model, pass --init {self.path / 'model.npz'}"
        return f"{self.path} has no checkpoint; start the run again with dsgd train"

    def _writing(self) -> AbstractContextManager[None]:
        def advice() -> str:
            can_resume = self._advice and has_checkpoint(self.path)
            return f". The last checkpoint is intact. {self._advice}" if can_resume else ""

        return writing(self.path, advice)


def has_checkpoint(folder: Path) -> bool:
    return any((folder / name).exists() for name in (_LATEST, _PREVIOUS))


def kind_of_checkpoints(folder: Path) -> str | None:
    """None if there is none that can be read."""
    for name in (_LATEST, _PREVIOUS):
        with suppress(Exception):
            return read_kind(folder / name)
    return None


def peek_at_checkpoint(folder: Path, stored: Format) -> Any:
    """The latest one without locking the folder, or None if it cannot be read."""
    with suppress(Exception):
        return read_tree(folder / _LATEST, stored)
    return None


def read_run(folder: Path) -> tuple[dict[str, Any], dict[str, Array] | None, Array]:
    """run.json, the model's arrays unless the run diverged, and the history."""
    if not (folder / "run.json").is_file():
        remedy = "; finish it with dsgd resume" if has_checkpoint(folder) else ""
        raise InputError(f"{folder} is not the folder of a finished run: it has no run.json{remedy}")
    with as_input_error(DAMAGE, lambda error: f"the run in {folder} is damaged: {error!r}"):
        record = json.loads((folder / "run.json").read_bytes())
        require_known_format(record, folder)
        kind = record.setdefault("kind", "embedding" if "kl" in record else "training")  # format 1 stores none
        with (folder / "history.csv").open("rb") as file:
            history = HISTORIES[kind].read(file)
        steps = record["iterations" if kind == "embedding" else "steps"]
        if history["step"][-1:].tolist() != [steps]:
            warnings.warn(f"this is the result at step {steps:,}; {folder} was resumed later", stacklevel=3)
            history = history[history["step"] <= steps]
        if record["stop_reason"] == "diverged":
            return record, None, history
        with np.load(folder / "model.npz", allow_pickle=False) as archive:
            return record, dict(archive), history
