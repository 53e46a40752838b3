"""What travels to and from rank 0: sums along a tree, checkpoints, and messages of any length."""

import errno
import os
import shutil
import tracemalloc
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import plain
import pytest
from helpers import assert_same_run, resume, steps, train
from mpi4py import MPI
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from dsgd_mpi.comm import mpi
from dsgd_mpi.comm.communicator import Communicator
from dsgd_mpi.comm.connect import connect
from dsgd_mpi.comm.tree import Tree
from dsgd_mpi.runs import archive
from dsgd_mpi.training.buffers import ModulesBuffers
from dsgd_mpi.training.checkpoint import Checkpointer
from dsgd_mpi.training.reductions import Average

pytestmark = [pytest.mark.mpi, pytest.mark.filterwarnings("ignore::dsgd_mpi.StopWarning")]

WORLD = MPI.COMM_WORLD
X, y, _ = plain.rows_for("logistic", rows=6000)


@pytest.fixture
def comm():
    with (ranks := connect(WORLD)).running():
        yield ranks


@pytest.fixture
def spy():
    """A communicator that keeps the bytes of each buffer that this rank hands to MPI, as do its duplicates."""

    def spying(name):
        def call(self, *arguments):
            buffer = arguments[1] if arguments[0] is MPI.IN_PLACE else arguments[0]
            buffer, *layout = buffer if isinstance(buffer, list | tuple) else [buffer]
            if name == "Ialltoallv":  # a chunk of rows, which is counted in rows and so needs no cutting
                Spy.chunks.append(bytes(buffer))
            else:
                Spy.messages.append(bytes(layout[0] * layout[1].size) if len(layout) == 2 else bytes(buffer))
            return getattr(MPI.Intracomm, name)(self, *arguments)

        return call

    names = "Isend", "Ibcast", "Iallgatherv", "Ireduce", "Iallreduce", "Ialltoallv", "Send_init", "Allreduce_init"
    Spy = type("Spy", (MPI.Intracomm,), {name: spying(name) for name in names} | {"messages": [], "chunks": []})
    return Spy(WORLD)


def test_the_tree_is_the_same_however_the_leaves_are_spread(comm):
    random = np.random.default_rng(0)
    for leaves in range(1, 40):
        counts = np.bincount([0, *random.integers(comm.size, size=leaves - 1)], minlength=comm.size).tolist()
        own = range(sum(counts[: comm.rank]), leaves)
        level = list(range(leaves))
        while len(level) > 1:
            level = [tuple(level[i : i + 2]) if i + 1 < len(level) else level[i] for i in range(0, len(level), 2)]
        assert Tree(comm, counts).reduce_each(own.__getitem__, lambda *pair: pair) == (None if comm.rank else level[0])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_average_has_the_same_bits_at_every_width_and_is_exact_if_the_workers_agree(comm, dtype):
    def average(points):
        own = points[comm.share(len(points))]
        return comm.bcast(Tree.of_workers(comm, len(points)).reduce(lambda part: Average.of(own[part]), Average.merge))

    for width in [*range(1, 70), 5000]:
        points = np.random.default_rng(width).normal(3, 1, (4 + width % 11, width)).astype(dtype)
        pooled, alone = average(points), Average.of(points)
        assert (pooled.point.tolist(), pooled.squares) == (alone.point.tolist(), alone.squares)
        assert_allclose(pooled.point, points.mean(axis=0), rtol=1e-5)
        assert pooled.squares / len(points) == pytest.approx(points.var(axis=0).sum(), rel=1e-5)
        agreed = average(np.tile(points[0], (7, 1)))
        assert (agreed.point.tolist(), agreed.squares) == (points[0].tolist(), 0)


def test_buffers_are_averaged_over_the_workers_that_have_them():
    def of(worker):
        late = {"late": np.array(float(worker))} if worker % 2 == 0 else {}
        ragged = np.full(1 + (worker == 4), worker + 0.5)
        return late | {"mean": np.array([worker**2 / 7, 0.1, -np.inf]), "count": np.array(worker + 3), "ragged": ragged}

    def average(comm):
        model = SimpleNamespace(workers_buffers=lambda: [of(worker) for worker in comm.share(7)])
        parts = {"architecture": SimpleNamespace(initial_buffers={}), "topology": SimpleNamespace(workers=7)}
        with comm.running():
            means = ModulesBuffers(SimpleNamespace(training_model=model, **parts), comm).average()
        return {name: values.tolist() for name, values in means.items()}

    expected = {"late": 3, "mean": [pytest.approx(13 / 7), 0.1, -np.inf], "count": 3, "ragged": [0.5]}
    assert average(connect(WORLD)) == average(Communicator()) == expected


KINDS = {
    "dense": (X, y),
    "softmax": plain.rows_for("softmax", rows=1500)[:2],
    "sparse": (sparse.csr_array(np.where(abs(X) > 1, X, 0)), y),
    "wide": (sparse.hstack([X, sparse.random_array((6000, 900), density=0.003, rng=0)], format="csr"), y),
    "far cell": (np.vstack([X[:-1], [1e6, *X[-1, 1:]]]), y),
}


