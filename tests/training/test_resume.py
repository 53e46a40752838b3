import os
import resource
import shutil
import signal
import tracemalloc
from pathlib import Path

import networkx as nx
import numpy as np
import plain
import pytest
from helpers import DSGD, NumpyLogistic, assert_same_run, resume, run, strictly, train
from numpy.testing import assert_allclose
from scipy import sparse

import dsgd_mpi
from dsgd_mpi.runs import files

pytestmark = pytest.mark.filterwarnings("ignore::dsgd_mpi.StopWarning")

X, y, _ = plain.rows_for("logistic", rows=300)
SLOWLY = {"algorithm": "dsgd"}
"""For a run that is still going after some hundred steps, with a check at every hundredth."""
KINDS = {
    "newton": {"workers": 3},
    "adam": {"algorithm": "adam", "workers": 3, "partition": "by-label"},
    "sgd": {"algorithm": "dsgd"},
    "svrg": {"algorithm": "svrg"},
    "svrg, not lazy": {"algorithm": "svrg", "nonconvex_penalty": 0.01},
    "dsgd": {"algorithm": "dsgd", "workers": 5, "partition": "iid", "topology": nx.star_graph(4)},
    "the paper's": {"workers": 4, "step_size": 0.01, "epsilon": 1e-3, "epoch_length": 7, "check": "training"},
    "floor": {"algorithm": "dsgd", "workers": 2, "epsilon": 1e-12},
    "newton's floor": {"workers": 2, "epsilon": 1e-12},
    "mlp": {"model": "mlp", "hidden": 30, "dtype": "float32", "workers": 2},
    "own": {"model": NumpyLogistic(), "algorithm": "svrg"},
}


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def as_csv(name="data.csv"):
    np.savetxt(name, np.column_stack([X, y]), delimiter=",")
    return name


@pytest.mark.parametrize("kind", KINDS)
def test_a_budget_raised_again_and_again_gives_the_unbroken_run(kind):
    options, again = KINDS[kind], {"model": KINDS[kind].get("model")}
    unbroken = train(X, y, **options)
    inside = np.random.default_rng(0).integers(1, unbroken.steps, 6).tolist()
    assert train(X, y, **options, out="run", max_steps=0).steps == 0
    for budget in sorted([*inside, unbroken.epoch_length]):
        assert resume("run", X, y, **again, max_steps=budget).steps <= budget
    assert_same_run(resume("run", X, y, **again, max_steps=10**6), unbroken)
    assert_same_run(resume("run", X, y, **again), unbroken)  # a finished run repeats its ending
    assert_same_run(dsgd_mpi.load("run"), unbroken)


def test_sparse_rows_resume_inside_an_epoch():
    rows = sparse.csr_array(X * (abs(X) > 0.5))
    train(rows, y, algorithm="dsgd", out="run", max_steps=133)
    assert_same_run(resume("run", rows, y, max_steps=10**6), train(rows, y, algorithm="dsgd"))


@pytest.mark.parametrize("algorithm", ["newton", "adam"])
@pytest.mark.parametrize(
    ("rows", "targets", "options"),
    [
        (X, y, {}),
        (X, y, {"workers": 4, "partition": "by-label"}),
        (sparse.csr_array(X * (abs(X) > 0.5)), y, {"workers": 2}),
        (sparse.hstack([X, sparse.random_array((300, 900), density=0.01, rng=0)], format="csr"), y, {}),
        (*plain.rows_for("softmax", rows=300)[:2], {"workers": 2}),
    ],
    ids=["dense", "by label", "sparse", "wide", "softmax"],
)
def test_the_default_methods_resume_from_every_step(rows, targets, options, algorithm):
    options = options | {"algorithm": algorithm, "epoch_length": 3}
    train(rows, targets, **options, out="run", max_steps=0)
    for budget in [*range(1, 14), 40]:
        resumed = resume("run", rows, targets, max_steps=budget)
    assert_same_run(resumed, train(rows, targets, **options, max_steps=40))


def test_a_smaller_epsilon_gives_the_run_that_had_it_from_the_start():
    options = {"workers": 3, "step_size": 0.02, "epoch_length": 10, "check": "training"}
    loose = train(X, y, **options, epsilon=1e-2, out="run")
    tight = resume("run", X, y, epsilon=1e-4)
    assert (loose.stop_reason, tight.options["epsilon"], tight.steps > loose.steps) == ("epsilon", 1e-4, True)
    assert_same_run(tight, train(X, y, **options, epsilon=1e-4))


def test_the_budget_in_seconds_counts_every_part_of_a_run():
    first = train(X, y, epsilon=0, max_seconds=0.05, epoch_length=10**9, out="run")
    assert resume("run", X, y).steps == first.steps
    longer = resume("run", X, y, max_seconds=first.seconds + 0.05)
    assert (longer.steps > first.steps, longer.seconds > first.seconds) == (True, True)


