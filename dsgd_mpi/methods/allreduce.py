from dataclasses import dataclass

from .adapt_combine import AdaptCombine


@dataclass(frozen=True)
class AllReduce(AdaptCombine):
    """The centralised baseline. With `local_steps` it is local SGD.

        x <- the mean over all workers of x - eta g

    Args:
        momentum: The weight of quasi-global momentum, such as 0.9.

    References:
        Stich, "Local SGD converges fast and communicates little", 2019.
    """

    supports = frozenset({"workers", "local_steps"})
    uses_graph = False
    has_quasi_global_momentum = True
