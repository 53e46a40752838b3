"""How the workers' messages become weighted averages: over a graph, compressed or not, or over everyone."""

from typing import NamedTuple, Protocol

from .._jit import method
from .._jit.vectors import add_scaled, copy, fill
from ..arrays import Array
from ..comm.requests import Requests
from .compression import Compressor
from .mixing import Mixing


class Exchange(Protocol):
    """Write each worker's row of `messages`, `communicate` once, and then take each worker's `average`."""

    @property
    def messages(self) -> Array: ...

    @property
    def state(self) -> dict[str, Array]:
        """What one round leaves for the next, with a row for each worker."""

    def communicate(self, step: int) -> None: ...

    def average(self, step: int, w: int, out: Array) -> None: ...


class Neighbours(NamedTuple):
    """out = W message."""

    messages: Array
    mixing: Mixing
    requests: Requests

    @property
    def state(self) -> dict[str, Array]:
        return {}

    @method
    def communicate(self, step: int) -> None:
        r = self.mixing.round_at(step)
        self.requests.post(r)
        self.requests.wait(r)

    @method
    def average(self, step: int, w: int, out: Array) -> None:
        self.mixing.mix(step, self.mixing.round_at(step), w, self.messages, out)


class Compressed(NamedTuple):
    """CHOCO-Gossip, of Koloskova, Stich and Jaggi (2019), in their form that keeps three vectors.

        q = compressed(message - p)        p <- p + q        s <- s + W q        out = message + gamma (s - p)

    Only q travels. p is the copy that the neighbours know, and s = W p. What compression leaves out stays in
    message - p for later rounds.
    """

    messages: Array
    mixing: Mixing
    requests: Requests
    compressor: Compressor
    encoded: Array
    decoded: Array
    public: Array
    mixed_public: Array
    gamma: float

    @property
    def state(self) -> dict[str, Array]:
        return {"public": self.public, "mixed_public": self.mixed_public}

    @method
    def communicate(self, step: int) -> None:
        if (step + 1) % self.mixing.local_steps:
            return
        for w in range(len(self.messages)):
            message, p, difference = self.messages[w], self.public[w], self.decoded[w]
            for j in range(len(p)):
                difference[j] = message[j] - p[j]
            self.compressor.encode(difference, self.encoded[w])
        self.requests.post(0)
        for w in range(len(self.messages)):
            fill(self.decoded[w], 0)
            self.compressor.add_decoded(self.encoded[w], 1.0, self.decoded[w])
        self.requests.wait(0)

    @method
    def average(self, step: int, w: int, out: Array) -> None:
        mixing, message, q = self.mixing, self.messages[w], self.decoded[w]
        if (step + 1) % mixing.local_steps:
            copy(message[: len(out)], out)
            return
        fill(out, 0)
        add_scaled(q, mixing.own_weights[0, w], out)
        for slot in range(mixing.starts[0, w], mixing.starts[0, w + 1]):
            if mixing.weights[slot]:
                self.compressor.add_decoded(self.encoded[mixing.sources[slot]], mixing.weights[slot], out)
        p, s = self.public[w], self.mixed_public[w]
        for j in range(len(p)):
            p[j], s[j] = p[j] + q[j], s[j] + out[j]
            out[j] = message[j] + self.gamma * (s[j] - p[j])


class Everyone(NamedTuple):
    """out = the mean of all messages. MPI's all-reduce adds in its own order, so the last bits depend on the ranks."""

    messages: Array
    total: Array
    requests: Requests
    workers: int
    local_steps: int

    @property
    def state(self) -> dict[str, Array]:
        return {}

    @method
    def communicate(self, step: int) -> None:
        if (step + 1) % self.local_steps:
            return
        fill(self.total, 0)
        for w in range(len(self.messages)):
            add_scaled(self.messages[w], 1 / self.workers, self.total)
        self.requests.post(0)
        self.requests.wait(0)

    @method
    def average(self, step: int, w: int, out: Array) -> None:
        source = self.messages[w] if (step + 1) % self.local_steps else self.total
        copy(source[: len(out)], out)
