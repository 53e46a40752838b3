"""Which spellings of a label or category mean the same.

They stay as they were typed. Only a stray, such as one YES among many yes, joins the usual spelling.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

import numpy as np

from ...arrays import Array
from .. import cells
from ..table import Table

# How many times as common as a stray the usual spelling is. Case seldom matters in a word, and often in a code.
STRAY_WORD, _STRAY_CODE = 3, 20

MISSING_OR_LABEL = ("na", "n/a", "null", "?", ".")


def tidy(spelling: str) -> str:
    """Outer spaces and the way that an accent is stored never count."""
    return unicodedata.normalize("NFC", spelling).strip()


def loose(spelling: str) -> str:
    """What a stray shares with the usual spelling. It is "" for every way to write a missing value."""
    cell = cells.key(spelling).removesuffix(".")
    if cell in ("true", "false"):
        return f"{cells.NUMBER_WORDS[cell]:g}"
    if re.fullmatch(r"-?\d+\.0", cell):
        return cell.removesuffix(".0")
    return "" if cells.is_missing(cell) else cell


def folded(spelling: str) -> str:
    """Looser still: a number is written as Python writes it. Version 1 stored categories under this name."""
    cell = cells.key(spelling).removesuffix(".")
    if cell[-1:].isdigit() and (value := cells.number(cell, ".")) is not None:
        return repr(value).removesuffix(".0")
    return loose(spelling)


def count_spellings(table: Table, j: int, rows: Array | slice = slice(None), with_markers: bool = True) -> Counter[str]:
    codes, spelled = table.spellings(j, with_markers)
    counts: Counter[str] = Counter()
    for spelling, count in zip(spelled, np.bincount(codes[rows], minlength=len(spelled)).tolist(), strict=True):
        if count:
            counts[tidy(spelling)] += count
    return counts


def distinct_spellings(counts: Counter[str], rule: str | None) -> list[str]:
    """One spelling for each value, with "" for a missing one. `rule` is the option `spellings`."""
    names: list[str] = []
    ratio = STRAY_WORD if has_words(counts) else _STRAY_CODE
    for shared, group in group_alike(sorted(counts, key=lambda spelling: (-counts[spelling], spelling))).items():
        if not shared:
            names += {spelling if _is_label(spelling, counts, rule) else "" for spelling in group}
        elif rule == "distinct":
            names += group
        else:
            # A closing full stop does not count: the census data's test file, for one, ends each label with one.
            usual, *others = [each for each in group if not (each.endswith(".") and each[:-1] in counts)]
            are_strays = all(ratio * counts[other] <= counts[usual] for other in others)
            names += [usual] if are_strays or rule == "merged" else [usual, *others]
    return names


def group_alike(spellings: Iterable[str], form: Callable[[str], str] = loose) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for spelling in spellings:
        groups[form(spelling)].append(spelling)
    return groups


def has_words(spellings: Iterable[str]) -> bool:
    """Rather than only codes, such as a, Aa or 3xB."""
    return any(re.search(r"[^\W\d_]{3}", loose(spelling)) for spelling in spellings)


def _is_label(marker: str, counts: Counter[str], rule: str | None) -> bool:
    """Whether something that usually marks a missing value is a value here, as NA is among EU and AS."""
    if rule is not None:
        return rule == "distinct" and cells.key(marker) in MISSING_OR_LABEL
    if cells.key(marker) != "na":
        return False
    others = [spelling for spelling in counts if loose(spelling)]
    pairs = [other for other in others if len(other) == 2 and other.isalpha()]
    in_same_case = sum([*map(str.isupper, pair)] == [*map(str.isupper, marker)] for pair in pairs)
    return 2 * in_same_case > len(others)


def match_spellings(spelled: Iterable[str], names: Sequence[str]) -> Array:
    """For each spelling, its place among `names`, or -1."""
    place_of, alike, same_number = _index(tuple(names))

    def place(spelling: str) -> int:
        for exact in (spelling, spelling.removesuffix(".")):
            if exact in place_of:
                return place_of[exact]
        # A spreadsheet or a data frame may have made 73 of 073, before training or since.
        candidates = alike.get(loose(spelling)) or same_number.get(spelling) or [folded(spelling)]
        if len(candidates) > 1:
            return place_of.get("", -1) if not loose(spelling) else -1
        return place_of.get(candidates[0], -1)

    return np.array([place(tidy(spelling)) for spelling in spelled], np.int32)


@lru_cache(maxsize=256)
def _index(names: tuple[str, ...]) -> tuple[dict[str, int], dict[str, list[str]], dict[str, list[str]]]:
    """Each name's place, and the names by their loose and their folded form. All pieces of a file need the same."""
    return {name: place for place, name in enumerate(names)}, group_alike(names), group_alike(names, folded)


def category_codes(table: Table, j: int, names: Sequence[str]) -> Array:
    """Each row's place among `names`, or -1."""
    markers_differ = len(set(match_spellings(cells.MISSING, names).tolist())) > 1
    codes, spelled = table.spellings(j, with_markers=markers_differ)
    return np.asarray(match_spellings(spelled, names)[codes])


def merges(spelled: Iterable[str], names: Sequence[str]) -> list[str]:
    """Each spelling that is read as another, in words."""
    others = sorted({*filter(loose, spelled)} - {*names})
    places = match_spellings(others, names)
    return [f"{other!r} as {names[place]!r}" for other, place in zip(others, places, strict=True) if place >= 0]
