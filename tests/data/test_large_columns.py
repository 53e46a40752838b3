"""Columns with many distinct values are read in bulk. They must mean what their cells mean one by one."""

import operator
import os
import pickle
import random
import subprocess
import sys
import uuid
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import reduce
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import dsgd_mpi
from dsgd_mpi.data import cells
from dsgd_mpi.data.arrow_levels import ArrowLevels
from dsgd_mpi.data.levels import Levels, Timestamps
from dsgd_mpi.data.preprocessing.column_types import ColumnProfile
from dsgd_mpi.data.preprocessing.numbers import numbers
from dsgd_mpi.data.preprocessing.spellings import category_codes
from dsgd_mpi.data.preprocessing.tally import SKETCH_SIZE, Tally, hash_texts
from dsgd_mpi.data.readers import arrays
from dsgd_mpi.data.readers.columns import decode
from dsgd_mpi.data.readers.source import read
from dsgd_mpi.data.table import Original, Table
from dsgd_mpi.errors import InputError
from dsgd_mpi.options import Options

# Each _ is any digit, and each ~ one of 0, 1 and 2, so that most fields are valid but not all.
DAYS = ["20~_-0_-~_", "19__-02-3~", "~_/~_/20__", "_/_/__", "~_.0_.19__", "20__/_/~_", "~_-Feb-__", "March ~_, 20__"]
CLOCKS = [
    *("", " ~_:__", "T~_:__:__Z", " ~_:~_:__.___", "T~_:~_:~_,_________+0_:30", " ~_:~_:~_ UTC", " _:__ PM"),
    *(" ~_:~_:__ am", " _:_:_", " ~_:~_._", " ~_:~__", " ~_:~_-0_00", " ~_:~_ €", "\t~_:~_"),
]
NUMBERS = [
    *("$~,___.__", "__%", "~_._ %", "(_,___)", "-€ ~.___,__", "+_._", "._", "_.", "_e___", "_E-__%", "~'___", "_._._"),
    *("\N{MINUS SIGN}__", "~\xa0___", "0____", "___________________", "-9007199254740___", "_\N{FULLWIDTH DIGIT ONE}"),
    *(
        "_\N{ARABIC-INDIC DIGIT TWO}_",
        " __\x1f",
        "-Inf",
        "__ m_",
        "_ µg",
        "_\x0bm",
        "#DIV/~!",
        "____._____________e-32_",
    ),
]
WORDS = ["NA", " n/a ", "", "?", "True", "none", "Straße __", "\N{KELVIN SIGN}_", "u__@example.org", "two\nlines _"]


def fill(templates, each, seed=0):
    digit = random.Random(seed).choice
    choices = {"_": "0123456789", "~": "012"}
    return ["".join(digit(choices.get(mark, mark)) for mark in text) for text in templates for _ in range(each)]


AWKWARD = fill([day + clock for day in DAYS for clock in CLOCKS] + NUMBERS + WORDS, 60)
AWKWARD += [" " * count for count in range(50)]


def as_table(column):
    column = pa.chunked_array([column]) if not isinstance(column, pa.ChunkedArray) else column
    codes = np.empty((len(column), 1))
    levels = decode(column, codes[:, 0])
    return Table("t", codes, levels={} if levels is None else {0: levels})


def summary(profile):
    tallies = profile.numbers, profile.dates, profile.words, profile.measures
    return [(each.cells, each.smallest.tolist()) for each in tallies], profile.date_fits, profile.codes, profile.widths


def test_keys_numbers_and_patterns_in_bulk_are_those_of_each_cell():
    keys, expected = Levels.of(AWKWARD).as_keys(), [cells.key(text) for text in AWKWARD]
    assert isinstance(keys, ArrowLevels)
    assert list(keys) == expected
    for decimal in ".,":
        assert_array_equal(keys.numbers(decimal), np.array([cells.number(cell, decimal) for cell in expected], float))
    for pattern in (cells.DATE, cells.MEASURE, cells.NUMBER_CHARACTERS, cells.DIGITS_OR_SPREADSHEET_ERROR):
        assert keys.matches(pattern).tolist() == [bool(pattern.fullmatch(cell)) for cell in expected]
    assert keys.containing("\n") == [code for code, cell in enumerate(expected) if "\n" in cell]


def test_arrow_and_python_agree_on_every_character_of_the_basic_plane():
    letters = [chr(code) for code in range(0x10000) if not 0xD800 <= code < 0xE000]
    texts = [f"1{letter}seconds" for letter in letters] + [f"e{letter}" for letter in letters]
    keys, expected = Levels.of(texts).as_keys(), Levels(texts).as_keys()
    assert list(keys) == list(expected)
    assert_array_equal(keys.matches(cells.MEASURE), expected.matches(cells.MEASURE))


