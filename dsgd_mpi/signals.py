"""The signals that ask a run to save itself and stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP)


@contextmanager
def catching(react: Callable[[list[int]], None] | None = None) -> Iterator[list[int]]:
    """A list that collects the signals as they arrive. `react` is called with it after each."""
    arrived: list[int] = []

    def handle(number: int, _: object) -> None:
        arrived.append(number)
        if react:
            react(arrived)

    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():  # the only one that may set handlers
            for number in _STOPPING:
                if number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN:  # under nohup
                    continue
                restore.callback(signal.signal, number, signal.signal(number, handle) or signal.SIG_DFL)
        yield arrived


def deferred(ranks: int, has_folder: bool) -> AbstractContextManager[list[int]]:
    """`catching`, for a run that has something to save or other ranks to agree with."""
    if ranks > 1:  # a rank can get one signal twice, and the launcher handles a second Ctrl-C
        return catching()
    return catching(_give_up_on_second_ctrl_c) if has_folder else nullcontext([])


def interrupt(_: list[int]) -> None:
    """For `catching`, where all work is saved as it is done: any of the signals acts like Ctrl-C."""
    raise KeyboardInterrupt


def _give_up_on_second_ctrl_c(arrived: list[int]) -> None:
    if arrived.count(signal.SIGINT) > 1:
        raise KeyboardInterrupt


def pass_on(number: int, status: int) -> None:
    """Let a signal that was deferred take effect: call the program's handler, or else exit with `status`."""
    if not callable(handler := signal.getsignal(number)):
        raise SystemExit(status)
    handler(number, None)
