"""How densely a node's neighbours are linked among themselves."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from gadkit import Relation

_HUB_DEGREES = (256, 128, 64, 32)
_MOST_WALKS, _WALKS_AT_ONCE = 300_000_000, 1 << 25


def hub_degree(relation: Relation) -> int:
    """Counting costs the square of each degree, so nodes above this one are left out of other nodes' triangles."""
    if relation.shared_key:
        return _HUB_DEGREES[0]
    counts = relation.adjacency.counts
    affordable = (limit for limit in _HUB_DEGREES if counts[counts <= limit].square().sum() <= _MOST_WALKS)
    return next(affordable, _HUB_DEGREES[-1])


def shared_neighbours(relation: Relation, nodes: Tensor, hub_degree: int) -> Tensor:
    """How many neighbours, hubs aside, a node shares with each of its neighbours on average. Weights play no part."""
    if relation.shared_key:
        return (relation.degree[nodes] - 1).clamp(min=0)
    rows, counts = relation.adjacency, relation.adjacency.counts

    def links_of(some: Tensor) -> Any:
        lists = rows.lists_of(some)
        return lists.keep(counts[lists.columns] <= hub_degree)

    # No list that is walked is longer than the bound on hubs.
    walks, closed = (counts[nodes] * hub_degree).cumsum(0) // _WALKS_AT_ONCE, [counts[:0].float()]
    for some in nodes.split(walks.unique_consecutive(return_counts=True)[1].tolist()):
        first = links_of(some)
        met, places = first.columns.unique(return_inverse=True)
        closed.append((_by_product if nodes.is_cpu else _by_search)(first, places, links_of(met.long()), len(counts)))
    return torch.cat(closed) / counts[nodes].clamp(min=1)


def _by_product(first: Any, places: Tensor, onward: Any, num_nodes: int) -> Tensor:
    """Per row of `first`, the two-step walks that end in that row. Entry e goes on by row `places[e]` of `onward`."""
    chosen, second = (lists.to_scipy(num_nodes).astype(bool).astype(np.float32) for lists in (first, onward))
    steps = sp.csr_array((chosen.data, places.numpy(), chosen.indptr), (first.num_nodes, onward.num_nodes))
    return torch.from_numpy((steps @ second).multiply(chosen).sum(1, dtype=np.float64)).float()


def _by_search(first: Any, places: Tensor, onward: Any, num_nodes: int) -> Tensor:
    """The same on a GPU, which looks every walk up at once."""
    second, starts = onward.lists_of(places), first.rows.long() * num_nodes
    links, walks = (starts + first.columns).sort().values, starts[second.rows.long()] + second.columns
    closing = walks[links[torch.searchsorted(links, walks).clamp_(max=len(links) - 1)] == walks]
    return (closing // num_nodes).bincount(minlength=first.num_nodes).float()
