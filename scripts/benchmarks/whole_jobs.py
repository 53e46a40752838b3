"""Workloads I, J, K and M, of which J includes K: whole commands, from the file to the saved model."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from large_tables import FOLDER, STORED_A_ROW, table

from dsgd_mpi.comm.launch import launcher_command

ROUNDS = int(os.environ.get("ROUNDS", 3))
KINDS = os.environ.get("KINDS", "numbers,words,sparse,network").split(",")
DSGD, PEER = [sys.executable, "-m", "dsgd_mpi"], [sys.executable, Path(__file__).with_name("peer_job.py")]
RUN, PEERS_MODEL = FOLDER / "run", FOLDER / "peer.joblib"
OVER_TCP = {"MPIR_CVAR_NOLOCAL": "1", "MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}
SUFFIXES = {"numbers": [".csv", ".parquet"], "words": [".csv"], "sparse": [".svm"], "network": [".csv"]}
# Reports its child's peak resident memory, in kB.
PEAK = "import os, sys; print('peak', os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"


def output(command, threads=1, **environment):
    limits = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"], str(threads))
    environment = os.environ | limits | environment
    return subprocess.run([*map(str, command)], env=environment, capture_output=True, text=True, check=True).stdout


def training(kind, path):
    return [*DSGD, "train", path, "--out", RUN, "--quiet", *(["--model", "mlp"] if kind == "network" else [])]


def on_two_ranks(command):
    return [*launcher_command(), "-n", 2, *command]


def held_out_loss(kind, suffix, of_peer=False):
    new = table(kind, 200_000, suffix, seed=2)
    if of_peer:
        return float(output([*PEER, kind, new, PEERS_MODEL, "loss"]))
    return json.loads(output([*DSGD, "predict", RUN, new, "--json"]))["loss"]


def race(title, kind, rows, suffix, jobs):
    """A job is a name, a goal, its environment and a function from the file to its command. The first has no goal."""
    path, seconds, losses = table(kind, rows, suffix), [[] for _ in jobs], {}
    for _, _, environment, command in jobs:  # compile
        shutil.rmtree(RUN, ignore_errors=True)
        output(command(table(kind, 200_000, suffix, seed=2)), **environment)
    for _ in range(ROUNDS):
        for (name, _, environment, command), own in zip(jobs, seconds, strict=True):
            shutil.rmtree(RUN, ignore_errors=True)
            with path.open("rb") as file:  # into the cache
                while file.read(1 << 24):
                    pass
            began = time.perf_counter()
            output(command(path), **environment)
            own.append(time.perf_counter() - began)
            losses[name] = losses.get(name) or held_out_loss(kind, suffix, of_peer=name == "scikit-learn")
    print(f"\n{title}  {kind}, {rows:,} rows, {suffix}")
    for (name, goal, _, _), own in zip(jobs, seconds, strict=True):
        ratio = statistics.median(seconds[0]) / statistics.median(own)
        is_met = goal and ratio >= goal and losses[name] <= 1.005 * losses[jobs[0][0]]
        verdict = f"  {ratio:.2f}x, goal {goal:g}x {'met' if is_met else 'MISSED'}" if goal else ""
        times = f"{statistics.median(own):7.2f} s ({min(own):.2f} to {max(own):.2f})"
        print(f"  {name:<18}{times}  loss {losses[name]:.4f}{verdict}", flush=True)


def against_the_peer(kind, suffix):
    peer = "scikit-learn", None, {"threads": 2}, lambda path: [*PEER, kind, path, PEERS_MODEL]
    race("I", kind, 2_000_000, suffix, [peer, ("dsgd-mpi", 2, {"threads": 2}, partial(training, kind))])


def two_ranks_against_one(kind, suffix):
    def on_two(path):
        return on_two_ranks(training(kind, path))

    one = "1 rank", None, {}, partial(training, kind)
    race("J", kind, 2_000_000, suffix, [one, ("2 ranks", 1.4, {}, on_two)])
    race("J and K", kind, 10_000_000, suffix, [one, ("2 ranks", 1.7, {}, on_two), ("over TCP", 1.6, OVER_TCP, on_two)])


def peak_memory(kind):
    """Of a text file of about 1 GB. A number takes 8 bytes, and a sparse one 12."""
    rows, row_bytes = {"words": (4_400_000, 8 * 58), "sparse": (2_900_000, 12 * STORED_A_ROW + 16)}.get(
        kind, (3_400_000, 8 * 41)
    )
    path = table(kind, rows, SUFFIXES[kind][0])
    shutil.rmtree(RUN, ignore_errors=True)
    lines = output(on_two_ranks([sys.executable, "-c", PEAK, *training(kind, path)])).splitlines()
    peaks = [round(int(line.split()[1]) * 1024 / 1e6) for line in lines if line.startswith("peak")]
    limit = 1.3 * rows * row_bytes / 2e6 + 400
    verdict = f"limit {limit:.0f} MB {'met' if len(peaks) == 2 and max(peaks) <= limit else 'MISSED'}"
    print(f"M  {kind}, {path.stat().st_size / 1e9:.2f} GB on 2 ranks: peaks {peaks} MB, {verdict}", flush=True)


def main(name):
    subprocess.run([sys.executable, "-m", "compileall", "-q", Path(__file__).parents[2] / "dsgd_mpi"], check=True)
    for kind in KINDS:
        if name == "M":
            peak_memory(kind)
        for suffix in SUFFIXES[kind]:
            if name == "I":
                against_the_peer(kind, suffix)
            if name in ("J", "K"):
                two_ranks_against_one(kind, suffix)
