import sys

import pytest
from helpers import run, train

# A limit on the size of files cuts a write short, as a disk does that fills up.
SMALL_DISK = """
import os, resource
os.dup2(os.open("out.csv", os.O_WRONLY | os.O_CREAT), 1)
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
from dsgd_mpi.cli import main
main()
"""


@pytest.mark.parametrize("unbuffered", ["1", ""])
def test_output_that_is_cut_short_is_an_error(unbuffered):
    train("example:iris", out="run")
    ended = run(sys.executable, "-Bc", SMALL_DISK, "predict", "run", "example:iris", PYTHONUNBUFFERED=unbuffered)
    assert (ended.returncode, ended.stderr) == (2, "error: the output is cut short: File too large\n")
