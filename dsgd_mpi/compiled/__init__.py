"""How this package uses numba: two decorators, a few intrinsics and a disk cache."""

from .cache import first_use
from .intrinsics import call, prefetch
from .jit import kernel, method, specialised

__all__ = ["call", "first_use", "kernel", "method", "prefetch", "specialised"]
