"""A graph as other programs write it is the graph that networkx holds."""

import json
from pathlib import Path

import networkx as nx
import numpy as np
import plain
import pytest
from numpy.testing import assert_allclose
from scipy import io, sparse

from dsgd_mpi import make_topology

GRAPH = nx.lollipop_graph(4, 3)
EDGES, ADJACENCY = nx.to_pandas_edgelist(GRAPH), nx.to_scipy_sparse_array(GRAPH)


def typed(line, header="", encoding="utf-8"):
    return lambda name: Path(name).write_text(header + "".join(f"{line.format(*e)}\n" for e in GRAPH.edges), encoding)


WRITERS = {
    "hashes.edgelist": typed("rack#{} rack#{} # a cable", "# racks\n"),
    "header.edgelist": typed("{} {}", "node1 node2\n"),
    "named header.edgelist": typed("n{}\tn{}", "From\tTo\n", "utf-16"),
    "spaces in names.csv": typed("Sala {0}ª;Sala {1}ª", "Source;Target\n", "cp1252"),
    "floats.csv": typed("{},{}.0", "source,target\n"),
    "no header.csv": typed("{},{}"),
    "snap.txt": typed("{}\t{}", "# Nodes: 7\n# FromNodeId\tToNodeId\n"),
    "gephi.csv": typed("e{0}{1},{0},{1},Undirected,1.0", "Id,Source,Target,Type,Weight\n"),
    "pandas.csv": lambda name: EDGES.to_csv(name, index=False),
    "with an index.csv.zip": EDGES.to_csv,
    "named matrix.csv": nx.to_pandas_adjacency(nx.relabel_nodes(GRAPH, "n{}".format)).to_csv,
    "numbered matrix.csv": nx.to_pandas_adjacency(GRAPH).to_csv,
    "a.edgelist.gz": lambda name: nx.write_edgelist(GRAPH, name),
    "a.gml": lambda name: nx.write_gml(GRAPH, name),
    "a.gexf": lambda name: nx.write_gexf(GRAPH, name),
    "a.adjlist": lambda name: nx.write_adjlist(GRAPH, name),
    "a.json": lambda name: Path(name).write_text(json.dumps(nx.node_link_data(GRAPH, edges="links"))),
    "a.mtx": lambda name: io.mmwrite(name, ADJACENCY),
    "pattern.mtx": lambda name: io.mmwrite(name, ADJACENCY, field="pattern", symmetry="symmetric"),
    "a.npy": lambda name: np.save(name, ADJACENCY.toarray()),
    "a.npz": lambda name: sparse.save_npz(name, ADJACENCY),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_gives_its_graph(name):
    WRITERS[name](name)
    assert_allclose(make_topology(name).matrix.toarray(), plain.metropolis(GRAPH))


@pytest.mark.parametrize("text", ["a u\na v\nu v\na b\n", "EU NA\nEU AS\nNA AS\nEU AF\n", "1 01\n1 2\n01 2\n1 3\n"])
def test_nodes_may_be_named_like_a_header_a_gap_or_each_other(text):
    Path("a.edgelist").write_text(text)
    assert sorted(degree for _, degree in make_topology("a.edgelist").graph.degree) == [1, 2, 2, 3]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "source,target\n0,1\nNaN,1\n1,2\n", "'NaN' in place of a node"),
        ("a.csv", "source,target\n0,1\n#REF!,1\n1,2\n", "'#REF!' in place of a node"),
        ("a.csv", "source,target\n0,1\n,1\n", "line 3"),
        ("a.csv", "source,target\n", "no nodes|empty|no edges"),
        ("a.edgelist", "left right\na b\nb c\n", "if that line is a header"),
        ("a.gml", "graph [", "not valid GML"),
        ("a.mtx", "1 2\n", "not valid Matrix Market"),
        ("a.json", "[]", "not valid node-link JSON"),
    ],
)
def test_refusals(name, text, message):
    Path(name).write_text(text)
    with pytest.raises(ValueError, match=message):
        make_topology(name)
