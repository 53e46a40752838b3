"""Models that find the rows' mean through noise, each with another source of it."""

# ruff: noqa: NPY002 (as users write)

import random

import numpy as np


class Offered:
    needs_target = False

    def noise(self, rng):
        return rng.normal()

    def initial(self, features, rng):
        return np.full(features, self.noise(rng))

    def loss(self, parameters, X, y, rng):
        return np.sum((parameters - X - self.noise(rng)) ** 2) / (2 * len(X))

    def gradient(self, parameters, X, y, rng):
        return parameters - X.mean(axis=0) - self.noise(rng)


class FromNumpy(Offered):
    def noise(self, rng):
        return np.random.normal()


class FromPython(Offered):
    def noise(self, rng):
        return random.gauss()


class FromEverywhere(Offered):
    def noise(self, rng):
        return rng.normal() + np.random.normal() + random.gauss()


class Stateful(Offered):
    check_gradient = False

    def __init__(self):
        self.own = np.random.default_rng(0)

    def noise(self, rng):
        return rng.normal() + self.own.normal()


shared = Stateful()
