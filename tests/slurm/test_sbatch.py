"""scripts/slurm.sbatch on a real Slurm. Run these with scripts/test-slurm."""

import socket
import time
from pathlib import Path

import pytest
from helpers import NumpyLogistic, run, strictly, train
from numpy.testing import assert_array_equal
from slurm_helpers import RIGHT, WRONG, slurm, until

import dsgd_mpi

SCRIPT = Path(__file__).parents[2] / "scripts/slurm.sbatch"
MODEL = "slurm_helpers:Steered"
OPTIONS = {"epsilon": 0, "max_steps": 5000, "epoch_length": 10}
TRAIN = ["example:breast-cancer", "--model", MODEL, *(f"--{k.replace('_', '-')}={v}" for k, v in OPTIONS.items())]


class Job:
    def __init__(self, *arguments, sbatch=()):
        self.id = slurm("sbatch", "--parsable", "--ntasks=2", *sbatch, SCRIPT, *arguments)
        self.out = Path(f"runs/slurm-{self.id}")

    @property
    def log(self):
        return Path(f"slurm-{self.id}.out").read_text()

    def field(self, name):
        return slurm("squeue", "-h", "--states=all", "-j", self.id, "-O", name)

    def warn(self):
        slurm("scancel", "--batch", "--signal=USR1", self.id)

    def ending(self):
        """The final state, and the number of restarts."""
        until(lambda: not slurm("squeue", "-h"))
        return self.field("State"), int(self.field("RestartCnt"))


def in_mid_run(*arguments, sbatch=()):
    Path("slow").touch()
    job = Job(*TRAIN, *arguments, sbatch=sbatch)
    until(lambda: any(len(history.read_text().splitlines()) > 3 for history in Path().rglob("history.csv")))
    return job


def assert_resumes_to_the_same_bits(job, out, restarts=1):
    until(lambda: job.field("RestartCnt") == str(restarts))
    Path("slow").unlink()
    assert job.ending() == ("COMPLETED", restarts), job.log
    unbroken = train("example:breast-cancer", model=NumpyLogistic(), workers=2, **OPTIONS)
    resumed = dsgd_mpi.load(out, MODEL)
    assert (resumed.ranks, "going on from step" in job.log) == (2, True)
    assert_array_equal(resumed.parameters, unbroken.parameters)


@pytest.mark.parametrize("launcher", ["", f"srun --mpi={RIGHT}"], ids=["mpiexec", "srun"])
def test_the_warning_signal_saves_and_requeues(launcher, monkeypatch):
    monkeypatch.setenv("DSGD_LAUNCHER", launcher)
    job = in_mid_run()
    job.warn()
    assert_resumes_to_the_same_bits(job, job.out)
    assert "interrupted: a signal" in job.log


def test_every_task_of_an_array_is_requeued():
    Path("slow").touch()
    array = Job(*TRAIN, sbatch=["--array=0-1", "--ntasks=1"])
    until(lambda: sum(len(history.read_text().splitlines()) > 3 for history in Path().rglob("history.csv")) == 2)
    for task in (1, 0):  # the last has the array's own id, and must neither ask about the other nor requeue it
        slurm("scancel", "--batch", "--signal=USR1", f"{array.id}_{task}")
        until(lambda task=task: "requeueing" in Path(f"slurm-{array.id}_{task}.out").read_text())
    Path("slow").unlink()
    until(lambda: not slurm("squeue", "-h"))
    assert array.field("State,RestartCnt").split() == ["COMPLETED", "1"] * 2


def test_a_warning_before_training_starts_is_not_lost():
    Path("held").touch()
    Path("slow").touch()
    job = Job(*TRAIN)
    until(Path("starting").exists)
    job.warn()
    time.sleep(1)
    Path("held").unlink()
    until(lambda: "requeueing" in job.log)
    assert ("not requeueing" in job.log) != ("interrupted: a signal" in job.log)


def test_the_time_limit_warns_every_slot():
    job = in_mid_run("--out", "my run", sbatch=["--time=2"])  # so the warning is due at Slurm's next look
    assert_resumes_to_the_same_bits(job, "my run", restarts=2)


@pytest.mark.parametrize(("partition", "launcher"), [("normal", ""), ("graceful", f"srun --mpi={RIGHT}")])
def test_pre_emption(partition, launcher, monkeypatch):
    monkeypatch.setenv("DSGD_LAUNCHER", launcher)
    job = in_mid_run("--out=run", sbatch=["--partition", partition])
    slurm("sbatch", "--partition=urgent", "--ntasks=2", "--wrap=true")
    assert_resumes_to_the_same_bits(job, "run")


def test_a_node_that_goes_down():
    job, node = in_mid_run(), "NodeName=" + socket.gethostname().partition(".")[0]
    slurm("scontrol", "update", node, "State=DOWN", "Reason=test")
    slurm("scontrol", "update", node, "State=RESUME")
    assert_resumes_to_the_same_bits(job, job.out)


def test_a_cancelled_job_stays_cancelled_and_only_resume_takes_its_folder():
    job = in_mid_run()
    slurm("scancel", job.id)
    assert job.ending() == ("CANCELLED", 0)
    intruder = Job(*TRAIN, "--out", job.out)
    assert (intruder.ending(), "error:" in intruder.log) == (("FAILED", 0), True)
    again = Job("resume", job.out, "--model", MODEL)
    assert_resumes_to_the_same_bits(again, job.out, restarts=0)


def test_a_crash_is_retried_only_while_the_run_advances():
    job = in_mid_run()
    Path("broken").touch()
    assert (job.ending(), "not requeueing" in job.log) == (("FAILED", 1), True)


def test_a_diverged_run_is_not_requeued():
    job = Job("example:diabetes", "--step-size", 100)
    assert (job.ending(), "diverged" in job.log) == (("FAILED", 0), True)


@pytest.mark.parametrize("mpi", [RIGHT, WRONG, "none"])
def test_the_doctor_knows_whether_srun_matches(mpi):
    done = run("srun", "--ntasks=2", f"--mpi={mpi}", "dsgd", "doctor", "--json")
    report = strictly(done.stdout)
    assert (done.returncode == 0, report["healthy"], report["launcher"]["name"]) == (mpi == RIGHT, mpi == RIGHT, "srun")
    assert mpi == RIGHT or "--mpi=pmi2 for MPICH" in report["findings"][0]["remedy"]
