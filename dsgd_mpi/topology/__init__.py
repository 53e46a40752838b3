"""The workers' communication graph, its mixing matrix, and how fast that mixes."""

from .topology import ALL_REDUCE, Topology, make_topology
