"""Interactive Slurm: what srun starts runs together or is refused, and what is typed into its shell runs alone."""

import os
import pty
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import run, strictly
from slurm_helpers import RIGHT

TRAIN = "dsgd train example:iris --json"
SHELLS = {
    "salloc": "salloc -n 2",
    "srun": "srun -n 2 --pty",
    "srun with PMI": f"srun -n 2 --mpi={RIGHT} --pty",
}


def typed_into(shell, line):
    """The line's exit status, output and errors, on a terminal of its own."""
    ours, theirs = pty.openpty()
    os.write(ours, f"{line} >out 2>errors; echo $? >status; exit\n".encode())
    command = ["setsid", "--ctty", "--wait", *shlex.split(SHELLS[shell]), "bash", "--norc"]
    try:
        subprocess.run(command, stdin=theirs, stdout=theirs, stderr=theirs, timeout=120, check=False)
    finally:
        os.close(ours)
        os.close(theirs)
    return int(Path("status").read_text()), Path("out").read_text(), Path("errors").read_text()


@pytest.mark.parametrize(
    ("shell", "line", "ranks"),
    [
        ("srun with PMI", TRAIN, 1),
        ("srun with PMI", f"{TRAIN} --ranks 2", 2),
        ("srun", f"srun --overlap -n 2 --mpi={RIGHT} {TRAIN}", 2),
        ("salloc", f"srun -n 2 --mpi={RIGHT} {TRAIN}", 2),
    ],
)
def test_a_typed_command_makes_one_run(shell, line, ranks):
    status, output, errors = typed_into(shell, line)
    assert status == 0, errors
    assert (strictly(output)["ranks"], len(list(Path("runs").iterdir()))) == (ranks, 1)


@pytest.mark.parametrize("shell", ["salloc", "srun"])
def test_tasks_that_cannot_join_are_refused(shell):
    status, _, errors = typed_into(shell, f"srun --overlap -n 2 --mpi=none {TRAIN}")
    assert (status, errors.count("--mpi=pmi2 for MPICH"), Path("runs").exists()) == (2, 1, False), errors


def test_the_doctor_sees_that_too():
    status, output, _ = typed_into("srun", "srun --overlap -n 2 --mpi=none dsgd doctor --json")
    assert (status, strictly(output)["healthy"]) == (1, False)


def test_a_script_that_exits_on_one_task_before_mpi_starts_ends_the_step():
    script = """
import os, sys, dsgd_mpi
if os.environ["SLURM_PROCID"] == "1":
    sys.exit()
dsgd_mpi.train("example:iris")
"""
    done = run("srun", "-n", 2, f"--mpi={RIGHT}", sys.executable, "-c", script)
    assert (done.returncode != 0, "has exited" in done.stderr) == (True, True), done.stderr


def test_a_script_that_raises_on_one_task_ends_the_step():
    script = """
import dsgd_mpi
from mpi4py import MPI
assert MPI.COMM_WORLD.rank == 0, "gone"
dsgd_mpi.train("example:iris")
"""
    done = run("srun", "-n", 2, f"--mpi={RIGHT}", sys.executable, "-c", script)
    assert (done.returncode != 0, "gone" in done.stderr) == (True, True), done.stderr


def test_a_late_task_is_awaited():
    script = """
import time, dsgd_mpi
from mpi4py import MPI
time.sleep(4 * MPI.COMM_WORLD.rank)
print(dsgd_mpi.train("example:iris", quiet=True).ranks, end="")
"""
    done = run("srun", "-n", 2, f"--mpi={RIGHT}", sys.executable, "-c", script, PMIX_MCA_psec="native")
    assert (done.returncode, done.stdout, done.stderr) == (0, "22", "")
