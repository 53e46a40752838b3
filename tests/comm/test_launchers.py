"""A process that is one of several joins them or is refused, and one that only inherits their variables is alone."""

import sys
from pathlib import Path

import pytest
from helpers import DSGD, run, strictly

from dsgd_mpi.comm.connect import load_mpi
from dsgd_mpi.comm.launch import launcher_command

pytestmark = pytest.mark.launcher
only_mpich = pytest.mark.skipif(load_mpi().get_vendor()[0] != "MPICH", reason="needs MPICH's mpiexec")
TORCHRUN = {"RANK": "0", "WORLD_SIZE": "2", "TORCHELASTIC_RUN_ID": "none"}


@only_mpich
@pytest.mark.parametrize("command", [["train", "example:iris"], ["doctor"]], ids=str)
def test_ranks_join_when_the_launcher_tells_no_size(command):
    done = run(*launcher_command(), "-pmi-port", "-n", 2, DSGD, *command, "--json")
    assert (done.returncode, strictly(done.stdout)["ranks"]) == (0, 2)


@pytest.mark.parametrize(
    ("variables", "remedy"),
    [
        (TORCHRUN | {"RANK": "1"}, "`mpiexec -n 2`"),
        ({"RANK": "0", "WORLD_SIZE": "2"}, "--ranks"),
        ({"MV2_COMM_WORLD_SIZE": "2"}, "--ranks"),
        ({"PALS_RANKID": "1"}, "--ranks"),
        ({"SLURM_STEP_NUM_TASKS": "2", "SLURM_PTY_PORT": "1"}, "--mpi=pmi2"),
    ],
    ids=["torchrun", "torch.distributed", "MVAPICH", "PALS", "srun inside a terminal's step"],
)
def test_one_of_several_that_cannot_join_is_refused(variables, remedy):
    done = run(DSGD, "train", "example:iris", **variables)
    assert (done.returncode, remedy in done.stderr, Path("runs").exists()) == (2, True, False)


def test_the_doctor_does_not_call_torchrun_healthy():
    report = strictly(run(DSGD, "doctor", "--json", **TORCHRUN).stdout)
    assert (report["healthy"], report["launcher"]) == (False, {"name": "torchrun", "matches": False})


def test_the_pools_and_children_of_a_rank_train_alone():
    Path("script.py").write_text("""
import subprocess, sys, dsgd_mpi, joblib
def ranks():
    return dsgd_mpi.train("example:iris", quiet=True).ranks
if sys.argv[1:]:
    sys.exit(10 + ranks())
together = dsgd_mpi.train("example:iris", quiet=True).ranks
if sys.modules["mpi4py.MPI"].COMM_WORLD.rank == 1:
    (pooled,) = joblib.Parallel(2)([joblib.delayed(ranks)()])
    print(together, pooled, subprocess.call([sys.executable, "script.py", "child"]) - 10)
""")
    done = run(sys.executable, "script.py", ranks=2)
    assert (done.returncode, done.stdout.split()) == (0, ["2", "1", "1"]), done.stderr


@only_mpich
@pytest.mark.skipif(run("sh", "-c", "unshare --mount true").returncode != 0, reason="needs a mount namespace")
def test_ranks_start_on_a_host_with_a_temporary_folder_of_its_own():
    private = Path("tmp").resolve()
    private.mkdir()
    Path("ssh").write_text(f"""#!/bin/sh
echo >>logins
shift 2
exec unshare --mount sh -c "mount -t tmpfs none {private} && $*"
""")
    Path("ssh").chmod(0o700)
    Path("hosts").write_text("127.0.0.2:2\n")
    elsewhere = {
        "HYDRA_LAUNCHER": "ssh",
        "HYDRA_LAUNCHER_EXEC": "./ssh",
        "HYDRA_HOST_FILE": "hosts",
        "HYDRA_IFACE": "lo",
    }
    done = run(DSGD, "train", "example:iris", "--ranks", 2, "--json", TMPDIR=str(private), **elsewhere)
    assert (done.returncode, strictly(done.stdout)["ranks"]) == (0, 2), done.stderr
    assert (Path("logins").read_text().count("\n"), list(Path().glob(".dsgd-*"))) == (2, [])
