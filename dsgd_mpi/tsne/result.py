"""The result of an embedding, and its neighbour preservation."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from ..arrays import Array
from ..runs.life_cycle import EXIT_CODES
from .inputs import Labels


@dataclass(frozen=True, eq=False, kw_only=True)
class Embedding:
    """docs/embedding.md describes each field."""

    stop_reason: str
    message: str
    kl: float
    iterations: int
    cost_evaluations: int
    gradient_evaluations: int
    perplexity: float
    neighbours: int
    mnp: float
    mnp_with_self: float
    ranks: int
    seconds: float
    out: str | None

    embedding: Array = field(repr=False)
    labels: Labels | None = field(repr=False)
    left_out: list[str] = field(repr=False)
    history: Array = field(repr=False)
    options: dict[str, Any] = field(repr=False)
    signal: int = field(repr=False, default=0)

    def summary(self) -> dict[str, Any]:
        """The fields that `--json` prints."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.repr}

    @property
    def exit_code(self) -> int:
        return EXIT_CODES.get(self.stop_reason, 0)


def neighbour_preservation(before: Array, embedding: Array) -> tuple[float, float]:
    """mnp@k, the fraction of k nearest neighbours that the embedding keeps: without, and with, the row itself."""
    from scipy.spatial import KDTree

    n, k = before.shape
    after = KDTree(embedding).query(embedding, k + 1)[1]
    is_self = after == np.arange(n)[:, None]
    is_self[~is_self.any(axis=1), -1] = True  # among many duplicates, it may not have come up
    after = after[~is_self].reshape(n, k)

    def shared(count: int) -> float:
        both = np.sort(np.hstack([before[:, :count], after[:, :count]]))
        return float(np.count_nonzero(both[:, 1:] == both[:, :-1]) / n)

    return shared(k) / k, (1 + shared(k - 1)) / k
