"""This package's own threads, and the limit on those of its libraries."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

from threadpoolctl import OpenBLASController, ThreadpoolController

T = TypeVar("T")
U = TypeVar("U")


class Threads(ThreadPoolExecutor):
    """A plain pool, because OpenMP's threads spin between jobs, which is ruinous on cores that ranks share."""

    def __init__(self, most: int) -> None:
        super().__init__(most)
        self.most = most

    def at_once(
        self, count: int, task: Callable[[int], object], on_failure: Callable[[], object] = lambda: None
    ) -> None:
        """`task(0)` in the calling thread, and each further one in a thread of its own."""
        try:
            others = [self.submit(task, number) for number in range(1, count)]
            for other in others:
                other.add_done_callback(lambda done: done.exception() and on_failure())
            if count:
                task(0)
            for other in others:
                other.result()
        except BaseException:  # Ctrl-C too, even before all have started
            on_failure()
            raise

    def in_order(self, function: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
        """As `map`, but only a few results ever wait to be taken. A lone item needs no thread."""
        remaining = iter(items)
        first = list(islice(remaining, 2))
        items = chain(first, remaining)
        if self.most == 1 or len(first) < 2:
            yield from map(function, items)
            return
        started: deque[Future[U]] = deque()
        for item in items:
            started.append(self.submit(function, item))
            if len(started) > 2 * self.most:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()


ALONE = Threads(1)

_LIMITED_BY_THREAD = ["openmp", "mkl"]
# Other limits hold for the whole process, so of runs in several threads, the last one to leave lifts them.
_lock, _last_to_leave = threading.Lock(), ExitStack()
_runs: list["_Run"] = []


class _Run(NamedTuple):
    thread: int
    torch_threads: int  # before any limit


def usual_threads(cores: int | None = None) -> int:
    """For a process with that many cores to itself, or all. joblib, for one, sets this variable for its processes."""
    asked, cores = os.environ.get("OMP_NUM_THREADS", ""), len(os.sched_getaffinity(0)) if cores is None else cores
    return max(1, min(cores, int(asked)) if asked.isdecimal() else cores)


@contextmanager
def one_thread() -> Iterator[None]:
    """For the libraries that are loaded by now. More would fight the ranks for cores, and change the last bits."""
    libraries = _libraries(len(sys.modules))
    torch = sys.modules.get("torch")
    run = _Run(threading.get_ident(), 0)
    restore = ExitStack()
    with _lock:
        if torch:  # a new thread inherits the latest setting, which may be another run's limit
            run = run._replace(torch_threads=max([torch.get_num_threads(), *(each.torch_threads for each in _runs)]))
            is_nested = any(each.thread == run.thread for each in _runs)
            restore.callback(torch.set_num_threads, torch.get_num_threads() if is_nested else run.torch_threads)
            torch.set_num_threads(1)
        restore.enter_context(libraries.select(internal_api=_LIMITED_BY_THREAD).limit(limits=1))
        for library in libraries.lib_controllers:
            if library.internal_api not in _LIMITED_BY_THREAD:
                _last_to_leave.callback(_limit_process, library, library.num_threads)
                _limit_process(library, 1)
        _runs.append(run)
    try:
        yield
    finally:
        with _lock, restore:
            _runs.remove(run)
            if not _runs:
                _last_to_leave.close()


def _limit_process(library: Any, threads: int) -> None:
    library.set_num_threads(threads)
    OpenBLASController.clear_controlling_thread()  # or threadpoolctl would ignore every other thread from now on


@lru_cache(maxsize=1)
def _libraries(modules: int) -> Any:
    """The search takes a millisecond, and only an import can change what it finds."""
    return ThreadpoolController()
