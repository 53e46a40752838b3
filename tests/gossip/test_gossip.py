"""Without a launcher, and the ways in which a job can fail. tests/mpi/test_gossip.py has the averaging."""

import sys
import textwrap

import numpy as np
import pytest
from helpers import run
from numpy.testing import assert_array_equal

from dsgd_mpi import Gossip, InputError


def test_one_rank_gets_its_values_back_in_a_new_array():
    x = np.array([[1.0, np.inf], [-0.5, 3.0]], np.float32)
    with Gossip(compress="top-k:0.1") as gossip:
        assert (gossip.rank, gossip.size, gossip.topology.workers) == (0, 1, 1)
        for result in (gossip.average(x), gossip.start(x).wait(), gossip.mean(x)):
            assert_array_equal(result, x, strict=True)
            assert not np.shares_memory(result, x)
    with pytest.raises(InputError, match="closed"):
        gossip.average(x)


def test_bad_arguments_are_refused():
    with pytest.raises(InputError, match="2 nodes, but there must be one for each rank"):
        Gossip(np.full((2, 2), 0.5))
    with pytest.raises(InputError, match="needs --compress"):
        Gossip(consensus_step=0.5)
    with pytest.raises(InputError, match="real numbers"):
        Gossip().average([1j])


def job(body, ranks=3, arguments=""):
    program = f"import time, numpy as np, dsgd_mpi\nwith dsgd_mpi.Gossip({arguments}) as gossip:\n"
    return run(sys.executable, "-c", program + textwrap.indent(body, "    "), ranks=ranks)


@pytest.mark.launcher
@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("gossip.average(np.ones((2, 3) if gossip.rank else (3, 2)))", "rank 0 averages float64[3, 2], where rank"),
        ("gossip.start(np.ones(10**6 + (gossip.rank == 2))).wait()", "rank 2 averages float64[1000001]"),
        ("for _ in range(2 + (gossip.rank == 1)): gossip.average(np.ones(3))", "closes the Gossip"),
        ("gossip.average(np.ones(3) * (1 / (gossip.rank - 1)))", "ZeroDivisionError"),
    ],
    ids=["shapes", "large shapes", "calls", "an exception"],
)
def test_ranks_that_part_ways_end_the_job_with_the_cause(body, said):
    done = job(body)
    assert done.returncode != 0
    assert done.stderr.count(said) == 1


@pytest.mark.launcher
def test_without_a_block_a_rank_that_exits_early_ends_the_job():
    program = "import dsgd_mpi\ngossip = dsgd_mpi.Gossip()\nfor _ in range(2 - gossip.rank): gossip.average([1.0])"
    done = run(sys.executable, "-c", program, ranks=2)
    assert done.returncode != 0
    assert "rank 1 has exited, but rank 0 waits for it" in done.stderr


@pytest.mark.launcher
def test_a_rank_that_exits_with_success_waits_for_the_others():
    done = job("if gossip.rank: raise SystemExit\ntime.sleep(3)\nprint('saved')", ranks=2)
    assert (done.returncode, done.stdout) == (0, "saved\n")


@pytest.mark.launcher
@pytest.mark.slow
def test_a_frozen_rank_is_named_at_the_deadline():
    done = job("gossip.average([1.0])\ntime.sleep(60 * gossip.rank)\ngossip.average([1.0])", 2, "stall_seconds=15")
    assert done.returncode == 75
    assert "has waited 15 seconds for rank 1" in done.stderr


@pytest.mark.launcher
def test_a_large_message_travels_over_tcp_while_the_caller_is_elsewhere():
    """Rank 0 makes no call until rank 1 has its average, which would be never if only `wait` moved messages."""
    body = """from pathlib import Path
pending = gossip.start(np.full(4_000_000, float(gossip.rank)))
while gossip.rank == 0 and not Path("arrived").exists():
    time.sleep(0.01)
assert (pending.wait() == 0.5).all()
Path("arrived").touch()"""
    over_tcp = "MPIR_CVAR_NOLOCAL=1 MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=tcp FI_TCP_IFACE=lo"
    over_tcp += " OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo"
    with pytest.MonkeyPatch.context() as patch:
        for setting in over_tcp.split():
            patch.setenv(*setting.split("="))
        done = job(body, ranks=2, arguments="stall_seconds=60")
    assert done.returncode == 0, done.stderr
