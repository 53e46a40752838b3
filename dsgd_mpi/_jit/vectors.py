"""Vector and matrix operations that several kernels share. A loop takes its length from its first vector."""

import numpy as np
from numba.extending import get_cython_function_address
from numpy.typing import DTypeLike

from ..arrays import Array
from .intrinsics import by_address, call
from .jit import kernel

_AS_IS, _TRANSPOSED = ord("N"), ord("T")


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


def gemm_address(dtype: DTypeLike) -> int:
    name = "sgemm" if np.dtype(dtype) == np.float32 else "dgemm"
    return int(get_cython_function_address("scipy.linalg.cython_blas", name))


@kernel
def multiply(
    gemm: int, shape: tuple[int, int, int], alpha: float, a: Array, flip_a: bool, b: Array, flip_b: bool, c: Array
) -> None:
    """C += alpha A B, where A is m by k and B is k by n, and `shape` is (m, k, n).

    All are flat and row-major. A flipped one is stored as its transpose.
    Unlike `np.dot`, BLAS can add to its output, which saves a pass.
    """
    m, k, n = np.int32(shape[0]), np.int32(shape[1]), np.int32(shape[2])
    # To column-major BLAS these are the transposes, so it is asked for C' = B' A'.
    b_is = by_address(np.uint8(_TRANSPOSED if flip_b else _AS_IS))
    a_is = by_address(np.uint8(_TRANSPOSED if flip_a else _AS_IS))
    sizes = by_address(n), by_address(m), by_address(k), by_address(c.dtype.type(alpha))
    factors = b.ctypes.data, by_address(k if flip_b else n), a.ctypes.data, by_address(m if flip_a else k)
    call(gemm, (b_is, a_is, *sizes, *factors, by_address(c.dtype.type(1)), c.ctypes.data, by_address(n)))
