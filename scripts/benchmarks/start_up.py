"""Whole commands, from a cold and from a warm cache of compiled code."""

import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.datasets import dump_svmlight_file, load_breast_cancer

import dsgd_mpi

COMMANDS = [
    "--help",
    "train table.csv",
    "train table.svm",
    "train example:digits --workers 8",
    "train table.csv --ranks 2",
    "train table.csv --ranks 8",
    "train example:iris --model mlp",
    "topology ring --workers 10000",
]


def seconds(command, folder, cache):
    began = time.perf_counter()
    arguments = [Path(sys.executable).with_name("dsgd"), *command.split()]
    subprocess.run(arguments, cwd=folder, env=os.environ | {"NUMBA_CACHE_DIR": cache}, capture_output=True, check=True)
    return time.perf_counter() - began


def main():
    compileall.compile_dir(Path(dsgd_mpi.__file__).parent, quiet=1)  # as pip does on installing
    print("\nStart-up; seconds for the whole command: the first time, and the median of 5 later")
    with tempfile.TemporaryDirectory() as folder:
        X, y = load_breast_cancer(return_X_y=True)
        np.savetxt(f"{folder}/table.csv", np.column_stack([X, y]), "%g", ",")
        dump_svmlight_file(X, y, f"{folder}/table.svm")
        for number, command in enumerate(COMMANDS):
            cold, *warm = (seconds(command, folder, f"{folder}/cache-{number}") for _ in range(6))
            print(f"  dsgd {command:<36}{cold:6.2f}{statistics.median(warm):7.2f}", flush=True)
