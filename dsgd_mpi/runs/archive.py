"""A checkpoint's file: a tree of plain values, arrays and dataclasses, as the arrays and JSON that points to them."""

import json
import zipfile
from dataclasses import dataclass, fields
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..arrays import Array
from .files import require_known_format, stamp


@dataclass(frozen=True)
class Format:
    """What one kind of run stores. A class can be renamed, and so can a field that says what it is `stored_as`."""

    kind: str
    classes: dict[str, type]
    """By their tags, which never change. No other class is ever made from a file."""


def write_tree(file: IO[bytes], tree: Any, stored: Format) -> None:
    arrays: dict[int, tuple[str, Array]] = {}
    tags = {kind: tag for tag, kind in stored.classes.items()}

    def encoded(value: Any) -> dict[str, Any]:
        if isinstance(value, np.ndarray):
            return {"@array": arrays.setdefault(id(value), (str(len(arrays)), value))[0]}
        names = _field_names(type(value))
        return {"@type": tags[type(value)]} | {key: getattr(value, name) for key, name in names.items()}

    texts = {"stamp": json.dumps(stamp() | {"kind": stored.kind}), "outline": json.dumps(tree, default=encoded)}
    entries = {name: np.frombuffer(text.encode(), np.uint8) for name, text in texts.items()}
    np.savez(file, allow_pickle=False, **entries, **dict(arrays.values()))


def read_tree(path: Path, stored: Format) -> Any:
    def decoded(entry: dict[str, Any]) -> Any:
        if "@array" in entry:
            return archive[entry["@array"]]
        if "@type" not in entry:
            return entry
        kind = stored.classes[entry.pop("@type")]
        # An earlier release may have stored a field that is no longer needed.
        return kind(**{name: entry[key] for key, name in _field_names(kind).items() if key in entry})

    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        if damaged := archive.zip.testzip():
            raise zipfile.BadZipFile(f"the checksum of {damaged} is wrong")
        require_known_format(json.loads(archive["stamp"].tobytes()), path)
        return json.loads(archive["outline"].tobytes(), object_hook=decoded)


def read_kind(path: Path) -> str:
    with np.load(path, allow_pickle=False) as archive:
        if kind := json.loads(archive["stamp"].tobytes()).get("kind"):
            return str(kind)
        is_embedding = json.loads(archive["outline"].tobytes())["@type"] == "Layout"  # format 1 stores no kind
        return "embedding" if is_embedding else "training"


def _field_names(kind: type) -> dict[str, str]:
    """By their stored keys."""
    return {field.metadata.get("stored_as", field.name): field.name for field in fields(kind)}
