"""Scoring a few nodes: which ones a caller means, and the part of the graph that they need."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from gadkit.errors import InputError
from gadkit.graph import Graph
from gadkit.graph.arrays import ArrayLike, as_array, as_integers, require_length, require_nodes
from gadkit.graph.graph import ID_BYTES
from gadkit.graph.mapped import spans
from gadkit.scaling import ReceptiveField


def rows_meant(graph: Graph, nodes: ArrayLike | None, rows: ArrayLike | None, option: str = "rows") -> Tensor:
    """(n,) int64 on the graph's device. `option` is what the caller's argument for row numbers is called."""
    if nodes is not None and rows is not None:
        raise InputError(f"Give either ids or {option}=, not both.")
    if nodes is None and rows is None:
        return torch.arange(graph.num_nodes, device=graph.device)
    what, given = ("nodes", nodes) if rows is None else (option, rows)
    array = np.atleast_1d(as_array(given, what))
    if array.ndim != 1:
        raise InputError(f"{what} must be one list or one mask; got shape {array.shape}.")
    if array.dtype.kind == "O":
        # Numbers among objects are as ambiguous as any others.
        array = np.array(array.tolist())
    if array.dtype == bool:
        require_length(array, graph.num_nodes, "A mask of nodes", "node")
        array = np.flatnonzero(array)
    elif rows is None and array.size and (array.dtype.kind in "OUT" or _are_ids(graph, array, option)):
        return graph.rows_of(list(map(str, array.tolist()))).to(graph.device)
    require_nodes(as_integers(array, what), graph.num_nodes, what)
    return torch.from_numpy(array.astype(np.int64)).to(graph.device)


def _are_ids(graph: Graph, numbers: np.ndarray, option: str) -> bool:
    """Whether integers can only be ids. They are refused if they name some nodes as ids and others as rows."""
    if not graph.has_ids or numbers.dtype.kind not in "iu":
        return False
    names, possible_rows = numbers.astype(str).tolist(), numbers.min() >= 0 and numbers.max() < graph.num_nodes
    if possible_rows and graph.own_ids_of(torch.from_numpy(numbers.astype(np.int64))).tolist() == names:
        return False
    wanted = set(names)
    for run in spans(graph.num_nodes, ID_BYTES):
        for name in wanted.intersection(graph.own_ids_of(torch.arange(run.start, run.stop)).tolist()):
            if not possible_rows:
                return True
            raise InputError(
                f"{name} could be a row number or the id {name!r}. "
                f"Give row numbers as {option}=, or ids as text, such as {name!r}."
            )
    return False


def exact_subgraphs(graph: Graph, nodes: Tensor, hops: float, sides: bool = True) -> Iterator[ReceptiveField] | None:
    """`Detector.fields` for a model that reads values and degrees within `hops` steps, and lists within one less."""
    # Rows that are not symmetric do not tell who reads a node, which a Laplacian needs.
    if math.isinf(hops) or not all(relation.structure.symmetric for relation in graph.relations.values()):
        return None
    return (ReceptiveField(graph, some, int(hops), sides=sides) for some in [nodes])
