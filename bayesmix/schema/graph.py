"""A PyTensor graph as plain data, which can be stored and read without PyTensor."""

from typing import Any, NamedTuple


class Node(NamedTuple):
    """One operation, named as in PyTensor. Its results take the next numbers among the graph's values."""

    operation: str
    settings: dict[str, Any]
    inputs: tuple[int, ...]


class Graph(NamedTuple):
    """Its first values are its inputs: the free variables, and then the data."""

    nodes: tuple[Node, ...]
    output: int
