"""`ranks=`: hand a run to a new MPI job through a temporary folder, and take its result back.

Only the coordinator touches the folder. If it starts on another host, the folder must be on a shared file system.
"""

import json
import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .. import signals
from ..arrays import is_sparse
from ..comm.connect import connect
from ..comm.launch import launch
from ..comm.launcher import is_first_process
from ..data.readers.arrays import from_python
from ..data.readers.files import is_name
from ..data.readers.source import Given
from ..data.table import Original, Table
from ..errors import InputError, JobError, listing
from ..models.catalogue import is_builtin
from ..options import Options
from ..runs.folder import has_checkpoint
from ..runs.life_cycle import Request, resume_advice
from ..runs.progress import TERMINAL_VARIABLE, terminal_columns
from .result import Result, from_record


def spawn_training(request: Request, options: Options) -> Result:
    has_objects = not all(isinstance(each, str | None) for each in (options.model, options.loss, options.algorithm))
    if request.callback or has_objects:
        raise InputError(
            "ranks= starts new processes, which a callback, a model or a method as an object cannot reach. "
            "Run the script under mpirun instead, or name it as 'file.py:Name'"
        )
    places = dict.fromkeys([tempfile.gettempdir(), str(Path.cwd()), str(Path("~").expanduser())])
    for place in places:
        if os.access(place, os.W_OK):
            with tempfile.TemporaryDirectory(prefix=".dsgd-", dir=place) as name:
                if result := _run_through(Path(name), request, options):
                    return result
    raise InputError(
        f"rank 0 starts on another host, which shares none of {listing(places)} with this one; "
        "set TMPDIR to a shared folder, or start the job with your launcher, without --ranks"
    )


def _run_through(folder: Path, request: Request, options: Options) -> Result | None:
    """None if the coordinator cannot see the folder."""
    try:
        (folder / "request.json").write_text(json.dumps(_packed(request, options, folder)))
    except OSError as error:
        raise InputError(f"cannot hand the data to the ranks through {folder}: {error}; set TMPDIR") from error
    environment = {TERMINAL_VARIABLE: str(terminal_columns()), "OPENBLAS_NUM_THREADS": "1"}
    command = "resume" if request.resumes else "train"
    with signals.catching() as arrived:
        status = launch(options.ranks or 1, ["-P", "-m", __name__, command, str(folder)], environment)
    if (folder / "error.txt").exists():
        raise InputError((folder / "error.txt").read_text("utf-8"))
    if not (folder / "result.json").exists():
        if arrived:
            signals.pass_on(arrived[0], 128 + arrived[0])
        elif status == 0 and not (folder / "seen").exists():
            return None
        can_resume = options.out and has_checkpoint(Path(options.out).expanduser())
        advice = f". {resume_advice(options, request.resumes or is_name(request.given.data))}" if can_resume else ""
        raise JobError(f"the MPI job failed with status {status}{advice}", status if status == os.EX_TEMPFAIL else 1)
    record = json.loads((folder / "result.json").read_text())
    with np.load(folder / "result.npz") as arrays:
        model = None if is_builtin(record["model"]) else options.model
        result = from_record(record, dict(arrays), arrays["history"], model)
    return replace(result, signal=arrived[0] if arrived else record["signal"])


def _packed(request: Request, options: Options, folder: Path) -> dict[str, Any]:
    def saved(array: Any) -> dict[str, Any]:
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
            if is_sparse(array):
                from scipy import sparse

                sparse.save_npz(file, array, compressed=False)
            else:
                np.save(file, np.asarray(array), allow_pickle=False)
        return {"sparse" if is_sparse(array) else "array": file.name}

    def rows(given: Given, role: str = "") -> list[Any]:
        def table(values: Any, name: str) -> Any:
            if values is None or is_name(values):
                return values and os.fspath(values)
            read = from_python(values, role + name)
            return {
                "table": saved(read.matrix),
                "source": read.source,
                "names": read.names,
                "levels": [(j, list(levels)) for j, levels in read.levels.items()],
                "integers": [(j, saved(column)) for j, column in read.original.integers.items()],
                "strings": [*read.original.strings],
                "booleans": [*read.original.booleans],
            }

        weights = None if given.sample_weight is None else saved(given.sample_weight)
        return [table(given.data, "X"), table(given.y, "y"), weights]

    arguments = options.plain()
    if "validation" not in arguments:
        arguments["validation"] = rows(Given.of(options.validation), "validation ")
    if "init" not in arguments:
        arguments["init"] = saved(options.init)
    if "topology" not in arguments:
        from ..topology import make_topology  # not above: the parent would wait for scipy before launching

        made = make_topology(options.topology, weights=options.weights)
        arguments["topology"] = {
            "name": made.name,
            "rounds": [saved(each) for each in made.rounds],
            "rho": made.rho,
            "is_random": made.is_random,
        }
    stated = {name: typed if arguments[name] is None else arguments[name] for name, typed in request.stated.items()}
    return {"given": rows(request.given), "options": stated}


def _unpacked(entry: dict[str, Any]) -> Any:
    if "array" in entry:
        return np.load(entry["array"], mmap_mode="r")
    if "sparse" in entry:
        from scipy import sparse

        return sparse.load_npz(entry["sparse"])
    if "rounds" in entry:
        from ..topology import Topology

        return Topology(**entry)
    if "table" in entry:
        original = Original(
            integers=dict(entry["integers"]), strings=frozenset(entry["strings"]), booleans=frozenset(entry["booleans"])
        )
        levels = dict(entry["levels"])
        return Table(entry["source"], entry["table"], names=entry["names"], levels=levels, original=original)
    return entry


def _run_rank(folder: Path, resumes: bool) -> None:
    """What each rank of the job runs."""
    from .run import run_training

    request: dict[str, Any] = {"given": [None], "options": {}}
    is_seen = is_first_process() and folder.exists()
    if is_seen:
        (folder / "seen").touch()
        request = json.loads((folder / "request.json").read_text(), object_hook=_unpacked)
    try:
        comm = connect()
        with comm.running():
            if not comm.bcast(is_seen):
                return
        result = run_training(Request(Given(*request["given"]), request["options"], resumes=resumes), comm)
    except InputError as error:
        if is_seen:
            (folder / "error.txt").write_text(str(error), "utf-8")
        elif is_first_process():
            sys.exit(f"error: {error}")
        return
    if is_first_process():
        record, arrays = result.record()
        np.savez(folder / "result.npz", history=result.history, **arrays)
        (folder / "result.json").write_text(json.dumps(record | {"signal": result.signal}))


if __name__ == "__main__":
    _run_rank(Path(sys.argv[2]), sys.argv[1] == "resume")
