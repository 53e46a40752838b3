import json
import signal
import subprocess
import tomllib
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import plain
import pytest
from helpers import DSGD, run, strictly, train
from scipy import stats

import dsgd_mpi
from dsgd_mpi.data.readers import source
from dsgd_mpi.runs.journal import Journal
from dsgd_mpi.studies import report as study_report
from dsgd_mpi.studies.cost import ClusterLink, Workload
from dsgd_mpi.studies.runner import Runner

READY = Path(__file__).parents[2] / "topologies"
IRIS = {"data": "example:iris", "seeds": 3, "fixed": {"workers": 4}, "vary": {"topology": ["ring", "star"]}}
FIELDS = ["stop_reason", "tau", "ifo_calls", "bytes_sent", "validation_loss", "validation_gradient_sq", "rho"]


@pytest.fixture(autouse=True)
def _without_figures(monkeypatch):
    monkeypatch.setattr(study_report, "write_study_report", lambda *_: None)


def study(spec, out=None, jobs=1):
    return dsgd_mpi.study(spec, out, jobs=jobs, quiet=True)


def outcomes(made):
    return [[run[name] for name in FIELDS] for run in made.runs]


@pytest.mark.filterwarnings("ignore::dsgd_mpi.StopWarning")
@pytest.mark.parametrize("jobs", [1, 2])
def test_every_run_equals_the_same_call_of_train(jobs):
    X, y, _ = plain.rows_for("logistic", rows=120)
    vary = {"topology": ["regular:3", nx.star_graph(5)], "partition": ["shared", "iid"], "l2": [0.01, 0.1]}
    made = study({"data": (X, y), "seeds": [4, 9], "fixed": {"workers": 6}, "vary": vary}, jobs=jobs)
    alone = [
        train(X, y, workers=6, topology=topology, partition=partition, l2=l2, seed=seed)
        for topology in vary["topology"]
        for partition in vary["partition"]
        for l2 in vary["l2"]
        for seed in (4, 9)
    ]
    assert outcomes(made) == [[getattr(result, name) for name in FIELDS] for result in alone]


def test_the_tables_agree_with_pandas_and_scipy_and_count_what_did_not_stop():
    fixed = {"model": "least-squares", "epsilon": 0.01, "check": "training", "max_steps": 150, "epoch_length": 5}
    vary = {"step_size": [0.012, 0.05, 5], "workers": [4, 6]}
    study({"data": "example:diabetes", "seeds": 12, "fixed": fixed | {"topology": "hypercube"}, "vary": vary}, "out")
    runs, cells = pd.read_csv("out/runs.csv"), pd.read_csv("out/summary.csv").set_index(["step_size", "workers"])
    assert (len(runs), set(runs.workers)) == (36, {4})
    assert cells.note[0.05, 6].startswith("cannot exist: there is no hypercube of 6")
    assert (cells.diverged[5, 4], np.isnan(cells.tau_mean[5, 4]), np.isnan(cells.validation_loss_mean[5, 4])) == (
        12,
        1,
        1,
    )
    mixed, stopped = cells.loc[0.012, 4], runs.query("step_size == 0.012 and stop_reason == 'epsilon'").tau
    assert (0 < mixed.stopped == len(stopped) < 12, mixed.budget, "too low" in mixed.note) == (
        True,
        12 - len(stopped),
        True,
    )
    assert (mixed.tau_low, mixed.tau_high) == pytest.approx(stats.ttest_1samp(stopped, 0).confidence_interval())


def test_a_bound_stands_beside_tau_where_one_is_proved():
    fixed = {"epsilon": 0.1, "check": "training", "epoch_length": 2, "workers": 4}
    cases = [{"step_size": 0.002}, {"step_size": 0.5}, {"step_size": "certified"}, {}]
    rows = study({"data": "example:breast-cancer", "seeds": [0], "fixed": fixed, "cases": cases}).summary
    bounds = dsgd_mpi.plan("example:breast-cancer", **fixed, step_size=0.002, quiet=True).bounds
    assert [row["bound"] for row in rows] == [
        bounds["given"].expected_tau,
        None,
        bounds["certified"].expected_tau,
        None,
    ]
    assert rows[0]["bound"] > rows[0]["tau_mean"]


