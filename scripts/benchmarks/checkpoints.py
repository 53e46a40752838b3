"""What checkpoints cost, and whether a long run's memory stays flat."""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import dsgd_mpi
from dsgd_mpi.training.checkpoint import Checkpointer

RANDOM = np.random.default_rng(0)
X, y = RANDOM.standard_normal((5000, 784)), RANDOM.integers(10, size=5000)
RUNS = {
    "softmax, 8 workers": {"workers": 8},
    "784-128-10 network, 8 workers": {"workers": 8, "model": "mlp", "hidden": 128},
    "784-1024-10 network, 8 workers": {"workers": 8, "model": "mlp", "hidden": 1024},
}


def train(*rows, **options):
    """In the working folder, since the temporary one may be in memory."""
    with tempfile.TemporaryDirectory(dir=".") as folder:
        dsgd_mpi.train(*rows, algorithm="dsgd", out=folder, epsilon=0, quiet=True, **options)
        return Path(folder, "checkpoint.npz").stat().st_size


def cost(options):
    seconds, save = [], Checkpointer.save

    def timed(*arguments):
        began = time.perf_counter()
        save(*arguments)
        seconds.append(time.perf_counter() - began)

    Checkpointer.save = timed
    size = train(X, y, **options, max_seconds=6, checkpoint_seconds=0.5)
    Checkpointer.save = save
    return size, statistics.median(seconds[1:-1])


def resident_mb(steps, epoch_length):
    seen = {}

    def measure(row, _):
        if row["step"] in (steps // 10, steps):
            seen[row["step"]] = int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6

    train("example:breast-cancer", workers=4, max_steps=steps, epoch_length=epoch_length, callback=measure)
    return ", ".join(f"{mb:.1f} MB at step {step:,}" for step, mb in seen.items())


def main():
    print("\nCheckpoints")
    print(f"  a check every 1,000 steps: {resident_mb(10**6, 1000)}")
    print(f"  a check every step: {resident_mb(10**5, 1)}")
    for name, options in RUNS.items():
        size, seconds = cost(options)
        print(f"  {name:<32} {size / 1e6:6.1f} MB {seconds * 1e3:6.1f} ms, {seconds / 60:.3%} of a minute")
