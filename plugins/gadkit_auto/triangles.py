"""How densely a node's neighbours are linked among themselves."""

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

    def links_of(some: Tensor) -> sp.csr_array:
        lists = rows.lists_of(some)
        return lists.keep(counts[lists.columns] <= hub_degree).to_scipy(rows.num_nodes).astype(bool).astype(np.float32)

    # No list that is walked is longer than the bound on hubs.
    walks, closed = (counts[nodes] * hub_degree).cumsum(0) // _WALKS_AT_ONCE, [np.empty(0)]
    for some in nodes.split(walks.unique_consecutive(return_counts=True)[1].tolist()):
        chosen = links_of(some)
        met, places = np.unique(chosen.indices, return_inverse=True)
        steps = sp.csr_array((chosen.data, places, chosen.indptr), (len(some), len(met)))
        onward = links_of(torch.from_numpy(met).long().to(nodes.device))
        closed.append((steps @ onward).multiply(chosen).sum(1, dtype=np.float64))
    return torch.from_numpy(np.concatenate(closed)).float().to(nodes.device) / counts[nodes].clamp(min=1)
