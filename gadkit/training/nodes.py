"""Scoring a few nodes: which ones a caller means, and the part of the graph that they need."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from gadkit.errors import InputError
from gadkit.graph import Graph
from gadkit.graph.arrays import ArrayLike, as_array, as_integers, require_length, require_nodes
from gadkit.ops import ReceptiveField


def rows_meant(graph: Graph, nodes: ArrayLike) -> Tensor:
    """From row numbers, a boolean mask, or ids as text."""
    array = np.atleast_1d(as_array(nodes, "nodes"))
    if array.ndim != 1:
        raise InputError(f"nodes must be one list of row numbers or ids, or one mask; got shape {array.shape}.")
    if array.dtype == bool:
        require_length(array, graph.num_nodes, "A mask of nodes", "node")
        array = np.flatnonzero(array)
    elif array.size and array.dtype.kind in "OUT":
        return graph.rows_of(array.tolist()).to(graph.device)
    rows = as_integers(array, "nodes")
    require_nodes(rows, graph.num_nodes, "nodes")
    return torch.from_numpy(rows.astype(np.int64)).to(graph.device)


def exact_fields(graph: Graph, nodes: Tensor, hops: float, sides: bool = True) -> Iterator[ReceptiveField] | None:
    """`Detector.fields` for a model that reads values and degrees within `hops` steps, and lists within one less."""
    # Rows that are not symmetric do not tell who reads a node, which a Laplacian needs.
    if math.isinf(hops) or not all(relation.structure.symmetric for relation in graph.relations.values()):
        return None
    return (ReceptiveField(graph, some, int(hops), sides=sides) for some in [nodes])
