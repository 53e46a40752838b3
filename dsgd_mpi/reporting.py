"""`report`, for whatever a folder holds."""

import os
from pathlib import Path

from .runs import read_run
from .runs.journal import is_study, read_study


def report(folder: str | os.PathLike[str]) -> Path:
    """Write report.html for a run, or for a study as far as it has come, and return its path."""
    path = Path(folder).expanduser()
    if is_study(path):
        from .studies.report import write_study_report
        from .studies.tables import Study

        return write_study_report(Study(*read_study(path)), path)
    record, arrays, history = read_run(path)
    if record["kind"] == "embedding":
        from .tsne.pictures import write_embedding_report

        return write_embedding_report(path, record, arrays, history)
    from .report.run import write_run_report

    return write_run_report(path, record, history)
