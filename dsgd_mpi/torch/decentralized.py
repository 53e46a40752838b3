"""`Decentralized`: the user's own module, optimizer and loop, with gossip in the optimizer's step hooks."""

import socket
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import TracebackType
from typing import Any, NamedTuple, Self

import torch
from torch import nn

from ..errors import InputError
from ..gossip.replica import Replica
from ..models.pytorch.architecture import device_for
from ..options import Options
from . import tensors
from .validation import loss_and_gradient_sq


class Check(NamedTuple):
    """At the workers' average, and the same on every rank."""

    stop: bool
    loss: float
    gradient_sq: float


class Statistics(NamedTuple):
    """Of this rank's rounds. Checks and averages are not counted."""

    steps: int
    rounds: int
    bytes_sent: int
    seconds_waiting: float


class Decentralized:
    """Train a model on every MPI rank, each averaging its parameters with its neighbours'.

    After an optimizer step, a snapshot s of the parameters travels while the loop computes. Just before the next,

        x_i <- x_i + sum_j W_ij s_j - s_i

    which for plain SGD is the paper's x <- W x - eta g(x). The optimizer's moments stay on their rank. All ranks start
    from rank 0's weights, and hold the workers' average once the `with` block ends.

    Args:
        model, optimizer: Your own, which are used as they are.
        topology: Any that `Gossip` takes. Default: `one-peer-exponential`, or with `compress` a ring.
        local_steps: Optimizer steps for each round, which then has that long to travel.
        compress: `quantize:B` or `top-k:F`, with error feedback.
        device: Where to move the model. `cuda` gives a host's ranks its GPUs in turn, as does a model that is
            already on the first GPU.
        **gossip: `comm`, `weights`, `consensus_step`, `seed` and `stall_seconds`, as for `Gossip`.

    Attributes:
        rank, size, device: This process's number, how many there are, and where its model is.

    References:
        Lian et al., "Can decentralized algorithms outperform centralized algorithms?", 2017. Ying et al.,
        "Exponential graph is provably efficient for decentralized deep training", 2021.
    """

    def __init__(
        self,
        model: nn.Module,
        optimizer: torch.optim.Optimizer,
        *,
        topology: Any = None,
        local_steps: int = 1,
        compress: str | None = None,
        device: Any = None,
        **gossip: Any,
    ) -> None:
        if topology is None:
            topology = "ring" if compress else "one-peer-exponential"
        with ExitStack() as stack:
            self._gossip = stack.enter_context(Replica(topology, compress=compress, **gossip))
            self._model, self._comm = model, self._gossip.ranks
            self.rank, self.size = self._gossip.rank, self._gossip.size
            self._local_steps = self._comm.on_each(lambda: Options.of(local_steps=local_steps).local_steps or 1)
            self._comm.on_each(lambda: _require_own_parameters(model, optimizer))
            self.device = self._move_model(device, optimizer)
            self._trained = [each for each in model.parameters() if each.requires_grad]
            self._frozen = [each for each in model.parameters() if not each.requires_grad]
            self._steps, self._seconds_waiting = 0, 0.0
            self._owes_correction = self._is_averaged = False
            if self.size > 1:
                self._start_alike()
            stack.callback(optimizer.register_step_pre_hook(self._before_step).remove)
            stack.callback(optimizer.register_step_post_hook(self._after_step).remove)
            self._session: ExitStack | None = stack.pop_all()

    def check(self, loss_of: Callable[[Any], torch.Tensor], batches: Iterable[Any], epsilon: float = 0.0) -> Check:
        """The validation loss and its squared gradient at the workers' average, in evaluation mode.

        Args:
            loss_of: A batch's mean loss. Batches count by the length of their first tensor.
            batches: This rank's share of the validation set; or all of it, which only takes longer.
            epsilon: `stop` is true if the squared gradient is at most this.
        """
        with self._averaged("checks"):
            loss, gradient_sq = loss_and_gradient_sq(self._model, self._trained, loss_of, batches, self._comm)
        return Check(self._comm.bcast(bool(epsilon and gradient_sq <= epsilon)), loss, gradient_sq)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Within this the model holds the workers' average, and afterwards this rank's own parameters again."""
        with self._averaged("enters averaged()"):
            yield

    def mean(self, value: float) -> float:
        """A number's mean over the ranks, such as that of a loss to log."""
        self._meet("takes a mean")
        return float(self._gossip.mean(float(value)))

    @property
    def statistics(self) -> Statistics:
        return Statistics(self._steps, self._gossip.rounds, self._gossip.bytes_sent, self._seconds_waiting)

    def state_dict(self) -> dict[str, Any]:
        """This rank's part of a checkpoint, its model's parameters and buffers included. Every rank calls this."""
        self._require_own_model("state_dict")
        self._meet("asks for state_dict()")
        state: dict[str, Any] = {"job": self._description, "statistics": list(self.statistics)}
        state["model"] = {name: each.detach().clone() for name, each in self._changing.items()}
        if self.size > 1:
            state["correction"] = self._flat.values.clone() if self._owes_correction else None
            state["memory"] = {name: torch.tensor(rows) for name, rows in self._gossip.memory.items()}
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Every rank calls this, with what its own `state_dict` gave."""

        def require_own() -> None:
            if state.get("job") != self._description or state["model"].keys() != self._changing.keys():
                raise InputError(
                    f"this state is of {state.get('job')}, or of another model, not of {self._description}"
                )

        self._require_own_model("load_state_dict")
        self._meet("loads a state")
        self._comm.on_each(require_own)
        if len(set(self._comm.allgather(state["statistics"][1]))) > 1:
            self._comm.refuse("the ranks' states were saved at different times")
        for name, each in self._changing.items():
            each.detach().copy_(state["model"][name])
        self._steps, self._gossip.rounds, self._gossip.bytes_sent, self._seconds_waiting = state["statistics"]
        if self.size > 1:
            self._owes_correction = state["correction"] is not None
            if self._owes_correction:
                self._flat.values.copy_(state["correction"])
            for name, rows in self._gossip.memory.items():
                rows[:] = state["memory"][name].cpu().numpy()

    def close(self) -> None:
        """Give every rank's model the average, and let go of the optimizer. Leaving a `with` block does this."""
        self.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if (session := self._session) is None:
            return
        if error is None or (isinstance(error, SystemExit) and error.code in (None, 0)):
            with session:
                self._settle("ends the job")
                self._average()
        else:
            session.__exit__(kind, error, trace)
        self._session = None

    def _before_step(self, *_: object) -> None:
        self._require_own_model("optimizer.step")
        if (self._steps + 1) % self._local_steps == 0:
            self._correct()

    def _after_step(self, *_: object) -> None:
        self._steps += 1
        if self.size > 1 and self._steps % self._local_steps == 0:
            if any(each.requires_grad for each in self._frozen):
                raise InputError("a frozen parameter now takes gradients; end this Decentralized, and begin another")
            self._renew_snapshot()
            self._gossip.start_round()

    def _correct(self) -> None:
        began = time.perf_counter()
        self._gossip.finish_round()
        self._seconds_waiting += time.perf_counter() - began
        if self._owes_correction:
            self._flat.add_to_tensors()
        self._owes_correction = False

    def _renew_snapshot(self) -> None:
        self._correct()
        self._flat.take_snapshot()
        self._owes_correction = True

    def _meet(self, label: str) -> None:
        if self._session is None:
            raise InputError("this Decentralized is closed")
        if self.size > 1:
            self._gossip.meet(label, self._renew_snapshot)

    def _settle(self, label: str) -> None:
        self._meet(label)
        self._correct()

    def _average(self) -> None:
        if self.size > 1:
            tensors.add_up(self._trained, self.size, self._comm)
            tensors.add_up(self._floating_buffers, self.size, self._comm, precise=True)

    @contextmanager
    def _averaged(self, label: str) -> Iterator[None]:
        self._settle(label)
        with ExitStack() as restore:
            if self.size > 1 and not self._is_averaged:
                self._flat.take_snapshot()
                restore.callback(self._flat.copy_to_tensors)
                for each in self._floating_buffers:
                    restore.callback(each.detach().copy_, each.clone())
                self._average()
            restore.callback(setattr, self, "_is_averaged", self._is_averaged)
            self._is_averaged = True
            yield

    def _require_own_model(self, call: str) -> None:
        if self._is_averaged:
            raise InputError(f"{call} is for this rank's own model; call it outside averaged()")

    @property
    def _floating_buffers(self) -> list[torch.Tensor]:
        return [each for each in self._model.buffers() if each.is_floating_point() or each.is_complex()]

    @property
    def _changing(self) -> dict[str, torch.Tensor]:
        trained = {name: each for name, each in self._model.named_parameters() if each.requires_grad}
        return trained | dict(self._model.named_buffers())

    @property
    def _description(self) -> str:
        options = f"local_steps={self._local_steps}, compress={self._gossip.compress}"
        return f"rank {self.rank} of {self.size}, {self._gossip.topology.name}, {options}"

    def _start_alike(self) -> None:
        named = dict(self._model.named_parameters()) | dict(self._model.named_buffers())
        tensors.require_same_shapes(named, self._comm)
        tensors.take_rank_0s([*named.values()], self._comm)
        size = sum(tensors.as_real(each).numel() for each in self._trained)
        self._flat = tensors.Flat(self._trained, self._gossip.padded_length(size))
        self._flat.take_snapshot()
        self._gossip.follow(self._flat.values.numpy())

    def _move_model(self, wanted: Any, optimizer: torch.optim.Optimizer) -> torch.device:
        hosts, places = self._comm.allgather(socket.gethostname()), {each.device for each in self._model.parameters()}
        if wanted is None and self.size > 1 and places == {torch.device("cuda", 0)}:
            wanted = "cuda"
        place_on_host = hosts[: self.rank].count(hosts[self.rank])
        device = self._comm.on_each(lambda: None if wanted is None else device_for(str(wanted), place_on_host))
        if device is None:
            return next(self._model.parameters()).device
        self._model.to(device)
        optimizer.load_state_dict(optimizer.state_dict())  # which moves its moments to their parameters
        return device


def _require_own_parameters(model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
    own = {*map(id, model.parameters())}
    if any(map(nn.parameter.is_lazy, model.parameters())):
        raise InputError("the model has lazy layers; call it on a batch first")
    if any(id(each) not in own for group in optimizer.param_groups for each in group["params"]):
        raise InputError("the optimizer has parameters that the model has not; put them all in one nn.ModuleList")
    if not any(each.requires_grad for each in model.parameters()):
        raise InputError("the model has no parameter to train")
