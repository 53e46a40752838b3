"""`study`: check every cell, make the runs that are missing, and write the tables and the report."""

import os
import random
import time
from collections.abc import Generator, Mapping
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ..comm.communicator import Communicator
from ..comm.connect import connect
from ..errors import InputError, counted, duration
from ..options import Options
from ..runs.journal import Journal, encoding_version
from ..runs.progress import Progress
from ..training.problem import Supplier
from .grid import Cell, Grid
from .process_pool import map_unordered
from .runner import Runner
from .tables import Row, Study

_TRIAL_SEEDS = 10


def study(
    spec: str | os.PathLike[str] | Mapping[str, Any],
    out: str | os.PathLike[str] | None = None,
    *,
    jobs: int | None = None,
    quiet: bool = False,
    comm: Any = None,
) -> Study:
    """Run every cell of a grid of options over several seeds. Under mpirun, every rank calls this.

    Args:
        spec: A TOML file, or a dict of the same keys, in which `data` may also be `(X, y)`.
        out: The folder for the tables and the report. If it holds part of this study, the rest is run.
        jobs: The processes to run in. By default one for each core, or under mpirun one for each rank.
        quiet: Show no progress.
        comm: An mpi4py communicator. Default: all ranks of the job.

    Returns:
        A `Study`, whose `runs` has a dict for each run, and whose `summary` has one for each cell.

    >>> spec = {"data": "example:iris", "seeds": 2, "fixed": {"workers": 4}, "vary": {"topology": ["ring", "star"]}}
    >>> [(cell["topology"], cell["stopped"]) for cell in study(spec, quiet=True, jobs=1).summary]
    [('ring', 2), ('star', 2)]
    """
    comm = connect(comm)
    with comm.running(), ExitStack() as stack:
        if jobs is not None and (not isinstance(jobs, int) or jobs < 1 or (jobs > 1 and comm.size > 1)):
            comm.refuse("--jobs must be a whole number from 1; under mpirun, each rank is one job")
        progress = Progress(comm.is_root and not quiet)
        stack.callback(progress.clear)
        grid = comm.on_each(lambda: Grid.read(spec))
        stored_version = comm.on_root(lambda: encoding_version(Path(out).expanduser()) if out else None)
        encoding: dict[str, Any] = {"encoding_version": stored_version or Options.encoding_version}
        # The runs of one cell must be alike, and the default of format 1 was DSGD.
        defaults = {"algorithm": "dsgd"} if stored_version == 1 else {}
        grid = replace(grid, cells=[replace(cell, options=defaults | cell.options | encoding) for cell in grid.cells])
        runner = Runner(grid, Supplier().place_on_host(comm))
        progress.note(f"{counted(len(grid.cells), 'cell')}, {counted(len(grid.seeds), 'seed')}; checking each cell")
        description = comm.on_each(lambda: _check_and_describe(runner)) | encoding
        if any(digests.keys() != description["digests"].keys() for digests in comm.allgather(description["digests"])):
            comm.refuse("the ranks see different files under this study's names")
        journal = comm.on_each(lambda: Journal(Path(out).expanduser()) if out and comm.is_root else None)
        if journal:
            stack.callback(journal.close)
        records = comm.on_root(lambda: _earlier_records(journal, description) if journal else [])

        done = {(record["cell"], record["seed"]) for record in records}
        # Seed by seed, because the cells of one seed can share their rows.
        tasks = [(cell, seed) for seed in grid.seeds for cell in grid.cells if (cell.key, seed) not in done]
        began = time.monotonic()
        for number, record in enumerate(stack.enter_context(closing(_run(runner, tasks, jobs, comm))), start=1):
            records.append(record)
            if journal:
                journal.append(record)
            left = (time.monotonic() - began) / number * (len(tasks) - number)
            progress.status(f"run {len(records):,} of {len(done) + len(tasks):,}, about {duration(left)} to go")

        finished = Study(*comm.bcast((description, records)))
        comm.on_each(lambda: _write(finished, journal) if journal else None)
        return finished


def _check_and_describe(runner: Runner) -> dict[str, Any]:
    """Start each cell once, which finds every mistake and compiles all that is needed."""
    grid, cells, refusals = runner.grid, [], []
    for cell in grid.cells:
        for seed in grid.seeds[:_TRIAL_SEEDS]:  # a random graph may exist for only some
            trial = runner.run(cell, seed, **{"max_steps": 0} if _has_budget_or_rule(cell) else {})
            exists = trial["stop_reason"] != "impossible"
            if exists:
                break
        if not exists:
            refusals.append(trial["message"])
        workload = asdict(runner.workload(cell, seed)) if grid.link and exists else None
        cells.append({"key": cell.key, "labels": cell.labels, "workload": workload})
    if len(refusals) == len(cells):
        raise InputError(refusals[0])
    return {
        "title": grid.title,
        "data": grid.data,
        "fixed": grid.fixed,
        "varied": list(grid.cells[0].labels),
        "seeds": grid.seeds,
        "cells": cells,
        "link": grid.link and asdict(grid.link),
        "digests": runner.digests(),
    }


def _has_budget_or_rule(cell: Cell) -> bool:
    return cell.options.get("epsilon") not in (0, "0") or bool(cell.options.keys() & {"max_steps", "max_seconds"})


def _earlier_records(journal: Journal, description: dict[str, Any]) -> list[Row]:
    """The runs that the folder already has. A study may have grown since, but not changed."""
    earlier, records = journal.earlier()
    if earlier and records:
        keys, seeds = {cell["key"] for cell in description["cells"]}, set(description["seeds"])
        remedy = "choose another --out"
        for digest, name in earlier["digests"].items():
            if digest not in description["digests"]:
                raise InputError(f"the study in {journal.folder} was run on another {name}; {remedy}")
        if any(record["cell"] not in keys or record["seed"] not in seeds for record in records):
            raise InputError(f"{journal.folder} has runs that are not part of this study; {remedy}")
        if any('"<' in key for key in keys):
            raise InputError(f"Python objects among the options cannot be compared with {journal.folder}'s; {remedy}")
    journal.describe(description)
    return records


def _run(
    runner: Runner, tasks: list[tuple[Cell, int]], jobs: int | None, comm: Communicator
) -> Generator[Row, None, None]:
    processes = 1 if comm.size > 1 else jobs or len(os.sched_getaffinity(0))
    size = max(1, min(len(runner.grid.cells), len(tasks) // (16 * processes * comm.size)))
    groups = [tasks[start : start + size] for start in range(0, len(tasks), size)]
    if comm.size > 1:  # shuffled, so that no rank has all the slow cells
        random.Random(0).shuffle(groups)
    with closing(map_unordered(lambda task: runner.run(*task), groups[comm.rank :: comm.size], processes)) as own:
        yield from comm.stream(own)


def _write(finished: Study, journal: Journal) -> None:
    from .report import write_study_report

    journal.write_table("runs.csv", finished.runs)
    journal.write_table("summary.csv", finished.summary)
    write_study_report(finished, journal.folder)
