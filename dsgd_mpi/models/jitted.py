"""A user's model whose `loss` and `gradient` are numba functions, called from the compiled loop.

The loop reaches them through one C function, so that it stays cached whatever the user writes.
"""

import random
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, Self

import numba
import numpy as np

from .._jit import call, method
from .._jit.vectors import add_scaled
from ..arrays import Array, Matrix
from .rows import CompiledRows, gather, rows_of


class Jitted(NamedTuple):
    """A `Model` whose factors are its gradient, followed by room for the batch's targets and rows."""

    rows: CompiledRows
    targets: Array
    size: int
    function: int
    loss: Array

    @classmethod
    def of(cls, functions: tuple[Any, ...], size: int, features: Matrix, center: Array, targets: Array) -> Self:
        function = _as_c_function(*functions, features.dtype).address
        return cls(rows_of(features, center), targets, size, function, np.zeros(1))

    @property
    def chunk(self) -> int:
        return max(1, (1 << 15) // self.rows.width)

    def factor_count(self, batch_size: int) -> int:
        return self.size + batch_size * (1 + self.rows.width)

    @method
    def prefetch(self, row: int, stage: int) -> None:
        self.rows.prefetch(row, stage)

    @method
    def differentiate(self, x: Array, batch: Array, factors: Array, with_loss: bool) -> float:
        for i in range(len(batch)):
            factors[self.size + i] = self.targets[batch[i]]
        gather(self.rows, batch, factors[self.size + len(batch) :])
        sizes = self.size, len(batch), self.rows.width, np.int64(with_loss)
        if call(self.function, (x.ctypes.data, factors.ctypes.data, self.loss.ctypes.data, *sizes)):
            raise RuntimeError("the model's compiled loss or gradient raised; run it without numba to see where")
        return float(self.loss[0])

    @method
    def accumulate(self, batch: Array, factors: Array, scale: float, out: Array) -> None:
        add_scaled(factors[: self.size], scale * len(batch), out)


def draws_at_random(functions: tuple[Any, ...], dtype: np.dtype[Any]) -> bool:
    """Whether any calls `np.random` or `random`, for which compiled code has generators of its own."""
    code = _as_c_function(*functions, dtype).inspect_llvm()
    return "numba_get_np_random_state" in code or "numba_get_py_random_state" in code


def seeding_numba(function: Any) -> Callable[..., Any]:
    """The function, with numba's generators seeded from Python's before each call."""

    def seeded(*arguments: Any) -> Any:
        _seed(random.getrandbits(32), random.getrandbits(32))
        return function(*arguments)

    return seeded


@numba.njit  # type: ignore[untyped-decorator]
def _seed(for_numpy: int, for_python: int) -> None:
    np.random.seed(for_numpy)  # noqa: NPY002
    random.seed(for_python)


@cache  # which also keeps the machine code alive
def _as_c_function(loss: Any, gradient: Any, direction: Any, dtype: np.dtype[Any]) -> Any:
    vector, int64 = numba.types.CPointer(numba.from_dtype(dtype)), numba.int64

    def function(x_at: Any, factors_at: Any, loss_at: Any, size: int, rows: int, width: int, with_loss: int) -> int:
        x, factors = numba.carray(x_at, size), numba.carray(factors_at, size + rows * (1 + width))
        y, features = factors[size : size + rows], factors[size + rows :].reshape(rows, width)
        try:
            loss_at[0] = rows * loss(x.copy(), features.copy(), y.copy()) if with_loss else 0.0
            found = gradient(x.copy(), features, y) if with_loss else direction(x.copy(), features, y)
        except Exception:  # C has no exceptions, and numba would print this one and go on
            return 1
        if len(found) != size:
            return 1
        for j in range(size):
            factors[j] = found[j]
        return 0

    return numba.cfunc(numba.int32(vector, vector, numba.types.CPointer(numba.float64), *[int64] * 4))(function)
