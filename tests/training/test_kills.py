"""SIGKILL at random moments. DSGD_TEST_KILLS sets how many, and `pytest -s` shows the tally."""

import multiprocessing
import os
import time
from pathlib import Path

import numpy as np
import plain
from helpers import assert_same_run, resume, train

from dsgd_mpi.runs.files import DRAFT

X, y, _ = plain.rows_for("logistic", rows=300)
KINDS = [
    {"workers": 4},
    {"algorithm": "dsgd", "workers": 4},
    {"algorithm": "dsgd"},
    {"algorithm": "svrg"},
    {"model": "mlp", "hidden": 200, "workers": 2},
]


def killed(options, folder, delay, in_a_checkpoint):
    """Whether the run was still going, `delay` after its first checkpoint."""
    child = multiprocessing.get_context("fork").Process(
        target=lambda: train(X, y, **options, out=folder, checkpoint_seconds=0.004)
    )
    child.start()
    while child.is_alive() and not Path(folder, "checkpoint.npz").exists():
        time.sleep(1e-4)
    time.sleep(delay)
    while in_a_checkpoint and child.is_alive() and not Path(folder, DRAFT).exists():
        time.sleep(1e-5)
    child.kill()
    child.join()
    return not Path(folder, "run.json").exists()


def test_every_resume_reaches_the_same_bits():
    kinds = [options | {"epsilon": 0, "max_steps": 3000, "epoch_length": 10} for options in KINDS]
    unbroken = [train(X, y, **options) for options in kinds]
    random, wanted = np.random.default_rng(0), int(os.environ.get("DSGD_TEST_KILLS", 20))
    kills = during_checkpoints = 0
    for attempt in range(10 * wanted):
        kind, folder = attempt % len(kinds), f"run-{attempt}"
        if killed(kinds[kind], folder, random.uniform(0, 0.08), in_a_checkpoint=attempt % 3 == 0):
            kills, during_checkpoints = kills + 1, during_checkpoints + Path(folder, DRAFT).exists()
            assert_same_run(resume(folder, X, y, checkpoint_seconds=60), unbroken[kind])
        if kills == wanted:
            break
    print(f"{kills} kills, {during_checkpoints} of them while a checkpoint was being written")
    assert (kills, during_checkpoints > 0) == (wanted, True)
