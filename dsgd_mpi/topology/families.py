"""The graph families, by name."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import networkx as nx

from ..errors import ImpossibleError, InputError, counted, unknown
from ..options import MOST_WORKERS
from . import varying

# networkx takes some 300 bytes and a microsecond or two for an edge.
MOST_EDGES = 5_000_000
_DRAWS = 100


@dataclass(frozen=True)
class Family:
    """`build`, `exists` and `edges` take the number of nodes and then the family's parameters.

    `build` returns a graph, or a list of mixing matrices if the family `varies`. A `random` family also takes a seed.
    """

    build: Callable[..., Any]
    parameters: str = ""
    example: str = ""
    exists: Callable[..., bool] = lambda n, *_: True
    edges: Callable[..., float] = lambda n, *_: n
    random: bool = False
    varies: bool = False


def _lattice(rows: int, columns: int, periodic: bool) -> Any:
    line = nx.cycle_graph if periodic else nx.path_graph
    return nx.cartesian_product(line(rows), line(columns))


def _barbell(n: int) -> Any:
    return nx.barbell_graph(n // 2, n % 2) if n >= 4 else nx.path_graph(n)


def _regular(n: int, k: int, seed: random.Random) -> Any:
    if k == 2:  # the only connected one, and a rare draw
        return nx.cycle_graph(n)
    if 2 * k > n:  # drawing a dense one directly can take for ever
        return nx.complement(nx.random_regular_graph(n - 1 - k, n, seed))
    return nx.random_regular_graph(k, n, seed)


FAMILIES = {
    "ring": Family(nx.cycle_graph),
    "directed-ring": Family(lambda n: nx.cycle_graph(n, nx.DiGraph)),
    "path": Family(nx.path_graph),
    "star": Family(lambda n: nx.star_graph(n - 1)),
    "complete": Family(nx.complete_graph, edges=lambda n: n * n / 2),
    "grid": Family(lambda n, r, c: _lattice(r, c, False), "RxC", "4x8"),
    "torus": Family(lambda n, r, c: _lattice(r, c, True), "RxC", "4x8"),
    "hypercube": Family(
        lambda n: nx.hypercube_graph(n.bit_length() - 1) if n > 1 else nx.path_graph(1),
        exists=lambda n: n.bit_count() == 1,
    ),
    "exponential": Family(lambda n: nx.circulant_graph(n, [2**k for k in range((n - 1).bit_length())])),
    "tree": Family(lambda n: nx.full_rary_tree(2, n)),
    "barbell": Family(_barbell, edges=lambda n: n * n / 4),
    "regular": Family(
        _regular,
        "K",
        "3",
        exists=lambda n, k: n == k + 1 or (n > k >= 2 and n * k % 2 == 0),
        edges=lambda n, k: n * k / 2,
        random=True,
    ),
    "erdos-renyi": Family(nx.fast_gnp_random_graph, "P", "0.2", edges=lambda n, p: p * n * n / 2, random=True),
    "small-world": Family(
        nx.watts_strogatz_graph,
        "K,P",
        "4,0.1",
        exists=lambda n, k, p: n > k,
        edges=lambda n, k, p: n * k / 2,
        random=True,
    ),
    "geometric": Family(
        nx.random_geometric_graph, "R", "0.4", edges=lambda n, r: min(1, math.pi * r * r) * n * n / 2, random=True
    ),
    "one-peer-exponential": Family(varying.one_peer_exponential, varies=True),
    "base": Family(
        varying.base, "K", "2", exists=lambda n, k: k > 0, edges=lambda n, k: n * min(n, k) / 2, varies=True
    ),
    "random-matching": Family(varying.tournament, random=True, varies=True),
}

# For each form of parameters: their types, what makes them valid, and that in words.
_PARAMETERS: dict[str, tuple[tuple[type, ...], Callable[..., bool], str]] = {
    "": ((), lambda: True, "no parameters"),
    "RxC": ((int, int), lambda r, c: min(r, c) >= 1, "rows and columns, or nothing"),
    "K": ((int,), lambda k: k >= 0, "a degree"),
    "P": ((float,), lambda p: 0 < p <= 1, "a probability above 0"),
    "K,P": ((int, float), lambda k, p: k >= 2 and k % 2 == 0 and 0 <= p <= 1, "an even degree and a probability"),
    "R": ((float,), lambda r: r > 0, "a radius in the unit square"),
}


def generate(spec: str, n: int | None, seed: int) -> tuple[str, Family, Any]:
    """The full name, the family and what it builds, for a description such as `regular:3`."""
    name, _, text = spec.strip().lower().partition(":")
    if name not in FAMILIES:
        raise unknown("topology", name, [*FAMILIES, "or a file such as .edgelist, .csv, .graphml, .gml or .mtx"])
    family = FAMILIES[name]
    if n is None and not (family.parameters == "RxC" and text):
        raise InputError(f"a {name} of how many workers? Pass --workers")
    n = n or 1
    if family.parameters == "RxC" and not text:
        rows = max(r for r in range(1, math.isqrt(n) + 1) if n % r == 0)
        text = f"{rows}x{n // rows}"
    parameters = _parse(name, text)
    full_name = f"{name}:{text}" if text else name
    if family.parameters == "RxC":
        n = math.prod(parameters)

    if not family.exists(n, *parameters):
        sizes = [size for size in range(1, MOST_WORKERS + 1) if family.exists(size, *parameters)]
        nearest = [size for size in sizes if size < n][-1:] + [size for size in sizes if size > n][:1]
        advice = f"; try --workers {' or '.join(map(str, nearest))}" if nearest else ""
        raise ImpossibleError(f"there is no {full_name} of {counted(n, 'worker')}{advice}")
    if n > MOST_WORKERS or family.edges(n, *parameters) > MOST_EDGES:
        raise InputError(
            f"{full_name} of {n:,} workers is past the limit of {MOST_WORKERS:,} workers and {MOST_EDGES:,} edges; "
            "exponential mixes fast with few edges"
        )
    if family.varies and n == 1:
        return full_name, FAMILIES["path"], nx.path_graph(1)
    if not family.random:
        return full_name, family, family.build(n, *parameters)
    if family.varies:
        return full_name, family, family.build(n, *parameters, seed)
    generator = random.Random(seed)
    for _ in range(max(3, min(_DRAWS, MOST_WORKERS // n))):
        if nx.is_connected(graph := family.build(n, *parameters, seed=generator)):
            return full_name, family, graph
    raise ImpossibleError(f"every draw of {full_name} on {n:,} workers fell into pieces; raise {family.parameters[0]}")


def _parse(name: str, text: str) -> list[Any]:
    family = FAMILIES[name]
    types, valid, meaning = _PARAMETERS[family.parameters]
    try:
        words = text.replace("x", ",").split(",") if text else []
        parameters = [kind(word) for kind, word in zip(types, words, strict=True)]
        if valid(*parameters):
            return parameters
    except ValueError:
        pass
    example = f", as in {name}:{family.example}" if family.example else ""
    raise InputError(f"the topology {name} takes {meaning}{example}" + (f", not {text!r}" if text else ""))
