"""What a run prints on standard error: one live line on a terminal, and a line now and then in a log."""

import os
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..arrays import Array
from ..errors import printable

Callback = Callable[[dict[str, Any], Array], object]
"""Takes a check's history row and the average, and returns true to end the run."""

TERMINAL_VARIABLE = "DSGD_TERMINAL_COLUMNS"
"""Ranks write to a pipe, so whoever starts them on a terminal tells them its width here."""


def terminal_columns() -> int:
    """The width of the terminal that standard error shows on, or 0 if it shows on none."""
    if sys.stderr and sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        return shutil.get_terminal_size().columns
    return int(os.environ.get(TERMINAL_VARIABLE, 0))


class Progress:
    def __init__(self, enabled: bool) -> None:
        self._enabled, self._columns = enabled, terminal_columns()
        self._row: dict[str, Any] = {}
        self._began = self._due = time.monotonic()
        self._line_is_open = self._has_compiled = False

    def note(self, text: str) -> None:
        if self._enabled:
            self.clear()
            self._write(printable(text) + "\n")

    def compiling(self) -> None:
        if not self._has_compiled:
            self.note("compiling for this kind of run; that takes some seconds, and later runs skip it")
        self._has_compiled = True

    def checked(self, row: dict[str, Any]) -> None:
        self._row = row
        self.advanced(row["step"])

    def advanced(self, step: int) -> None:
        if self._enabled and (row := self._row) and time.monotonic() >= self._due:
            self.status(
                f"step {step:>9,}  validation loss {row['validation_loss']:<9.4g} "
                f"gradient^2 {row['validation_gradient_sq']:<9.3g} step size {row['step_size']:.3g}"
            )

    def status(self, line: str) -> None:
        """Shown only if the last one is old enough."""
        if (now := time.monotonic()) < self._due:
            return
        if self._columns:
            self._write(f"\r{line[: self._columns - 1]}\x1b[K")
            self._due, self._line_is_open = now + 0.1, True
        else:
            self._write(line + "\n")
            self._due = now + min(60, 1 + (now - self._began) / 10)

    def clear(self) -> None:
        if self._line_is_open:
            self._write("\r\x1b[K")
            self._line_is_open = False

    def _write(self, text: str) -> None:
        if not (self._enabled and sys.stderr):
            return
        try:
            print(text, end="", file=sys.stderr, flush=True)
        except OSError:  # its reader or its terminal has gone, which is no reason to lose the run
            self._enabled = False
            _discard_standard_error()


def _discard_standard_error() -> None:
    """Otherwise the next write fails too, and so does Python's own at exit, which changes the exit code."""
    with suppress(OSError), Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), sys.stderr.fileno())
