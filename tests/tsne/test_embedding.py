import signal
from pathlib import Path

import numpy as np
import pandas as pd
import published
import pytest
from helpers import DSGD, resume, run, strictly
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from sklearn.decomposition import PCA
from sklearn.manifold import _t_sne as sklearn_tsne
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dsgd_mpi
from dsgd_mpi.api import report
from dsgd_mpi.comm.communicator import Communicator
from dsgd_mpi.estimators import TSNE
from dsgd_mpi.threads import Threads
from dsgd_mpi.tsne import descent, kernels, pictures
from dsgd_mpi.tsne.objective import Objective
from dsgd_mpi.tsne.pairs import Pairs

RANDOM = np.random.default_rng(0)
BLOBS = RANDOM.integers(3, size=90)
X = RANDOM.standard_normal((90, 6)) + 4 * np.eye(6)[BLOBS]


def embed(X, y=None, **options):
    return dsgd_mpi.embed(X, y, **{"quiet": True} | options)


def their_P(X, perplexity):
    return sklearn_tsne._joint_probabilities(squareform(pdist(X, "sqeuclidean")), perplexity, 0)


@pytest.fixture
def no_pictures(monkeypatch):
    monkeypatch.setattr(pictures.Figure, "savefig", lambda *_, **__: None)


@pytest.mark.parametrize(("n", "dimensions"), [(7, 2), (700, 3), (kernels._TILE + 30, 2)])
def test_P_the_cost_and_the_gradient_agree_with_scikit_learn(n, dimensions):
    points, perplexity = np.random.default_rng(n).standard_normal((n, 5)), min(n / 2, 30)
    P = their_P(points, perplexity)
    with Threads(2) as pool:
        objective = Objective(pairs := Pairs(points, Communicator(), pool), dimensions, [])
        pairs.compile(dimensions, print)
        objective.calibrate(perplexity)
        assert_allclose(pairs._P, squareform(P)[np.tril_indices(n, -1)], rtol=2e-3, atol=1e-6 * P.max())
        assert_allclose(objective.times(points[:, 0]), squareform(P) @ points[:, 0], atol=1e-4 / n)
        for deviation in (1e-4, 20):
            y = deviation * np.random.default_rng(1).standard_normal((n, dimensions))
            kl, gradient = sklearn_tsne._kl_divergence(y.ravel(), P, 1, n, dimensions)
            ours = objective.at(y.T, with_cost=True)
            assert ours.kl == pytest.approx(kl, rel=1e-4)
            assert_allclose(ours.gradient(1).T.ravel(), gradient, atol=1e-4 * abs(gradient).max())

            # A line search needs the slope of the exaggerated cost, also where 1 + d^2 rounds to 1.
            move = 0.01 * deviation * ours.gradient(4) / abs(ours.gradient(4)).max()
            rise = objective.at(y.T + move, True).cost(4) - objective.at(y.T - move, True).cost(4)
            assert rise == pytest.approx(2 * np.vdot(ours.gradient(4), move), rel=0.03)


def test_delta_bar_delta_step_by_step():
    y = np.random.default_rng(1).standard_normal((90, 2))
    options = {"exaggeration": 3, "exaggeration_iterations": 4, "momentum": 0.5, "momentum_switch": 6}
    ours = embed(X, init=y, perplexity=10, learning_rate=5, iterations=9, **options)
    P, y, gains, velocity = their_P(X, 10), y - y.mean(axis=0), np.ones_like(y), np.zeros_like(y)
    for t in range(9):
        gradient = sklearn_tsne._kl_divergence(y.ravel(), P * (3 if t < 4 else 1), 1, 90, 2)[1].reshape(90, 2)
        gains = np.maximum(np.where(np.sign(gradient) != np.sign(velocity), gains + 0.2, 0.8 * gains), 0.01)
        velocity = (0.5 if t < 6 else 0.8) * velocity - 5 * gains * gradient
        y = y + velocity - (y + velocity).mean(axis=0)
    assert_allclose(ours.embedding, y, atol=1e-3)
    assert (ours.gradient_evaluations, ours.cost_evaluations) == (11, 2)


@pytest.mark.parametrize("setting", [name for name in published.SETTINGS if "compatibility" not in name])
@pytest.mark.parametrize("name", ["iris", "s1k"])
def test_the_published_results(name, setting, real_data):
    ours, theirs, agrees = published.reproduce(name, setting, real_data)
    assert agrees, (ours, theirs)


