"""What callers say about links, and how it becomes a `Relation`."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch

from gadkit.errors import InputError
from gadkit.graph.adjacency import Adjacency
from gadkit.graph.arrays import ArrayLike, as_integers, as_numbers, require_length, require_nodes
from gadkit.graph.cliques import Cliques
from gadkit.graph.relation import Relation


@dataclass(frozen=True, eq=False)
class Edges:
    """A (2, E) array of sources and targets. Weights are positive; duplicates add within a direction."""

    index: ArrayLike
    weight: ArrayLike | None = None
    directed: bool = False


@dataclass(frozen=True, eq=False)
class SharedKey:
    """One integer per node, -1 for none. All nodes with the same key are linked."""

    keys: ArrayLike


def build_relation(name: str, links: Relation | Edges | SharedKey | ArrayLike, num_nodes: int) -> Relation:
    what = f"Relation {name!r}"
    if isinstance(links, Relation):
        if links.num_nodes != num_nodes:
            raise InputError(f"{what} was built for {links.num_nodes} nodes, but the features have {num_nodes} rows.")
        return links
    if isinstance(links, SharedKey):
        return _from_keys(links, num_nodes, what)
    return _from_edges(links if isinstance(links, Edges) else Edges(links), num_nodes, what)


def _from_keys(links: SharedKey, num_nodes: int, what: str) -> Relation:
    keys = as_integers(links.keys, f"{what}: keys")
    require_length(keys, num_nodes, f"{what}: keys", "node")
    if keys.min() < -1:
        raise InputError(f"{what}: keys must be 0 or more, or -1 for none; node {keys.argmin()} has {keys.min()}.")
    # Renumbering also keeps unsigned 64-bit hashes apart from -1.
    numbers = np.unique(keys, return_inverse=True)[1]
    return Relation(Cliques(torch.from_numpy(np.where(keys < 0, -1, numbers))))


def _from_edges(edges: Edges, num_nodes: int, what: str) -> Relation:
    if not isinstance(edges.directed, bool | np.bool_):
        raise InputError(f"{what}: directed must be True or False, got {edges.directed!r}.")
    if sp.issparse(edges.index):
        raise InputError(f"{what}: expected a (2, E) edge index, got a sparse matrix; pass np.stack(A.nonzero()).")
    index = as_integers(edges.index, f"{what}: the edge index")
    if index.size == 0:
        index = index.reshape(2, 0)
    if index.ndim != 2 or len(index) != 2:
        raise InputError(f"{what}: the edge index must have shape (2, E), got {index.shape}. Transpose an (E, 2) list.")
    require_nodes(index, num_nodes, f"{what}: the edge index")
    sources, targets = index.astype(np.int32, copy=False)

    # Boolean values add up to True, which drops duplicates; zeros mark the self-loops.
    values = sources != targets
    if edges.weight is not None:
        values = values * _checked_weights(edges.weight, len(sources), f"{what}: weights")
    incoming = sp.csr_array((values, (targets, sources)), (num_nodes, num_nodes))
    incoming.eliminate_zeros()
    if edges.weight is not None and incoming.data.sum() > np.finfo(np.float32).max:
        raise InputError(f"{what}: the weights add up to more than float32 holds; scale them down.")
    outgoing = incoming.T.tocsr()
    both = Adjacency.from_scipy(incoming.maximum(outgoing), symmetric=True)
    if not edges.directed:
        return Relation(both)
    into, out_of = (Relation(Adjacency.from_scipy(side, symmetric=False)) for side in (incoming, outgoing))
    return Relation(both, (into, out_of))


def _checked_weights(weight: ArrayLike, num_edges: int, what: str) -> np.ndarray:
    weights = as_numbers(weight, what)
    require_length(weights, num_edges, what, "edge")
    faulty = np.flatnonzero(~(np.isfinite(weights) & (weights > 0)))
    if len(faulty):
        raise InputError(f"{what} must be positive and finite; edge {faulty[0]} has {weights[faulty[0]]}.")
    return weights
