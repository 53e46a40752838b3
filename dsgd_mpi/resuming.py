"""`resume`, for whichever kind of run a folder holds."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from .comm.connect import connect
from .data.load import Given
from .runs.endings import raise_for
from .runs.folder import kind_of_checkpoints
from .runs.life_cycle import Request
from .runs.progress import Callback


def resume(
    folder: str | os.PathLike[str],
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    callback: Callback | None = None,
    comm: Any = None,
    **changes: Any,
) -> Any:
    """Go on from a folder's last checkpoint, to the same bits as an unbroken run. It ends as `train` or `embed` does.

    Args:
        X, y, sample_weight: Needed if the run's rows came from Python, or their file has moved.
        **changes: `epsilon`, `max_steps`, `max_seconds`, `checkpoint_seconds`, `stall_seconds`, `ranks`,
            `threads` and `quiet`. Also `validation` on the same terms as X, and `model` and `algorithm`
            if they are your own. For an embedding, also `iterations` and `tolerance`.
    """
    raise_for(result := go_on(folder, Request(Given(X, y, sample_weight), changes, callback), comm))
    return result


def go_on(folder: str | os.PathLike[str], request: Request, comm: Any = None) -> Any:
    """Every ending is simply a result."""
    name, ranks = os.fspath(folder) or ".", connect(comm)
    changes = request.stated | {"out": name}
    with ranks.running():
        kind = ranks.on_root(lambda: kind_of_checkpoints(Path(name).expanduser()))
    if kind == "embedding":
        from .tsne.api import run_embedding

        changes = {"iterations" if option == "max_steps" else option: value for option, value in changes.items()}
        return run_embedding(replace(request, arguments=changes, resumes=True), ranks)
    from .training.api import run

    return run(replace(request, arguments=changes, resumes=True), comm)
