"""Who talks to whom: a graph, its mixing matrix, and how fast that mixes."""

from .topology import Topology, make_topology

__all__ = ["Topology", "make_topology"]
