import os
import re
import shutil
import signal
from collections import Counter
from inspect import getsource
from pathlib import Path

import numpy as np
import pytest
from helpers import DSGD, NumpyLogistic, run, strictly
from numpy.testing import assert_array_equal

import dsgd_mpi

LOCAL = "mpiexec -launcher fork -hosts localhost -n 2"
EXACT = ["--epsilon", 0, "--step-size", 0.05]
ENDLESS = [*EXACT, "--max-steps", 10**12]


def write_table(name, rows=200, features=20, seed=0):
    X = np.random.default_rng(seed).normal(size=(rows, features))
    Path(name).parent.mkdir(exist_ok=True)
    np.savetxt(name, np.c_[X, X[:, 0] + X[:, 1] > 0], delimiter=",")


def on_the_host(*arguments):
    done = run(DSGD, *arguments)
    assert done.returncode == 0, done.stderr


def assert_same_bits(folder, other):
    one, two = dsgd_mpi.load(folder), dsgd_mpi.load(other)
    assert_array_equal(one.parameters, two.parameters)
    for column in set(one.history.dtype.names) - {"seconds"}:
        assert_array_equal(one.history[column], two.history[column])


def assert_is_ours(folder):
    owners = {(path.stat().st_uid, path.stat().st_gid) for path in [Path(folder), *Path(folder).rglob("*")]}
    assert owners == {(os.getuid(), os.getgid())}


def start_nodes(cluster, count):
    """Containers stay after a job."""
    cluster.run("up", count)
    cluster.run("doctor", "--help")


def checks_made():
    return len(Path("run/history.csv").read_text().splitlines()) - 1 if Path("run/history.csv").exists() else 0


def ranks_alive():
    """The processes, in any container, that work on this test's run."""
    return [line for line in run("ps", "-eww", "-o", "args").stdout.splitlines() if str(Path("run").absolute()) in line]


def test_four_containers_give_the_bits_of_one_process_whatever_the_files_are_called(cluster):
    folder = "my $HOME; `id` 'data': \"é\""
    for worker in range(4):
        write_table(f"{folder}/part-{worker}.csv", seed=worker)
    write_table("../held [out].csv", seed=9)
    Path("a path.edgelist").write_text("0 1\n1 2\n2 3\n")
    np.save("start.npy", np.linspace(-1, 1, 21))
    Path("start.npy").chmod(0o600)
    options = [f"{folder}/part-{{worker}}.csv", "--validation=../held [out].csv", "--topology", "a path.edgelist"]
    options += ["--init", "start.npy", "--max-steps", 300, *EXACT]

    result = strictly(cluster.run("train", *options, "--json", "--out", ":")[0])
    on_the_host("train", *options, "--workers", 4, "--out", "alone")
    assert (result["ranks"], result["topology"]) == (4, dsgd_mpi.load("alone").topology)
    assert_same_bits(":", "alone")
    assert_is_ours(":")


def test_a_model_of_the_users_own_runs_into_a_new_folder(cluster):
    write_table("data.csv")
    Path("mine.py").write_text("from sibling import NumpyLogistic as Model")
    Path("sibling.py").write_text(f"import numpy as np\nfrom scipy.special import expit\n{getsource(NumpyLogistic)}")
    cluster.run("up", 2)
    result = strictly(
        cluster.run("train", "data.csv", "--model", "mine:Model", "--max-steps", 5, "--json", status=3)[0]
    )
    assert [Path(result["out"])] == list(Path("runs").iterdir())
    assert_is_ours("runs")


def test_a_run_from_the_host_resumes_in_containers_after_it_has_moved(cluster):
    write_table("here/data.csv")
    options = ["here/data.csv", "--workers", 4, *EXACT]
    on_the_host("train", *options, "--max-steps", 150, "--out", "here/run")
    on_the_host("train", *options, "--max-steps", 400, "--out", "unbroken")
    shutil.move("here", "there")
    cluster.run("resume", "there/run", "--max-steps", 400)
    assert_same_bits("there/run", "unbroken")