def test_a_fixed_budget_has_costs_but_no_tau():
    (row, _) = study(IRIS | {"fixed": {"workers": 4, "epsilon": 0, "max_steps": 50}}).summary
    assert (row["tau_mean"], row["steps_mean"], row["bytes_sent_mean"]) == (None, 50, 50 * 8 * 15 * 8)


@pytest.mark.filterwarnings("ignore::dsgd_mpi.StopWarning")
def test_a_run_that_stalls_is_counted():
    X, y, _ = plain.rows_for("logistic", rows=400)
    (row,) = study({"data": (X, y), "seeds": 2, "fixed": {"validation": (X, 1 - y)}}).summary
    assert (row["runs"], row["stopped"], row["stalled"]) == (2, 0, 2)


def test_files_of_one_name_are_told_apart():
    for folder in "ab":
        Path(folder).mkdir()
        np.savetxt(f"{folder}/d.csv", np.column_stack(plain.rows_for("logistic", seed=ord(folder))[:2]), delimiter=",")
    study(spec := {"data": "a/d.csv", "seeds": 1, "fixed": {"validation": "b/d.csv"}}, "out")
    Path("a/d.csv").write_text(Path("b/d.csv").read_text())
    with pytest.raises(ValueError, match=r"another d\.csv"):
        study(spec, "out")


def test_the_data_is_read_once(monkeypatch):
    reads, example = [], source.read_example
    monkeypatch.setattr(source, "read_example", lambda name: (reads.append(name), example(name))[1])
    study(IRIS | {"vary": {"partition": ["iid", "shared"]}})
    assert reads == ["iris"]


def test_a_study_goes_on_and_may_grow_but_not_change(monkeypatch):
    whole = study(IRIS | {"seeds": 4})
    study(IRIS, "out")
    Path("out/runs.jsonl").write_bytes(Path("out/runs.jsonl").read_bytes()[:-30])  # as after a kill
    made, original = [], Runner.run
    monkeypatch.setattr(
        Runner, "run", lambda *args, **trial: (made.extend([] if trial else args[2:]), original(*args, **trial))[1]
    )
    assert outcomes(study(IRIS | {"seeds": 4}, "out")) == outcomes(whole)
    assert made == [2, 3, 3]
    for changed, message in [({}, "not part of this"), ({"seeds": 4, "data": "example:digits"}, "another")]:
        with pytest.raises(ValueError, match=message):
            study(IRIS | changed, "out")
    journal = Journal(Path("out"))
    with pytest.raises(ValueError, match="a live study holds"):
        study(IRIS, "out")
    journal.close()
    with pytest.raises(ValueError, match="never overwrites"):
        study(IRIS, ".")


