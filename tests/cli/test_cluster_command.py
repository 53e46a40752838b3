"""docker/cluster against a script that stands in for Docker. tests/docker uses the real engine."""

import os
import sys
from pathlib import Path

import pytest
from helpers import run

COMMAND = Path(__file__).parents[2] / "docker/cluster"
FAKE_DOCKER = """#!/bin/sh
echo "$*" >>calls
if [ -n "$HANG" ] && echo "$*" | grep -Eq "^($HANG)"; then exec sleep 200; fi
case "$*" in
  build*) cat >/dev/null; [ -z "$BUILD_ERROR" ] || { echo "$BUILD_ERROR" >&2; exit 1; } ;;
  "image inspect"*) echo found ;;
  ps*--quiet) echo c0ffee ;;
  ps*) echo fake-node0 running fake ;;
esac
"""


@pytest.fixture
def cluster(tmp_path):
    Path("docker").write_text(FAKE_DOCKER)
    Path("docker").chmod(0o755)
    usual = {"PATH": f"{Path.cwd()}:{os.defpath}", "XDG_STATE_HOME": str(tmp_path), "DSGD_CLUSTER": "fake"}

    def cluster(*arguments, status=0, **environment):
        done = run(sys.executable, COMMAND, *arguments, **usual | environment)
        assert done.returncode == status, done.stderr
        return done.stderr

    cluster("up", 1)
    return cluster


def calls(word):
    return [line for line in Path("calls").read_text().splitlines() if word in line.split()]


def test_containers_start_once_for_a_job_and_not_before(cluster):
    assert calls("build")
    assert not calls("up") + calls("rm") + calls("run")
    cluster("doctor")
    assert len(calls("up")) == len(calls("exec")) == 1


@pytest.mark.parametrize("hang", ["image inspect", "rm", "compose .* up"])
def test_an_engine_that_hangs_ends_the_command(cluster, hang):
    errors = cluster("doctor", status=2, HANG=hang, DSGD_DOCKER_SECONDS="2")
    assert f"has not answered `docker {hang.split()[0]}` in 2 seconds" in errors
    assert not calls("exec")


def test_an_engine_that_hangs_during_a_job_loses_it(cluster):
    errors = cluster("doctor", status=75, HANG="exec|ps .*--format|kill", DSGD_DOCKER_SECONDS="2")
    assert errors.count("has not answered") == 1
    assert calls("kill")


def test_a_job_that_never_starts_is_lost_although_the_engine_answers(cluster):
    assert "has not answered `docker exec`" in cluster("doctor", status=75, HANG="exec", DSGD_DOCKER_SECONDS="2")


def test_a_failed_build_shows_its_output(cluster):
    assert "no space left" in cluster("up", 1, status=2, BUILD_ERROR="no space left")


def test_the_parts_of_a_folder_or_a_glob_are_mounted_but_not_a_runs_files(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "docker")
    from dsgd_cluster.files import inputs

    for name in ("table/0.csv", "table/1.csv", "table/_SUCCESS", "other/a.csv", "other/b.txt", "run/history.csv"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()
    mounts = inputs(["table", "--validation", "other/*.csv", "--out", "run"], Path("copies"))
    assert [mount.target.name for mount in mounts] == ["a.csv", "0.csv", "1.csv"]
