"""SplitMix64 (Steele, Lea and Flood, 2014): a random stream that can be read at any position, and so has no state."""

import numpy as np

from .jit import kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def stream_key(seed: int, stream: int) -> np.uint64:
    """The key of one of a seed's independent streams."""
    return np.uint64(np.random.SeedSequence([seed, stream]).generate_state(1, np.uint64)[0])


@kernel
def uniform_at(key: np.uint64, position: int) -> float:
    z = key + _GOLDEN * np.uint64(position + 1)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53)
