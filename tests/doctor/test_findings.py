"""Clusters that a test cannot have, described to the doctor."""

import time
from types import SimpleNamespace

import pytest

from dsgd_mpi.comm.probe import measure_links, pairs_to_measure
from dsgd_mpi.doctor import findings
from dsgd_mpi.doctor.installation import find_launchers, find_library


def host(cores, *allowed):
    return {number: {"host_cores": cores, "cores": each} for number, each in enumerate(allowed)}


@pytest.mark.parametrize(
    ("ranks", "words"),
    [
        (host(4, [0], [1], [2, 3], [2, 3]), []),
        (host(2, [0, 1], [0, 1], [0, 1]), ["a has 3 ranks on 2 cores"]),
        (host(4, [0], [1], [0]), ["ranks 0,2 to core 0 of a"]),
        (host(8, [0], [1], [0, 1]), ["ranks 0-2 to cores 0-1 of a"]),
    ],
)
def test_ranks_that_share_cores(ranks, words):
    assert [each["problem"].rpartition(": ")[2] for each in findings.of_cores({"a": ranks})] == words


@pytest.mark.parametrize(("name", "level"), [("numpy", "warning"), ("CPU", "warning"), ("dsgd-mpi", "error")])
def test_what_differs_is_named_with_who_has_it(name, level):
    ranks = [{"host": at, "versions": {"Python": "3", name: has}} for at, has in zip("aabc", "1121", strict=True)]
    (found,) = findings.of_versions(ranks)
    assert (found["level"], found["problem"].split()[0]) == (level, name)
    assert found["problem"].endswith(": 1 on a, c (ranks 0-1,3); 2 on b (rank 2)")


@pytest.mark.parametrize(("slow", "words"), [((5e-5, 1e6), "50 us, 1 MB/s"), ((2e-3, 1e9), "2.0 ms, 1 GB/s")])
def test_only_an_outlying_link_is_named(slow, words):
    figures = {"ab": (5e-5, 1e9), "bc": (9e-5, 6e8), "ca": slow}
    links = [{"hosts": ends, "latency_seconds": s, "bytes_per_second": b} for ends, (s, b) in figures.items()]
    assert not list(findings.of_links(links[:2]))
    (found,) = findings.of_links(links)
    assert found["problem"].endswith(f": c to a ({words})")


def test_a_large_job_measures_two_links_a_host_and_leaves_none_out():
    hosts = [f"node{rank % 100}" for rank in range(6400)]
    pairs = [(hosts[sender], hosts[receiver]) for sender, receiver in pairs_to_measure(hosts)]
    senders, receivers = zip(*(pair for pair in pairs if pair[0] != pair[1]), strict=True)
    assert len(pairs) == 200
    assert set(senders) == set(receivers) == {a for a, b in pairs if a == b} == set(hosts)


@pytest.mark.parametrize(("latency", "bandwidth"), [(2e-6, 1e10), (1e-4, 125e3), (0.01, 1e7)])
def test_a_simulated_link_is_measured_rightly_and_briefly(latency, bandwidth, monkeypatch):
    clock = []
    monkeypatch.setattr(time, "perf_counter", lambda: sum(clock))
    comm = SimpleNamespace(Isend=lambda sent, *_: latency + len(sent) / bandwidth, Irecv=lambda *_: latency)
    comm = SimpleNamespace(rank=0, mpi=comm, wait=clock.extend, allgather=lambda own: [own, None])
    (link,) = measure_links(comm, ["a", "a"])
    assert link["latency_seconds"] == pytest.approx(latency + 4 / bandwidth)
    assert link["bytes_per_second"] == pytest.approx(bandwidth, rel=0.01)
    assert sum(clock) < 2


@pytest.mark.launcher
def test_another_mpi_on_the_path_is_shadowed_and_its_launcher_does_not_match(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    library = find_library()
    if not library["wheel"]:
        pytest.skip("the system's MPI is loaded")
    assert not list(findings.of_installation(library, find_launchers(library), "ours"))
    other = "HYDRA build details:" if library["vendor"] == "Open MPI" else "mpiexec (OpenRTE) 4.1.4"
    (tmp_path / "mpiexec").write_text(f"#!/bin/sh\necho '{other}'\n")
    (tmp_path / "mpiexec").chmod(0o700)
    library = find_library()
    shadow, stranger = findings.of_installation(library, find_launchers(library), "ours")
    assert f"pip uninstall {library['wheel']}" in shadow["remedy"]
    assert stranger["problem"].startswith(f"{tmp_path}/mpiexec from")
