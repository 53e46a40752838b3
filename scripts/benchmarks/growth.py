"""What a second core gains, and what ten times the job costs."""

import tracemalloc

import numpy as np
from harness import least_seconds
from problems import Logistic, Network

import dsgd_mpi

BASE = {"rows": 50_000, "features": 50, "workers": 64, "steps": 5000}


def second_core():
    print("\nSamples a second on two cores, over those on one")
    small, network = Logistic(32_000), Network()
    fixed = {"algorithm": "dsgd", "epsilon": 0, "quiet": True}
    mlp = {"model": "mlp", "hidden": 128, "dtype": "float32"}
    for title, (problem, options) in {
        "4 workers, logistic, batch 4": (small, {"workers": 4, "max_steps": 400_000}),
        "16 workers, batch 1": (small, {"workers": 16, "max_steps": 200_000}),
        "64 workers": (small, {"workers": 64, "max_steps": 60_000}),
        "1,000 workers": (small, {"workers": 1000, "max_steps": 4000}),
        "64 workers, gradient tracking": (
            small,
            {"workers": 64, "max_steps": 40_000, "algorithm": "gradient-tracking"},
        ),
        "2 workers, network, batch 32": (network, mlp | {"workers": 2, "batch_size": 32, "max_steps": 2000}),
        "2 workers, network, batch 256": (network, mlp | {"workers": 2, "batch_size": 256, "max_steps": 500}),
    }.items():
        one, threads, ranks = (
            min(dsgd_mpi.train(problem.X, problem.y, **fixed | options, **cores).seconds for _ in range(3))
            for cores in ({"threads": 1}, {"threads": 2}, {"ranks": 2})
        )
        print(f"| {title} | {one / threads:.2f} | {one / ranks:.2f} |", flush=True)


def cost(rows, features, workers, steps):
    random = np.random.default_rng(0)
    X, y = random.standard_normal((rows, features)), random.integers(2, size=rows)

    def train():
        budget = {"epsilon": 0, "max_steps": steps, "epoch_length": 1000}
        dsgd_mpi.train(X, y, algorithm="dsgd", workers=workers, batch_size=1, **budget, quiet=True)

    seconds = least_seconds(train)
    tracemalloc.start()
    train()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([seconds, peak / 1e6])


def main():
    second_core()
    base = cost(**BASE)
    print(f"\n{BASE}: {base[0]:.3f} s and {base[1]:.0f} MB of arrays. Times those, with ten times the")
    for name, size in BASE.items():
        print("| {} | {:.1f} | {:.1f} |".format(name, *cost(**BASE | {name: 10 * size}) / base), flush=True)
