"""Threads change how long a run takes, and nothing else."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import plain
import pytest
from helpers import NumpyLogistic, assert_same_run, train
from threadpoolctl import OpenBLASController, threadpool_info, threadpool_limits

from dsgd_mpi.methods.sampling import Sampler
from dsgd_mpi.models import full_pass
from dsgd_mpi.threads import Threads
from dsgd_mpi.training import pacing

pytestmark = pytest.mark.filterwarnings("ignore::dsgd_mpi.StopWarning")

X, y, _ = plain.rows_for("logistic", rows=3000)


@pytest.fixture
def threads_seen(monkeypatch):
    """Makes any job seem worth all the threads, and notes which ones take steps."""
    monkeypatch.setattr(full_pass, "_SECONDS_FOR_A_THREAD", 1e-12)
    monkeypatch.setattr(
        pacing.ThreadScheduler, "_team_size", lambda self, _: self._most * math.isfinite(self._step_seconds_alone)
    )
    seen, batches = set(), Sampler.batches
    monkeypatch.setattr(Sampler, "batches", lambda *given: seen.add(threading.get_ident()) or batches(*given))
    return seen


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"algorithm": "newton", "epoch_length": 50},
        {"algorithm": "adam", "partition": "by-label"},
        {"topology": "one-peer-exponential", "local_steps": 2},
        {"algorithm": "gradient-tracking", "link_failure": 0.2},
        {"algorithm": "allreduce"},
        {"compress": "top-k:0.5"},
    ],
    ids=str,
)
def test_the_bits_do_not_depend_on_the_threads(options, threads_seen):
    options = {"algorithm": "dsgd", "workers": 7, "partition": "iid", "max_steps": 250} | options
    alone = train(X, y, **options, threads=1)
    assert len(threads_seen) == 1
    assert_same_run(train(X, y, **options, threads=3), alone)
    assert len(threads_seen) >= 3


def test_a_users_model_and_a_limit_in_the_environment_keep_to_one_thread(threads_seen, monkeypatch):
    train(X, y, workers=4, max_steps=50, threads=2, model=NumpyLogistic)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    train(X, y, workers=4, max_steps=50)
    assert len(threads_seen) == 1


def test_runs_that_overlap_in_a_thread_pool_keep_blas_on_one_thread_until_the_last_has_ended(request):
    def blas_threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    def run(has_begun, may_end):
        def pause(*_):
            has_begun.set()
            assert may_end.wait(60)
            seen.append(blas_threads())
            return True

        train(X, y, model=NumpyLogistic, callback=pause)

    train(X, y, model=NumpyLogistic, max_steps=1)  # loads every library
    request.addfinalizer(threadpool_limits(2, "blas").restore_original_limits)
    OpenBLASController.clear_controlling_thread()  # as in a program that never set a limit
    before = blas_threads()  # the BLAS that a solver brings may have no threads
    assert 2 in before
    seen, (first_began, second_began, first_ended) = [], (threading.Event() for _ in range(3))
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(run, first_began, second_began)
        assert first_began.wait(60)
        second = pool.submit(run, second_began, first_ended)
        first.result()
        first_ended.set()
        second.result()
        assert (seen, blas_threads()) == ([{1}, {1}], before)


@pytest.mark.timeout(60, method="thread")
def test_a_thread_that_cannot_start_ends_the_run(threads_seen, monkeypatch):
    def submit(self, task, number, submit=Threads.submit):
        if number == 3:
            raise RuntimeError("can't start new thread")
        return submit(self, task, number)

    monkeypatch.setattr(Threads, "submit", submit)
    with pytest.raises(RuntimeError, match="new thread"):
        train(X[:300], y[:300], workers=4, threads=4)


@pytest.mark.parametrize(("together", "share"), [(0.6, 1), (30, 0)])
def test_the_scheduler_works_in_whichever_way_is_faster(together, share, monkeypatch):
    clock, taken = [0.0], {"alone": [], "together": []}
    monkeypatch.setattr(pacing, "time", SimpleNamespace(perf_counter=lambda: clock[0]))

    def task(steps, workers, barrier):
        if barrier.thread == 0:
            taken["alone" if len(workers) == 8 else "together"] += steps
            clock[0] += len(steps) * 1e-5 * (1 if len(workers) == 8 else together)

    with Threads(2) as threads:
        workforce = pacing.ThreadScheduler(threads, 8)
        for first in range(0, 100_000, 1000):
            workforce.take(range(first, first + 1000), task)
    assert sorted(taken["alone"] + taken["together"]) == list(range(100_000))
    assert len(taken["together"]) / 100_000 == pytest.approx(share, abs=0.03)
