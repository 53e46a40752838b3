"""How rank 0's load grows with the ranks; and the cost model's checks on many hosts. 32 ranks need about 10 GB."""

import json
import math
import re
import sys
import tempfile
from pathlib import Path

import numpy as np

import dsgd_mpi
from dsgd_mpi.comm.launch import launch
from dsgd_mpi.studies.cost import ClusterLink

FEW, MANY, GOAL = 4, 32, 2.5
RUN = {"model": "mlp", "hidden": 10_000, "partition": "iid", "validation": 0.5, "epoch_length": 1, "quiet": True}
LINKS = {"1 Gbit/s, 100 us": ClusterLink(1e-4, 1.25e8), "100 Gbit/s, 2 us": ClusterLink(2e-6, 1.25e10)}


def rows():
    """Enough for every worker to have a block of both sets."""
    X = np.random.default_rng(0).standard_normal((2 * 256 * MANY + 100, 98))
    return X, X[:, 0] > 0


def measure(folder):
    """A checkpoint is written after every step, and the run is resumed once."""
    from mpi4py import MPI

    received, at_checks = [], []

    class Counting(MPI.Intracomm):
        def Irecv(self, buffer, *rest):
            received.append(buffer.nbytes)
            return super().Irecv(buffer, *rest)

    from dsgd_mpi.training.engine import Engine

    def check(*arguments, check=Engine.check):
        received.clear()
        result = check(*arguments)
        at_checks.append(sum(received))
        return result

    Engine.check = check
    comm, out = Counting(MPI.COMM_WORLD), str(folder / f"run-{MPI.COMM_WORLD.size}")
    dsgd_mpi.train(*rows(), **RUN, epsilon=0, max_steps=1, checkpoint_seconds=0, out=out, comm=comm)
    result = dsgd_mpi.resume(out, *rows(), max_steps=2, quiet=True, comm=comm)
    peak = 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    if comm.rank == 0:
        size = Path(out, "checkpoint.npz").stat().st_size
        (folder / "figures.json").write_text(json.dumps([len(result.parameters), size, max(at_checks), peak]))


def predictions():
    """A default check reduces the parameters and two gradients, and broadcasts the average and the decision."""
    small, large = 8 * 101, 8 * 10**6
    # Newton's method also broadcasts the next start, the anchor, its gradient, the means and the inverse Hessian.
    models = {"logistic, 100 features": (small, [4 * small + 8 * 100**2]), "mlp, a million parameters": (large, [])}
    print("\nPredicted: the messages of a default run's check")
    for name, (vector, more) in models.items():
        for hosts in (64, 512):
            sizes = [vector] * 4 + [0, *more]
            times = (f"{sum(link.tree(hosts, size) for size in sizes):.2g} s at {n}" for n, link in LINKS.items())
            at_rank_0 = 3 * math.ceil(math.log2(hosts)) * vector
            print(f"  {name:<26}{hosts:4} hosts: rank 0 receives {at_rank_0 / 1e6:.3g} MB; {'; '.join(times)}")


def main():
    predictions()
    print("\nThe coordinator's load")
    figures = []
    with tempfile.TemporaryDirectory() as folder:
        dsgd_mpi.train(*rows(), **RUN | {"hidden": 2}, workers=2, epsilon=0, max_steps=1)  # compile
        for ranks in (FEW, MANY):
            if status := launch(ranks, [__file__, folder], {}):
                sys.exit(status)
            parameters, *sizes = json.loads(Path(folder, "figures.json").read_text())
            figures.append(sizes[1:])
            line = "checkpoint {:.0f} MB; rank 0 receives {:.1f} MB in a check, and peaks at {:.0f} MB"
            print(f"  {ranks:2} ranks, {parameters:,} parameters: " + line.format(*np.divide(sizes, 1e6)))
    for name, growth in zip(("bytes", "memory"), np.divide(*figures[::-1]), strict=True):
        print(f"  {name} {growth:.4f}x, goal at most {GOAL}x {'met' if growth <= GOAL else 'MISSED'}")


if __name__ == "__main__":
    measure(Path(sys.argv[1]))
