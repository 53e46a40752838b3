"""Each rank's peak memory on a large file that four ranks shard. The limit is 1.5 times its share plus 400 MB."""

import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

RANKS, COLUMNS = 4, 100


def write(path, rows):
    import pyarrow as pa
    from pyarrow import parquet

    cells = np.random.default_rng(0).standard_normal((rows, COLUMNS))
    cells[:, -1] = cells[:, :10].sum(axis=1) + cells[:, -1] > 0
    if path.suffix == ".npy":
        np.save(path, cells)
    else:
        parquet.write_table(pa.table({f"x{j}": column for j, column in enumerate(cells.T)}), path)


def measure(path):
    from mpi4py import MPI

    import dsgd_mpi

    began = time.perf_counter()
    result = dsgd_mpi.train(path, partition="iid", quiet=True)
    peak_kb = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    peaks = MPI.COMM_WORLD.gather(round(peak_kb * 1024 / 1e6))
    return peaks, time.perf_counter() - began - result.seconds


def main():
    import dsgd_mpi
    from dsgd_mpi.comm.launch import launch

    dsgd_mpi.train("example:breast-cancer", workers=RANKS, quiet=True)  # compile
    print(f"\nMemory; {RANKS} ranks, {COLUMNS} columns")
    for rows in (250_000, 2_500_000):
        for suffix in (".npy", ".parquet"):
            with tempfile.TemporaryDirectory() as folder:
                write(path := Path(folder, "data" + suffix), rows)
                if status := launch(RANKS, [__file__, str(path), str(8 * rows * COLUMNS / 1e6)], {}):
                    sys.exit(status)


if __name__ == "__main__":
    (peaks, set_up), size = measure(sys.argv[1]), float(sys.argv[2])
    if peaks:
        limit = 1.5 * size / RANKS + 400
        verdict = f"limit {limit:.0f} MB {'met' if max(peaks) < limit else 'MISSED'}"
        print(f"  {size:5.0f} MB {Path(sys.argv[1]).suffix:<9} peaks {peaks} MB, {verdict}; set-up {set_up:.1f} s")
