"""DistributedDataParallel behind the interface of `Decentralized`, so that one script runs under either.

mpiexec -n 4 python all_reduce.py SCRIPT [ARGUMENTS]
"""

import copy
import os
import runpy
import sys
import tempfile
from types import SimpleNamespace

from mpi4py import MPI
from torch import distributed, nn

import dsgd_mpi.torch

WORLD = MPI.COMM_WORLD


class AllReduce:
    rank, size = WORLD.rank, WORLD.size

    def __init__(self, model, optimizer, **options):
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
        self._folder, self._model = tempfile.TemporaryDirectory(), model
        meeting = f"file://{WORLD.bcast(self._folder.name)}/meeting"
        distributed.init_process_group("gloo", meeting, rank=self.rank, world_size=self.size)
        # A shallow copy has the same parameters and layers, and keeps the model's own forward.
        model.forward = nn.parallel.DistributedDataParallel(copy.copy(model), **options).__call__

    def check(self, *_, **__):
        return SimpleNamespace(stop=False)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        del self._model.forward
        distributed.destroy_process_group()
        WORLD.barrier()
        self._folder.cleanup()


if __name__ == "__main__":
    dsgd_mpi.torch.Decentralized = AllReduce
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
