"""What the manual's PyTorch examples learn under `Decentralized`, and under DistributedDataParallel."""

import statistics
import subprocess
import sys
from pathlib import Path

from dsgd_mpi.comm.launch import launcher_command

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "docs/examples"


def score(ranks, *arguments):
    command = [*launcher_command(), "-n", ranks, sys.executable, *arguments]
    printed = subprocess.run([*map(str, command)], stdout=subprocess.PIPE, text=True, check=True, timeout=1200).stdout
    return float(printed.split()[-1])


def main():
    for example in sorted(EXAMPLES.glob("*.py")):
        print(f"\n{example.name} on 4 ranks: its score with each seed, and their mean")
        for name, way in {"DistributedDataParallel": [HERE / "all_reduce.py"], "Decentralized": []}.items():
            scores = [score(4, *way, example, "--seed", seed) for seed in range(3)]
            print(
                f"  {name:<26}{'  '.join(f'{each:.4f}' for each in scores)}    {statistics.mean(scores):.4f}",
                flush=True,
            )
