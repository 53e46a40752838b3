"""A run's life cycle, and the folders of runs and studies. docs/results.md and docs/studies.md have the formats."""

from .files import as_csv, strict_json
from .folder import Recorder, RunFolder, read_run
