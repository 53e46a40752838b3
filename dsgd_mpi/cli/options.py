"""Command-line parameters, made from the fields of `Options`."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import Field, fields
from typing import Annotated, Any, TypeVar

import typer

from ..declaring import OptionSet, flag, switch
from ..models.losses import LOSSES
from ..options import Options

Command = TypeVar("Command", bound=Callable[..., None])

_DATA = (
    "A table or a LIBSVM file, a folder or a quoted glob of its parts, "
    "or example:digits, example:breast-cancer, example:diabetes or example:iris."
)
Data = Annotated[str, typer.Argument(metavar="DATA", help=_DATA)]
Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]


def with_options(
    names: Collection[str] | None = None, defaults: bool = True, of: type[OptionSet] = Options
) -> Callable[[Command], Command]:
    """Replace a command's `**options` with some or all of them. They arrive as text, or as None if not given."""

    def decorate(command: Command) -> Command:
        own = [each for each in inspect.signature(command).parameters.values() if each.kind != each.VAR_KEYWORD]
        added = [_parameter(each, defaults) for each in fields(of) if names is None or each.name in names]
        command.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        return command

    return decorate


def _parameter(option: Field[Any], with_default: bool) -> inspect.Parameter:
    name, help, default = flag(option.name), option.metadata["help"], option.default
    help = help.replace("{losses}", ", ".join(LOSSES))
    kind: Any = list[str] if default == () else str
    if option.metadata["parse"] is switch:
        kind = bool
        if default is not False:
            name += f"/--no-{name.removeprefix('--')}"
    elif default not in (None, ()):
        help += f" Default: {default}."
    help = help if with_default else help.partition(" Default:")[0]
    metavar = option.metadata["metavar"] or None
    declared = typer.Option(name, help=help, metavar=metavar, show_default=False, hidden=not option.metadata["help"])
    return inspect.Parameter(
        option.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, declared]
    )
