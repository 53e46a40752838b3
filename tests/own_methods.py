"""Methods as a user would write them."""

from dataclasses import dataclass

import numpy as np

import dsgd_mpi


@dataclass
class Diging(dsgd_mpi.Method):
    boldness: float = 1.0

    def init(self, x, workers):
        g = workers.gradient(x)
        return {"y": g, "g": g}

    def step(self, x, state, workers):
        x = workers.mix(x) - self.boldness * workers.step_size * state["y"]
        g = workers.gradient(x)
        return x, {"y": workers.mix(state["y"]) + g - state["g"], "g": g}


class ByNeighbours(dsgd_mpi.Method):
    """DSGD, with the weighted sum written out."""

    def step(self, x, state, workers):
        heard = workers.neighbours(x)
        mixed = [own + weights @ (rows - own) for own, (rows, weights) in zip(x, heard, strict=True)]
        return np.array(mixed) - workers.step_size * workers.gradient(x), state


class Noisy(dsgd_mpi.Method):
    """Uses its random numbers, the step's number, a state of odd shapes and types, and a varying number of rounds."""

    def init(self, x, workers):
        return {"count": np.zeros(len(x), np.int32), "lowest": np.full((len(x), 2, 1), np.inf, np.float32)}

    def step(self, x, state, workers):
        noise = np.array([workers.rng(i).standard_normal(x.shape[1]) for i in workers.ids])
        x = x - workers.step_size * (workers.full_gradient(x) + noise / (1 + state["count"][:, None]))
        for _ in range(workers.t % 3):
            x = workers.mix(x)
        return x, state | {"count": state["count"] + 1}