def write_files(rows, targets):
    """Five workers' files of unlike sizes, and the same rows joined."""
    ends = len(targets) * np.array([0, 1, 3, 8, 10, 16]) // 16
    suffix = "svm" if sparse.issparse(rows) else "npy"
    for name, part in [("all", slice(None)), *enumerate(map(slice, ends, ends[1:]))]:
        if suffix == "svm":
            dump_svmlight_file(sparse.csr_matrix(rows[part]), targets[part], f"{name}.svm", zero_based=False)
        else:
            np.save(f"{name}.npy", np.column_stack([rows[part], targets[part]]))
    return f"{{worker}}.{suffix}", f"all.{suffix}"


@pytest.mark.parametrize(("kind", "algorithm"), [*((kind, "newton") for kind in KINDS), ("dense", "adam")])
def test_workers_files_give_the_fit_of_the_joined_file_on_any_ranks_and_after_a_resume(kind, algorithm):
    own, joined = write_files(*KINDS[kind])
    options = {"workers": 5, "validation": "train", "l2": 0.01, "algorithm": algorithm}
    alone = train(own, **options, comm=MPI.COMM_SELF)
    train(own, **options, max_steps=6, out="run")
    assert_same_run(replace(resume("run", max_steps=10**6), message=alone.message), alone)  # it has whole paths
    assert alone.stop_reason == "converged"
    assert alone.training_loss == pytest.approx(train(joined, **options).training_loss, rel=0.02)


def test_of_a_workers_file_only_the_columns_extremes_are_in_any_message(spy):
    def cells_sent(data, **options):
        train(data, workers=5, standardize=False, comm=spy, **options)
        sent = b"".join(spy.messages + spy.chunks)
        numbers = [np.frombuffer(sent[skip:], np.uint64, len(sent[skip:]) // 8) for skip in range(8)]
        return WORLD.allreduce(np.isin(X.view(np.uint64), np.concatenate(numbers))).astype(bool).sum(axis=0)

    own, joined = write_files(X, y)
    assert cells_sent(own).max() <= 4 * 5  # each file's least and most, in training and in validation
    assert (cells_sent(joined, partition="iid").min() > 200) == (WORLD.size > 1)  # so the spy would have seen them


def test_rank_0_holds_at_most_two_other_shares_of_a_checkpoint(monkeypatch):
    peaks = []

    def measured(method):
        def call(*given):
            tracemalloc.start()
            result = method(*given)
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
            return result

        return call

    monkeypatch.setattr(archive, "_BYTES_A_WRITE", 10_000)
    monkeypatch.setattr("dsgd_mpi.runs.folder.read_tree", measured(archive.read_tree))
    monkeypatch.setattr(Checkpointer, "save", measured(Checkpointer.save))
    options = {"model": "mlp", "hidden": 2000, "algorithm": "adam", "workers": 32 * WORLD.size, "batch_size": 1}
    share = 32 * train(X[:200], y[:200], **options, max_steps=1, out="run").parameters.nbytes
    resume("run", X[:200], y[:200], max_steps=2)
    assert max(peaks) < 2.5 * share  # Adam has three such arrays on each rank


def test_a_write_that_fails_halfway_raises_on_every_rank_and_keeps_the_checkpoint(monkeypatch):
    def write(file, name, array, write=archive._write_array):
        if isinstance(array, archive.Streamed):
            next(array.pieces), next(array.pieces, None)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(file, name, array)

    options = {"model": "mlp", "hidden": 2000, "workers": 5}
    train(X[:200], y[:200], **options, max_steps=2, out="run")
    with monkeypatch.context() as patch:
        patch.setattr(archive, "_write_array", write)
        with pytest.raises(ValueError, match=r"No space left on device\. The last checkpoint is intact"):
            resume("run", X[:200], y[:200], max_steps=4)
    assert_same_run(resume("run", X[:200], y[:200], max_steps=4), train(X[:200], y[:200], **options, max_steps=4))


def test_a_checkpoint_of_format_1_is_shared_among_ranks():
    for name in "together", "alone":
        shutil.copytree(Path(__file__).parents[1] / "training/format-1-checkpoint", name)
    at_most_its_workers = WORLD.Split(WORLD.rank // 3)
    together = resume("together/run", max_steps=200, comm=at_most_its_workers)
    at_most_its_workers.Free()
    assert_array_equal(together.parameters, resume("alone/run", max_steps=200, comm=MPI.COMM_SELF).parameters)


@pytest.mark.parametrize("algorithm", ["dsgd", "allreduce"])
def test_no_message_is_longer_than_the_limit(algorithm, spy, monkeypatch):
    options = {"model": "mlp", "hidden": 200, "workers": 9, "topology": "complete", "partition": "iid"}
    options |= {"algorithm": algorithm}
    alone, _ = steps(X[:600], y[:600], 6, **options, comm=MPI.COMM_SELF)
    monkeypatch.setattr(mpi, "_LONGEST_MESSAGE", 1000)
    steps(X[:600], y[:600], 3, **options, comm=spy, out="run")
    assert_allclose(resume("run", X[:600], y[:600], max_steps=6, comm=spy).parameters, alone.parameters, atol=1e-12)
    with (comm := connect(spy)).running():
        assert comm.allgather("x" * 700 * comm.rank) == ["x" * 700 * rank for rank in range(comm.size)]
        comm.allreduce_sum(values := np.arange(300.0))
        comm.bcast_array(comm.reduce_sum(values))
        assert_array_equal(values, comm.size**2 * np.arange(300.0))
    assert max(map(len, spy.messages), default=0) == (1000 if WORLD.size > 1 else 0)
