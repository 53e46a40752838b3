"""The command, on real jobs. It must end with a report, whatever becomes of MPI."""

from pathlib import Path

import pytest
from helpers import DSGD, run, strictly

pytestmark = pytest.mark.launcher


def first(*code):
    """Variables under which rank r of the trial job runs `code[r]` first."""
    Path("sitecustomize.py").write_text(f"""
import os, platform, sys, time
from dsgd_mpi.comm.launcher import launched_as
if "dsgd_mpi.doctor.trial" in sys.orig_argv and launched_as()[1] > 1:
    exec({code!r}[launched_as()[0]])
""")
    return {"PYTHONPATH": str(Path.cwd())}


def error_of(done):
    report = strictly(done.stdout)
    assert (done.returncode, report["healthy"], "Traceback" in done.stderr) == (1, False, False)
    (error,) = (each for each in report["findings"] if each["level"] == "error")
    return f"{error['problem']}. {error['remedy']}"


def test_alone_it_tries_a_job_of_two():
    done = run(DSGD, "doctor")
    assert done.returncode == 0
    for words in ("matches the library", "ranks 0-1 on", "within hosts", "B/s", "healthy"):
        assert words in done.stdout


def test_under_a_launcher_it_reports_once_on_every_rank():
    elsewhere = first("", "platform.node, platform.python_version = lambda: 'far', lambda: '3.0'")
    done = run(DSGD, "doctor", "--json", ranks=2, **elsewhere)
    report = strictly(done.stdout)
    assert (done.returncode, report["launcher"]["matches"], report["within_hosts"]) == (0, True, None)
    assert [host["ranks"] for host in report["hosts"]] == [link["ranks"][:1] for link in report["links"]] == [[0], [1]]
    assert all(figure > 0 for figure in report["between_hosts"].values())
    assert any(each["problem"].endswith("3.0 on far (rank 1)") for each in report["findings"])


def test_no_library():
    assert "pip install mpich" in error_of(run(DSGD, "doctor", "--json", MPI4PY_LIBMPI="/nowhere"))


def test_a_launcher_that_the_library_does_not_understand():
    done = run(DSGD, "doctor", "--json", OMPI_COMM_WORLD_SIZE="4")
    assert "the launcher that belongs to that library" in error_of(done)
    assert strictly(done.stdout)["launcher"] == {"name": "Open MPI's mpiexec", "matches": False}


def test_a_library_that_aborts_as_it_starts():
    done = run(DSGD, "doctor", "--json", PMI_SIZE="2", **first("os._exit(16)"))
    assert "failed to start (status 16)" in error_of(done)


def test_a_rank_that_never_joins():
    done = run(DSGD, "doctor", "--json", "--stall-seconds", 0.5, **first("", "time.sleep(1000)"))
    assert "did not find each other" in error_of(done)


def test_a_rank_that_falls_silent_is_named():
    hurry = "import signal; sys.argv[1], signal.alarm = '0.2', int"  # but not to start: the machine may be busy
    freeze = "from dsgd_mpi.comm import probe; probe.measure_links = lambda *_: time.sleep(100)"
    assert "seconds for rank 1 on" in error_of(run(DSGD, "doctor", "--json", **first(hurry, freeze)))
