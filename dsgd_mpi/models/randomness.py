"""Random numbers for a user's model that follow from the seed alone, whatever the ranks and wherever a run resumes."""

# ruff: noqa: NPY002 (a model may use the global generator)

import random
import threading
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import product

import numpy as np

from ..arrays import Array

START_STREAM = 3
"""Joined to the seed for drawing the starting parameters."""

GLOBAL_GENERATORS = threading.RLock()
"""Held while they are seeded, since a run in another thread has the same ones."""


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the functions of `np.random` and `random`, and give the caller their own streams back afterwards."""
    with _borrowed():
        _reseed(seed)
        yield


@contextmanager
def _borrowed() -> Iterator[None]:
    with GLOBAL_GENERATORS:
        numpys, pythons = np.random.get_state(legacy=False), random.getstate()
        try:
            yield
        finally:
            np.random.set_state(numpys)
            random.setstate(pythons)


def _reseed(seed: int) -> None:
    # Neither takes the number itself, from which the user may have drawn the data.
    np.random.seed(~seed % 2**32)
    random.seed(str(seed))


class Seeded:
    """The part of an uncompiled `Model` that knows which worker and step a gradient is for.

    Outside `stepping`, a gradient belongs to a check.
    """

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._keys: list[int] = []
        self._turns: Iterator[tuple[int, int]] = iter(())
        self._selected: tuple[int, int] | None = None

    def prefetch(self, row: int, stage: int) -> None:
        """Only compiled models gain by it."""

    @contextmanager
    def stepping(self, keys: Array, steps: range, gradients_a_step: int = 1) -> Iterator[None]:
        """Span some steps of the workers that have these keys. They take turns, unless `select` says otherwise."""
        self._keys = keys.tolist()
        self._turns = ((worker, step) for step, worker, _ in product(steps, range(len(keys)), range(gradients_a_step)))
        try:
            with _borrowed():  # once for all steps, since it takes longer than a small model's gradient
                yield
        finally:
            self._turns, self._selected = iter(()), None

    def select(self, worker: int, step: int) -> None:
        """From now on gradients are for this step and worker, by its index on this rank. All draw the same numbers."""
        self._turns, self._selected = iter(()), (worker, step)

    @property
    def is_stepping(self) -> bool:
        return self._selected is not None

    def drawing_from(self, seed: int) -> AbstractContextManager[None]:
        """Seed the global generators for one call of the model."""
        if not self.is_stepping:
            return seeded(seed)
        _reseed(seed)
        return nullcontext()

    def next_turn(self, rows: Array) -> tuple[int | None, int]:
        """The worker whose gradient on these rows is next, or None in a check; and the seed for that gradient."""
        self._selected = next(self._turns, self._selected)
        if self._selected is None:
            # From the row's values, because its number depends on the ranks.
            return None, zlib.crc32(rows[0].tobytes(), self._seed % 2**32)
        worker, step = self._selected
        return worker, (self._keys[worker] + 0x9E3779B9 * step) % 2**63
