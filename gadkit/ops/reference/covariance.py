"""The mean and covariance of a node's neighbourhood."""

import torch
from torch import Tensor

from gadkit.graph import Relation
from gadkit.ops.reference.propagation import collect


def neighbour_covariance(relation: Relation, x: Tensor, nodes: Tensor) -> tuple[Tensor, Tensor]:
    edges = relation.explicit(limit=len(x))
    sources, targets = torch.cat([edges.edge_index, torch.arange(len(x), device=x.device).expand(2, -1)], 1)
    weights = x.new_ones(len(sources))
    if edges.weights is not None:
        weights[: edges.num_entries] = edges.weights
    distinct, places = nodes.unique(return_inverse=True)
    wanted = torch.isin(targets, distinct)
    values, rows, weights = x[sources[wanted]], torch.searchsorted(distinct, targets[wanted]), weights[wanted, None]

    total = collect(rows, weights, len(distinct))
    mean = collect(rows, weights * values, len(distinct)) / total
    centred = values - mean[rows]
    products = collect(rows, weights * (centred[:, :, None] * centred[:, None]).flatten(1), len(distinct))
    covariance = (products / (total - 1).clamp(min=1)).unflatten(1, (x.shape[1], x.shape[1]))
    return mean[places], covariance[places]
