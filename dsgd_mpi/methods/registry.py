"""The built-in methods by name, and the method that a run's options stand for."""

import ast
from dataclasses import replace
from typing import Any

from ..declaring import flag, import_object
from ..errors import ImpossibleError, InputError, counted, listing, unknown
from ..options import Options
from ..topology import Topology
from .adam import Adam
from .allreduce import AllReduce
from .base import Method, hyperparameters
from .dsgd import Dsgd, Sgd
from .exact_diffusion import ExactDiffusion
from .gradient_tracking import GradientTracking
from .newton import Newton
from .push_sum import PushSum
from .svrg import Svrg

METHODS: dict[str, type[Method]] = {
    "dsgd": Dsgd,
    "sgd": Sgd,
    "gradient-tracking": GradientTracking,
    "exact-diffusion": ExactDiffusion,
    "push-sum": PushSum,
    "allreduce": AllReduce,
    "svrg": Svrg,
    "adam": Adam,
    "newton": Newton,
}


def is_builtin(algorithm: str) -> bool:
    return algorithm.partition("(")[0].strip() in (*METHODS, "auto")


def automatic_choice(options: Options, topology: Topology, is_linear: bool) -> str:
    """What `--algorithm auto` stands for."""
    if options.step_size is not None or options.momentum:
        return "dsgd"
    if "directed" in features(options, topology):
        return "push-sum"
    return "newton" if is_linear else "adam"


def resolve(options: Options) -> Method:
    """`algorithm` is a `Method` or its class, a built-in name or `file.py:Name`. A name may be followed by (a=1)."""
    method = options.algorithm
    arguments: dict[str, Any] = {}
    if isinstance(method, str):
        name, arguments = _split_call(method)
        if name not in METHODS and ":" not in name:
            raise unknown("algorithm", name, ["auto", *METHODS, "file.py:Name"])
        method = METHODS.get(name) or import_object(name, "algorithm")
    kind = method if isinstance(method, type) else type(method)
    if not issubclass(kind, Method):
        raise InputError(f"--algorithm takes a subclass of dsgd_mpi.Method, which {kind.__name__} is not")
    if kind.step is Method.step and kind.stepper is Method.stepper:
        raise InputError(f"{kind.__name__} needs a method step(self, x, state, workers)")
    if options.momentum:
        if "momentum" not in _field_names(kind):
            raise ImpossibleError(f"--momentum needs a method with such a field, which {kind.__name__} is not")
        arguments["momentum"] = options.momentum
    return _with_arguments(method, arguments)


def _split_call(spec: str) -> tuple[str, dict[str, Any]]:
    if not spec.rstrip().endswith(")") or "(" not in spec:
        return spec, {}
    opening = spec.index("(", max(0, spec.find(".py:")))  # a folder's name may have brackets too
    try:
        call: Any = ast.parse(f"f{spec[opening:]}", mode="eval").body
        if not call.args:
            return spec[:opening].strip(), {each.arg: ast.literal_eval(each.value) for each in call.keywords}
    except (SyntaxError, ValueError, AttributeError):
        pass
    raise InputError(f"in --algorithm {spec}, give each hyperparameter a name and a plain value, as in (alpha=0.5)")


def _field_names(kind: type) -> list[str]:
    return [field.name for field in hyperparameters(kind)]


def _with_arguments(method: Any, arguments: dict[str, Any]) -> Method:
    kind = method if isinstance(method, type) else type(method)
    try:
        made: Method = kind(**arguments) if method is kind else replace(method, **arguments) if arguments else method
    except TypeError as error:
        known = listing(_field_names(kind)) or "none; to make its fields such, mark it @dataclass"
        raise InputError(f"--algorithm: {error}. The hyperparameters of {kind.__name__}: {known}") from error
    return made


def features(options: Options, topology: Topology) -> dict[str, str]:
    """What a run needs its method to support, each with the words for it."""
    needed = {}
    if topology.workers > 1:
        needed["workers"] = counted(topology.workers, "worker")
    if not topology.is_fixed:
        needed["varying"] = f"the time-varying graph {topology.name}"
    elif not topology.is_two_way:
        needed["directed"] = f"the directed graph {topology.name}"
    if (options.local_steps or 1) > 1:
        needed["local_steps"] = flag("local_steps")
    return needed | {name: flag(name) for name in ("compress", "link_failure") if getattr(options, name)}


def require_support(method: Method, options: Options, topology: Topology) -> None:
    needed = features(options, topology)
    for feature in (name for name in needed if name not in method.supports):
        suitable = [name for name, kind in METHODS.items() if needed.keys() <= kind.supports]
        if not method.builtin_name:
            remedy = f"; if it does, add {feature!r} to its `supports`"
        else:
            remedy = f"; use --algorithm {suitable[0]}" if suitable else ""
        name = method.builtin_name or type(method).__name__
        raise ImpossibleError(f"--algorithm {name} does not work with {needed[feature]}{remedy}")
