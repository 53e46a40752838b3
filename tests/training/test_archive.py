"""A checkpoint's file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from dsgd_mpi.errors import StallError
from dsgd_mpi.runs.archive import Format, Streamed, read_tree, write_tree
from dsgd_mpi.runs.files import writing


@dataclass
class Stored:
    large: Any = field(metadata={"stays_on_disk": True})


FORMAT = Format("training", {"Stored": Stored})
ROWS = np.arange(60.0).reshape(10, 6)[:, :4]


def written(value):
    with Path("file.npz").open("wb") as file:
        write_tree(file, Stored(value), FORMAT)
    return read_tree(Path("file.npz"), FORMAT).large


@pytest.mark.parametrize(
    "value", [Streamed(ROWS.shape, ROWS.dtype, np.split(ROWS, [3, 4])), ROWS, np.asfortranarray(ROWS)]
)
@pytest.mark.parametrize("save", [None, np.savez, np.savez_compressed])
def test_rows_are_read_back_in_part_and_by_numpy(value, save):
    rows = written(value)
    with np.load("file.npz") as file:
        entries = dict(file)
    if save:
        save("file.npz", **entries)
        rows = read_tree(Path("file.npz"), FORMAT).large
    assert_array_equal(entries["0"], ROWS)
    assert_array_equal(np.asarray(rows), ROWS)
    assert_array_equal(rows[3:7], ROWS[3:7])


def test_items_that_are_freed_as_they_are_written_stay_apart():
    items = written({"count": np.array(number)} for number in range(20))
    assert [np.asarray(item["count"]).item() for item in items] == list(range(20))


def test_a_rank_that_stalls_while_its_share_is_written_is_not_blamed_on_the_disk():
    with pytest.raises(StallError), writing(Path("run")):
        raise StallError
