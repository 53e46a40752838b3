"""Train and predict 4 GB of numbers in a container that may use 1 GB, and in one without a limit.

The image is empty and borrows this machine's Python, so no registry is needed. A limit does not count pages that
are already cached, so the file is dropped from the cache before every command.
"""

import io
import os
import shutil
import subprocess
import sys
import tarfile
import time
from pathlib import Path

from large_tables import FOLDER, table

ROWS, IMAGE, SECONDS = 12_200_000, "dsgd-benchmark-empty", 900
RUN = FOLDER / "run"


def docker(*arguments, **given):
    subprocess.run(["docker", *map(str, arguments)], check=True, timeout=SECONDS, stdout=subprocess.DEVNULL, **given)


def seconds(limit, path, *command):
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    borrowed = {"/usr", "/lib", "/lib64", "/etc/ld.so.cache", sys.base_prefix, sys.prefix, Path(__file__).parents[2]}
    options = [f"--volume={place}:{place}:ro" for place in borrowed if Path(place).exists()]
    options += [f"--volume={FOLDER}:{FOLDER}", f"--env=TMPDIR={FOLDER}", f"--env=XDG_CACHE_HOME={FOLDER}"]
    options += [f"--user={os.getuid()}", "--network=none", "--rm"]
    options += [f"--memory={limit}", f"--memory-swap={limit}"] if limit else []
    began = time.perf_counter()
    docker("run", *options, IMAGE, sys.executable, "-m", "dsgd_mpi", *command)
    return time.perf_counter() - began


def job(limit, path):
    shutil.rmtree(RUN, ignore_errors=True)
    training = seconds(limit, path, "train", path, "--out", RUN, "--quiet")
    return training, seconds(limit, path, "predict", RUN, path, "--out", RUN / "predictions.parquet")


def main():
    tarfile.open(fileobj=(empty := io.BytesIO()), mode="w").close()
    docker("import", "-", IMAGE, input=empty.getvalue())
    job(None, table("numbers", 200_000, ".csv", seed=2))  # compile
    print(f"\nBeyond memory: {ROWS:,} rows of 41 numbers; seconds without a limit, and with 1 GB; the goal is 3x")
    for suffix in os.environ.get("SUFFIXES", ".csv,.parquet,.npy").split(","):
        path = table("numbers", ROWS, suffix)
        for name, free, limited in zip(("train", "predict"), job(None, path), job(10**9, path), strict=True):
            verdict = "met" if limited <= 3 * free else "MISSED"
            print(f"  {suffix:<9}{name:<8}{free:6.1f} {limited:6.1f}  {limited / free:.1f}x {verdict}", flush=True)
    docker("image", "rm", IMAGE)
