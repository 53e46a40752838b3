"""Groups of tasks over this machine's cores, with each result handed over as soon as it is there."""

import multiprocessing
import traceback
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar, cast

from .. import signals
from ..errors import InputError, JobError

Task = TypeVar("Task")
Done = TypeVar("Done")


def over_cores(
    work: Callable[[Task], Done], groups: Sequence[Sequence[Task]], processes: int
) -> Generator[Done, None, None]:
    """The processes are forked, so they start with everything that is read and compiled, and need no main guard."""
    if min(processes, len(groups)) <= 1:
        yield from (work(task) for group in groups for task in group)
        return
    context = multiprocessing.get_context("fork")
    taken = context.Value("q", 0)

    def serve(pipe: Connection) -> None:
        for parents_end in pipes:  # so that a send fails once the parent has gone
            parents_end.close()
        with signals.catching(), suppress(BrokenPipeError):  # the parent hears a signal too, and ends this one
            try:
                while (number := _take(taken)) < len(groups):
                    for task in groups[number]:
                        pipe.send(work(task))
                pipe.send(None)
            except Exception as error:
                pipe.send(
                    error if isinstance(error, InputError) else JobError(f"a run failed\n{traceback.format_exc()}")
                )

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
                    done = pipe.recv()
                except EOFError:
                    raise JobError("one of the study's processes was killed; if memory ran out, lower --jobs") from None
                if isinstance(done, Exception):
                    raise done
                if done is None:
                    pipes.remove(pipe)
                else:
                    yield done


def _take(counter: Any) -> int:
    with counter.get_lock():
        counter.value += 1
        return cast(int, counter.value - 1)
