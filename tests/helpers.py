import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal
from scipy.special import expit

import dsgd_mpi
from dsgd_mpi.comm.launch import launcher_command

DSGD = str(Path(sys.executable).with_name("dsgd"))


def train(X, y=None, **options):
    return dsgd_mpi.train(X, y, **{"quiet": True} | options)


def steps(X, y, count, **options):
    """Exactly `count` constant steps on the rows as they are. Returns the result and each check's average."""
    averages = []
    exact = {"epsilon": 0, "max_steps": count, "standardize": False, "validation": "train", "step_size": 0.1}
    result = train(X, y, callback=lambda row, average: averages.append(average), **exact | options)
    return result, np.array(averages)


def run(*command, ranks=None, **environment):
    """A command in a process of its own, or under this MPI's launcher."""
    launcher = [*launcher_command(), "-n", str(ranks)] if ranks else []
    environment = os.environ | {"MPIEXEC_TIMEOUT": "100", "PYTHONPATH": str(Path(__file__).parent)} | environment
    return subprocess.run([*launcher, *map(str, command)], env=environment, capture_output=True, text=True, timeout=120)


def strictly(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


class NumpyLogistic:
    """The built-in logistic model, as a user would write it."""

    def initial(self, features):
        return np.zeros(features + 1)

    def loss(self, parameters, X, y):
        z = X @ parameters[:-1] + parameters[-1]
        return np.mean(np.logaddexp(0, z) - y * z)

    def gradient(self, parameters, X, y):
        slopes = self.predict(parameters, X) - y
        return np.append(slopes @ X / len(y), slopes.mean())

    def predict(self, parameters, X):
        return expit(X @ parameters[:-1] + parameters[-1])


class Failing(NumpyLogistic):
    """Raises in mid-epoch, on the ranks that FAILING_RANKS lists."""

    calls = 0

    def gradient(self, parameters, X, y):
        from mpi4py import MPI

        self.calls += 1
        if self.calls > 40 and str(MPI.COMM_WORLD.rank) in os.environ["FAILING_RANKS"]:
            raise ZeroDivisionError("the model's own words")
        return super().gradient(parameters, X, y)


def assert_same_run(result, unbroken):
    """The same bits, counts and history, whatever the clock, the ranks and the folder."""
    assert_array_equal(result.parameters, unbroken.parameters)
    circumstances = dict.fromkeys(["seconds", "ranks", "out"])
    assert result.summary() | circumstances == unbroken.summary() | circumstances
    for name in set(unbroken.history.dtype.names) - {"seconds"}:
        assert_array_equal(result.history[name], unbroken.history[name])
    assert (np.diff(result.history["seconds"]) > 0).all()


def resume(folder, X=None, y=None, **changes):
    return dsgd_mpi.resume(folder, X, y, **{"quiet": True} | changes)
