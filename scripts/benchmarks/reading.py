"""Workload H: from a wide file to a matrix of numbers."""

import pandas as pd
from harness import Contender, race
from real_data import FOLDER

from dsgd_mpi.data.readers.source import read
from dsgd_mpi.options import Options


def repeatedly(task):
    def run(times):
        for _ in range(times):
            task()

    return run


def compare(path, header):
    contenders = [
        Contender("dsgd-mpi", repeatedly(lambda: read(path, None, Options())), 4),
        Contender("pandas", repeatedly(lambda: pd.read_csv(path, header=header).to_numpy(float)), 4, 1),
    ]
    race(f"H  reading {path.name}", "ms", 1, contenders, None, short=1)


def main():
    for name, header in [("mnist_5k.csv.gz", None), ("olivetti.csv.gz", 0)]:
        if (FOLDER / name).exists():
            compare(FOLDER / name, header)
        else:
            print(f"\nH  skipped: DSGD_TEST_DATA has no {name}")
