"""How densely a node's neighbours are linked among themselves."""

import numpy as np
import torch
from torch import Tensor

from gadkit import Relation

_HUB_DEGREES = (256, 128, 64, 32)
_MOST_WALKS, _WALKS_AT_ONCE = 300_000_000, 1 << 23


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
    counts = relation.adjacency.counts
    links = relation.keep((counts <= hub_degree)[relation.adjacency.columns]).adjacency.to_scipy()
    links = links.astype(bool).astype(np.float32)
    rows = nodes.cpu().numpy()
    walks = np.cumsum((links @ np.diff(links.indptr))[rows])
    closed = [np.empty(0)]
    for part in np.split(rows, np.flatnonzero(np.diff(walks // _WALKS_AT_ONCE)) + 1):
        chosen = links[part]
        closed.append((chosen @ links).multiply(chosen).sum(1, dtype=np.float64))
    return torch.from_numpy(np.concatenate(closed)).float().to(nodes.device) / counts[nodes].clamp(min=1)