def test_bad_input_is_refused_and_leaves_nothing(cluster):
    assert "no file absent.csv" in cluster.run("train", "absent.csv", status=2)[1]
    assert not Path("runs").exists()
    write_table("full/data.csv")
    assert "never overwrites" in cluster.run("train", "full/data.csv", "--out", "full", status=2)[1]
    assert "has a checkpoint" in cluster.run("resume", "full", status=2)[1]
    assert "as in 10mbit" in cluster.run("up", 4, "--rate", "fast", status=2)[1]
    cluster.run("down")
    assert "is not up" in cluster.run("train", "full/data.csv", status=2)[1]


def traffic(cluster, rank):
    """The interface's count of bytes sent, read before and after each TCP peer's."""
    counter = "cat /sys/class/net/eth0/statistics/tx_bytes"
    before, *sockets, after = cluster.shell(rank, f"{counter}; ss -4tinHO; {counter}").splitlines()
    peers = Counter()
    for socket in sockets:
        peers[socket.split()[4].partition(":")[0]] += sum(map(int, re.findall(r"bytes_sent:(\d+)", socket)))
    return int(before), peers, int(after)


@pytest.mark.parametrize(
    ("topology", "offsets", "stop"), [("ring", {1, 3}, signal.SIGINT), ("complete", {1, 2, 3}, signal.SIGTERM)]
)
def test_an_epochs_traffic_goes_to_neighbours_only_until_a_signal_saves_the_run(cluster, topology, offsets, stop):
    write_table("data.csv", rows=20, features=2000)
    options = ["data.csv", "--topology", topology, "--epoch-length", 10**12]
    job = cluster.begin("train", *options, *ENDLESS, "--out", "run", "--json")
    cluster.wait_for(checks_made)
    addresses = [cluster.shell(rank, "hostname -i").strip() for rank in range(4)]
    first = [traffic(cluster, rank) for rank in range(4)]
    cluster.wait_for(lambda: traffic(cluster, 3)[0] > first[3][2] + 5e6)
    for rank, (_, peers_then, interface_then) in enumerate(first):
        interface, peers, _ = traffic(cluster, rank)
        sent = {offset: (peers - peers_then)[addresses[(rank + offset) % 4]] for offset in (1, 2, 3)}
        assert {offset for offset in sent if sent[offset] > 0.02 * max(sent.values())} == offsets
        assert 4e6 < interface - interface_then < 1.2 * sum(sent[offset] for offset in offsets)  # headers are extra

    assert "busy" in cluster.run("down", status=2)[1]
    os.killpg(job.pid, stop)  # as a terminal does
    result = strictly(cluster.finish(job, status=5)[0])
    assert result["stop_reason"] == "interrupted"
    budget = ["--max-steps", result["steps"] + 10]
    on_the_host("resume", "run", *budget)
    on_the_host("train", *options, *EXACT, *budget, "--workers", 4, "--out", "unbroken")
    assert_same_bits("run", "unbroken")


def lose_a_node(cluster, *fault):
    """What a job says when this Docker command strikes it."""
    write_table("data.csv")
    options = ["--checkpoint-seconds", 0.2, "--stall-seconds", 3, "--out", Path("run").absolute()]
    job = cluster.begin("train", "data.csv", *ENDLESS, *options)
    cluster.wait_for(lambda: checks_made() > 2 and Path("run/checkpoint-previous.npz").exists())
    assert len(ranks_alive()) > 4
    cluster.docker(*fault)
    errors = cluster.finish(job, status=75, timeout=60)[1]
    assert not ranks_alive()
    assert f"docker/cluster resume {Path('run').absolute()}" in errors
    assert_is_ours("run")
    return errors


