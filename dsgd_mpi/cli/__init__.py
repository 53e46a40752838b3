"""The `dsgd` command: parse, call and print. Commands import what they need only when they run."""

import atexit
import gc
import os
import sys
import time
import warnings
from typing import Annotated, NoReturn

import typer

from .. import __version__
from ..comm.launcher import is_first_process
from ..errors import InputError, JobError, JoinError, printable
from .doctor import doctor
from .plan import plan
from .runs import embed, predict, report, resume, train
from .study import study
from .topology import topology

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (train, resume, predict, report, plan, topology, study, embed, doctor):
    app.command()(command)


@app.callback(invoke_without_command=True)
def dsgd(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Decentralized SGD over MPI that knows when to stop."""
    if version or context.invoked_subcommand is None:
        if is_first_process():
            print(f"dsgd-mpi {__version__}" if version else context.get_help())
        raise typer.Exit


def main() -> NoReturn:
    # Before numpy loads: otherwise each of a host's ranks starts a BLAS thread for each of its cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Searching the libraries' many objects for cycles, while they load and again at the end, costs a fifth of a run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    warnings.formatwarning = lambda message, *_: f"warning: {printable(str(message))}\n"
    try:
        status = app(prog_name="dsgd", standalone_mode=False)
    except typer.TyperException as error:
        _fail(error.format_message(), 2)
    except InputError as error:
        _fail(str(error), 2, on_every_rank=isinstance(error, JoinError))
    except MemoryError as error:
        _fail(f"out of memory: {error}", 2)
    except JobError as error:
        _fail(str(error), error.exit_code)
    sys.exit(status)


def _fail(message: str, status: int, on_every_rank: bool = False) -> NoReturn:
    """Every rank meets the same error, and the first prints it."""
    if on_every_rank or is_first_process():
        lines = message.split("\n") if status == 1 else [message]  # bad input can hold a line break of its own
        print("error:", "\n".join(map(printable, lines)), file=sys.stderr, flush=True)
    else:
        time.sleep(1)  # a launcher may kill the first rank as soon as another exits
    sys.exit(status)
