"""A study file, checked and expanded into cells: one for each combination of options."""

import json
import math
import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, Self

from ..data.readers.files import file_of, first_file
from ..data.readers.source import Given
from ..data.readers.text import read_utf8
from ..errors import InputError, unknown
from ..methods import Method
from ..options import Options
from .cost import ClusterLink

_KEYS = ("data", "seeds", "title", "fixed", "vary", "cases", "cluster")
_FILE_OPTIONS = ("validation", "topology", "init", "model", "algorithm")
_PER_RUN_OPTIONS = ("ranks", "threads", "out", "quiet", "checkpoint_seconds", "stall_seconds")
_MOST_RUNS = 1_000_000


@dataclass(frozen=True)
class Cell:
    labels: dict[str, Any]
    """What sets it apart from the others, as it was typed."""
    typed: dict[str, Any]
    options: dict[str, Any]
    """`typed`, with file names resolved to paths."""

    @property
    def key(self) -> str:
        return json.dumps(self.typed, sort_keys=True)


@dataclass(frozen=True)
class Grid:
    title: str
    data: str
    given: Given
    seeds: list[int]
    fixed: dict[str, Any]
    cells: list[Cell]
    link: ClusterLink | None

    @classmethod
    def read(cls, spec: str | os.PathLike[str] | Mapping[str, Any]) -> Self:
        if isinstance(spec, Mapping):
            return cls._of(dict(spec), Path(), "Study")
        path = Path(spec).expanduser()
        text = read_utf8(path).decode()
        try:
            return cls._of(tomllib.loads(text), path.parent, path.stem)
        except tomllib.TOMLDecodeError as error:
            hint = ""
            if any(quote in text for quote in "\u201c\u201d\u2018\u2019"):
                hint += "; it has curly quotes, which must be straight"
            if "\xa0" in text:
                hint += "; it has no-break spaces, which must be plain ones"
            raise InputError(f"{path} is not valid TOML: {error}{hint}") from error

    @classmethod
    def _of(cls, spec: dict[str, Any], folder: Path, name: str) -> Self:
        for key in spec.keys() - _KEYS:
            if key.replace("-", "_") in vars(Options()).keys() - {"seed"}:
                raise InputError(f"{key} is an option of train, so it belongs under [fixed] or [vary]")
            raise unknown("key", key, _KEYS)
        if "data" not in spec:
            raise InputError('a study needs a line such as data = "example:digits", above [fixed] and [vary]')
        fixed, vary = _table(spec.get("fixed", {}), "[fixed]"), _table(spec.get("vary", {}), "[vary]")
        if not isinstance(spec.get("cases", []), list | tuple):
            raise InputError("write each case under [[cases]], with two brackets")
        cases = [_table(case, "[[cases]]") for case in spec.get("cases", [])]
        seeds = _seeds([spec.get("seeds"), vary.pop("seed", None), [fixed.pop("seed")] if "seed" in fixed else None])
        for key, values in vary.items():
            if not isinstance(values, list | tuple | range) or not len(values):
                raise InputError(f"{key} under [vary] must be a list of values, as in {key} = [{values!r}]")
            if key in fixed or any(key in case for case in cases):
                raise InputError(f"{key} is under [vary] and also fixed; keep one")
        if (runs := len(seeds) * max(1, len(cases)) * math.prod(map(len, vary.values()))) > _MOST_RUNS:
            raise InputError(f"this study has {runs:,} runs, and the limit is {_MOST_RUNS:,}")

        axes = [[(_label(value, n), value) for n, value in enumerate(values, 1)] for values in vary.values()]
        cells = []
        for case, *choice in product(cases or [{}], *axes):
            case = dict(case)
            labels = {"case": str(case.pop("name", None) or _described(case))} if cases else {}
            varied = dict(zip(vary, choice, strict=True))
            options = fixed | case | {key: value for key, (_, value) in varied.items()}
            labels |= {key: label for key, (label, _) in varied.items()}
            cells.append(_cell(labels, options, folder))
        if len({cell.key for cell in cells}) < len(cells) or len({repr(cell.labels) for cell in cells}) < len(cells):
            raise InputError("two cells of this study are the same; a value, a case or a case's name is listed twice")
        data = spec["data"]
        given = (
            Given(_resolved(os.fspath(data), folder, True)) if isinstance(data, str | os.PathLike) else Given.of(data)
        )
        link = ClusterLink.of(_table(spec["cluster"], "[cluster]"), folder) if "cluster" in spec else None
        shown = {key: _label(value, 1) for key, value in fixed.items()}
        return cls(str(spec.get("title", name)), str(_label(data, 1)), given, seeds, shown, cells, link)

    @property
    def files(self) -> set[str]:
        """The files that options name, other than data files."""
        names = (cell.options.get(key) for cell in self.cells for key in _FILE_OPTIONS if key != "validation")
        return set(filter(os.path.isfile, (_code_file(name) or name for name in names if isinstance(name, str))))


def _table(table: Any, where: str) -> dict[str, Any]:
    if not isinstance(table, Mapping):
        raise InputError(f"{where} must be a table of lines such as name = value")
    if misplaced := table.keys() & {"data", "seeds", "title"}:
        raise InputError(f"{misplaced.pop()} is under {where}; move it to the top of the file")
    return {str(key).replace("-", "_"): value for key, value in table.items()}


def _seeds(stated: list[Any]) -> list[int]:
    *others, seeds = [each for each in stated if each is not None] or [10]
    if type(seeds) is int and 0 < seeds <= _MOST_RUNS:
        seeds = range(seeds)
    if others or not isinstance(seeds, list | tuple | range) or not seeds:
        raise InputError(f"give seeds once, as a count from 1 to {_MOST_RUNS:,} or as a list")
    return list(dict.fromkeys(Options.of(seed=seed).seed for seed in seeds))


def _cell(labels: dict[str, Any], options: dict[str, Any], folder: Path) -> Cell:
    Options.of(**options)
    if refused := options.keys() & {*_PER_RUN_OPTIONS, "seed"}:
        raise InputError(f"a study's runs take no {refused.pop()}: each is one quiet process, with a seed from seeds")
    typed = {key: labels.get(key, _label(value, 1)) for key, value in options.items()}
    found = {
        key: _resolved(value, folder, key == "validation") for key, value in options.items() if key in _FILE_OPTIONS
    }
    return Cell(labels, typed, options | found)


def _resolved(name: Any, folder: Path, may_have_parts: bool) -> Any:
    """A file beside the study comes before one in the working folder."""
    if not isinstance(name, str):
        return name
    if may_have_parts and name != "train" and first_file(str(folder / name)):
        return str(folder / name)
    file = _code_file(name) or file_of(0, name)
    return str(folder / name) if "." in name and os.path.isfile(folder / file) else name  # noqa: PTH113 (Path's can raise)


def _code_file(name: str) -> str | None:
    return name[: name.index(".py:") + len(".py")] if ".py:" in name else None


def _label(value: Any, number: int) -> Any:
    if isinstance(value, Method) and "..." not in str(value):
        return str(value) if value.builtin_name else f"<{value}>"
    if isinstance(value, type):
        return f"<{value.__name__}>"
    if isinstance(value, list | tuple) and all(isinstance(each, str | int | float) for each in value):
        return ",".join(map(str, value))
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    value = value.item() if getattr(value, "shape", None) == () else value
    return value if isinstance(value, str | int | float | None) else f"<{type(value).__name__} {number}>"


def _described(case: dict[str, Any]) -> str:
    return ", ".join(f"{key} {_label(value, 1)}" for key, value in case.items()) or "defaults"
