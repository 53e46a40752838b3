"""Machine operations that numba does not offer."""

import ctypes
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic
_POINTER, _INT, _LONG = cgutils.voidptr_t, cgutils.int32_t, ir.IntType(64)


@_intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    """Start loading the cache line at an integer address. Any address is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        shape = ir.FunctionType(ir.VoidType(), [_POINTER, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        read, keep_close, data = _INT(0), _INT(3), _INT(1)
        builder.call(function, [builder.inttoptr(arguments[0], _POINTER), read, keep_close, data])

    return types.void(types.uintp), generate


@_intrinsic
def same_bits(typing: Any, value: Any) -> Any:
    """A float's bits as an integer of the same width, or the other way round."""
    other = getattr(types, f"{'int' if isinstance(value, types.Float) else 'float'}{value.bitwidth}")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(other))

    return other(value), generate


@_intrinsic
def fused(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a b + c as one instruction, even where the product is also used elsewhere."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = arguments[0].type
        function = builder.module.declare_intrinsic("llvm.fmuladd", [kind], ir.FunctionType(kind, [kind] * 3))
        return builder.call(function, arguments, fastmath=["reassoc", "contract", "nsz"])

    return a(a, a, a), generate


@_intrinsic
def publish(typing: Any, address: Any, count: Any) -> Any:
    """Store a 64-bit integer. A thread that `observe`s it also sees all that this one wrote before."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store_atomic(arguments[1], builder.inttoptr(arguments[0], _LONG.as_pointer()), "release", 8)

    return types.void(types.uintp, types.int64), generate


@_intrinsic
def observe(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(builder.inttoptr(arguments[0], _LONG.as_pointer()), "acquire", 8)

    return types.int64(types.uintp), generate


@_intrinsic
def by_address(typing: Any, value: Any) -> Any:
    """The address of a copy on the stack, which is how Fortran takes its arguments."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(cgutils.alloca_once_value(builder, arguments[0]), _POINTER)

    return types.voidptr(value), generate


def in_libc(function: str) -> int:
    """An address for `call`."""
    return ctypes.cast(ctypes.CDLL(None)[function], ctypes.c_void_p).value or 0


@_intrinsic
def call(typing: Any, address: Any, arguments: Any) -> Any:
    """Call the C function `int f(...)` at an integer address, with a tuple of ints and addresses.

    An address known only at run time keeps the caller cacheable, which a ctypes global does not.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        unpacked = cgutils.unpack_tuple(builder, values[1])
        shape = ir.FunctionType(_INT, [value.type for value in unpacked])
        return builder.call(builder.inttoptr(values[0], shape.as_pointer()), unpacked)

    return types.int32(address, arguments), generate
