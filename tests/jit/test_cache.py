import errno
import os
import sys
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import pytest
from helpers import DSGD, run

import dsgd_mpi
from dsgd_mpi._jit import cache, kernel, method, vectors
from dsgd_mpi.models import penalties

X = np.arange(4.0)


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(cache.tempfile, "tempdir", str(tmp_path))
    cache.cache_folder.cache_clear()
    yield tmp_path / "cache/dsgd-mpi"
    cache.cache_folder.cache_clear()


def is_loaded_from_disk():
    dot = kernel(vectors.dot.py_func)  # as a new process has it
    assert dot(X, X) == 14
    return bool(dot.stats.cache_hits)


@pytest.mark.parametrize("damage", [lambda code: b"", lambda code: code[:-9], lambda code: code[:-99] + bytes(99)])
def test_a_damaged_file_is_compiled_again_and_mended(home, damage):
    assert not is_loaded_from_disk()
    (path,) = home.glob("*/*")
    path.write_bytes(damage(path.read_bytes()))
    assert not is_loaded_from_disk()
    assert is_loaded_from_disk()


def test_a_full_disk_only_costs_the_compilation(home, monkeypatch):
    def full(*arguments, **options):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", full)
        patch.setattr(Path, "touch", full)
        cache.warm_up(object(), is_loaded_from_disk, lambda: None)
        assert not is_loaded_from_disk()
        assert [path.suffix for path in home.glob("*/*")] == [".lock"]
        patch.setattr(Path, "mkdir", full)
        cache.cache_folder.cache_clear()
        assert cache.cache_folder() is None
        cache.warm_up(object(), is_loaded_from_disk, lambda: None)


@pytest.mark.parametrize("mode", [0o777, 0o770, 0o1777])
@pytest.mark.parametrize("which", [".", "*"])
def test_a_folder_that_others_can_write_to_is_not_read(home, mode, which):
    assert not is_loaded_from_disk()
    (home if which == "." else next(home.iterdir())).chmod(mode)
    cache.cache_folder.cache_clear()
    assert home not in cache.cache_folder().parents
    assert not is_loaded_from_disk()


def test_code_from_outside_the_package_is_never_cached(home):
    def descended(slope):
        class Ridge(NamedTuple):
            reach: int

            @method
            def slope_at(self, x):
                return slope

        kernel(penalties.descend.py_func)(Ridge(4), x := X.copy(), 1.0)
        return x[0]

    assert [descended(1.0), descended(2.0)] == [-1, -2]
    assert not list(home.glob("*/*"))


def test_the_folder_is_named_after_every_file_with_compiled_code():
    package = Path(dsgd_mpi.__file__).parent
    for path in package.rglob("*.py"):
        if any(f"@{decorator}\n" in path.read_text() for decorator in ("kernel", "method", "hint")):
            assert any(path in package.glob(pattern) for pattern in cache.COMPILED_SOURCES)


@pytest.mark.slow
def test_a_run_works_with_numba_switched_off_for_the_users_own_code(tmp_path):
    off = {"NUMBA_DISABLE_JIT": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = DSGD, "train", "example:iris", "--workers", "3", "--max-steps", "50", "--epsilon", "0", "--out"
    assert run(*command, "off", **off).returncode == run(*command, "on").returncode == 0
    assert (dsgd_mpi.load("off").parameters == dsgd_mpi.load("on").parameters).all()
    own = "import dsgd_mpi, numba; dsgd_mpi.train('example:iris', workers=3); print(numba.config.DISABLE_JIT)"
    assert run(sys.executable, "-c", own, **off).stdout == "1\n"
