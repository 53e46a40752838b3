"""The life cycle that training and t-SNE share: agree on the options, open the folder, guard the work, finish."""

import math
import shlex
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar, cast

import numpy as np

from .. import signals
from ..comm.communicator import Communicator
from ..data.readers.files import is_name
from ..data.readers.source import Given
from ..declaring import OptionSet, flag
from ..errors import DivergenceError, InputError, StopWarning, listing
from ..threads import Threads, one_thread
from .archive import Format
from .folder import Recorder, RunFolder
from .progress import Callback, Progress

EXIT_CODES = {"floor": 3, "stalled": 3, "budget": 3, "diverged": 4, "interrupted": 5}
BY_SIGNAL = "a signal ended the run"

Set = TypeVar("Set", bound=OptionSet)
Result = TypeVar("Result")


@dataclass(frozen=True)
class Request:
    """A call of `train`, `embed` or `resume`, before anything in it has been checked."""

    given: Given
    arguments: dict[str, Any]
    callback: Callback | None = None
    resumes: bool = False
    """If so, `out` names the folder, and the other arguments are changes."""

    @property
    def stated(self) -> dict[str, Any]:
        return {name: value for name, value in self.arguments.items() if value is not None}


@dataclass
class Run(Generic[Set]):
    comm: Communicator
    given: Given
    options: Set
    resumed: Any
    """On the coordinator, the checkpoint to go on from."""
    recorder: Recorder
    progress: Progress
    advice: str
    """How to go on, if the run keeps checkpoints."""
    _stack: ExitStack
    _signals: list[int] = field(default_factory=list)

    def prepare_libraries(self) -> None:
        """Call this once they are loaded. A check reports divergence, so numpy need not."""
        self._stack.enter_context(one_thread())
        self._stack.enter_context(np.errstate(all="ignore"))

    def threads(self, count: int) -> Threads:
        return self._stack.enter_context(Threads(count))

    def begin(self, step: int, checks: int) -> None:
        """Start the history at `step`, after that many checks."""
        self.comm.on_each(lambda: self.recorder.begin(step, checks, self.advice))

    @contextmanager
    def guarded(self) -> Iterator[list[int]]:
        """Waits have a deadline within this. From now on, signals are collected in the list and do not kill."""
        options = vars(self.options)
        self._signals = self._stack.enter_context(signals.deferred(self.comm.size, bool(options["out"])))
        with self.comm.watched(options["stall_seconds"], self.advice):
            yield self._signals

    def finish(self, result: Result, save: Callable[[Result], None]) -> Result:
        """Have the coordinator save the result, and return it with any signal that reached a rank."""
        ended: Any = result
        if ended.stop_reason == "interrupted" and self.advice:
            ended = replace(ended, message=f"{ended.message}. {self.advice}")
        self.comm.on_each(lambda: save(ended) if self.comm.is_root else None)
        return cast(Result, replace(ended, signal=max(self.comm.allgather(max(self._signals, default=0)))))


@contextmanager
def open_run(request: Request, comm: Communicator, kind: type[Set], stored: Format) -> Iterator[Run[Set]]:
    with comm.running(), ExitStack() as stack:
        given = request.given
        only_folder = {"out": request.arguments.get("out")}  # under `ranks=`, only the coordinator has arguments
        options = agreed(kind, only_folder if request.resumes else request.arguments, comm)
        out = vars(options)["out"]
        recorder = RunFolder(out, stored) if out and comm.is_root else Recorder(stored)
        stack.callback(recorder.close)
        resumed = comm.on_each(lambda: recorder.open(request.resumes))
        if request.resumes:
            data, saved = comm.on_root(lambda: _stored_arguments(resumed, request, kind))
            given = replace(given, data=data or given.data)
            options = agreed(kind, saved | request.stated, comm)
        progress = Progress(comm.is_root and not vars(options)["quiet"])
        stack.callback(progress.clear)
        advice = comm.bcast(resume_advice(options, is_name(given.data)))
        yield Run(comm, given, options, resumed, recorder, progress, advice, stack)


def agreed(kind: type[Set], arguments: dict[str, Any], comm: Communicator) -> Set:
    """The coordinator's options. Arrays, graphs and models do not travel: each rank keeps its own, if any."""
    own = comm.on_each(lambda: kind.of(**arguments))
    theirs: dict[str, Any] = dict.fromkeys(own.plain()) | comm.bcast(own.plain())
    return replace(own, **theirs)


def _stored_arguments(checkpoint: Any, request: Request, kind: type[OptionSet]) -> tuple[str | None, dict[str, Any]]:
    """The data's file, unless the caller has passed the data, and the options that the run had."""
    changes = request.stated
    if fixed := [flag(name) for name in changes if name not in ("out", *kind.changeable, *kind.repeatable)]:
        raise InputError(f"a run keeps its {listing(fixed)}; only {listing(map(flag, kind.changeable))} can change")
    if changes.get("checkpoint_seconds") == "off":  # the old checkpoint would later undo what this run does
        raise InputError("a resumed run keeps checkpoints; for fewer, raise --checkpoint-seconds")
    data, saved = checkpoint.arguments(request.given.data is None, changes)
    saved = {name: value for name, value in saved.items() if name not in ("ranks", "threads", "quiet")}
    return data, {"encoding_version": 1} | saved  # which format 1 does not store


def resume_advice(options: OptionSet, from_files: bool) -> str:
    """A sentence that says how to go on, if the run keeps checkpoints."""
    plain = options.plain()
    out = plain["out"]
    if not out or plain["checkpoint_seconds"] == "off":
        return ""
    if not from_files or set(options.repeatable) & (vars(options).keys() - plain.keys()):
        return f"To go on, pass the same data and objects to dsgd_mpi.resume({out!r}, ...)"
    words = ["dsgd", "resume", f"./{out}" if out.startswith("-") else out]
    for name in ("model", "algorithm"):
        if ":" in plain.get(name, ""):
            words += [flag(name), plain[name]]
    if plain.get("ranks"):
        words += ["--ranks", str(plain["ranks"])]
    return f"To go on: {shlex.join(words)}"


def meets_epsilon(which: str, gradient_sq: float, epsilon: float | None) -> str | None:
    """The stop message if the gradient meets epsilon, or else None. An epsilon of 0 is never met."""
    if epsilon and gradient_sq <= epsilon:
        return f"the squared {which} is {gradient_sq:.3g}, at most epsilon = {epsilon:.3g}"
    return None


def out_of(budget: str, which: str, lowest_sq: float, epsilon: float | None) -> str:
    """The message of a run that has spent its budget."""
    message = f"the budget of {budget} is spent"
    if epsilon and lowest_sq < math.inf:
        return f"{message}; the squared {which} fell to {lowest_sq:.3g}, not {epsilon:.3g}"
    return message


def raise_for(result: Any) -> None:
    """Turn the way a run of either kind ended into the signal, error or warning that a Python caller gets."""
    if result.signal:  # it was meant for the whole program
        signals.pass_on(result.signal, EXIT_CODES["interrupted"])
    if result.exit_code == EXIT_CODES["diverged"]:
        raise DivergenceError(result.message)
    if result.exit_code == EXIT_CODES["budget"]:
        warnings.warn(result.message, StopWarning, stacklevel=3)
