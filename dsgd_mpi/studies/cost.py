"""A run's time on a cluster with a host for each worker, from its counts and a link's latency and bandwidth."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ..data.readers.text import read_utf8
from ..errors import InputError, unknown

_KEYS = ("latency_seconds", "bytes_per_second", "doctor")


@dataclass(frozen=True)
class ClusterLink:
    latency_seconds: float
    bytes_per_second: float

    @classmethod
    def of(cls, table: dict[str, Any], folder: Path) -> Self:
        """From the two figures, or from the file that `doctor` names."""
        for key in table.keys() - _KEYS:
            raise unknown("key under [cluster]", key, _KEYS)
        if "doctor" in table:
            path = folder / Path(str(table["doctor"])).expanduser()
            try:
                report = json.loads(read_utf8(path))
                table = (report["between_hosts"] or report["within_hosts"]) | table
            except (json.JSONDecodeError, KeyError, TypeError):
                raise InputError(f"{path} is not the output of a dsgd doctor --json that measured a link") from None
        latency, bandwidth = table.get("latency_seconds", math.nan), table.get("bytes_per_second", math.nan)
        are_numbers = isinstance(latency, int | float) and isinstance(bandwidth, int | float)
        if not (are_numbers and 0 <= latency < math.inf and bandwidth > 0):
            raise InputError("[cluster] needs latency_seconds and bytes_per_second, or doctor = a file of them")
        return cls(latency, bandwidth)

    def seconds(self, messages: float, size: float) -> float:
        """For `size` bytes through one host's link, in so many messages one after another."""
        return messages * self.latency_seconds + size / self.bytes_per_second

    def tree(self, workers: int, size: float) -> float:
        """A reduction or a broadcast along a binary tree, whose levels follow one another."""
        return math.ceil(math.log2(workers)) * self.seconds(1, size)

    def all_reduce(self, workers: int, size: float) -> float:
        """The quicker of recursive doubling and a ring."""
        hops = 2 * (workers - 1)
        return min(self.tree(workers, size), self.seconds(hops, hops * size / workers))


@dataclass(frozen=True)
class Workload:
    """What one step and one check of a cell take. The seconds are measured in this process."""

    workers: int
    step_seconds: float
    """For one worker."""
    check_seconds: float
    vector_bytes: int
    exchanges: float
    """In a step, on average."""
    step_bytes: float
    """What the busiest worker sends in a step."""
    is_all_reduce: bool = False

    def predict(self, link: ClusterLink, steps: float, checks: float) -> tuple[float, float]:
        """The seconds of the run, and of as many steps with an all-reduce in each."""
        M, size = self.workers, self.vector_bytes
        # A check reduces the workers, broadcasts their average, reduces the gradient and broadcasts the decision.
        check = self.check_seconds + 3 * link.tree(M, size) + link.tree(M, 0)
        rest = steps * self.step_seconds + checks * check
        all_reduce = link.all_reduce(M, size)
        step = self.exchanges * all_reduce if self.is_all_reduce else link.seconds(self.exchanges, self.step_bytes)
        return rest + steps * step, rest + steps * all_reduce
