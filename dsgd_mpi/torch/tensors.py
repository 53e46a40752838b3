"""A model's tensors on their way between ranks: as one flat vector, or a chunk at a time."""

import zlib
from collections.abc import Iterable, Iterator, Sequence

import torch

from ..comm.communicator import Communicator
from ..errors import listing

_CHUNK = 1 << 20


class Flat:
    """A vector on the host with a view for each tensor. It has at least 32 bits, and is pinned if they are on a GPU."""

    def __init__(self, tensors: Sequence[torch.Tensor], length: int) -> None:
        self._tensors = tensors
        self._is_on_gpu = any(tensor.is_cuda for tensor in tensors)
        is_double = any(tensor.dtype in (torch.float64, torch.complex128) for tensor in tensors)
        dtype = torch.float64 if is_double else torch.float32
        self.values = torch.zeros(length, dtype=dtype, device="cpu", pin_memory=self._is_on_gpu)
        sizes = [tensor.numel() for tensor in self._real]
        parts = self.values[: sum(sizes)].split(sizes)
        self._views = [part.view(tensor.shape) for part, tensor in zip(parts, self._real, strict=True)]

    @property
    def _real(self) -> list[torch.Tensor]:
        return [as_real(tensor) for tensor in self._tensors]

    def take_snapshot(self) -> None:
        for view, tensor in zip(self._views, self._real, strict=True):
            view.copy_(tensor, non_blocking=True)
        if self._is_on_gpu:
            torch.cuda.synchronize()

    def add_to_tensors(self) -> None:
        for view, tensor in zip(self._views, self._real, strict=True):
            tensor.add_(view.to(tensor.device))  # in the vector's precision, rounded once

    def copy_to_tensors(self) -> None:
        for view, tensor in zip(self._views, self._real, strict=True):
            tensor.copy_(view)


def as_real(tensor: torch.Tensor) -> torch.Tensor:
    """Its numbers, outside autograd."""
    return torch.view_as_real(tensor.detach()) if tensor.is_complex() else tensor.detach()


def require_same_shapes(named: dict[str, torch.Tensor], comm: Communicator) -> None:
    own = {name: (tuple(each.shape), str(each.dtype), each.requires_grad) for name, each in named.items()}
    first = comm.bcast(own)
    unlike = sorted(name for name in own.keys() | first.keys() if own.get(name) != first.get(name))
    for rank, names in enumerate(comm.allgather(unlike)):
        if names:
            comm.refuse(f"the model of rank {rank} is not that of rank 0: they differ in {listing(names)}")


def take_rank_0s(tensors: Sequence[torch.Tensor], comm: Communicator) -> None:
    """Only those that differ are sent, so a pretrained model that every rank has loaded costs nothing."""

    def bytes_of(tensor: torch.Tensor) -> torch.Tensor:
        return as_real(tensor).cpu().contiguous().view(-1).view(torch.uint8)

    checksums = comm.allgather([zlib.crc32(bytes_of(tensor).numpy().data) for tensor in tensors])
    for tensor, *by_rank in zip(tensors, *checksums, strict=True):
        if len(set(by_rank)) > 1:
            comm.bcast_array((received := bytes_of(tensor).clone()).numpy())
            as_real(tensor).copy_(received.view(as_real(tensor).dtype).view(as_real(tensor).shape))


def add_up(tensors: Iterable[torch.Tensor], divisor: float, comm: Communicator, precise: bool = False) -> None:
    """Overwrite each with its sum over the ranks, over the divisor. If `precise`, the mean of equals is exact."""
    for group in _groups(map(as_real, tensors)):
        is_double = precise or any(tensor.dtype == torch.float64 for tensor in group)
        total = torch.cat([each.reshape(-1).to("cpu", torch.float64 if is_double else torch.float32) for each in group])
        comm.allreduce_sum(total.numpy())
        total /= divisor
        for tensor, part in zip(group, total.split([each.numel() for each in group]), strict=True):
            tensor.copy_(part.view(tensor.shape))


def _groups(tensors: Iterable[torch.Tensor]) -> Iterator[list[torch.Tensor]]:
    """Of about a chunk's size: large tensors are cut by their rows, and small ones share a message."""
    group, size = [], 0
    for tensor in tensors:
        for part in tensor.chunk(-(-tensor.numel() // _CHUNK)) if tensor.numel() > _CHUNK else [tensor]:
            group.append(part)
            if (size := size + part.numel()) >= _CHUNK // 2:
                yield group
                group, size = [], 0
    if group:
        yield group
