"""dsgd train"""

import re
import secrets
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from .options import Json, with_options
from .summary import conclude

DATA = "A table, a LIBSVM file, or example:digits, example:breast-cancer, example:diabetes or example:iris."


@with_options()
def train(data: Annotated[str, typer.Argument(metavar="DATA", help=DATA)], json: Json = False, **options: Any) -> None:
    """Train until a stop rule fires, and save a run folder.

    Under mpirun each rank is a worker. --ranks starts such a job, and --workers simulates one.
    """
    from ..data.readers.source import Given
    from ..runs.life_cycle import Request
    from ..training.api import run

    conclude(run(Request(Given(data), options | {"out": options["out"] or new_folder(data)})), json)


def new_folder(data: str) -> str:
    stem = re.sub(r"\W+", "-", Path(data.removeprefix("example:")).name.partition(".")[0]).strip("-")
    return f"runs/{time.strftime('%Y%m%d-%H%M%S')}-{stem[:40]}-{secrets.token_hex(2)}"
