import subprocess
import time
from pathlib import Path

from helpers import NumpyLogistic

from dsgd_mpi.comm.connect import load_mpi

RIGHT, WRONG = ("pmix", "pmi2") if load_mpi().get_vendor()[0] == "Open MPI" else ("pmi2", "pmix")


def slurm(*command):
    return subprocess.run([*map(str, command)], stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def until(is_done):
    deadline = time.monotonic() + 120
    while not is_done():
        assert time.monotonic() < deadline, [log.read_text() for log in Path().glob("slurm-*.out")]
        time.sleep(0.1)


class Steered(NumpyLogistic):
    """Does what files tell it: it does not start while `held` exists, crawls while `slow`, and raises if `broken`."""

    def initial(self, features):
        Path("starting").touch()
        until(lambda: not Path("held").exists())
        return super().initial(features)

    def gradient(self, parameters, X, y):
        if Path("broken").exists():
            raise ZeroDivisionError
        if Path("slow").exists():
            time.sleep(0.02)
        return super().gradient(parameters, X, y)
