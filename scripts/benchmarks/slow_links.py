"""Workload N: a PyTorch step on four hosts whose links take as long for one model as the computing does.

The hosts are network namespaces, so this needs root. A sleep stands for the computing on every side.
"""

import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, nullcontext

HOSTS, MBIT, LAYERS, WIDTH, STEPS = 4, 200, 8, 360, 20
SECONDS = 32 * LAYERS * WIDTH * (WIDTH + 1) / (0.95e6 * MBIT)  # TCP's headers take a twentieth


@contextmanager
def hosts(count, mbit):
    """Their names. Each has an eth0 on one bridge, and sends no faster than that."""

    def ip(words):
        subprocess.run(["ip", *words.split()], check=True, timeout=30)

    switch, *names = (f"dsgd-{os.getpid()}-{name}" for name in ["switch", *range(count)])
    with ExitStack() as stack:
        for name in (switch, *names):
            ip(f"netns add {name}")
            stack.callback(ip, f"netns delete {name}")
        ip(f"-n {switch} link add name bridge0 up type bridge")
        for number, name in enumerate(names):
            ip(f"-n {name} link add name eth0 up type veth peer name port{number} netns {switch}")
            ip(f"-n {switch} link set port{number} master bridge0 up")
            ip(f"-n {name} address add 10.77.0.{number + 1}/24 dev eth0")
            ip(f"-n {name} link set lo up")
            ip(f"netns exec {name} tc qdisc add dev eth0 root tbf rate {mbit}mbit burst 64kb latency 20ms")
        yield names


def main():
    from whole_jobs import OVER_TCP

    from dsgd_mpi.comm.launch import launcher_command

    environment = os.environ | OVER_TCP | {"FI_TCP_IFACE": "eth0", "GLOO_SOCKET_IFNAME": "eth0"}
    with hosts(HOSTS, MBIT) as names:
        ranks = [
            word for name in names for word in (":", "-n", "1", "ip", "netns", "exec", name, sys.executable, __file__)
        ]
        subprocess.run([*launcher_command(), *ranks[1:]], env=environment, check=True, timeout=600)


def compare():
    import torch
    from all_reduce import WORLD, AllReduce
    from torch import nn

    from dsgd_mpi.torch import Decentralized

    def seconds_a_step(wrap):
        model = nn.Sequential(*(nn.Linear(WIDTH, WIDTH) for _ in range(LAYERS)))
        for layer in model:  # a third goes forwards, and two thirds backwards
            layer.register_forward_hook(lambda *_: time.sleep(SECONDS / LAYERS / 3))
            layer.weight.register_hook(lambda _: time.sleep(2 * SECONDS / LAYERS / 3))
        optimizer, times = torch.optim.SGD(model.parameters(), 1e-3), []
        with wrap(model, optimizer):
            for _ in range(STEPS + 5):
                optimizer.zero_grad()
                model(torch.randn(2, WIDTH)).square().mean().backward()
                optimizer.step()
                times.append(time.perf_counter())
        return max(WORLD.allgather((times[-1] - times[-1 - STEPS]) / STEPS))

    alone, ours = seconds_a_step(lambda *_: nullcontext()), seconds_a_step(Decentralized)
    by_bucket = {mb: seconds_a_step(lambda *given, mb=mb: AllReduce(*given, bucket_cap_mb=mb)) for mb in (0.4, 1, 25)}
    if WORLD.rank == 0:
        print(f"\nN  {HOSTS} hosts at {MBIT} Mbit/s; ms a step")
        print(f"  no communication {1e3 * alone:.0f}")
        print(f"  Decentralized {1e3 * ours:.0f}, {ours / alone:.2f}x that; the goal is at most 1.1x")
        for mb, theirs in by_bucket.items():
            print(
                f"  DistributedDataParallel, {mb} MB buckets {1e3 * theirs:.0f}, {theirs / ours:.2f}x ours; goal 1.7x"
            )


if __name__ == "__main__":
    compare()
