"""Run by scripts/test under mpiexec, on 1 to 4 ranks."""

import os
import time
from pathlib import Path

import large_files
import networkx as nx
import numpy as np
import plain
import pytest
from helpers import NumpyLogistic, assert_same_run, resume, steps, train
from mpi4py import MPI
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import dsgd_mpi
from dsgd_mpi.comm.communicator import Communicator
from dsgd_mpi.comm.mpi import MpiCommunicator
from dsgd_mpi.data.storage import Storage

pytestmark = pytest.mark.mpi

WORLD = MPI.COMM_WORLD
X, y, SIZE = plain.rows_for("logistic", rows=3000)
MANY = plain.rows_for("logistic", rows=12_000)[:2]  # more than the curvature's sample
WIDE = sparse.hstack([X, sparse.random_array((3000, 900), density=0.003, rng=0)], format="csr")
KINDS = {
    "dense": (*MANY, {}),
    "sparse": (sparse.csr_array(np.where(abs(X) > 1.3, X, 0)), y, {"partition": "iid"}),
    "wide": (WIDE, y, {"partition": "iid", "validation": "train", "l2": 0.01}),
    "softmax": (*plain.rows_for("softmax", rows=3000)[:2], {}),
    "by label": (*MANY, {"partition": "by-label"}),
}


def assert_same_as_one_process(X, y=None, **options):
    together, alone = train(X, y, **options), train(X, y, comm=MPI.COMM_SELF, **options)
    assert (together.ranks, alone.ranks) == (WORLD.size, 1)
    assert_same_run(together, alone)
    return together


def test_each_rank_is_a_worker_of_the_papers_algorithm():
    result, _ = steps(X, y, 25, l2=0.1, batch_size=2, epoch_length=10)
    mixing = plain.metropolis(nx.cycle_graph(WORLD.size) if WORLD.size > 2 else nx.path_graph(WORLD.size))
    theirs = plain.dsgd(
        plain.linear_gradient("logistic", 0.1), X, y, np.zeros(SIZE), mixing, [range(3000)] * WORLD.size, 0.1, 2, 25
    )
    assert_allclose(result.parameters, list(theirs)[-1].mean(axis=0), rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    "options",
    [
        {"workers": 4},
        {"workers": 4, "algorithm": "dsgd"},
        *(
            {"workers": 6, "topology": name, "algorithm": algorithm}
            for name in ("one-peer-exponential", "base:1", "random-matching")
            for algorithm in ("auto", "dsgd")
        ),
        {"workers": 7, "topology": "star", "partition": "iid"},
        {"workers": 8, "topology": "hypercube", "partition": "dirichlet:0.5", "class_weight": "balanced"},
        {"workers": 13, "topology": "erdos-renyi:0.3", "epsilon": 1e-3, "step_size": 0.05, "epoch_length": 3},
        {"workers": 5, "partition": "by-label", "validation": "train", "model": NumpyLogistic},
        {"workers": 4, "model": "mlp", "hidden": 300, "dtype": "float32", "epsilon": 0, "max_steps": 200},
        {"workers": 4, "model": "least-squares", "partition": "iid", "step_size": "certified", "check": "training"}
        | {"epsilon": 0.2, "epoch_length": 5},
    ],
    ids=str,
)
def test_the_bits_do_not_depend_on_the_ranks(options):
    assert_same_as_one_process(X, y, **options)


@pytest.mark.filterwarnings("ignore::dsgd_mpi.StopWarning")
@pytest.mark.parametrize("algorithm", ["newton", "adam", "dsgd"])
@pytest.mark.parametrize("kind", KINDS)
def test_nor_do_they_for_any_automatic_step_or_kind_of_rows(kind, algorithm):
    rows, targets, options = KINDS[kind]
    result = assert_same_as_one_process(rows, targets, algorithm=algorithm, workers=5, **options)
    assert result.optimality_gap is not None  # for which all ranks make more passes, unless the method is Newton's