def test_a_study_of_format_1_still_opens():
    from dsgd_mpi.runs.journal import read_study
    from dsgd_mpi.studies.tables import Study

    made = Study(*read_study(Path(__file__).with_name("format-1")))
    assert [(row["topology"], row["stopped"]) for row in made.summary] == [("ring", 2), ("star", 2)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('seed = 3\n[vary]\ntopology = ["ring"]', "did you mean 'seeds'"),
        ('[vary]\ntopolgy = ["ring"]', "did you mean 'topology'"),
        ('[vary]\ntopology = ["ring", "torsu"]', "did you mean 'torus'"),
        ('[vary]\ntopology = "ring"', "must be a list"),
        ("[vary]\nworkers = [2, 2]", "listed twice"),
        ("[vary]\nstep-size = [0.1, -1]", "--step-size must be"),
        ("[fixed]\nl2 = 1\n[vary]\nl2 = [2]", "keep one"),
        ("[fixed]\nseeds = 3", "top of the file"),
        ("[fixed]\nepsilon = 0", "needs --max-steps"),
        ("[fixed]\nranks = 2", "take no ranks"),
        ("epsilon = 1", r"belongs under \[fixed\]"),
        ("seeds = 0", "as a count"),
        ("title = \u201cx\u201d", "curly quotes"),
        ("title =\xa01", "no-break spaces"),
        ("[cluster]\nlatency = 1", "latency_seconds"),
        ('[fixed]\ntopology = "hypercube"\nworkers = 12', "no hypercube"),
    ],
)
def test_the_whole_file_is_checked_before_anything_is_written(text, message):
    Path("study.toml").write_text(f'data = "example:iris"\n{text}\n')
    with pytest.raises(ValueError, match=message):
        study("study.toml", "out")
    assert not Path("out").exists()


@pytest.mark.parametrize("file", sorted(READY.glob("*.toml")), ids=lambda file: file.stem)
def test_the_ready_studies_run_at_a_small_size(file, monkeypatch):
    spec = tomllib.loads(file.read_text())
    spec = {key: value for key, value in spec.items() if key != "cluster"} | {"seeds": 1}
    spec["fixed"]["max_steps"] = 20
    monkeypatch.chdir(READY)
    rows = study(spec).summary
    assert sum(row["runs"] == 1 and not row["diverged"] for row in rows) >= max(2, len(rows) - 1)


def test_the_cost_model_by_hand():
    link, work = ClusterLink(1e-3, 1e6), Workload(8, 1e-4, 0.01, vector_bytes=8000, exchanges=1, step_bytes=16000)
    check = 0.01 + 12e-3 + 9 * 8e-3
    assert work.predict(link, 100, 2) == pytest.approx((2 * check + 100 * 0.0171, 2 * check + 100 * (1e-4 + 0.027)))
    assert link.all_reduce(8, 8e6) == pytest.approx(14e-3 + 14)


def test_predictions_take_the_doctors_figures():
    figures = {"within_hosts": None, "between_hosts": {"latency_seconds": 0, "bytes_per_second": 1.0}}
    Path("doctor.json").write_text(json.dumps(figures))
    fixed = {"workers": 8, "epsilon": 0.01, "check": "training", "epoch_length": 5000}
    ring, star = study(IRIS | {"seeds": 1, "fixed": fixed, "cluster": {"doctor": "doctor.json"}}).summary
    for row, degree in [(ring, 2), (star, 7)]:
        assert row["predicted_seconds"] == pytest.approx((row["tau_mean"] - 1) * degree * 15 * 8, rel=0.01)


@pytest.mark.launcher
def test_an_interrupted_command_is_finished_by_ranks_from_another_folder():
    Path("place").mkdir()
    Path("place/my.edgelist").write_text("0 1\n1 2\n")
    Path("place/s.toml").write_text(
        '\ufeffdata = "example:iris"\r\nseeds = 150\r\n[fixed]\r\ntopology = "my.edgelist"\r\n'
    )
    with subprocess.Popen([DSGD, "study", "place/s.toml", "--out", "out"], stderr=subprocess.PIPE, text=True) as job:
        assert any(line.startswith("run ") for line in job.stderr)
        job.send_signal(signal.SIGINT)
        job.communicate(timeout=60)
    assert (job.returncode, 0 < len(Path("out/runs.jsonl").read_text().splitlines()) < 150) == (5, True)
    assert strictly(run(DSGD, "study", "place/s.toml", "--out", "out", "--json", ranks=2).stdout)["runs"] == 150
    runs = pd.read_csv("out/runs.csv")
    assert runs.validation_loss[149] == train("example:iris", topology="place/my.edgelist", seed=149).validation_loss
    assert Path("out/report.html").exists()
