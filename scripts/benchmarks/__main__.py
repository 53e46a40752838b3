"""Run the named benchmarks, or all of the timed ones. docs/performance.md describes them."""

import os
import sys
from importlib import import_module
from pathlib import Path

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")

import one_process
import studies

from dsgd_mpi.comm.launch import launch


def on_two_ranks(*workload, script="two_ranks.py"):
    if status := launch(2, [str(Path(__file__).with_name(script)), *workload], {}):
        sys.exit(status)


def neighbours():
    """Each workload at half and twice its size."""
    for workload in ["A", "50"], ["A", "200"], ["B", "16"], ["B", "64"]:
        on_two_ranks(*workload)
    one_process.neighbours()


TIMED = {
    "A": lambda: on_two_ranks("A"),
    "B": lambda: on_two_ranks("B"),
    **one_process.WORKLOADS,
    "H": lambda: import_module("reading").main(),
    "G": lambda: import_module("embedding").main(),
    "start-up": lambda: import_module("start_up").main(),
}
MODULES = (
    "quality",
    "checkpoints",
    "bounds",
    "distance",
    "prediction",
    "published",
    "thin_links",
    "losses",
    "default_runs",
    "survey_steps",
    "survey_data",
    "survey_commands",
    "growth",
    "coordinator",
    "beyond_memory",
)
BENCHMARKS = TIMED | {name.replace("_", "-"): lambda name=name: import_module(name).main() for name in MODULES}
BENCHMARKS |= {"ready-studies": studies.ready, "study": studies.overhead, "workers": studies.many_workers}
BENCHMARKS |= {name: lambda name=name: import_module("whole_jobs").main(name) for name in ("I", "J", "K", "M")}
BENCHMARKS |= {"neighbours": neighbours}
BENCHMARKS |= {"gossip": lambda: on_two_ranks(script="gossip.py")}
BENCHMARKS |= {"torch-N": lambda: import_module("slow_links").main()}
BENCHMARKS |= {"torch-examples": lambda: import_module("own_loop").main()}
BENCHMARKS |= {"torch": lambda: on_two_ranks(script="pytorch.py")}
BENCHMARKS |= {"embedding-sizes": lambda: import_module("embedding").sizes()}

if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"unknown benchmark {unknown.pop()!r}; choose from {', '.join(BENCHMARKS)}")
for name in sys.argv[1:] or TIMED:
    BENCHMARKS[name]()
