"""The hand-vectorised pieces, against numpy."""

from typing import NamedTuple

import numba
import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose

from dsgd_mpi.models import batch_losses, losses, tiles

sizes = st.integers(1, 11)


def test_exp_and_log1p_are_right_to_the_last_digits():
    below_0 = -np.geomspace(1e-300, 700, 2000), -np.linspace(0, 3, 2000)
    for x in below_0:
        assert np.all(abs([batch_losses.exp(each) for each in x] / np.exp(x) - 1) < 1e-15 - 1e-16 * x)
    assert (batch_losses.exp(-1e300), batch_losses.exp(-np.inf)) == (0, 0)
    assert np.isnan(batch_losses.exp(np.nan))
    x = np.append(np.geomspace(1e-300, 1, 2000), np.linspace(0, 1, 2000))
    assert_allclose([batch_losses.log1p(each) for each in x], np.log1p(x), rtol=1e-15)


@given(sizes, sizes, sizes)
def test_tiles_multiply_matrices_of_any_shape(count, outputs, width):
    random = np.random.default_rng(count)
    a, w, shares = (random.standard_normal(shape) for shape in [(7, width), (outputs, width), (count, outputs)])
    picked, z, out = random.integers(7, size=count), np.zeros((count + 1, outputs)), np.vstack([w, w[:1]])
    tiles.dots(a.ravel(), picked, count, w.ravel(), outputs, width, z.ravel())
    assert_allclose(z, np.vstack([a[picked] @ w.T, np.zeros(outputs)]), atol=1e-13)
    tiles.add_blends(a.ravel(), picked, count, (shares.ravel(), outputs, 1), 0.5, out.ravel(), outputs, width)
    assert_allclose(out, np.vstack([w + 0.5 * shares.T @ a[picked], w[:1]]), atol=1e-13)


def test_a_users_named_tuple_keeps_a_field_that_is_named_like_one_of_our_methods():
    class Point(NamedTuple):
        slope: float

    assert batch_losses.compiled(losses.Huber(1.0), 1).loss.slope(3.0, 0.0) == 1
    assert numba.njit(lambda point: point.slope + 1)(Point(2.0)) == 3


@pytest.mark.parametrize("kind", [kind for kind in losses.LOSSES.values() if kind is not losses.Softmax])
def test_what_a_loss_declares_is_true(kind):
    loss, z = kind(0.7), np.linspace(-6, 6, 601)
    labels = [0.0, 1.0] if loss.task == "classes" else [0.0, 0.01]
    values, slopes = (np.array([[each(at, y) for at in z] for y in labels]) for each in (loss.value, loss.slope))
    curvatures = np.diff(slopes) / np.diff(z)
    assert_allclose(np.diff(values) / np.diff(z), (slopes[:, 1:] + slopes[:, :-1]) / 2, atol=0.01)
    assert loss.is_convex == (curvatures.min() >= 0)
    assert values.min() >= loss.bounds().least
    seen = abs(slopes).max(), abs(curvatures).max(), abs(slopes[1] - slopes[0]).max() / labels[1]
    assert np.all(np.array(seen) <= np.array(loss.bounds()[1:]) + 1e-9)