def assert_resumes_on_three(cluster):
    budget = ["--max-steps", 100 * (checks_made() + 3)]
    cluster.run("up", 3)
    assert strictly(cluster.run("resume", "run", *budget, "--stall-seconds", 60, "--json")[0])["ranks"] == 3
    on_the_host("train", "data.csv", *EXACT, *budget, "--workers", 4, "--out", "unbroken")
    assert_same_bits("run", "unbroken")


def test_a_killed_container_ends_the_job_and_loses_nothing(cluster):
    assert f"rank 2 on {cluster.node(2)} has stopped" in lose_a_node(cluster, "kill", cluster.node(2))
    assert_resumes_on_three(cluster)


def test_a_disconnected_container_is_named_and_loses_nothing(cluster):
    errors = lose_a_node(cluster, "network", "disconnect", cluster.name, cluster.node(2))
    assert re.search(f"has waited 3 seconds for rank 2 on {cluster.node(2)}\\..*dsgd resume", errors), errors
    assert_resumes_on_three(cluster)


def test_the_command_ends_even_if_the_launchers_own_container_freezes(cluster):
    assert f"rank 0 on {cluster.node(0)} is paused" in lose_a_node(cluster, "pause", cluster.node(0))


def test_the_rate_limit_holds(cluster):
    write_table("data.csv", rows=20, features=200)
    cluster.run("up", 2, "--rate", "200kbit")
    result = strictly(cluster.run("train", "data.csv", *EXACT, "--max-steps", 50, "--json")[0])
    assert 8 * result["bytes_sent"] / 2 / result["seconds"] < 1.1 * 200e3  # a busy machine only makes it slower
    for rank in range(2):
        assert re.search(r"tbf .* rate 200Kbit .* overlimits [1-9]", cluster.shell(rank, "tc -s qdisc"), re.DOTALL)


def test_the_doctor_finds_each_node_and_a_thin_link(cluster):
    cluster.run("up", 2, "--rate", "10mbit")
    report = strictly(cluster.run("doctor", "--json")[0])
    assert [host["name"] for host in report["hosts"]] == [cluster.node(0), cluster.node(1)]
    assert 8 * report["between_hosts"]["bytes_per_second"] < 1.5 * 10e6


def test_two_ranks_in_one_container_need_no_leave_to_read_each_others_memory(cluster):
    start_nodes(cluster, 1)
    script = "import dsgd_mpi; print(dsgd_mpi.train('example:digits', workers=2, quiet=True).parameters.sum())"
    alone, together = cluster.shell(0, f'cd /tmp; python -c "{script}"; timeout 40 {LOCAL} python -c "{script}"').split(
        None, 1
    )
    assert together.count(alone) == 2


def test_nodes_have_no_privilege_no_open_port_and_keys_of_their_own(cluster):
    start_nodes(cluster, 4)
    for rank in range(4):
        node = cluster.inspect(rank)
        assert not node["HostConfig"]["PortBindings"]
        assert not any(node["NetworkSettings"]["Ports"].values())
        assert not [mount for mount in node["Mounts"] if mount["Type"] == "bind" and mount["RW"]]
        statuses = cluster.shell(rank, "cat /proc/1/status /proc/self/status")
        assert "0" not in re.findall(r"^Uid:\s+(\d+)", statuses, re.MULTILINE)
        assert set(re.findall(r"^CapBnd:\s+(\w+)", statuses, re.MULTILINE)) == {16 * "0"}
    assert int(cluster.shell(0, "df --output=size -m /dev/shm").split()[-1]) >= 1024

    search = (
        "grep -rls 'BEGIN OPENSSH PRIVATE KEY' /etc /home /root /opt/dsgd/keys /opt/dsgd/node /opt/dsgd/source || :"
    )
    key = cluster.shell(0, "cat /opt/dsgd/keys/user.pub")
    assert cluster.shell(0, search)
    assert not cluster.docker("run", "--rm", "--network=none", "--user=0", node["Image"], "sh", "-c", search)
    cluster.run("down")
    start_nodes(cluster, 1)
    assert cluster.shell(0, "cat /opt/dsgd/keys/user.pub") != key
