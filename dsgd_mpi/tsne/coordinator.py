"""The coordinator's part of an embedding: reading, optimising, checkpoints and writing."""

import io
import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..data.readers.files import Location, is_example, is_name, sha256
from ..data.readers.pieces import Source
from ..data.readers.source import Given, read
from ..errors import InputError, counted
from ..runs import Recorder, as_csv
from ..runs.archive import Format
from ..runs.progress import Progress
from . import starts
from .descent import Descent, State
from .inputs import Inputs, prepare, reading_options
from .objective import Forces, Objective
from .optimisers import Dbd, Lbfgs
from .options import EmbedOptions
from .result import Embedding, neighbour_preservation


@dataclass(frozen=True)
class Checkpoint:
    """A new field of a stored class needs a default."""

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


@dataclass
class Coordinator:
    given: Given
    options: EmbedOptions
    recorder: Recorder
    progress: Progress
    resumed: Checkpoint | None

    def read(self) -> int:
        self.source: Source = read(self.given.data, self.given.y, reading_options(self.options))
        self.digest = ""
        if self.options.out:
            is_file = is_name(self.given.data) and not is_example(self.given.data)
            self.digest = sha256(Path(self.given.data).expanduser()) if is_file else self.source.digest()
        n = len(self.source.table)
        if self.resumed and self.digest != self.resumed.digest:
            raise InputError(f"{self.source.table.source} is not what this run was started on: it has changed")
        self.perplexity = self.options.perplexity or min(30.0, max(1.5, (n - 1) / 3))
        too_few = f"{counted(n, 'row')} are too few for a perplexity of {self.perplexity:g}"
        if n < self.options.dimensions + 3:
            raise InputError(too_few)
        if self.perplexity >= n - 1:
            raise InputError(f"{too_few}; try --perplexity {max(1.5, (n - 1) // 3):g}")
        return n

    def prepare(self) -> Any:
        self.inputs: Inputs = prepare(self.source, self.given, self.options)
        for line in self.inputs.notes:
            self.progress.note(line)
        self.start = self.resumed.state.y if self.resumed else starts.start(self.inputs.points, self.options)
        return self.inputs.points

    def descend(self, objective: Objective, ranks: int) -> Embedding:
        options, n = self.options, len(self.source.table)
        k = min(options.neighbours or min(round(self.perplexity), 1000), n - 1)
        excess_entropy, nearest = objective.calibrate(self.perplexity, k)
        if tied := int(np.sum(excess_entropy > 1e-3)):
            self.progress.note(
                f"{counted(tied, 'row')} have more equally near neighbours than the perplexity, and weigh those equally"
            )
        y = starts.laplacian_eigenmap(objective, n, options) if self.start is None else self.start
        state = self.resumed.state if self.resumed else State.starting(y, self.perplexity, options)
        self._due = 0.0
        reason, message, kl = Descent(state, objective, self.perplexity, options, self._observe, self._save).run()

        points = np.ascontiguousarray(state.y.T)
        mnp, mnp_with_self = (math.nan, math.nan) if reason == "diverged" else neighbour_preservation(nearest, points)
        return Embedding(
            stop_reason=reason,
            message=message,
            kl=kl,
            iterations=state.iteration,
            cost_evaluations=state.costs,
            gradient_evaluations=state.gradients,
            perplexity=self.perplexity,
            neighbours=k,
            mnp=mnp,
            mnp_with_self=mnp_with_self,
            ranks=ranks,
            seconds=state.seconds,
            out=options.out,
            embedding=points,
            labels=self.inputs.labels,
            left_out=self.inputs.left_out,
            history=self.recorder.history(),
            options=options.record(),
        )

    def write(self, result: Embedding) -> None:
        labels, arrays = result.labels, {"embedding": result.embedding}
        if self.options.out and result.stop_reason != "diverged":
            from .pictures import scatter

            header = [*"xyz"[: self.options.dimensions], *([labels.name] if labels else [])]
            columns = [*result.embedding.T.tolist(), *([labels.cells] if labels else [])]
            self.recorder.save_file("embedding.csv", as_csv([header, *zip(*columns, strict=True)]).encode())
            picture = io.BytesIO()
            scatter([("", result.summary(), result.embedding)], labels).savefig(picture, dpi=150)
            self.recorder.save_file("embedding.png", picture.getvalue())
        record = result.summary() | {"options": result.options, "data_sha256": self.digest}
        record["labels"] = labels and {"name": labels.name, "levels": labels.levels}
        self.recorder.finish(record, arrays | ({"labels": labels.values} if labels else {}))

    def _observe(self, row: dict[str, Any]) -> None:
        self.recorder.append(row)
        self.progress.status(f"iteration {row['step']:>7,}  KL {row['kl']:<8.5g} perplexity {row['perplexity']:g}")

    def _save(self, state: State, at_once: bool) -> None:
        options = self.options
        if options.out and options.checkpoint_seconds != "off" and (at_once or time.monotonic() >= self._due):
            if np.isfinite(state.y).all():
                location = Location.of(self.given.data, options.out)
                self.recorder.save_checkpoint(Checkpoint(options.record(), location, self.digest, state))
            self._due = time.monotonic() + options.checkpoint_seconds
