"""Choices among a node's neighbours."""

import torch
from torch import Tensor

from gadkit.graph import Relation


def kept_counts(counts: Tensor, fraction: float) -> Tensor:
    """How many of its `counts` neighbours each node keeps, beside itself."""
    # 0.56 * 25 is 14.000000000000002, and must not round up.
    wanted = ((counts + 1).double() * (fraction * (1 - 1e-12))).ceil().long().clamp(min=1)
    return torch.where(counts > wanted, wanted - 1, counts)


def select_nearest(relation: Relation, values: Tensor, fraction: float, nodes: Tensor) -> Relation:
    adjacency, (sources, targets) = relation.adjacency, relation.edge_index
    order = (values[sources] - values[targets]).abs().sum(1).argsort(stable=True)
    order = order[targets[order].argsort(stable=True)]
    ranks = order.argsort() - adjacency.offsets[targets]
    return relation.keep((ranks < kept_counts(adjacency.counts, fraction)[targets]) & torch.isin(targets, nodes))
