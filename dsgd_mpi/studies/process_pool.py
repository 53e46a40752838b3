"""A pool of processes that take groups of items, and return each result as soon as it is ready."""

import multiprocessing
import traceback
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar, cast

from .. import signals
from ..errors import InputError, JobError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def map_unordered(
    work: Callable[[Item], Outcome], groups: Sequence[Sequence[Item]], processes: int
) -> Generator[Outcome, None, None]:
    """The processes are forked, so they start with everything that is read and compiled, and need no main guard."""
    if min(processes, len(groups)) <= 1:
        yield from (work(item) for group in groups for item in group)
        return
    context = multiprocessing.get_context("fork")
    next_group = context.Value("q", 0)

    def serve(pipe: Connection) -> None:
        for parents_end in pipes:  # so that a send fails once the parent has gone
            parents_end.close()
        with signals.catching(), suppress(BrokenPipeError):  # the parent gets a signal too, and ends this one
            try:
                while (number := _next_index(next_group)) < len(groups):
                    for item in groups[number]:
                        pipe.send(work(item))
                pipe.send(None)
            except InputError as error:
                pipe.send(error)
            except Exception:
                pipe.send(JobError(f"a run failed\n{traceback.format_exc()}"))

    with ExitStack() as stack:
        pipes: list[Connection] = []
        for _ in range(min(processes, len(groups))):
            ours, theirs = context.Pipe(duplex=False)
            pipes.append(stack.enter_context(ours))
            child = context.Process(target=serve, args=[theirs])
            child.start()
            theirs.close()
            stack.callback(child.join)
            stack.callback(child.kill)
        while pipes:
            for pipe in cast(list[Connection], wait(pipes)):
                try:
                    outcome = pipe.recv()
                except EOFError:
                    raise JobError("one of the study's processes was killed; if memory ran out, lower --jobs") from None
                if isinstance(outcome, Exception):
                    raise outcome
                if outcome is None:
                    pipes.remove(pipe)
                else:
                    yield outcome


def _next_index(counter: Any) -> int:
    with counter.get_lock():
        counter.value += 1
        return cast(int, counter.value - 1)