@pytest.mark.parametrize("formats", [cells.DATE_FORMATS, ("%y-%m-%d",)])
def test_dates_in_bulk_are_those_of_each_cell_to_the_last_bit(formats):
    keys = Levels.of(AWKWARD).as_keys()
    expected = np.array([cells.date(cell, formats) for cell in keys]).T
    assert 200 < np.count_nonzero(expected[1]) < len(keys) - 200
    assert_array_equal(keys.dates(formats), expected)


@pytest.mark.parametrize(
    ("written", "form"),
    [("%Y-%m-%dT%H:%M:%S.%fZ", "%Y/%m/%d"), ("%m/%d/%y %I:%M:%S %p", "%m/%d/%y"), ("%d %B %Y %H:%M", "%d/%B/%Y")],
)
def test_dates_come_back_as_they_were_written(written, form):
    seconds = np.random.default_rng(0).uniform(0, 2e9, 2000)
    texts = [datetime.fromtimestamp(each, UTC).strftime(written) for each in seconds]
    table = as_table(texts)
    assert ColumnProfile.of(table, 0, None).date_format("") == form
    expected = [datetime.strptime(text, written).replace(tzinfo=UTC).timestamp() / 86400 for text in texts]
    assert numbers(table, 0, form) == pytest.approx(expected, rel=0, abs=1e-11)


def test_a_profile_in_bulk_is_that_of_python_strings():
    table = as_table(AWKWARD)
    one_by_one = replace(table, levels={0: Levels(list(table.levels[0]))})
    assert summary(ColumnProfile.of(table, 0, None)) == summary(ColumnProfile.of(one_by_one, 0, None))


def test_the_first_stray_among_many_values_is_named():
    prices = [f"${each:,}.50" for each in range(3000)]
    prices[5:8] = "none", " n/a", None
    assert_array_equal(numbers(as_table(prices), 0)[4:9], [4.5, np.nan, np.nan, np.nan, 8.5])
    prices[2000], prices[2500] = " 12 kg", "soon"
    with pytest.raises(InputError, match=r"row 2001, column 1: '12 kg' is not a number.* take out the units"):
        numbers(as_table(prices), 0)


def read_lines(lines):
    text = "\n".join(["x,y", *(f"{line},0" for line in lines)]).encode()
    (path := Path(f"{uuid.uuid4()}.csv")).write_bytes(text)
    return read(path, None, Options.of(header="yes")).table


