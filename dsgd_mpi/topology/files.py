"""Users' own graphs and matrices, as sparse square matrices."""

import json
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx
import numpy as np
from scipy import sparse

from ..data.readers.text import format_suffix, read_unpacked, read_utf8, reading
from ..errors import InputError, as_input_error
from ..options import Options
from .edge_list import is_edge_list, read_edge_list, split_lines, without_comment


def is_file_name(spec: str) -> bool:
    return format_suffix(Path(spec)) in SUFFIXES


def read(path: Path) -> Any:
    suffix = format_suffix(path)
    if suffix in _FORMATS:
        name, reader = _FORMATS[suffix]
        with reading(path), as_input_error(_INVALID, lambda error: f"{path} is not valid {name}: {error}"):
            content = reader(path)
        return adjacency(content, str(path)) if isinstance(content, nx.Graph) else square(content, str(path))

    text = read_utf8(path)
    lines = split_lines(text.decode())
    if suffix in _TABLES and not is_edge_list(lines):
        return square(_read_matrix(path), str(path))
    return adjacency(read_edge_list(lines, str(path)), str(path))


def adjacency(graph: Any, name: str) -> Any:
    """Ones for a graph's edges, from row to column, whatever their attributes.

    Workers are the nodes in numerical order if all are numbers, and otherwise in the graph's order.
    """
    if not len(graph):
        raise InputError(f"{name} has no nodes")
    nodes = list(graph)
    with suppress(TypeError, ValueError):
        nodes = sorted(nodes, key=float)
    worker = {node: number for number, node in enumerate(nodes)}
    neighbours = [[worker[other] for other in graph.adj[node]] for node in nodes]
    starts = np.cumsum([0, *map(len, neighbours)])
    columns = np.fromiter((other for row in neighbours for other in row), np.int64)
    return sparse.csr_array((np.ones(len(columns)), columns, starts), shape=(len(nodes), len(nodes)))


def square(values: Any, name: str) -> Any:
    try:
        matrix = sparse.csr_array(values if sparse.issparse(values) else np.asarray(values, float), dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a family's name, a file, a networkx graph or a matrix") from error
    if matrix.ndim != 2 or not matrix.shape[0] == matrix.shape[1] > 0:
        raise InputError(f"{name} must be a square matrix, but its shape is {matrix.shape}")
    if not np.isfinite(matrix.data).all():
        raise InputError(f"{name} has an empty cell, NaN or infinity; write 0 where there is no link")
    matrix = matrix.copy()
    matrix.eliminate_zeros()
    return matrix


def _read_matrix(path: Path) -> Any:
    from ..data.preprocessing.features import FeatureEncoder
    from ..data.readers.source import read

    table = read(path, None, Options()).table
    if table.names and table.width == len(table) + 1:  # the rows are named too
        table = table.select(range(1, table.width))
    return np.concatenate([chunk for _, chunk in FeatureEncoder(table.width).expand(table)])


def _read_gml(path: Path) -> Any:
    """Nodes go by their labels, which GML does not require to be there or to differ."""
    graph = nx.parse_gml(read_utf8(path).decode(), label=None)
    labels = nx.get_node_attributes(graph, "label")
    return nx.relabel_nodes(graph, labels) if len(set(labels.values())) == len(graph) else graph


def _read_adjacency_list(path: Path) -> Any:
    lines = map(without_comment, read_utf8(path).decode().splitlines())
    return nx.parse_adjlist(filter(None, lines), comments="\n")  # networkx would cut a name at its #


def _read_node_link(path: Path) -> Any:
    content = json.loads(read_utf8(path))
    return nx.node_link_graph(content, edges="links" if "links" in content else "edges")


def _read_matrix_market(path: Path) -> Any:
    from scipy.io import mmread

    return mmread(BytesIO(read_utf8(path).rstrip() + b"\n"), spmatrix=False)


# XML names its own encoding.
_FORMATS: dict[str, tuple[str, Callable[[Path], Any]]] = {
    ".graphml": ("GraphML", lambda path: nx.read_graphml(BytesIO(read_unpacked(path)))),
    ".gexf": ("GEXF", lambda path: nx.read_gexf(BytesIO(read_unpacked(path)))),
    ".gml": ("GML", _read_gml),
    ".adjlist": ("as an adjacency list", _read_adjacency_list),
    ".json": ("node-link JSON", _read_node_link),
    ".mtx": ("Matrix Market", _read_matrix_market),
    ".npy": ("as a NumPy array", lambda path: np.load(path, allow_pickle=False)),
    ".npz": ("as a sparse matrix of scipy's", sparse.load_npz),
}
_INVALID = (ParseError, nx.NetworkXError, LookupError, ValueError, TypeError, AttributeError)
_TABLES = (".csv", ".tsv", ".txt")
SUFFIXES = (".edgelist", ".edges", *_TABLES, *_FORMATS)