@pytest.mark.parametrize(
    ("number", "raised"),
    [(signal.SIGINT, KeyboardInterrupt), *((n, SystemExit) for n in (signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP))],
)
def test_a_signal_saves_the_run_and_then_reaches_the_program(number, raised):
    class Signalled(NumpyLogistic):
        calls = 0

        def gradient(self, *arguments):
            self.calls += 1
            if self.calls == 150:
                signal.raise_signal(number)
            return super().gradient(*arguments)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # and nohup this one
    handler = signal.getsignal(number)
    with pytest.raises(raised):
        train(X, y, model=Signalled(), out="run")
    saved = dsgd_mpi.load("run")
    assert (saved.stop_reason, saved.exit_code, signal.getsignal(number)) == ("interrupted", 5, handler)
    assert saved.steps > 0
    assert_same_run(resume("run", X, y, model=NumpyLogistic()), train(X, y, model=NumpyLogistic()))


def test_files_are_found_from_elsewhere_or_moved_along_and_only_the_data_is_needed(monkeypatch):
    Path("project").mkdir()
    monkeypatch.chdir("project")
    np.save("start.npy", np.ones(6))
    Path("graph.edgelist").write_text("0 1\n1 2\n")
    options = {"validation": as_csv("held.csv"), "topology": "graph.edgelist", "init": "start.npy"} | SLOWLY
    unbroken = train(as_csv(), **options)
    train("data.csv", **options, out="runs/one", max_steps=50)
    monkeypatch.chdir("..")
    for name in ("start.npy", "graph.edgelist"):
        Path("project", name).unlink()
    resume("project/runs/one", max_steps=150)
    Path("project").rename("moved")
    resume("moved/runs/one", max_steps=250)
    Path("moved/data.csv").rename("renamed.csv")
    with pytest.raises(ValueError, match=r"cannot reach .*moved/data.csv.*--data"):
        resume("moved/runs/one")
    done = run(DSGD, "resume", "moved/runs/one", "--data", "renamed.csv", "--max-steps", 10**6, "--json")
    assert (done.returncode, strictly(done.stdout)["steps"]) == (0, unbroken.steps)
    assert_same_run(result := resume("moved/runs/one"), unbroken)
    assert (result.options["topology"], result.options["init"]) == ("graph.edgelist", "start.npy")


@pytest.mark.parametrize("changed", ["part-1.csv", "held.csv"])
def test_changed_data_is_refused_by_name_and_nothing_is_lost(changed):
    as_csv("part-0.csv"), as_csv("part-1.csv")
    train("part-{worker}.csv", workers=2, validation=as_csv("held.csv"), out="run", max_steps=5)
    before = contents("run")
    Path(changed).write_text(Path(changed).read_text().replace("1", "2", 1))
    with pytest.raises(ValueError, match=f"{changed} is not what this run was trained on"):
        resume("run", max_steps=300)
    assert contents("run") == before


@pytest.mark.parametrize(
    ("trained", "resumed", "message"),
    [
        ({}, {"X": None, "y": None}, "data came from Python"),
        ({}, {"y": 1 - y}, "X is not what"),
        ({"sample_weight": 1 + y}, {}, "sample_weight is not"),
        ({"validation": (X, y)}, {}, "validation came from Python"),
        ({"validation": (X, y)}, {"validation": 0.5}, "validation data is not"),
        ({}, {"validation": 0.5, "seed": 1}, "keeps its --seed"),
        ({}, {"model": "sigmoid"}, "keeps its --model"),
        ({"model": "helpers:NumpyLogistic"}, {}, "never runs code by itself"),
        ({"model": NumpyLogistic()}, {"model": "logistic"}, "keeps its --model"),
        ({"step_size": 0.1, "epsilon": 1e-9}, {"epsilon": "auto"}, "needs one to go on"),
        ({}, {"checkpoint_seconds": "off"}, "keeps checkpoints"),
        ({"checkpoint_seconds": "off"}, {}, "has no checkpoint.*--init"),
    ],
)
def test_what_would_be_another_run_is_refused(trained, resumed, message):
    train(X, y, **trained, out="run", max_steps=10)
    with pytest.raises(ValueError, match=message):
        resume("run", **{"X": X, "y": y} | resumed)


@pytest.mark.filterwarnings("ignore:.*is damaged")
def test_any_damage_to_the_latest_checkpoint_is_harmless_or_falls_back_on_the_one_before():
    unbroken, random = train(X, y, **SLOWLY, max_steps=350), np.random.default_rng(0)
    train(X, y, **SLOWLY, max_steps=250, out="whole")
    whole = Path("whole/checkpoint.npz").read_bytes()
    for place in random.integers(len(whole), size=40):
        shutil.copytree("whole", "run", dirs_exist_ok=True)
        flipped = bytes([whole[place] ^ 1 << random.integers(8)])
        Path("run/checkpoint.npz").write_bytes(whole[:place] + (flipped + whole[place + 1 :] if place % 4 else b""))
        assert_same_run(resume("run", X, y, max_steps=350), unbroken)


