"""The history, a row for each check: packed in memory, or as lines of CSV."""

import math
import struct
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import numpy as np

from ..arrays import Array


class History:
    """Its columns: `step`, and then floating-point numbers."""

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
