"""How an option is declared once, for the command line, Python, study files and `run.json`."""

import importlib
import math
import os
import runpy
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, Self

from . import user_file
from .errors import InputError, unknown

_PLAIN = (str, int, float, type(None))

Parser = Callable[[Any], Any]
"""Takes a Python value or the command line's text. Raises ValueError with what it expected."""


def number(kind: type, least: float, most: float = math.inf, *, strictly: bool = False) -> Parser:
    noun = "a whole number" if kind is int else "a number"
    expected = f"{noun} above {least}" if strictly else f"{noun} from {least}"
    if most < 2**62:
        expected += f" to {most:,}"

    def parse(value: Any) -> Any:
        try:
            parsed = kind(value) if str(value).isdigit() else float(value)
            in_range = (parsed > least if strictly else parsed >= least) and parsed <= most and math.isfinite(parsed)
            if in_range and kind(parsed) == parsed and not isinstance(value, bool):
                return kind(parsed)
        except (TypeError, ValueError, OverflowError):
            pass
        raise ValueError(expected)

    return parse


def choice(*choices: str) -> Parser:
    def parse(value: Any) -> str:
        if (name := getattr(value, "__name__", str(value))) not in choices:  # np.float32 has a name
            raise ValueError(" or ".join(filter(None, [", ".join(choices[:-1]), choices[-1]])))
        return name

    return parse


COUNT, AMOUNT, POSITIVE = number(int, 1, 2**62), number(float, 0), number(float, 0, strictly=True)


def fraction(value: Any) -> float:
    with suppress(ValueError):
        if (share := float(AMOUNT(value))) < 1:
            return share
    raise ValueError("at least 0 and below 1")


def switch(value: Any) -> bool:
    if value not in (True, False):
        raise ValueError("True or False")
    return bool(value)


def or_word(parse: Parser, *words: str) -> Parser:
    def parse_or_word(value: Any) -> Any:
        if isinstance(value, str) and value in words:
            return None if value == "auto" else value
        try:
            return parse(value)
        except ValueError as error:
            raise ValueError(f"{', '.join(words)} or {error}") from None

    return parse_or_word


def columns(value: Any) -> tuple[str, ...]:
    return tuple(map(str, [value] if isinstance(value, str | int) else value))


def anything(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def option(default: Any, parse: Parser, metavar: str, help: str) -> Any:
    return field(default=default, metadata={"parse": parse, "metavar": metavar, "help": help})


@dataclass(frozen=True)
class OptionSet:
    """In a subclass, every field is an `option`, and `None` stands for the automatic choice."""

    changeable: ClassVar[tuple[str, ...]] = ()
    """The options that a resumed run can change."""
    repeatable: ClassVar[tuple[str, ...]] = ()
    """Those that it may have to be given again, because a folder holds neither rows nor code."""

    @classmethod
    def like(cls, name: str) -> Any:
        """One of these options, for another set."""
        original = cls.__dataclass_fields__[name]
        return field(default=original.default, metadata=original.metadata)

    @classmethod
    def of(cls, **given: Any) -> Self:
        """Check and convert options. One that is `None` keeps its default."""
        parsers = {each.name: each.metadata["parse"] for each in fields(cls)}
        values = {}
        for name, value in given.items():
            if name not in parsers:
                raise unknown("option", name, parsers)
            try:
                if value is not None:
                    values[name] = parsers[name](value)
            except (TypeError, ValueError) as error:
                expected = f"must be {error}, not" if isinstance(error, ValueError) else "cannot be"
                raise InputError(f"{flag(name)} {expected} {value!r}") from None
        return cls(**values)

    def plain(self) -> dict[str, Any]:
        """The options that JSON can hold: all but arrays, graphs and model objects."""
        return {
            name: value
            for name, value in vars(self).items()
            if isinstance(value, _PLAIN) or (type(value) is tuple and all(isinstance(each, _PLAIN) for each in value))
        }

    def record(self) -> dict[str, Any]:
        """Every option. What only Python can hold appears as its type, in angle brackets."""
        return {name: f"<{type(value).__name__}>" for name, value in vars(self).items()} | self.plain()


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def import_object(spec: str, option: str) -> Any:
    """What `module:object` or `file.py:object` names. A file is run anew each time, so an edit takes effect."""
    where, _, name = spec.rpartition(":")
    is_file = where.endswith(".py")
    if is_file and not Path(where).is_file():
        raise InputError(f"{flag(option)}: there is no file {where}")
    # As under `python script.py`; an installed command does not have the current folder on its path.
    folder = str(Path(where).resolve().parent if is_file else Path.cwd())
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        if is_file:
            names = runpy.run_path(where, run_name=user_file.__name__)
        else:
            names = vars(importlib.import_module(where or "?"))
    except ModuleNotFoundError as error:
        raise InputError(f"{flag(option)}: cannot import {where!r} from {folder}: {error}") from error
    if name not in names:
        raise InputError(f"{flag(option)} {spec}: {where} has nothing named {name!r}")
    return names[name]
