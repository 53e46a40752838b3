"""Whole jobs under a real launcher: what they print, how they end, and that they do."""

import os
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from helpers import DSGD, NumpyLogistic, run, strictly, train
from numpy.testing import assert_array_equal

import dsgd_mpi

pytestmark = pytest.mark.launcher


@pytest.mark.slow
def test_eight_ranks_print_once_and_give_the_bits_of_one_process():
    done = run(DSGD, "train", "example:digits", "--json", "--out", "run", ranks=8)
    assert (done.returncode, strictly(done.stdout)["ranks"], done.stderr.count("target:")) == (0, 8, 1)
    assert "\r" not in done.stderr
    assert_array_equal(dsgd_mpi.load("run").parameters, train("example:digits", workers=8).parameters)


def test_ranks_finds_its_launcher_in_an_environment_that_is_not_activated():
    done = run(DSGD, "train", "example:diabetes", "--ranks", 2, "--json", "--epsilon", 1e-12, PATH="/usr/bin:/bin")
    assert (done.returncode, strictly(done.stdout)["ranks"]) == (3, 2)


def test_ranks_in_python_takes_frames_and_graphs():
    frame = pd.DataFrame({"x": np.arange(90.0) % 7, "kind": list("abc") * 30, "y": np.arange(90) % 2})
    options = {"topology": nx.star_graph(3), "validation": frame[:30], "sample_weight": np.arange(90) % 3}
    result = train(frame, ranks=2, **options)
    assert result.ranks == 2
    assert_array_equal(result.predict_proba(frame), train(frame, **options).predict_proba(frame))
    with pytest.raises(ValueError, match="unknown column 'z'"):
        train(frame, ranks=2, target="z")
    with pytest.raises(ValueError, match="mpirun"):
        train(frame, ranks=2, model=NumpyLogistic())


@pytest.mark.parametrize(
    "arguments", [["nowhere.csv"], ["example:iris", "--sead"], ["example:iris", "--algorithm", "sgd"]], ids=str
)
def test_bad_input_is_one_message(arguments):
    done = run(DSGD, "train", *arguments, ranks=3)
    assert (done.returncode, done.stderr.count("error:"), "Traceback" in done.stderr) == (2, 1, False)


@pytest.mark.parametrize(("failing", "speaker"), [("2", 2), ("012", 0)])
def test_an_exception_in_a_users_model_ends_the_job_with_one_message(failing, speaker):
    done = run(DSGD, "train", "example:breast-cancer", "--model", "helpers:Failing", ranks=3, FAILING_RANKS=failing)
    assert done.returncode == 1
    assert done.stderr.count("ZeroDivisionError: the model's own words") == 1
    assert f"rank {speaker} of 3" in done.stderr


@pytest.mark.parametrize("before", ["", "dsgd_mpi.train('example:iris', quiet=True, comm=MPI.COMM_WORLD)"])
def test_a_script_that_raises_on_one_rank_outside_a_run_ends_the_job(before):
    script = f"""
import dsgd_mpi
from mpi4py import MPI
{before}
assert MPI.COMM_WORLD.rank == 0, "gone"
dsgd_mpi.train("example:iris", quiet=True)
"""
    done = run(sys.executable, "-c", script, ranks=2)
    assert (done.returncode, "gone" in done.stderr) == (1, True)


@pytest.mark.parametrize("before", ["", "dsgd_mpi.train('example:iris', quiet=True)"], ids=["at once", "after a run"])
def test_a_script_that_exits_on_one_rank_ends_the_job(before):
    script = f"""
import os, sys, dsgd_mpi
{before}
if os.environ.get("PMI_RANK", os.environ.get("OMPI_COMM_WORLD_RANK")) == "1":
    sys.exit()
dsgd_mpi.train("example:iris", quiet=True)
"""
    done = run(sys.executable, "-c", script, ranks=2)
    assert (done.returncode, done.stderr.count("Every rank must make the same calls")) == (1, 1), done.stderr


def test_a_late_rank_is_awaited_and_one_outside_the_communicator_may_exit():
    script = """
import time, dsgd_mpi
from mpi4py import MPI
rank = MPI.COMM_WORLD.rank
some = MPI.COMM_WORLD.Split(rank == 1)
if rank != 1:
    time.sleep(1.5 * rank)
    print(dsgd_mpi.train("example:iris", quiet=True, comm=some).ranks, end="")
"""
    done = run(sys.executable, "-c", script, ranks=3)
    assert (done.returncode, done.stdout, done.stderr) == (0, "22", "")


@pytest.mark.parametrize(
    "sabotage",
    ["vars(os).pop('pidfd_open', None)", "dsgd_mpi.comm.failure._kill_launcher_if_stuck = None"],
    ids=["conda's Python", "the abort itself fails"],
)
def test_a_stall_inside_the_compiled_loop_ends_the_job_whatever_else_fails(sabotage):
    script = f"""
import os, time, dsgd_mpi.comm.failure
from dsgd_mpi.methods.sampling import Sampler
from mpi4py import MPI
{sabotage}
batches = Sampler.batches
def freeze(*given):
    time.sleep(100 * (MPI.COMM_WORLD.rank == 1 and os.path.exists("began")))
    return batches(*given)
Sampler.batches = freeze
dsgd_mpi.train("example:iris", quiet=True, stall_seconds=1.5, callback=lambda *_: open("began", "w").close())
"""
    done = run(sys.executable, "-c", script, ranks=2)
    assert (done.returncode, done.stderr.count("1.5 seconds for rank 1")) == (75, 1), done.stderr


@pytest.mark.parametrize("variable", ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"])
def test_a_launcher_that_the_library_does_not_understand_is_fatal(variable):
    done = run(DSGD, "train", "example:iris", **{variable: "4"})
    assert (done.returncode, done.stdout) == (2, "")
    assert "the launcher that belongs to that library" in done.stderr


def test_without_an_mpi_library_workers_run_and_ranks_are_explained():
    assert run(DSGD, "train", "example:iris", "--workers", 4, MPI4PY_LIBMPI="/nowhere").returncode == 0
    done = run(DSGD, "train", "example:iris", "--ranks", 2, MPI4PY_LIBMPI="/nowhere")
    assert (done.returncode, "pip install mpich" in done.stderr) == (2, True)


@pytest.mark.slow
def test_ranks_that_start_cold_share_one_compilation_even_without_a_writable_home(tmp_path):
    Path("home").touch()  # nothing can be created below a file, not even by root
    homeless = {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": "", "NUMBA_CACHE_DIR": "", "TMPDIR": str(tmp_path)}

    def compilations():
        done = run(DSGD, "train", "example:diabetes", ranks=3, **homeless)
        assert done.returncode == 0
        files = tmp_path.glob(f"dsgd-mpi-{os.getuid()}/*/*.code")
        return done.stderr.count("compiling"), {path: path.stat().st_mtime_ns for path in files}

    said, written = compilations()
    assert said == 1
    assert written
    assert compilations() == (0, written)
