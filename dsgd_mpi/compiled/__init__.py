"""How this package uses numba: a few decorators, two intrinsics and a disk cache."""

from .cache import first_use
from .intrinsics import call, prefetch
from .jit import hint, kernel, method, specialised

__all__ = ["call", "first_use", "hint", "kernel", "method", "prefetch", "specialised"]
