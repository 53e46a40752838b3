"""Loops over vectors that several kernels share. Each takes its length from the first."""

from ..arrays import Array
from .jit import kernel


@kernel
def dot(a: Array, b: Array) -> float:
    total: float = a.dtype.type(0)
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@kernel
def add_scaled(a: Array, scale: float, out: Array) -> None:
    scale = out.dtype.type(scale)
    for j in range(len(a)):
        out[j] += scale * a[j]


@kernel
def copy(a: Array, out: Array) -> None:
    for j in range(len(a)):
        out[j] = a[j]


@kernel
def fill(out: Array, value: float) -> None:
    for j in range(len(out)):
        out[j] = value
