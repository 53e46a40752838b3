"""The stepper of a method in plain numpy. The method's code is never compiled, so it cannot go stale in a cache."""

import traceback
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, cast

import numpy as np

from .._jit import entry_point, kernel, specialised
from ..arrays import Array, aligned_zeros, padded
from ..errors import InputError
from ..gossip.exchanges import Neighbours
from ..gossip.mixer import Channel
from ..gossip.mixing import Mixing
from ..models.penalties import Penalty, write_gradient
from ..models.protocol import Model
from ..models.randomness import Seeded
from .barrier import SpinBarrier
from .stepper import Counts, MethodContext, Stepper
from .workers import Workers

_OWN_STATE = "state:"


@kernel
def _gradients(
    model: Model,
    penalty: Penalty,
    rows: Array,
    chunk: int,
    factors: Array,
    spans: Array,
    weights: Array,
    x: Array,
    out: Array,
) -> None:
    """For each worker, on the `rows` within its span, a `chunk` of them at a time."""
    for w in range(len(x)):
        start, stop = spans[w, 0], spans[w, 1]
        write_gradient(penalty, x[w], out[w])
        for first in range(start, stop, chunk):
            batch = rows[first : min(first + chunk, stop)]
            model.differentiate(x[w], batch, factors, False)
            model.accumulate(batch, factors, weights[w] / (stop - start), out[w])


@kernel
def _write_sources(mixing: Mixing, step: int, sources: Array) -> int:
    """Fill the slots of this step's round, and return the round."""
    r = mixing.round_at(step)
    for w in range(mixing.starts.shape[1] - 1):
        for slot in range(mixing.starts[r, w], mixing.starts[r, w + 1]):
            sources[slot] = mixing.source(step, slot, w)
    return r