def test_a_damaged_checkpoint_never_replaces_the_good_one_and_alone_is_refused():
    def crash(row, average):
        raise ZeroDivisionError

    train(X, y, **SLOWLY, max_steps=250, out="run")
    Path("run/checkpoint.npz").write_bytes(b"")
    with pytest.warns(UserWarning, match="checkpoint.npz is damaged"), pytest.raises(ZeroDivisionError):
        resume("run", X, y, callback=crash)
    assert Path("run/checkpoint-previous.npz").stat().st_size > 0
    Path("run/checkpoint.npz").write_bytes(b"")
    Path("run/checkpoint-previous.npz").unlink()
    with pytest.raises(ValueError, match=r"checkpoint\.npz is damaged.*no good checkpoint"):
        resume("run", X, y)


def test_a_copied_project_finds_whichever_file_is_unchanged():
    Path("first").mkdir()
    train(as_csv("first/data.csv"), **SLOWLY, out="first/run", max_steps=10)
    shutil.copytree("first", "second")
    Path("first/data.csv").write_text("1,2\n")
    assert resume("second/run", max_steps=20).steps == 20


def test_a_resumed_run_that_diverges_keeps_the_earlier_result():
    earlier = train(X, y, model="least-squares", step_size=5, epsilon=0, max_steps=2, out="run")
    with pytest.raises(dsgd_mpi.DivergenceError):
        resume("run", X, y, max_steps=2000)
    with pytest.warns(UserWarning, match="result at step 2; run was resumed later"):
        assert_allclose(dsgd_mpi.load("run").predict(X), earlier.predict(X))


@pytest.mark.parametrize("edit", [(",", ";"), (",0.0,", ",")])
def test_a_lost_history_does_not_lose_the_run_and_an_edited_one_is_kept(edit):
    train(X, y, **SLOWLY, max_steps=250, out="run")
    Path("run/history.csv").write_text(edited := Path("run/history.csv").read_text().replace(*edit))
    with pytest.raises(ValueError, match=r"history\.csv is damaged"):
        resume("run", X, y)
    assert Path("run/history.csv").rename("edited.csv").read_text() == edited
    with pytest.warns(UserWarning, match="has lost 3 rows"):
        assert resume("run", X, y, max_steps=400).history["step"].tolist() == [300, 400]


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(files, "FORMAT_VERSION", 99)
        train(X, y, out="run")
    with pytest.raises(ValueError, match="written by a newer dsgd-mpi"):
        resume("run", X, y)


def test_a_live_run_holds_its_folder():
    def intrude(row, average):
        with pytest.raises(ValueError, match="a live run holds run"):
            resume("run", X, y)
        return True

    assert train(X, y, out="run", callback=intrude).stop_reason == "interrupted"


def test_a_run_that_failed_before_its_first_check_leaves_a_folder_that_can_be_used():
    with pytest.raises(ValueError, match="not finite at the start"):
        train(X, y, model="least-squares", init=np.full(6, 1e200), out="run")
    assert_same_run(train(X, y, out="run"), train(X, y))


@pytest.mark.parametrize("room", [3000, 15_000], ids=["for no checkpoint", "for part of the history"])
def test_a_full_disk_ends_the_run_and_keeps_the_checkpoint(room):
    options = {"epsilon": 0, "step_size": 0.1, "epoch_length": 1}
    train(X, y, **options, max_steps=5, out="run")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(ValueError, match=r"cannot write to run: File too large\. The last checkpoint is intact"):
            resume("run", X, y, max_steps=400)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert files.DRAFT not in contents("run")
    assert_same_run(resume("run", X, y, max_steps=400), train(X, y, **options, max_steps=400))


def test_a_checkpoint_is_on_the_disk_before_it_takes_the_name(monkeypatch):
    synced, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda fd: (synced.append(Path(f"/proc/self/fd/{fd}").resolve().name), fsync(fd)))
    train(X, y, out="run")
    assert synced[:3] == ["history.csv", files.DRAFT, "run"]


def test_memory_does_not_grow_with_the_checks():
    held = {}

    def measure(row, average):
        if row["step"] in (500, 2500):
            held[row["step"]] = tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        train(X, y, epsilon=0, max_steps=2500, epoch_length=1, step_size=0.1, callback=measure, out="run")
    finally:
        tracemalloc.stop()
    assert held[2500] - held[500] < 2000 * 16


def test_a_folder_of_format_1_loads_predicts_and_resumes():
    """It was stopped after 130 steps on y = 2 x + (3 if the colour is red), by three workers."""
    shutil.copytree(Path(__file__).with_name("format-1-checkpoint"), "copy")
    Path("new.csv").write_text("colour,x\nred,1\nblue,-1\n")
    stopped = dsgd_mpi.load("copy/run")
    assert (stopped.steps, stopped.predict("new.csv").shape) == (130, (2,))
    finished = resume("copy/run", max_steps=10**6)
    assert finished.history["validation_loss"][:2].tolist() == stopped.history["validation_loss"][:2].tolist()
    assert_allclose(finished.predict("new.csv"), [5, -2], atol=0.1)
    assert (finished.algorithm, finished.stop_reason) == ("newton", "converged")
    objectives = [
        each.training_loss + each.l2 / 2 * np.sum(each.parameters[:-1] ** 2)
        for each in (finished, train("copy/data.csv", algorithm="svrg", epsilon=1e-16))
    ]
    assert objectives[0] == pytest.approx(objectives[1], rel=0.005)
