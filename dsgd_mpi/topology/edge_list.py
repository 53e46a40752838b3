"""Edge lists as people type and export them.

networkx's own parser cuts a name at its #, takes a header for an edge and passes over a line that it cannot split.
"""

import csv
import re
import unicodedata
from typing import Any, NamedTuple

import networkx as nx

from ..data.cells import key, number
from ..errors import InputError

_WORD = re.compile(r'"[^"]*"|\([^()]*\)(?![^\s,;])|[^\s,;]+')  # networkx names a grid's nodes (0, 1)
_ARROW = re.compile(r"\s*(<->|->)\s*|\s(?:--?|\|)\s")
_SOURCE = re.compile(r"(source|src|from|sender|origin)([ _.]?(id|node|name))?|u")
_TARGET = re.compile(r"(target|dst|dest|destination|to|receiver)([ _.]?(id|node|name))?|v")
_SHEET_ERROR = r"#(?:N/A|DIV/0!|REF!|VALUE!|NUM!|NAME\?)"
_NO_NUMBER = re.compile(rf"{_SHEET_ERROR}|n/?a|nan|null|none|-?inf(inity)?|\?", re.IGNORECASE)
_MOST_TITLES = 10


class Line(NamedTuple):
    number: int
    text: str
    cells: list[str]
    is_one_way: bool


class EdgeTable(NamedTuple):
    header: Line | None
    body: list[Line]
    source: int = 0
    target: int = 1
    """The columns of an edge's two nodes."""


def without_comment(line: str) -> str:
    """A # inside a name, as in rack#2, starts none."""
    line = re.sub(r"^(\d+\W+\d+)#", r"\1 #", line.strip())
    return re.sub(rf"^(?!{_SHEET_ERROR})[#%].*|\s#.*", "", line)


def split_lines(text: str) -> list[Line]:
    """The lines that are not blank or comments."""
    lines = []
    for line_number, line in enumerate(unicodedata.normalize("NFC", text).split("\n"), start=1):
        edge = without_comment(re.sub(r"[\s,;]\{.*\}", "", line))  # networkx's attributes
        if any(cells := _cells(edge)):
            arrow = _ARROW.search(edge)
            lines.append(Line(line_number, line, cells, arrow is not None and arrow[1] == "->"))
    return lines


def is_edge_list(lines: list[Line]) -> bool:
    """False for a matrix, which has more than three columns, or else only weights from 0 to 1."""
    table = _edge_table(lines)
    if table.header and _named_columns(table.header):
        return True
    if not table.body or len(table.body[-1].cells) > table.target + 2:
        return False
    nodes = {cell for line in table.body for cell in line.cells[table.source : table.target + 1]}
    numbers = [value for value in map(_number, nodes) if value is not None]
    if any(value % 1 for value in numbers):
        return False
    return max(numbers, default=0) > 1 or len(nodes) - len(numbers) > 1


def read_edge_list(lines: list[Line], name: str) -> Any:
    header, body, source, target = _edge_table(lines)
    has_names = header is not None and _named_columns(header) is not None
    graph = nx.DiGraph()
    for line in body:
        if header and line.cells == header.cells:  # of files that were joined
            continue
        if header and has_names:
            is_edge = max(source, target) < len(line.cells) <= len(header.cells)
        else:
            is_edge = _is_edge(line.cells[source:])
        if not (is_edge and line.cells[source] and line.cells[target]):
            expected = f"the columns {header.text!r}" if header and has_names else "two nodes, as in '0 1'"
            raise InputError(f"{name}, line {line.number}: expected {expected}, but found {line.text!r}")
        graph.add_edge(line.cells[source], line.cells[target])
        if not line.is_one_way:
            graph.add_edge(line.cells[target], line.cells[source])
    if len(graph) > 2 and not header and len(nx.node_connected_component(graph.to_undirected(), body[0].cells[0])) == 2:
        raise InputError(
            f"{name} is not connected: nothing joins line {body[0].number}, {body[0].text!r}, to the rest. "
            "Add an edge; or, if that line is a header, name the columns source and target"
        )
    return _numbered(graph, name)


def _numbered(graph: Any, name: str) -> Any:
    """Among numbered nodes 1.0 is 1, as pandas writes a column with gaps, and NaN is such a gap."""
    gaps = list(filter(_NO_NUMBER.fullmatch, graph))
    numbers = {node: _number(node) for node in graph if node not in gaps}
    whole = {node: int(value) for node, value in numbers.items() if value is not None and value.is_integer()}
    if not whole or len(whole) < len(numbers):
        return graph
    if gaps:
        raise InputError(f"{name} has {gaps[0]!r} in place of a node's number; correct or remove that line")
    return nx.relabel_nodes(graph, {node: str(whole[node]) for node in whole if not re.fullmatch("-?[0-9]+", node)})


def _cells(line: str) -> list[str]:
    line = _ARROW.sub("\t", line)
    words = [word.strip('"').strip() for word in _WORD.findall(line)]
    separator = next((each for each in "\t;," if each in line), "|" if len(words) == 1 else None)
    if separator is None or (_is_edge(words) and not line.startswith(separator)):
        return words
    cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_edge(cells: list[str]) -> bool:
    """What follows the two nodes is a weight, never a third node."""
    return len(cells) == 2 or (len(cells) == 3 and _number(cells[2]) is not None)


def _edge_table(lines: list[Line]) -> EdgeTable:
    """A header names its columns source and target or the like, or has words where all the nodes are numbers."""
    for i, line in enumerate(lines[:_MOST_TITLES]):
        body = lines[i + 1 :]
        if columns := _named_columns(line):
            names = {line.cells[j] for j in columns}
            if all(names.isdisjoint(row.cells) or row.cells == line.cells for row in lines):
                return EdgeTable(line, body, *columns)
        elif not line.cells[0] and len(line.cells) > 2:  # above an index from pandas or R
            return EdgeTable(line, body, 1, 2)
        elif any(_number(cell) is not None for cell in line.cells[:2]):
            break
        elif body and all(_number(cell) is not None for row in body for cell in row.cells[:2]):
            return EdgeTable(line, body)
    return EdgeTable(None, lines)


def _named_columns(line: Line) -> tuple[int, int] | None:
    sources = [j for j, cell in enumerate(line.cells) if _SOURCE.fullmatch(key(cell))]
    targets = [j for j, cell in enumerate(line.cells) if _TARGET.fullmatch(key(cell))]
    return (sources[0], targets[0]) if sources and targets else None


def _number(cell: str) -> float | None:
    value = number(key(cell), ".")
    return number(key(cell), ",") if value is None else value
