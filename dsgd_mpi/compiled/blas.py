"""BLAS's matrix product from compiled code. Unlike `np.dot` it can add to its output, which saves a pass."""

from typing import NamedTuple, Self

import numpy as np
from numba.extending import get_cython_function_address
from numpy.typing import DTypeLike

from ..arrays import Array
from .intrinsics import call
from .jit import method

_AS_IS, _TRANSPOSED = ord("N"), ord("T")


class Blas(NamedTuple):
    """Fortran takes every argument by address, so they are kept in these small arrays."""

    gemm: int
    letters: Array
    sizes: Array
    scales: Array

    @classmethod
    def of(cls, dtype: DTypeLike) -> Self:
        name = "sgemm" if np.dtype(dtype) == np.float32 else "dgemm"
        address = get_cython_function_address("scipy.linalg.cython_blas", name)
        return cls(address, np.zeros(2, np.uint8), np.zeros(5, np.int32), np.zeros(2, dtype))

    @method
    def multiply(
        self,
        shape: tuple[int, int, int],
        alpha: float,
        a: Array,
        flip_a: bool,
        b: Array,
        flip_b: bool,
        beta: float,
        c: Array,
    ) -> None:
        """C = alpha A B + beta C, where A is m by k and B is k by n, and `shape` is (m, k, n).

        All are flat and row-major. A flipped one is stored as its transpose.
        """
        m, k, n = shape
        # To column-major BLAS these are the transposes, so it is asked for C' = B' A'.
        self.letters[0], self.letters[1] = (
            _TRANSPOSED if flip_b else _AS_IS,
            _TRANSPOSED if flip_a else _AS_IS,
        )
        self.sizes[0], self.sizes[1], self.sizes[2] = n, m, k
        self.sizes[3], self.sizes[4] = k if flip_b else n, m if flip_a else k
        self.scales[0], self.scales[1] = alpha, beta
        letter, size, scale = self.letters, self.sizes, self.scales
        call(
            self.gemm,
            (
                letter.ctypes.data,
                letter[1:].ctypes.data,
                size.ctypes.data,
                size[1:].ctypes.data,
                size[2:].ctypes.data,
                scale.ctypes.data,
                b.ctypes.data,
                size[3:].ctypes.data,
                a.ctypes.data,
                size[4:].ctypes.data,
                scale[1:].ctypes.data,
                c.ctypes.data,
                size.ctypes.data,
            ),
        )
