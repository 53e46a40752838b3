"""The rows from which the Hessian is estimated."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from dsgd_mpi.comm.communicator import Communicator
from dsgd_mpi.data.readers.source import Given
from dsgd_mpi.options import Options
from dsgd_mpi.training.curvature import Curvature
from dsgd_mpi.training.problem import set_up
from dsgd_mpi.training.sample import draw

X = np.random.default_rng(0).uniform(-1, 1, (1_000_000, 4))


def problem_of(data, y=None, **options):
    options = Options.of(model="least-squares", validation="train", standardize=False, **options)
    return set_up(Given(data, y), options, Communicator())


class Watched(np.ndarray):
    """Counts the rows that are read."""

    rows = 0

    def __getitem__(self, index):
        Watched.rows += len(rows := np.asarray(self)[index])
        return rows


def test_without_heavy_columns_only_the_drawn_rows_are_read():
    problem = problem_of(X, X[:, 0])
    rows = problem.data.training
    rows = replace(rows, held=rows.held._replace(features=rows.held.features.view(Watched)))
    (drawn,) = draw(replace(problem, data=replace(problem.data, training=rows)), 0, 4000)
    assert Watched.rows == len(drawn.targets) == pytest.approx(4000, rel=0.1)


def test_a_far_row_is_found_in_less_memory_than_a_number_for_each_row():
    rows = X.copy()
    rows[400_000, 1] = 1e5
    problem = problem_of(rows, X[:, 0])
    tracemalloc.start()
    (drawn,) = draw(problem, 0, 4000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(rows)
    assert_allclose(drawn.weights @ drawn.features**2, np.mean(rows**2, axis=0), rtol=0.1)


def test_the_workers_sums_add_up_to_the_hessian_of_all_their_rows():
    rows = X[:900] + np.arange(900)[:, None] / 300
    for worker, part in enumerate(np.split(rows, [100, 700])):
        np.save(f"{worker}.npy", part)
    problem = problem_of("{worker}.npy", workers=3)
    hessian = Curvature(problem, Communicator(), lambda: None).at(problem.start, 0.1)
    assert_allclose(hessian.blocks[0], np.cov(rows[:, :3].T, bias=True))
    assert_allclose(hessian.means[0], rows[:, :3].mean(axis=0))
