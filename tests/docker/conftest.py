import json
import os
import secrets
import subprocess
import time
from pathlib import Path

import pytest

COMMAND = Path(__file__).parents[2] / "docker/cluster"


class Cluster:
    """docker/cluster as a user runs it, under a name of its own."""

    def __init__(self, state):
        self.name = f"dsgd-test-{secrets.token_hex(3)}"
        self.environment = os.environ | {"DSGD_CLUSTER": self.name, "XDG_STATE_HOME": str(state)}
        self.commands = []

    def begin(self, *arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [COMMAND, *map(str, arguments)]
        self.commands.append(subprocess.Popen(command, env=self.environment, start_new_session=True, **pipes))
        return self.commands[-1]

    def finish(self, command, status=0, timeout=120):
        output, errors = command.communicate(timeout=timeout)
        assert command.returncode == status, output + errors
        return output, errors

    def run(self, *arguments, **expected):
        return self.finish(self.begin(*arguments), **expected)

    def wait_for(self, condition):
        """While the latest command runs."""
        command, deadline = self.commands[-1], time.monotonic() + 120
        while not condition():
            assert command.poll() is None, command.communicate()
            assert time.monotonic() < deadline
            time.sleep(0.2)

    def node(self, rank):
        return f"{self.name}-node{rank}"

    def docker(self, *arguments):
        return subprocess.run(["docker", *arguments], stdout=subprocess.PIPE, text=True, check=True, timeout=60).stdout

    def shell(self, rank, script):
        return self.docker("exec", self.node(rank), "sh", "-c", script)

    def inspect(self, rank):
        return json.loads(self.docker("inspect", self.node(rank)))[0]

    def remove(self):
        for command in self.commands:
            command.kill()
            command.wait()
        self.run("down")
        for kind in (["container", "ls", "--all"], ["network", "ls"], ["volume", "ls"]):
            assert self.name not in self.docker(*kind)


def pytest_collection_modifyitems(items):
    for item in items[:1]:  # the first test may have to build the image
        item.add_marker(pytest.mark.timeout(1200))


@pytest.fixture(autouse=True)
def _host_picks_blas_kernels_as_a_container_does(monkeypatch):
    """Other kernels add in another order, so their last bits differ."""
    monkeypatch.delenv("OPENBLAS_CORETYPE", raising=False)


@pytest.fixture
def cluster(tmp_path_factory):
    """Up, with four nodes for each job."""
    cluster = Cluster(tmp_path_factory.mktemp("state"))
    try:
        cluster.run("up", 4, timeout=900)
        yield cluster
    finally:
        cluster.remove()
