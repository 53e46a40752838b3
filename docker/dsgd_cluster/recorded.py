"""Where a run's checkpoints say that its data lies, read without numpy."""

import json
import zipfile
from contextlib import suppress
from pathlib import Path


def checkpoints(folder: Path) -> list[Path]:
    return [path for path in (folder / "checkpoint.npz", folder / "checkpoint-previous.npz") if path.is_file()]


def recorded_names(folder: Path) -> list[str]:
    names = []
    for checkpoint in checkpoints(folder):
        with suppress(Exception), zipfile.ZipFile(checkpoint) as archive:  # dsgd will say what is wrong with it
            _header, outline = archive.read("outline.npy")[10:].split(b"\n", 1)  # a .npy header ends with a newline
            spec = json.loads(outline)["recipe"]
            for place in filter(None, (spec["data"], spec["validation"])):
                names += [place["absolute"], str(folder / place["from_folder"])]
    return names
