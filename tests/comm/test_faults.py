"""Signals, and ranks that die or freeze: the job ends, leaves nothing running, and can be resumed."""

import os
import re
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import pytest
from helpers import DSGD, assert_same_run, resume, train

import dsgd_mpi
from dsgd_mpi.comm.launch import launcher_command

pytestmark = pytest.mark.launcher
LONG_EPOCH = 10**9


def processes_here():
    """The environment of each live process whose working folder is this test's."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").readlink() == Path.cwd() and int(process.name) != os.getpid():
                found[int(process.name)] = (process / "environ").read_bytes().split(b"\0")
    return found


def pid_of(rank):
    marks = {f"{name}={rank}".encode() for name in ("PMI_RANK", "OMPI_COMM_WORLD_RANK")}
    return next(pid for pid, variables in processes_here().items() if marks & set(variables))


@contextmanager
def training(*options, ranks=None, epoch_length=LONG_EPOCH):
    """A job of 4 workers that has begun to train, and would go on for minutes."""
    launcher = [*launcher_command(), "-n", ranks] if ranks else []
    endless = ["--workers", 4, "--epsilon", 0, "--max-seconds", 200, "--epoch-length", epoch_length]
    command = [*launcher, DSGD, "train", "example:diabetes", "--out", "my run", *endless, *options]
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as job:
        try:
            assert any(line.startswith("step") for line in job.stderr)
            time.sleep(0.2)
            yield job
            for _ in range(100):
                time.sleep(0.1 * bool(processes_here()))
            assert not processes_here()
        finally:
            job.kill()


def assert_resumes(epoch_length=LONG_EPOCH, beyond=0):
    last = max(int(line.partition(",")[0]) for line in Path("my run/history.csv").read_text().splitlines()[1:])
    resumed = resume("my run", max_steps=last + beyond, checkpoint_seconds=60)
    options = {"workers": 4, "epsilon": 0, "epoch_length": epoch_length}
    assert_same_run(resumed, train("example:diabetes", **options, max_steps=resumed.steps))


@pytest.mark.parametrize(
    ("whom", "number"), [("the command", signal.SIGINT), ("the launcher", signal.SIGUSR1), ("one rank", signal.SIGTERM)]
)
def test_a_signal_ends_the_job_with_a_checkpoint_inside_the_epoch(whom, number):
    with training("--ranks", 2) if whom == "the command" else training(ranks=2) as job:
        os.kill(pid_of(1) if whom == "one rank" else job.pid, number)
        output, _ = job.communicate(timeout=60)
    assert (job.returncode, output.count("dsgd resume 'my run'")) == (5, 1)
    assert dsgd_mpi.load("my run").steps > 0
    assert_resumes(beyond=50)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_run_outlives_the_reader_of_its_progress_and_saves_at_a_hangup(ranks):
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # in case the tests run under nohup
    with training("--ranks", ranks, epoch_length=500) as job:
        job.stderr.close()
        with pytest.raises(subprocess.TimeoutExpired):
            job.wait(2.5)  # a line is due about every second
        job.send_signal(signal.SIGHUP)
        assert job.wait(60) == 5
    assert dsgd_mpi.load("my run").stop_reason == "interrupted"
    assert_resumes(500, beyond=700)


def test_under_nohup_a_hangup_stays_ignored(request):
    request.addfinalizer(partial(signal.signal, signal.SIGHUP, signal.signal(signal.SIGHUP, signal.SIG_IGN)))
    result = train("example:iris", out="run", callback=lambda *_: signal.raise_signal(signal.SIGHUP))
    assert result.exit_code == 0


def test_the_ranks_save_and_end_when_the_command_that_started_them_is_killed():
    with training("--ranks", 2) as job:
        job.kill()
        job.communicate(timeout=60)  # the pipe closes only when the launcher has gone too
    assert_resumes()


def test_a_killed_rank_ends_the_job_which_leaves_no_shared_memory_behind():
    with (
        tempfile.NamedTemporaryFile(prefix="mpich_shm_", dir="/dev/shm") as of_another_job,
        training("--ranks", 3, "--checkpoint-seconds", 0, epoch_length=500) as job,
    ):
        segments = re.findall(r"/dev/shm/\S+", Path(f"/proc/{pid_of(1)}/maps").read_text())
        os.kill(pid_of(1), signal.SIGKILL)
        _, errors = job.communicate(timeout=60)
        assert segments
        assert [file for file in [*segments, of_another_job.name] if Path(file).exists()] == [of_another_job.name]
    assert (job.returncode, "dsgd resume 'my run' --ranks 3" in errors) == (1, True)
    assert_resumes(500, beyond=700)


@pytest.mark.parametrize(("frozen", "epoch_length"), [(2, LONG_EPOCH), (0, 1)], ids=["exchange", "collective"])
def test_a_frozen_rank_is_named_even_by_one_that_is_not_its_neighbour(frozen, epoch_length):
    with training("--stall-seconds", 1.5, ranks=4, epoch_length=epoch_length) as job:
        os.kill(pid_of(frozen), signal.SIGSTOP)
        _, errors = job.communicate(timeout=60)
    assert (job.returncode, errors.count("error:")) == (75, 1)
    assert f"1.5 seconds for rank {frozen} on {os.uname().nodename}" in errors
    assert "dsgd resume 'my run'" in errors
    assert_resumes(epoch_length)
