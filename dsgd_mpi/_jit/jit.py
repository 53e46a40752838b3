"""Static duck typing for numba.

A compiled object is a `NamedTuple` whose methods are marked `@method`. A `@kernel` that calls
`model.differentiate(...)` is specialised for the class that it is given and inlines the method,
so losses, models and update rules combine freely at no cost. Given an ordinary Python object
with the same methods, the same source runs uncompiled: see `specialised`.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from numba import typeof
from numba.core import config, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.typing import templates
from numba.extending import overload, register_jitable

from .cache import KernelCache, kind_of, warm_up

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {
    # Sums may be reordered and fused, which vectorises them; NaN and infinity keep their meaning.
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    # Kernels cannot allocate, and in return taking a view costs no atomic reference count.
    "_nrt": False,
    "forceinline": True,
    "no_cfunc_wrapper": True,
}

_method_names: set[str] = set()


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    def compile(self, signature: Any) -> Any:
        """Also under NUMBA_DISABLE_JIT, which is for debugging the user's own code: ours has no Python form."""
        with global_compiler_lock:
            theirs, config.DISABLE_JIT = config.DISABLE_JIT, 0
            try:
                return super().compile(signature)
            finally:
                config.DISABLE_JIT = theirs


def kernel(function: Function) -> Function:
    """Compile a function on first use, and keep the machine code on disk."""
    dispatcher = _Kernel(function, targetoptions={"nopython": True, "nogil": True, **_OPTIONS})
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def method(function: Function) -> Function:
    """Make a `NamedTuple`'s method a kernel that other kernels can call.

    The tuple needs at least one field, and methods that share a name the same number of arguments.
    """
    name = function.__name__

    @wraps(function)
    def resolve(self: Any, *arguments: Any) -> Any:
        return getattr(self.instance_class, name).py_func

    if name not in _method_names:
        _method_names.add(name)
        _teach_numba(name, resolve)
    return kernel(function)


def _teach_numba(name: str, resolve: Callable[..., Any]) -> None:
    """As `overload_method` does, but that would hide a field of this name in every named tuple of the process."""
    options: dict[str, Any] = {"strict": False, "jit_options": dict(_OPTIONS)}
    everywhere: Any = templates.make_overload_method_template(types.BaseNamedTuple, name, resolve, "never", **options)

    class WhereDefined(everywhere):  # type: ignore[misc]
        def _resolve(self, kind: Any, attribute: str) -> Any:
            is_method = hasattr(getattr(kind.instance_class, attribute, None), "py_func")
            return super()._resolve(kind, attribute) if is_method else None

    templates.infer_getattr(WhereDefined)
    overload(resolve, **options)(resolve)


def inlined(function: Function) -> Function:
    """A plain function that kernels can call too."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def compile_as(function: Function, replacement: Function) -> None:
    """Where a kernel calls this plain function, it gets the kernel `replacement`."""
    source = cast(_Kernel, replacement).py_func
    overload(function, strict=False, jit_options=dict(_OPTIONS))(lambda *arguments: source)


def hint(function: Function) -> Function:
    """A function that only makes compiled code faster. Called from Python, it does nothing."""

    @wraps(function)
    def skip(*arguments: Any) -> None:
        pass

    overload(skip, strict=False, jit_options=dict(_OPTIONS))(lambda *arguments: function)
    return cast(Function, skip)


def entry_point(function: Function, *examples: object) -> Function:
    """A kernel's machine code for arguments like these. It checks no types, which saves microseconds in each call."""
    signature, dispatcher = tuple(map(typeof, examples)), cast(_Kernel, function)
    warm_up((function.__name__, kind_of(examples)), lambda: dispatcher.compile(signature), on_compile=lambda: None)
    return cast(Function, dispatcher.compile(signature))


def specialised(function: Function, argument: object) -> Function:
    """The kernel itself if `argument` is a compiled object, and otherwise its Python source."""
    return function if isinstance(argument, tuple) else cast(Function, cast(Any, function).py_func)
