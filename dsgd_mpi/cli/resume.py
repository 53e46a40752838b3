"""dsgd resume"""

from typing import Annotated, Any

import typer

from ..options import Options
from ..tsne.options import EmbedOptions
from .options import Json, with_options
from .summary import conclude


@with_options(["iterations", "tolerance"], defaults=False, of=EmbedOptions)
@with_options([*Options.changeable, "device"], defaults=False)
def resume(
    folder: Annotated[str, typer.Argument(metavar="RUN", help="A run folder.")],
    data: Annotated[str | None, typer.Option(metavar="FILE", help="The run's data, if it has moved.")] = None,
    validation: Annotated[str | None, typer.Option(metavar="FILE", help="Likewise its validation file.")] = None,
    model: Annotated[
        str | None, typer.Option(metavar="module:object", help="Your own model, if the run uses one.")
    ] = None,
    algorithm: Annotated[
        str | None, typer.Option(metavar="file.py:Name", help="Your own method, if the run uses one.")
    ] = None,
    json: Json = False,
    **changes: Any,
) -> None:
    """Go on from the last checkpoint, to the same bits as an unbroken run.

    The number of ranks may differ from before. Options that are left out stay as they were.
    """
    from ..data.readers.source import Given
    from ..resuming import go_on
    from ..runs.life_cycle import Request

    changes |= {"validation": validation, "model": model, "algorithm": algorithm}
    conclude(go_on(folder, Request(Given(data), changes)), json)