STAMPS = [str(datetime(2020, 1, 1) + timedelta(seconds=7919 * each)) for each in range(6000)]
COLUMNS = {
    "padded": ([f"{each:04d}" for each in range(6000)], "number", True),
    "long": ([str(10**18 + each) for each in range(6000)], "number", True),
    "uuid": ([str(uuid.uuid5(uuid.NAMESPACE_OID, str(each))) for each in range(6000)], "identifier", True),
    "recurring": ([f"shop {each % 4300}" for each in range(6000)], "category", False),
    "late word": ([*["NA"] * 1500, *(f"{each % 50}.50" for each in range(4499)), "soon"], "number", False),
    "late day first": ([*STAMPS[:5998], "01/02/2020", "13/02/2020"], "date", False),
    "mixed formats": ([*STAMPS[:1499], "13/01/2020", "01/13/2020", *["01/02/2020"] * 4499], "date", False),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_the_profiles_of_pieces_add_up_to_the_whole_columns(name):
    lines, kind, mostly_differs = COLUMNS[name]
    whole = ColumnProfile.of(read_lines(lines), 0, None)
    assert (whole.kind, whole.mostly_differs) == (kind, mostly_differs)
    assert kind != "date" or whole.date_format("") == "%d/%m/%Y"
    assert len(pickle.dumps(whole)) < 8 * SKETCH_SIZE + 1000
    for cuts in ([1500, 4500], sorted(random.Random(name).sample(range(1, 6000), 6))):
        pieces = [read_lines(lines[start:stop]) for start, stop in pairwise([0, *cuts, 6000])]
        assert summary(reduce(operator.add, [ColumnProfile.of(piece, 0, None) for piece in pieces])) == summary(whole)


@pytest.mark.parametrize("template", ["{}", "{:019d}", "customer-{}@example.org", "{0:08d}{0:08d}"])
def test_distinct_values_are_counted_exactly_and_then_closely(template):
    for count, error in [(SKETCH_SIZE - 1, 0), (50_000, 0.05)]:
        hashes = hash_texts(Levels.of([template.format(each) for each in range(count)]))
        assert Tally.of(np.tile(hashes, 2), np.ones(2 * count)).distinct == pytest.approx(count, rel=error)


MOMENTS = np.random.default_rng(0).integers(-(10**18), 2 * 10**18, 1200).repeat(2).astype("datetime64[ns]")
MOMENTS[3] = np.datetime64("NaT", "ns")


@pytest.mark.parametrize("kind", [pa.timestamp("ns"), pa.timestamp("s", "+05:30"), pa.date32(), pa.date64()], ids=str)
def test_arrows_timestamps_mean_what_their_text_does(kind):
    column = pa.array(MOMENTS).cast(kind, safe=False)
    typed, text = as_table(column), as_table(column.cast(pa.string()))
    assert isinstance(typed.levels[0], Timestamps)
    assert typed.digest() == text.digest()
    assert typed.levels[0][-1] == text.levels[0][-1]
    unspelled = replace(typed, levels={0: replace(typed.levels[0], spell=None)})
    assert_array_equal(numbers(unspelled, 0, "%d/%m/%Y"), numbers(text, 0, "%d/%m/%Y"))
    assert summary(ColumnProfile.of(unspelled, 0, None)) == summary(ColumnProfile.of(text, 0, None))


def test_a_timestamp_beyond_the_calendar_is_named():
    with pytest.raises(InputError, match=r"row 2, column 1: '.*' is not a date"):
        numbers(as_table(pa.array([0, 10**12], pa.timestamp("s"))), 0, "%Y/%m/%d")


def test_every_layout_of_strings_is_decoded_alike():
    texts = ["b", None, "a", "b", "c"]
    shuffled = pa.DictionaryArray.from_arrays([2, None, 0], ["a", "unused", "b"])
    with_null = pa.DictionaryArray.from_arrays([1, 0, 2, 1, 3], [None, "b", "a", "c"])
    layouts = [[pa.array(texts[:2], kind), pa.array(texts[2:], kind)] for kind in (pa.string(), pa.string_view())]
    for chunks in [
        *layouts,
        [shuffled, shuffled[:0], pa.array(["b", "c"]).dictionary_encode().cast(shuffled.type)],
        [with_null],
    ]:
        table = as_table(pa.chunked_array(chunks))
        assert list(table.levels[0]) == ["b", "a", "c"]
        assert_array_equal(table.column(0), [0, np.nan, 1, 0, 2])


def test_a_large_frame_has_the_digest_and_the_values_of_a_loop_over_its_cells(monkeypatch):
    names = [None if each % 7 == 3 else f"n{each % 1500}" for each in range(len(MOMENTS))]
    frame = pd.DataFrame({"naive": MOMENTS, "coarse": MOMENTS.astype("datetime64[s]"), "name": names})
    frame = frame.assign(zoned=frame["naive"].dt.tz_localize("UTC").dt.tz_convert("+01:00"))
    frame = frame.assign(
        nullable=pd.array(names, "string"), surrogate=pd.Series([f"\udc80{each}" for each in names], dtype=object)
    )
    for data, dates in [(frame, [0, 1, 3]), (pa.table({"day": MOMENTS.astype("datetime64[D]"), "name": names}), [0])]:
        in_bulk = arrays.from_python(data, "X")
        with monkeypatch.context() as patch:
            patch.setattr(arrays, "is_worth_arrow", lambda _: False)
            looped = arrays.from_python(data, "X")
        assert (in_bulk.digest(), in_bulk.original) == (looped.digest(), looped.original)
        for j in dates:
            assert isinstance(in_bulk.levels[j], Timestamps)
            assert_array_equal(numbers(in_bulk, j, "%Y/%m/%d"), numbers(looped, j, "%Y/%m/%d"))


def test_a_file_is_parsed_again_only_if_a_marker_is_a_category():
    table = read_lines(["EU", "NA", "", "AS"])
    assert category_codes(table, 0, ["", "AS", "EU", "NA"]).tolist() == [2, 3, 0, 1]
    table = replace(table, original=Original(typed=pytest.fail))
    assert category_codes(table, 0, ["", "AS", "EU"]).tolist() == [2, 0, 0, 1]
    assert ColumnProfile.of(table, 0, None).words.cells == 2
    empty = replace(table, cells=np.full((2, 2), np.nan), levels={})
    assert category_codes(empty, 0, ["AS", ""]).tolist() == [1, 1]
    assert ColumnProfile.of(empty, 0, None).numbers.cells == 0


def test_another_process_gets_the_same_hashes_without_pandas_or_numba():
    code = """if True:
        import sys
        from dsgd_mpi.data.levels import Levels
        from dsgd_mpi.data.preprocessing.tally import hash_texts
        assert Levels.of(["1%"] * 2000).numbers(".")[0] == 0.01 and "pyarrow" not in sys.modules
        keys = Levels.of([*(f"{each}%" for each in range(20000)), *["1 May 2020 1:00"] * 50, "É"]).as_keys()
        keys.numbers("."), keys.dates(("%d/%b/%Y",)), keys.with_empty().replace(".", ",").containing("%")
        print(hash_texts(keys)[7], {"pandas", "numba"} & {*sys.modules})
    """
    environment = os.environ | {"PYTHONPATH": str(Path(dsgd_mpi.__file__).parents[1]), "PYTHONHASHSEED": "random"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert printed.split() == [str(hash_texts(Levels(["7%"]))[0]), "set()"]