def test_stepping_follows_the_published_stages():
    rows = np.random.default_rng(0).standard_normal((300, 3))
    history = embed(rows, preset="smallvis", perplexity=20, perplexity_stepping=True, check_every=1).history
    assert np.unique(history["perplexity"], return_counts=True)[1].tolist() == [751, 83, 83, 83]


def test_the_starts():
    start = {name: embed(X, init=name, scale="none", iterations=0).embedding for name in ("pca", "spca", "laplacian")}
    assert_allclose(abs(start["pca"]), abs(PCA(2).fit_transform(X)), atol=1e-9)
    assert_allclose(start["spca"], 1e-4 * start["pca"] / start["pca"].std(axis=0, ddof=1))
    P = squareform(their_P(X, 89 / 3))
    values, vectors = np.linalg.eig(P / P.sum(axis=1, keepdims=True))
    for ours, theirs in zip(start["laplacian"].T, vectors.T[np.argsort(-values.real)[1:3]], strict=True):
        assert abs(np.corrcoef(ours, theirs.real)[0, 1]) > 0.9999
    wide = sparse.random_array((300, 9000), density=0.004, rng=0)
    assert_allclose(
        abs(embed(wide, init="pca", scale="none", iterations=0).embedding),
        abs(PCA(2, svd_solver="arpack").fit_transform(wide.tocsr())),
        atol=1e-3,
    )


def test_scaling_sparse_rows_and_constant_columns():
    def kl(rows, **options):
        return embed(rows, init=X[:, :2], iterations=0, **options).kl

    assert kl(np.column_stack([1e6 + 100 * X, np.ones(90)])) == pytest.approx(kl(X), rel=1e-4)
    assert kl(X * [1, 9, 1, 1, 50, 1], scale="standardize") == pytest.approx(
        kl(StandardScaler().fit_transform(X)), rel=1e-4
    )
    assert kl(X, pca=3) == pytest.approx(kl(PCA(3).fit_transform(X)), rel=1e-4)
    wide = sparse.random_array((90, 3000), density=0.01, rng=0)
    assert kl(wide, scale="standardize") == pytest.approx(kl(wide.toarray(), scale="standardize"), rel=1e-4)


def test_mnp_agrees_with_scikit_learns_neighbours():
    result = embed(X, neighbours=7, iterations=60)
    for score, query in [(result.mnp, lambda rows: None), (result.mnp_with_self, lambda rows: rows)]:
        a, b = (
            NearestNeighbors(n_neighbors=7).fit(rows).kneighbors_graph(query(rows)) for rows in (X, result.embedding)
        )
        assert score == pytest.approx(a.multiply(b).sum() / (7 * 90))


@pytest.mark.parametrize("optimizer", ["dbd", "lbfgs"])
def test_a_tiny_start_does_not_pass_for_convergence(optimizer):
    options = {"optimizer": optimizer, "exaggeration": 1, "check_every": 1, "learning_rate": 2, "iterations": 5000}
    for rule, reason in [({"epsilon": 1e-5}, "epsilon"), ({"tolerance": 1e-3}, "converged")]:
        result = embed(X, **options, **rule)
        assert (result.stop_reason, result.history["gradient_sq"][0] < 1e-5) == (reason, True)
        assert result.kl < result.history["kl"][0] / 3


def test_the_other_endings():
    with pytest.warns(dsgd_mpi.StopWarning, match="budget of 100 iterations.*not 1e-30"):
        embed(X, epsilon=1e-30, iterations=100)
    with pytest.warns(dsgd_mpi.StopWarning, match="--init-deviation 1"):
        embed(X, preset="qsne", init_deviation=1e-12)
    with pytest.raises(dsgd_mpi.DivergenceError, match="--learning-rate"):
        embed(X, learning_rate=1e300)


def test_lbfgs_unfolds_after_exaggeration_has_pulled_all_points_into_one():
    noise = np.random.default_rng(0).standard_normal((200, 50))
    assert embed(noise, optimizer="lbfgs", iterations=200).kl < 1.1 * embed(noise).kl


def test_an_outlier_a_distant_group_or_an_extreme_scale_does_not_spoil_the_rest():
    def mnp(rows, **options):
        return embed(rows, perplexity=8, **options).mnp

    spoiled, clean = X.copy(), mnp(X)
    spoiled[0, 0] = 999_999_999
    assert min(mnp(spoiled), mnp(X + 1e9 * (BLOBS == 1)[:, None])) > clean - 0.05
    assert min(mnp(X * 1e30, scale="none"), mnp(X * 1e-30, scale="none")) > clean - 0.05
    assert mnp(X * 1e-200, scale="standardize") == pytest.approx(mnp(X, scale="standardize"), abs=0.05)


