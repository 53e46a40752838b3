import shutil
import sys
import tempfile
import time

import pytest
from mpi4py import MPI


def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.timeout(120, method="thread"))  # a signal cannot reach compiled code


def pytest_runtest_logreport(report):
    """Abort at once: the other ranks would wait for this one. A skip would hide that MPI is not being tested."""
    if report.failed or report.skipped:
        print(f"rank {MPI.COMM_WORLD.rank}: {report.nodeid} {report.outcome}\n{report.longreprtext}", file=sys.stderr)
        time.sleep(0.5)  # a launcher drops the output that it has not forwarded when the abort comes
        MPI.COMM_WORLD.Abort(1)


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(monkeypatch):
    """One for each rank, as on hosts that share no file system."""
    folder = tempfile.mkdtemp()
    monkeypatch.chdir(folder)
    yield
    shutil.rmtree(folder)
