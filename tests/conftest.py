import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import dsgd_mpi  # noqa: F401 (before mpi4py, which matters in a container)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_pieces(monkeypatch):
    """Call it to have small files read as large ones are."""
    from dsgd_mpi.data import partition
    from dsgd_mpi.data.readers import delimited, pieces

    def cut(size=2000, polars=True, span_rows=partition.SPAN_ROWS):
        monkeypatch.setattr(pieces, "PIECE_BYTES", size)
        monkeypatch.setattr(delimited, "_WORTH_POLARS", 0 if polars else 10**12)
        monkeypatch.setattr(partition, "SPAN_ROWS", span_rows)

    return cut


@pytest.fixture
def real_data():
    if "DSGD_TEST_DATA" not in os.environ:
        pytest.skip("DSGD_TEST_DATA names no folder of public data sets")
    return Path(os.environ["DSGD_TEST_DATA"])
