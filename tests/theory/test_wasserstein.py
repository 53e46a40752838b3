import numpy as np
import pytest
from scipy import sparse, stats

from dsgd_mpi.theory import generalisation, wasserstein as module
from dsgd_mpi.theory.wasserstein import wasserstein


def clouds(seed, sizes=(30, 11), width=4):
    random = np.random.default_rng(seed)
    a, b = (random.standard_normal((size, width)) * (random.random((size, width)) < 0.6) for size in sizes)
    return a, b + 0.2 * (b > 0), random.random(len(a)), random.integers(3, size=len(b)) + np.eye(len(b))[0]


@pytest.mark.parametrize("seed", range(6))
def test_it_agrees_with_scipy(seed):
    a, b, *weights = clouds(seed)
    theirs = stats.wasserstein_distance_nd(a, b, *weights)
    assert wasserstein(a, b, *weights) == (pytest.approx(theirs), True)
    assert wasserstein(sparse.csr_array(a), sparse.csr_array(b), *weights) == (pytest.approx(theirs), True)
    assert wasserstein(a + 1e8, b + 1e8, *weights).value == pytest.approx(theirs)
    assert wasserstein(a, a[::-1]).value == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_cells_give_a_close_upper_bound(seed, kind):
    a, b, *weights = clouds(seed, (700, 333))
    exact, cells = wasserstein(a, b, *weights), wasserstein(kind(a), kind(b), *weights, effort=10**4)
    assert (exact.is_exact, cells.is_exact) == (True, False)
    assert exact.value < cells.value < 1.6 * exact.value


def test_on_a_line_the_cells_lose_nothing():
    a, b, *weights = clouds(0, (5000, 777), 1)
    assert wasserstein(a, b, *weights, effort=10**4).value == pytest.approx(
        stats.wasserstein_distance(a[:, 0], b[:, 0], *weights)
    )


def test_a_solver_that_gives_up_still_yields_an_upper_bound(monkeypatch):
    a, b, *_ = clouds(0)
    exact = wasserstein(a, b)
    monkeypatch.setattr(module, "_MOST_PIVOTS", 3)
    assert (wasserstein(a, b).value > exact.value, wasserstein(a, b).is_exact) == (True, False)


def test_samples_lie_as_near_their_population_as_the_generalisation_bounds_say():
    random = np.random.default_rng(0)
    population = np.array([[0.0, 0], [1, 1]])
    rms = np.sqrt(np.mean([wasserstein(random.choice(population, 50), population).value ** 2 for _ in range(300)]))
    assert rms == pytest.approx(generalisation.finite_distance(diameter=2**0.5, k=2, N=50), rel=0.1)  # it is tight here
    assert rms < generalisation.box_distance(diagonal=2**0.5, q=2, N=50)