@pytest.mark.filterwarnings("ignore::dsgd_mpi.StopWarning")
@pytest.mark.parametrize(("algorithm", "first", "second"), [("dsgd", 170, 333), ("adam", 70, 133), ("newton", 2, 7)])
def test_a_run_moves_between_rank_counts_through_a_folder_that_only_rank_0_sees(algorithm, first, second):
    options = {"algorithm": algorithm, "workers": 7, "topology": "star", "partition": "by-label"}
    train(X, y, **options, max_steps=first, out="run")
    assert Path("run").exists() == (WORLD.rank == 0)
    if WORLD.rank == 0:
        assert resume("run", X, y, max_steps=second, comm=MPI.COMM_SELF).steps == second
    with pytest.raises(ValueError, match="X is not what"):
        resume("run", X, 1 - y)
    assert_same_run(resume("run", X, y, max_steps=900), train(X, y, **options, max_steps=900, comm=MPI.COMM_SELF))


def test_workers_files_are_needed_only_on_their_own_ranks():
    def write(workers):
        for worker in workers:
            rows = range(400 * worker, 400 * worker + 100 + 50 * worker)
            text = "".join(f"{X[i, 0]},kind{(i + worker) % (2 + worker)},{'ny'[int(y[i])]}\n" for i in rows)
            Path(f"part-{worker}.csv").write_text("x,kind,y\n" + text)

    write(worker for worker in range(5) if worker * WORLD.size // 5 == WORLD.rank)
    together = train("part-{worker}.csv", workers=5)
    write(range(5))
    assert_array_equal(together.parameters, train("part-{worker}.csv", workers=5, comm=MPI.COMM_SELF).parameters)


def test_only_the_coordinator_needs_the_file_and_writes_the_folder():
    if WORLD.rank == 0:
        np.save("data.npy", np.column_stack([X, y]))
    result = train("data.npy", partition="iid", out="run")
    assert Path("run").exists() == (WORLD.rank == 0)
    assert_array_equal(result.parameters, train(X, y, partition="iid").parameters)


@pytest.fixture
def shared_folder():
    """Call it to have all ranks work in rank 0's folder."""
    yield lambda: os.chdir(WORLD.bcast(Path.cwd()))
    WORLD.barrier()


@pytest.mark.filterwarnings("ignore::dsgd_mpi.StopWarning")
@pytest.mark.parametrize("form", large_files.FORMS)
def test_every_rank_reads_its_part_and_the_bits_hold(form, small_pieces, shared_folder, monkeypatch):
    small_pieces(span_rows=250, polars=False)
    data = WORLD.bcast(large_files.FORMS[form]() if WORLD.rank == 0 else None)
    options = {"workers": 5, "max_steps": 8, "sample_weight": np.arange(large_files.ROWS) % 3}
    from_rank_0 = train(data, **options)
    shared_folder()
    read, keep = [], Storage.keep
    monkeypatch.setattr(Storage, "keep", lambda self, table: read.append(len(table)) or keep(self, table))
    together, rows = train(data, **options), WORLD.allgather(sum(read))
    if form in ("csv", "windows", "parquet", "npy", "libsvm"):
        assert sum(rows) == large_files.ROWS
        assert max(rows) < large_files.ROWS / WORLD.size + 200
    assert_same_run(together, train(data, **options, comm=MPI.COMM_SELF))
    assert_same_run(together, from_rank_0)
    for partition in ("shared", "by-label"):
        assert_same_as_one_process(data, **options, partition=partition)


def test_a_bad_cell_in_another_ranks_part_is_named_as_one_process_names_it(small_pieces, shared_folder):
    small_pieces(polars=False)
    shared_folder()
    lines = large_files.NUMBERS.to_csv(index=False).splitlines()
    lines[600], lines[850] = "1,oops,2,3", "1,2,worse,3"
    if WORLD.rank == 0:
        large_files.written("a.csv", "\n".join(lines))
    with pytest.raises(ValueError, match="line 601, column 'heavy': 'oops' is not a number"):
        train("a.csv")


def test_another_file_under_the_same_name_is_not_read(small_pieces):
    small_pieces()
    np.save("data.npy", np.column_stack([X + WORLD.rank, y]))
    os.utime("data.npy", (0, 0))
    assert_allclose(train("data.npy").coefficients, (expected := train(X, y)).coefficients, rtol=1e-10)
    assert_allclose(train("data.npy").intercepts, expected.intercepts, rtol=1e-10)


def test_a_folder_whose_first_parts_have_no_rows(shared_folder):
    shared_folder()
    if WORLD.rank == 0:
        Path("parts").mkdir()
        for number, rows in enumerate([0, 0, 0, 0, 0, 0, 3, 40]):
            large_files.NUMBERS[400 : 400 + rows].to_parquet(f"parts/{number}.parquet")
    assert_same_as_one_process("parts", workers=4)


def test_steps_are_exchanged_with_graph_neighbours_only(monkeypatch):
    partners = set()
    for kind in (Communicator, MpiCommunicator):

        def link(self, exchanges, *rest, link=kind.init_exchanges):
            partners.update(route.rank for _, routes in exchanges for route in routes)
            return link(self, exchanges, *rest)

        monkeypatch.setattr(kind, "init_exchanges", link)
    train(X, y, topology="path", workers=2 * WORLD.size)
    assert partners == {WORLD.rank - 1, WORLD.rank + 1} & set(range(WORLD.size))


def test_separate_communicators_run_separate_jobs():
    half = WORLD.Split(WORLD.rank % 2)
    result = train(X, y, comm=half, seed=WORLD.rank % 2)
    assert_array_equal(
        result.parameters, train(X, y, comm=MPI.COMM_SELF, seed=WORLD.rank % 2, workers=half.size).parameters
    )
    half.Free()


def test_ranks_agree_to_stop_inside_an_epoch():
    result = train(X, y, epsilon=0, max_seconds=0.1, step_size=0.01, epoch_length=10**15)
    alone = train(
        X,
        y,
        epsilon=0,
        max_steps=result.steps,
        step_size=0.01,
        epoch_length=10**15,
        workers=WORLD.size,
        comm=MPI.COMM_SELF,
    )
    assert_array_equal(result.parameters, alone.parameters)


@pytest.mark.parametrize("algorithm", ["dsgd", "gradient-tracking", "allreduce"])
def test_ranks_wait_for_a_slow_one(algorithm, monkeypatch):
    options = {"algorithm": algorithm, "model": NumpyLogistic, "workers": 4, "step_size": 0.1, "max_steps": 3}
    options |= {"epsilon": 0}
    alone, gradient = train(X, y, **options, comm=MPI.COMM_SELF), NumpyLogistic.gradient
    if WORLD.rank == 0:
        monkeypatch.setattr(NumpyLogistic, "gradient", lambda *given: time.sleep(0.005) or gradient(*given))
    assert_allclose(train(X, y, **options).parameters, alone.parameters, rtol=0, atol=1e-12)


def test_every_rank_raises_and_can_go_on():
    with pytest.raises(ValueError, match="row 3000, column 1 is infinite"):
        train(np.vstack([X[1:], np.full(5, np.inf)]), y)
    with pytest.raises(ValueError, match="--seed"):
        train(X, y, seed=-(WORLD.rank == WORLD.size - 1))
    with pytest.raises(dsgd_mpi.DivergenceError):
        train(X, X[:, 0], step_size=100)
    if WORLD.size > 1:
        with pytest.raises(ValueError, match="rank 1 passed other data"):
            train(X + WORLD.rank, y)
    assert train(*((X, y) if WORLD.rank == 0 else (None,))).exit_code == 0


@pytest.mark.parametrize(("rows", "options"), [(900, {"init": "laplacian"}), (60, {"optimizer": "lbfgs"})], ids=str)
def test_an_embedding_has_the_bits_of_one_process(rows, options):
    options = options | {"iterations": 20, "quiet": True}
    together, alone = dsgd_mpi.embed(X[:rows], **options), dsgd_mpi.embed(X[:rows], **options, comm=MPI.COMM_SELF)
    assert_array_equal(together.embedding, alone.embedding)
    assert (together.kl, together.mnp, together.ranks) == (alone.kl, alone.mnp, WORLD.size)
    with pytest.raises(ValueError, match="too few"):
        dsgd_mpi.embed(X[:3])
