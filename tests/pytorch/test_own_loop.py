"""Whole scripts with `Decentralized`. ranks/test_decentralized.py has the rest."""

import sys
from pathlib import Path

import pytest
from helpers import run

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
LOOP = """
import time, torch
from dsgd_mpi.torch import Decentralized

model = torch.nn.Linear(2, 2)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
with Decentralized(model, optimizer, stall_seconds=STALL) as job:
    for step in range(50):
        if job.rank == 1 and step == 20:
            FAULT
        optimizer.step()
"""


@pytest.mark.parametrize(
    ("example", "epochs", "low", "high"), [("cnn.py", 4, 0.85, 1), ("language_model.py", 1, 1.7, 2.5)]
)
def test_the_manuals_examples_learn(example, epochs, low, high):
    done = run(sys.executable, EXAMPLES / example, "--epochs", epochs, ranks=2, OMP_NUM_THREADS="1")
    assert done.returncode == 0, done.stderr
    assert low < float(done.stdout.split()[-1]) <= high


@pytest.mark.parametrize(
    ("fault", "stall", "words"),
    [("1 / 0", "100", ["rank 1 of 2", "ZeroDivisionError"]), ("time.sleep(100)", "5", ["5 seconds for rank 1"])],
)
def test_a_rank_that_fails_or_stalls_ends_the_job_and_is_named(fault, stall, words):
    done = run(sys.executable, "-c", LOOP.replace("FAULT", fault).replace("STALL", stall), ranks=2)
    assert done.returncode
    assert all(word in done.stderr for word in words), done.stderr
