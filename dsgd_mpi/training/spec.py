"""How to set a run up again: its options, its mixing matrix, and where its data lies."""

import hashlib
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, Self

from ..arrays import Array
from ..data.readers.files import Location
from ..data.readers.source import Given
from ..errors import InputError
from ..methods.registry import is_builtin
from ..models import catalogue
from ..options import Options
from ..topology import Topology, make_topology
from .problem import Problem


@dataclass(frozen=True)
class RunSpec:
    options: dict[str, Any]
    settled: dict[str, Any]
    """The automatic choices, which other ranks or a later release might make differently."""
    parameters: int
    topology: dict[str, Any]
    data: Location | None
    validation: Location | None
    digests: list[str]
    weight_digests: list[str]
    bound: dict[str, Any] | None = None
    frozen_digest: str | None = None
    method: str | None = None
    """With its hyperparameters."""

    @classmethod
    def of(cls, problem: Problem, given: Given, options: Options) -> Self:
        """`options` are the caller's, in which a step size may still be a name."""
        topology, folder = problem.topology, options.out or "."
        saved_topology: dict[str, Any] = {"name": topology.name}
        if topology.is_fixed:
            matrix = topology.rounds[0]
            saved_topology |= {"rho": topology.rho, "csr": [matrix.data, matrix.indices, matrix.indptr]}
        frozen = problem.architecture.frozen
        return cls(
            options.record(),
            {"workers": topology.workers}
            | ({"algorithm": str(problem.method)} if options.algorithm == "auto" else {})
            | {name: getattr(problem.options, name) for name in ("step_size", "epsilon", "max_steps")}
            | {name: getattr(problem, name) for name in ("l2", "batch_size", "epoch_length", "check")},
            len(problem.start),
            saved_topology,
            Location.of(given.data, folder),
            Location.of(options.validation, folder) if _holds_rows(options.validation) else None,
            [digest for _, digest in problem.data.digests],
            problem.data.weight_digests,
            problem.bound,
            hashlib.sha256(b"" if frozen is None else frozen.data).hexdigest(),
            str(problem.method),
        )

    @property
    def was_automatic(self) -> bool:
        """Whether format 1 stored it for a run of the default algorithm without a step size."""
        saved = self.options | self.settled
        return self.method is None and saved["algorithm"] == "dsgd" and saved["step_size"] is None

    def arguments(self, needs_data: bool, changes: dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
        """The data's file and the options with which to go on."""
        folder, saved = changes["out"], self.options
        self._require_allowed(changes)
        arguments = saved | self.settled | {"topology": self.saved_topology(), "rho": None, "init": None}
        if self.was_automatic:
            arguments |= {"algorithm": "auto", "batch_size": saved["batch_size"], "epoch_length": saved["epoch_length"]}
        if "validation" not in changes and _holds_rows(saved["validation"]):
            arguments["validation"] = self._found("validation", folder)
        return self._found("data", folder) if needs_data else None, arguments

    def continued(self, now: Self, names: list[str], changes: dict[str, Any]) -> Self:
        """The spec from here on, if `now`, whose sources of rows have these `names`, is still the same run."""
        for name, then, digest in zip_longest(names, self.digests, now.digests):
            if digest != then:
                raise InputError(
                    f"{name or 'the validation data'} is not what this run was trained on: it has changed. "
                    "If the original is elsewhere, name it with --data or --validation"
                )
        if now.weight_digests != self.weight_digests:
            raise InputError("sample_weight is not what this run was trained with")
        if now.parameters != self.parameters:
            raise InputError(f"this model takes {now.parameters:,} parameters, but the run has {self.parameters:,}")
        if self.method not in (None, now.method):
            raise InputError(f"a run keeps its method and hyperparameters, which are {self.method}, not {now.method}")
        if self.frozen_digest not in (None, now.frozen_digest):
            raise InputError("the module's frozen parameters are not those that this run was trained with")
        changed = [*changes, "ranks", "threads", "quiet", *(["algorithm"] if self.was_automatic else [])]
        return replace(now, options=self.options | {name: now.options[name] for name in changed})

    def _require_allowed(self, changes: dict[str, Any]) -> None:
        saved = self.options | self.settled
        if "validation" in changes and not _holds_rows(saved["validation"]):
            raise InputError("a run keeps its --validation")
        if is_builtin(saved["algorithm"]) and "algorithm" in changes:
            raise InputError(f"a run keeps its --algorithm, which is {saved['algorithm']}")
        if not is_builtin(saved["algorithm"]) and "algorithm" not in changes:
            raise InputError(
                f"this run uses a method of your own ({self.method}). A run folder never runs code by itself, "
                "so name the method again: --algorithm file.py:Name, or resume(folder, algorithm=...)"
            )
        if not catalogue.is_builtin(saved["model"]) and "model" not in changes:
            raise InputError(
                f"this run uses a model of your own ({saved['model']}). A run folder never runs code by itself, "
                "so name the model again: --model module:object, or resume(folder, model=...)"
            )
        if str(saved.get("loss")).startswith("<") != ("loss" in changes):
            raise InputError("pass loss= again if, and only if, this run's was a Python object")
        model = changes.get("model", saved["model"])
        if model != saved["model"] and (catalogue.is_builtin(saved["model"]) or catalogue.is_builtin(model)):
            raise InputError(f"a run keeps its --model, which is {saved['model']}")
        if changes.get("epsilon") == "auto" and None not in (saved["epsilon"], saved["step_size"]):
            raise InputError("with a constant step size, a run that began with an --epsilon needs one to go on")

    def _found(self, option: str, folder: str) -> str:
        location: Location | None = getattr(self, option)
        if location is None:
            raise InputError(
                f"this run's {option} came from Python and not from a file, so pass it again: "
                f"dsgd_mpi.resume(folder, {'X, y' if option == 'data' else 'validation=...'})"
            )
        return location.find(folder, option, self.digests)

    def saved_topology(self) -> Topology:
        from scipy import sparse

        if "csr" not in self.topology:  # one that varies is built in, and follows from the seed
            return make_topology(self.topology["name"], self.settled["workers"], seed=self.options["seed"])
        csr: list[Array] = self.topology["csr"]
        matrix = sparse.csr_array(tuple(csr), shape=(self.settled["workers"],) * 2)
        return Topology(self.topology["name"], (matrix,), self.topology["rho"])


def _holds_rows(validation: Any) -> bool:
    return isinstance(validation, str) and validation != "train"
