"""Workloads G and G': exact t-SNE on 5,000 images, and from which size an approximate method is quicker."""

import os
import statistics
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import dsgd_mpi
from dsgd_mpi.comm.launch import launch

PERPLEXITY, THREADS = 40, 2


def images():
    return np.loadtxt(Path(os.environ["DSGD_TEST_DATA"], "mnist_5k.csv.gz"), delimiter=",")[:, :-1]


def timed(call):
    began = time.perf_counter()
    with threadpool_limits(THREADS):
        result = call()
    return time.perf_counter() - began, result


def ours(X, **options):
    return dsgd_mpi.embed(X, **{"perplexity": PERPLEXITY, "threads": THREADS, "quiet": True} | options)


def ms_an_iteration(run, short, long, rounds):
    slopes = [timed(lambda: run(long))[0] - timed(lambda: run(short))[0] for _ in range(rounds)]
    return 1000 * statistics.median(slopes) / (long - short)


def scikit_learn(X):
    """Its TSNE refuses fewer than 250 iterations, so these are of the loop that it runs."""
    from sklearn.manifold import _t_sne as theirs
    from sklearn.metrics import pairwise_distances

    P = theirs._joint_probabilities(pairwise_distances(X, squared=True), PERPLEXITY, 0)
    start = 1e-4 * np.random.default_rng(0).standard_normal(2 * len(X)).astype(np.float32)
    return lambda count: theirs._gradient_descent(
        theirs._kl_divergence, start, 0, count, n_iter_check=50, args=[P, 1, len(X), 2]
    )


def whole_runs(X, rounds):
    from openTSNE import TSNE

    both = [
        (timed(lambda: ours(X)), timed(lambda: TSNE(perplexity=PERPLEXITY, n_jobs=THREADS, random_state=0).fit(X)))
        for _ in range(rounds)
    ]
    (_, result), (_, points) = both[0]
    our_seconds, their_seconds = (statistics.median(pair[side][0] for pair in both) for side in (0, 1))
    theirs = ours(X, init=np.array(points), iterations=0)  # scored against the same exact P
    print(
        f"  {len(X):6,} rows: dsgd-mpi {our_seconds:5.1f} s, KL {result.kl:.3f}, mnp {result.mnp:.3f}; openTSNE "
        f"{their_seconds:5.1f} s, KL {theirs.kl:.3f}, mnp {theirs.mnp:.3f}; {their_seconds / our_seconds:.2f}x",
        flush=True,
    )


def main():
    X = images()
    ours(X[:100], iterations=1)
    we = ms_an_iteration(lambda count: ours(X, preset="smallvis", iterations=count), 20, 520, 3)
    they = ms_an_iteration(scikit_learn(X), 1, 11, 2)
    print(f"\nG  exact t-SNE, ms an iteration: dsgd-mpi {we:.2f}, scikit-learn {they:.0f}; {they / we:.0f}x, goal 80x")
    print("G' a default run, goal 2x at a lower KL", flush=True)
    whole_runs(X, 3)
    for ranks in (1, 2):
        launch(ranks, [__file__], {})


def sizes():
    """More images than there are come from moving them by a pixel."""
    X = images()
    moved = np.vstack([np.roll(X, shift, axis=1) for shift in (0, 1, 28, -1)])
    ours(X[:100], iterations=1)
    print("\nDefault runs by size")
    for rows in (1000, 10_000, 20_000):
        whole_runs(moved[:rows] if rows > len(X) else X[:: len(X) // rows], 1)


if __name__ == "__main__":
    X = images()
    ours(X[:100], iterations=1)
    seconds, result = sorted((timed(lambda: ours(X, threads=1)) for _ in range(3)), key=lambda pair: pair[0])[1]
    if os.environ.get("PMI_RANK", os.environ.get("OMPI_COMM_WORLD_RANK", "0")) == "0":
        print(f"  {result.ranks} rank(s) of one thread: {seconds:.2f} s, KL {result.kl:.6f}")