def test_many_duplicates_stay_together():
    result = embed(np.repeat(X[:4], [40, 40, 40, 1], axis=0), perplexity=5, init="random")
    apart = squareform(pdist(result.embedding))
    assert (0 <= result.kl < 1, apart[:40, :40].max() < apart[:40, 40:120].min()) == (True, True)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (X, {"perplexity": 89}, "try --perplexity 29"),
        (X[:3], {}, "too few"),
        (np.ones((20, 3)), {}, "all rows .* are the same"),
        (X, {"init": "pcb"}, "did you mean 'pca'"),
        (X, {"init": X[:5, :2]}, "90 rows of 2"),
        (X, {"dimensions": 4}, "from 2 to 3"),
        (np.broadcast_to(1.0, (3_000_000, 1)), {}, r"would take 18,000.0 GB"),
    ],
)
def test_bad_input(rows, options, message):
    with pytest.raises(ValueError, match=message):
        embed(rows, **options)


@pytest.mark.usefixtures("no_pictures")
@pytest.mark.parametrize(
    "options", [{}, {"optimizer": "lbfgs", "perplexity_stepping": True, "perplexity": 10}], ids=str
)
def test_an_embedding_resumes_to_the_same_bits_on_other_threads(options, monkeypatch):
    unbroken = embed(X, **options, iterations=120)
    step = descent.Descent._step
    with monkeypatch.context() as patch:
        patch.setattr(
            descent.Descent,
            "_step",
            lambda self: (self.state.iteration == 7 and signal.raise_signal(signal.SIGTERM), step(self))[1],
        )
        with pytest.raises(SystemExit):
            embed(X, **options, iterations=120, out="run")
    resume("run", X, max_steps=77, threads=1)
    with pytest.raises(ValueError, match="has changed"):
        resume("run", X + 1)
    resumed = resume("run", X, iterations=120)
    assert_array_equal(resumed.embedding, unbroken.embedding)
    assert resumed.summary() | {"seconds": 0, "out": None} == unbroken.summary() | {"seconds": 0}
    assert_array_equal(resumed.history["kl"], unbroken.history["kl"])


@pytest.mark.usefixtures("no_pictures")
def test_an_embedding_of_format_1_resumes():
    import shutil

    shutil.copytree(Path(__file__).with_name("format-1"), "run")
    assert resume("run", iterations=300).kl < 0.14


def test_the_command_takes_a_lone_text_column_for_the_labels_and_keeps_the_order():
    table = pd.DataFrame(X, columns=list("abcdef"))
    table.insert(2, "$kind$", np.array(["=1", "b", "c"])[BLOBS])
    table.to_csv("data.csv", index=False)
    done = run(DSGD, "embed", "data.csv", "--out", "run", "--json", "--dimensions", 3)
    written = pd.read_csv("run/embedding.csv")
    assert written["$kind$"].tolist() == table["$kind$"].replace("=1", "'=1").tolist()
    assert_allclose(written[["x", "y", "z"]], (alone := embed(X, dimensions=3)).embedding, rtol=1e-12)
    assert (done.returncode, strictly(done.stdout)["kl"]) == (0, alone.kl)
    assert Path("run/embedding.png").read_bytes().startswith(b"\x89PNG")
    assert "KL divergence" in report("run").read_text()
    with pytest.raises(ValueError, match="holds an embedding"):
        dsgd_mpi.load("run")


def test_compare_runs_all_four():
    results = strictly(run(DSGD, "embed", "example:iris", "--compare", "--out", "out", "--json").stdout)
    assert list(results) == ["dbd", "dbd-stepped", "lbfgs", "lbfgs-stepped"]
    assert len({result["kl"] for result in results.values()}) == 4
    assert Path("out/figures/compare.png").exists()


def test_the_estimator_fits_in_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), TSNE(perplexity=10, max_iter=99)).set_output(transform="pandas")
    points = pipeline.fit_transform(X)
    assert list(points) == ["tsne0", "tsne1"]
    assert_array_equal(points, embed(StandardScaler().fit_transform(X), perplexity=10, iterations=99).embedding)