class NumpyStepper(Stepper):
    is_thread_safe = False

    def __init__(self, context: MethodContext, init: Callable[..., Any], step: Callable[..., Any]) -> None:
        self.context, self._init, self._step = context, init, step
        self.workers = Workers(weakref.proxy(self))  # a cycle would keep the rows alive after the run
        own, batch_size, dtype = context.own_workers, context.sampler.batch_size, context.dtype
        self._x, self._state = np.zeros((own, context.size), dtype), cast(dict[str, Array], {})
        self._points, self._slopes = aligned_zeros((2, own, padded(context.size, dtype)), dtype)
        self._factors = aligned_zeros((context.factor_count,), dtype)
        self._batch, self._batch_spans = np.zeros(0, np.int64), batch_size * (np.arange(own)[:, None] + [0, 1])
        # An exchange of its own for each round of a step, because compression remembers what it has sent.
        self._channels: dict[tuple[int, tuple[int, ...], np.dtype[Any]], Channel] = {}
        self._unclaimed: dict[str, Array] = {}
        self._exchanges_in_step = 0
        self.reset_counts()

    @property
    def parameters(self) -> Array:
        return self._x

    @property
    def message_bytes(self) -> list[int]:
        return [channel.message_bytes for channel in self._channels.values()]

    @property
    def state(self) -> dict[str, Array]:
        counts = np.column_stack(np.broadcast_arrays(self._rounds, self._bytes_sent, self._row_gradients))
        state = {"x": self._x, "counts": counts} | {_OWN_STATE + name: rows for name, rows in self._state.items()}
        for channel in self._channels.values():
            state |= _named_state(channel)
        return state | self._unclaimed

    def load(self, saved: dict[str, Array]) -> None:
        saved = {name: rows.copy() for name, rows in saved.items()}
        self._x, counts = saved.pop("x"), saved.pop("counts")
        (self._rounds, self._bytes_sent), self._row_gradients = counts[0, :2].tolist(), counts[:, 2].copy()
        own = [name for name in saved if name.startswith(_OWN_STATE)]
        self._state = {name.removeprefix(_OWN_STATE): saved.pop(name) for name in own}
        self._restart_channels(saved)

    def restart(self, x: Array, step: int, step_size: float) -> None:
        self._x = np.tile(x, (self.context.own_workers, 1))
        self._restart_channels({})
        self._begin_step(step, step_size, self.context.sampler.batches(range(step, step + 1))[0])
        with _pointing_into(self._init):
            state = self._checked_state(self._init(self._x.copy(), self.workers))
        # Entries that are one array would change together in place, but only until a checkpoint parts them.
        self._state = {name: rows.copy() for name, rows in state.items()}
        self.context.mixer.comm.begin_call("has ended its method's init")

    def advance(self, first_step: int, batches: Array, step_size: float, barrier: SpinBarrier) -> None:
        with _pointing_into(self._step):
            for t, batch in enumerate(batches, first_step):
                self._begin_step(t, step_size, batch)
                self._x, self._state = self._checked(self._step(self._x, self._state, self.workers))
        self.context.mixer.comm.begin_call("has ended its method's step")

    def compile(self) -> None:
        self._gradient_kernel  # noqa: B018

    def counts(self, steps: int) -> Counts:
        row_gradients = sum(self.context.mixer.comm.allgather(int(self._row_gradients.sum())))
        return Counts(self._rounds, self._bytes_sent, row_gradients)

    def reset_counts(self) -> None:
        self._rounds, self._bytes_sent, self._row_gradients = 0, 0, np.zeros(self.context.own_workers, np.int64)

    def gradients(self, x: Array, on_all_rows: bool) -> Array:
        context, model = self.context, self.context.model
        rows, chunk, factors, spans = self._batch, context.sampler.batch_size, self._factors, self._batch_spans
        if on_all_rows:
            rows, chunk, factors, spans = self._all_rows
        self._points[:, : context.size] = x
        for_all = model, context.penalty, rows, chunk, factors
        for_each = spans, context.shard_weights, self._points, self._slopes
        if isinstance(model, Seeded):
            for w in range(len(x)):
                model.select(w, self.workers.t)
                self._gradient_kernel(*for_all, *(each[w : w + 1] for each in for_each))
        else:
            self._gradient_kernel(*for_all, *for_each)
        self._row_gradients += spans[:, 1] - spans[:, 0]
        return np.array(self._slopes[:, : context.size])

    def mix(self, x: Array) -> Array:
        self._next_channel(x).average(self.workers.t, x, mixed := np.empty(x.shape, x.dtype))
        return mixed

    def neighbours(self, x: Array) -> list[tuple[Array, Array]]:
        if self.context.mixer.compress or self.context.mixer.all_reduce:
            raise ValueError("workers.neighbours needs a graph, and does not work with --compress")
        (channel := self._next_channel(x)).average(self.workers.t, x, np.empty(x.shape, x.dtype))
        messages, mixing, _ = cast(Neighbours, channel.exchange)
        r = _write_sources(mixing, self.workers.t, sources := mixing.sources.copy())
        received = []
        for w in range(len(x)):
            slots = np.arange(mixing.starts[r, w], mixing.starts[r, w + 1])
            slots = slots[sources[slots] != w]  # neither padding nor a link that has failed
            received.append((messages[sources[slots], : x[w].size].reshape(-1, *x.shape[1:]), mixing.weights[slots]))
        return received

    @cached_property
    def _gradient_kernel(self) -> Callable[..., None]:
        context = self.context
        if isinstance(context.model, Seeded):
            return specialised(_gradients, context.model)
        arrays = self._factors, self._batch_spans, context.shard_weights, self._points, self._slopes
        return entry_point(_gradients, context.model, context.penalty, self._batch, 1, *arrays)

    @cached_property
    def _all_rows(self) -> tuple[Array, int, Array, Array]:
        model, sampler = self.context.model, self.context.sampler
        chunk = min(model.chunk, int((sampler.stops - sampler.starts).max()))
        factors = aligned_zeros((model.factor_count(chunk),), self.context.dtype)
        return np.arange(sampler.stops.max()), chunk, factors, np.column_stack([sampler.starts, sampler.stops])

    def _begin_step(self, t: int, step_size: float, batch: Array) -> None:
        self.workers.t, self.workers.step_size = t, step_size
        self._batch, self._exchanges_in_step = batch.ravel(), 0

    def _next_channel(self, x: Array) -> Channel:
        self._exchanges_in_step += 1
        key = self._exchanges_in_step, x.shape[1:], x.dtype
        if not (channel := self._channels.get(key)):
            label = f"sends rows of {x.dtype}{list(x.shape[1:])} in round {self._exchanges_in_step} of a step"
            channel = self._channels[key] = Channel(self.context.mixer, label, x[0].size, x.dtype.name)
            self._claim_state(channel)
        if (messages := self.context.mixer.messages_at(self.workers.t)) is not None:
            self._rounds += 1
            self._bytes_sent += messages * channel.message_bytes
        return channel

    def _restart_channels(self, saved: dict[str, Array]) -> None:
        """A channel is made on first use, and until then its saved state waits."""
        self._unclaimed = saved
        for channel in self._channels.values():
            self._claim_state(channel)

    def _claim_state(self, channel: Channel) -> None:
        for name, rows in _named_state(channel).items():
            rows[:] = self._unclaimed.pop(name, 0)

    def _checked(self, returned: Any) -> tuple[Array, dict[str, Array]]:
        if not (isinstance(returned, tuple) and len(returned) == 2):
            raise ValueError(f"it must return the pair (x, state), not {type(returned).__name__}")
        x, state = returned
        if np.shape(x) != self._x.shape:
            raise ValueError(f"it returned an x of the shape {np.shape(x)}, but must keep {self._x.shape}")
        return np.array(x, self._x.dtype), self._checked_state(state)

    def _checked_state(self, state: Any) -> dict[str, Array]:
        if not isinstance(state, dict):
            raise ValueError(f"the state must be a dict of arrays, not {type(state).__name__}")
        for name, rows in state.items():
            is_numeric = isinstance(rows, np.ndarray) and rows.dtype.kind in "biufc"
            if not (isinstance(name, str) and is_numeric and rows.shape[:1] == self._x.shape[:1]):
                found = f"{rows.dtype}{list(rows.shape)}" if isinstance(rows, np.ndarray) else type(rows).__name__
                raise ValueError(
                    f"the state's {name!r} is {found}, but each entry must be a named array of numbers "
                    f"with a row for each of {len(self._x)} workers"
                )
        return state


def _named_state(channel: Channel) -> dict[str, Array]:
    return {f"{name} that {channel.label}": rows for name, rows in channel.exchange.state.items()}


@contextmanager
def _pointing_into(function: Callable[..., Any]) -> Iterator[None]:
    """Turn the error for a wrong shape or a missing entry into one line that names its place in the user's file."""
    try:
        yield
    except (ValueError, KeyError) as error:
        code = function.__code__
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == code.co_filename]
        line, name = (frames[-1].lineno, frames[-1].name) if frames else (code.co_firstlineno, code.co_name)
        cause = f"there is no entry {error}" if isinstance(error, KeyError) else str(error).strip()
        raise InputError(f"{code.co_filename}, line {line}, in {name}: {cause}") from error
