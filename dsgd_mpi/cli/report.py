"""dsgd report"""

from pathlib import Path
from typing import Annotated

import typer

from ..comm.launcher import is_first_process
from ..errors import printable
from .output import show


def report(folder: Annotated[Path, typer.Argument(metavar="RUN", help="The folder of a run, or of a study.")]) -> None:
    """Write report.html, one file that works offline, and its figures as SVG and PNG."""
    from ..reporting import report

    if is_first_process():
        show(printable(str(report(folder))))
