import csv
import io
import os
import pty
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import DSGD, run, strictly

from dsgd_mpi.cli import main

FIELDS = """stop_reason steps tau checks ifo_calls validation_gradient_sq training_gradient_sq validation_loss
consensus_error bytes_sent workers ranks rho step_size epoch_length seconds""".split()  # noqa: SIM905


@pytest.fixture
def dsgd(monkeypatch, capsys):
    def call(line):
        monkeypatch.setattr(sys, "argv", ["dsgd", *line.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code or 0, *capsys.readouterr()

    return call


def test_json_is_the_only_output_and_the_run_folder_agrees(dsgd):
    status, out, err = dsgd("train example:breast-cancer --workers 3 --json --no-intercept")
    printed = strictly(out)
    saved = strictly(Path(printed["out"], "run.json").read_text())
    assert status == 0
    assert {name: printed[name] for name in FIELDS} == {name: saved[name] for name in FIELDS}
    assert saved["options"]["intercept"] is False
    assert "budget 1,000,000 steps" in err
    assert "\r" not in err


def test_each_run_gets_a_folder_and_a_summary(dsgd):
    outputs = [dsgd("train example:iris --quiet") for _ in range(2)]
    assert len(list(Path("runs").iterdir())) == 2
    assert all("accuracy" in out and "saved in" in out and not err for _, out, err in outputs)


@pytest.mark.parametrize(
    ("options", "reason", "code"),
    [
        ("--epsilon 0.5", "epsilon", 0),
        ("--epsilon 1e-12", "floor", 3),
        ("--epsilon 1e-12 --max-steps 5", "budget", 3),
        ("--epsilon 0 --max-steps 5", "budget", 0),
        ("--step-size 1000", "diverged", 4),
    ],
)
def test_exit_codes(dsgd, options, reason, code):
    status, out, _ = dsgd(f"train example:diabetes --json {options}")
    assert (strictly(out)["stop_reason"], status) == (reason, code)


@pytest.mark.parametrize(
    "line",
    [
        "train",
        "train nowhere.csv",
        "train example:iris --sead 1",
        "train example:iris --seed x",
        "tarin",
        "predict . x",
        "topology ring",
    ],
)
def test_bad_input_is_one_line_and_leaves_nothing_behind(dsgd, line):
    status, out, err = dsgd(line)
    assert (status, out, err.count("\n"), err[:6]) == (2, "", 1, "error:")
    assert not list(Path().iterdir())


def test_predictions_are_text_that_a_spreadsheet_leaves_alone(dsgd):
    Path("data.csv").write_text("x,y\n" + "".join(f"{i},{'=1+1' if i < 30 else 'plain'}\n" for i in range(60)))
    Path("new.csv").write_text("x\n59\n0\n")
    dsgd("train data.csv --out run")
    header, *rows = csv.reader(io.StringIO(dsgd("predict run new.csv")[1]))
    assert (header, [row[0] for row in rows]) == (["prediction", "p_=1+1", "p_plain"], ["plain", "'=1+1"])
    assert float(rows[1][1]) > 0.9
    assert strictly(dsgd("predict run data.csv --json")[1])["accuracy"] > 0.9


def test_topology(dsgd):
    facts = strictly(dsgd("topology torus:3x4 --json --matrix w.csv --plot w.png")[1])
    moduli = np.sort(abs(np.linalg.eigvalsh(np.loadtxt("w.csv", delimiter=","))))
    assert (facts["workers"], facts["edges"], facts["max_degree"]) == (12, 24, 4)
    assert facts["rho"] == pytest.approx(moduli[-2] ** 2)
    assert Path("w.png").read_bytes().startswith(b"\x89PNG")
    assert f"{facts['rho']:.6}" in dsgd("topology w.csv")[1]


def imported_by(*arguments):
    done = run(sys.executable, "-X", "importtime", "-m", "dsgd_mpi", *arguments)
    assert done.returncode == 0
    return {line.split("|")[-1].strip() for line in done.stderr.splitlines()}


def test_only_what_is_needed_is_imported():
    assert {"typer", "numpy", "numba"} & imported_by("train", "--help") == {"typer"}
    assert {"numba", "mpi4py", "sklearn"} & imported_by("train", "example:iris", "--workers", "4") == {"numba"}


@pytest.mark.launcher
@pytest.mark.parametrize("options", [[], ["--ranks", "2"]], ids=str)
def test_a_terminal_gets_a_live_line(options):
    ours, theirs = pty.openpty()
    command = [DSGD, "train", "example:iris", *options]
    subprocess.run(
        command, stderr=theirs, stdout=subprocess.DEVNULL, env=os.environ | {"TERM": "xterm"}, timeout=100, check=True
    )
    assert b"\rstep " in os.read(ours, 10_000)
