"""Workloads I, J, K and M: whole commands, from the file to the saved model."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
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


def race(title, goal, kind, suffix, jobs):
    """Each of two jobs is a name, a command and its environment. The second should be `goal` times quicker."""
    seconds, losses = [[], []], []
    for round_number in range(ROUNDS + 1):  # the first warms the caches, and finds the losses
        for (_, command, environment), own in zip(jobs, seconds, strict=True):
            shutil.rmtree(RUN, ignore_errors=True)
            began = time.perf_counter()
            output(command, **environment)
            own.append(time.perf_counter() - began)
            if round_number == 0:
                losses.append(held_out_loss(kind, suffix, of_peer=command[:2] == PEER))
    medians = [statistics.median(own[1:]) for own in seconds]
    is_met = medians[0] / medians[1] >= goal and losses[1] <= 1.005 * losses[0]
    print(f"\n{title}: {medians[0] / medians[1]:.2f}x, goal {goal:g}x {'met' if is_met else 'MISSED'}")
    for (name, _, _), median, own, loss in zip(jobs, medians, seconds, losses, strict=True):
        print(f"  {name:<22}{median:7.2f} s ({min(own[1:]):.2f} to {max(own[1:]):.2f})  loss {loss:.4f}", flush=True)


def against_the_peer(kind, suffix):
    path = table(kind, 2_000_000, suffix)
    jobs = [
        ("scikit-learn", [*PEER, kind, path, PEERS_MODEL], {"threads": 2}),
        ("dsgd-mpi", training(kind, path), {"threads": 2}),
    ]
    race(f"I  {kind}, 2,000,000 rows, {suffix}", 2, kind, suffix, jobs)


def two_ranks_against_one(name, kind, suffix, rows, goal, environment):
    command = training(kind, table(kind, rows, suffix))
    jobs = [("1 rank", command, {}), ("2 ranks", on_two_ranks(command), environment)]
    race(f"{name}  {kind}, {rows:,} rows, {suffix}", goal, kind, suffix, jobs)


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
            if name == "J":
                two_ranks_against_one(name, kind, suffix, 2_000_000, 1.4, {})
                two_ranks_against_one(name, kind, suffix, 10_000_000, 1.7, {})
            if name == "K":
                two_ranks_against_one(name, kind, suffix, 10_000_000, 1.6, OVER_TCP)
