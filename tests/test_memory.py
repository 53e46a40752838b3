import resource

import pytest

from dsgd_mpi import InputError, memory


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": 2e9}),  # Docker
        ("0::/slurm/job_7/task_0", {"slurm/job_7/memory.max": 2e9, "slurm/job_7/task_0/memory.max": "max"}),
        ("5:cpu:/other\n4:memory:/slurm/job_7\n0::/", {"memory/slurm/job_7/memory.limit_in_bytes": 2e9}),
        ("4:memory:/docker/3f2a", {"memory/memory.limit_in_bytes": 2e9}),
    ],
)
def test_a_cgroups_limit_counts(membership, files, tmp_path, monkeypatch, request):
    for name, content in (files | {"own": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content if isinstance(content, str) else int(content)}\n")
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    memory._host_limits.cache_clear()
    request.addfinalizer(memory._host_limits.cache_clear)
    memory.require_memory(1.9e9, "this", "less")
    with pytest.raises(InputError, match=r"would take 2\.1 GB, and this job or container may use 2\.0 GB; try less"):
        memory.require_memory(2.1e9, "this", "less", processes=4)


def test_ulimit_counts_for_each_process_and_less_what_is_in_use(request):
    with open("/proc/self/status") as status:  # noqa: PTH123
        used = 1024 * int(next(line for line in status if line.startswith("VmSize")).split()[1])
    before = resource.getrlimit(resource.RLIMIT_AS)
    request.addfinalizer(lambda: resource.setrlimit(resource.RLIMIT_AS, before))
    resource.setrlimit(resource.RLIMIT_AS, (used + 5 * 10**8, before[1]))
    memory.require_memory(4e8, "this", "less")
    memory.require_memory(8e8, "this", "less", processes=2)
    with pytest.raises(InputError, match=r"ulimit -v leaves 0\.5 GB"):
        memory.require_memory(6e8, "this", "less")
