import threading
import tracemalloc

import numpy as np
import plain
import pytest
from helpers import NumpyLogistic
from numpy.testing import assert_allclose, assert_array_equal

from dsgd_mpi.models.architectures import Layers
from dsgd_mpi.models.full_pass import Pass
from dsgd_mpi.models.losses import LOSSES
from dsgd_mpi.threads import Threads

X, y, SIZE = plain.rows_for("logistic", rows=200_001)
MODEL = Layers((5, 1), True, LOSSES["logistic"](1.0)).bind(X, np.zeros(5), y.astype(float), np.empty(0))
POINT = np.linspace(-1, 1, SIZE)


def test_a_large_block_has_the_same_sums_on_any_threads_and_beside_any_other():
    blocks, theirs = np.array([[0, 70], [70, len(y)]]), NumpyLogistic()
    with Threads(3) as threads:
        sums = Pass(MODEL, blocks, POINT, threads).sums(POINT)
    assert_array_equal(sums[1:], Pass(MODEL, blocks[1:], POINT).sums(POINT))
    for row, (start, stop) in zip(sums, blocks, strict=True):
        given = POINT, X[start:stop], y[start:stop]
        assert_allclose(row / (stop - start), [*theirs.gradient(*given), theirs.loss(*given)], rtol=1e-10)


class Counting:
    """A model whose loss counts the rows."""

    chunk = 4096

    def __init__(self):
        self.threads = set()

    def factor_count(self, batch_size):
        return 0

    def differentiate(self, x, batch, factors, with_loss):
        self.threads.add(threading.get_ident())
        return len(batch)

    def prefetch(self, *_):
        pass

    accumulate = prefetch


@pytest.mark.parametrize(("rows", "expected"), [(65_535, 1), (65_536, 2)])
def test_threads_share_the_first_pass_over_one_large_block(rows, expected):
    with Threads(2) as threads:
        assert Pass(model := Counting(), np.array([[0, rows]]), POINT, threads).sums(POINT)[0, -1] == rows
    assert len(model.threads) == expected


def test_every_group_gets_its_share_of_a_block_that_is_cut():
    rows_by_group = Pass(Counting(), np.array([[0, 10**6]]), POINT, groups=32).sums(POINT)[0, SIZE:]
    assert_allclose(rows_by_group, 10**6 / 32, rtol=0.2)


def test_a_large_model_is_cut_into_few_pieces():
    like = np.zeros(10**7)
    tracemalloc.start()
    Pass(Counting(), np.array([[0, 10**8]]), like)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * like.nbytes
