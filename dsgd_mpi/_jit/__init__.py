"""How this package uses numba: a few decorators, some intrinsics and a disk cache."""

from .cache import kind_of, warm_up
from .intrinsics import call, fused, in_libc, observe, prefetch, publish, same_bits
from .jit import compile_as, entry_point, hint, inlined, kernel, method, specialised
