"""Sums, extremes, spreads, polynomials and grouped means."""

import scipy.sparse as sp
import torch
from torch import Tensor

from gadkit.graph import Relation


def _entries(relation: Relation, like: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Sources, targets and (entries, 1) weights."""
    sources, targets = relation.explicit(limit=relation.num_nodes).edge_index
    weights = like.new_ones(len(sources)) if relation.weights is None else relation.weights.to(like)
    return sources, targets, weights[:, None]


def collect(targets: Tensor, messages: Tensor, num_nodes: int) -> Tensor:
    wide = messages.to(torch.promote_types(messages.dtype, torch.float32))
    return wide.new_zeros(num_nodes, messages.shape[1]).index_add(0, targets, wide).to(messages.dtype)


def _floored_degree(relation: Relation, like: Tensor, self_loops: bool = False) -> Tensor:
    return neighbour_sum(relation, like.new_ones(len(like), 1), self_loops).clamp(min=1)


def neighbour_sum(relation: Relation, x: Tensor, self_loops: bool = False) -> Tensor:
    sources, targets, weights = _entries(relation, x)
    total = collect(targets, weights * x[sources], len(x))
    return total + x if self_loops else total


def neighbour_mean(relation: Relation, x: Tensor, self_loops: bool = False) -> Tensor:
    return neighbour_sum(relation, x, self_loops) / _floored_degree(relation, x, self_loops)


def neighbour_extreme(relation: Relation, x: Tensor, sign: int) -> Tensor:
    sources, targets, _ = _entries(relation, x)
    index = targets[:, None].expand(-1, x.shape[1])
    largest = torch.full_like(x, -torch.inf).scatter_reduce(0, index, sign * x[sources], "amax")
    return torch.where(relation.degree[:, None] > 0, sign * largest, 0)


def neighbour_std(relation: Relation, x: Tensor) -> Tensor:
    sources, targets, weights = _entries(relation, x)
    # Measured from one of the neighbours, equal values deviate by exactly zero.
    offsets = x[sources] - neighbour_extreme(relation, x.detach(), 1)[targets]
    mean = collect(targets, weights * offsets, len(x))[targets] / collect(targets, weights, len(x))[targets]
    variance = collect(targets, weights * (offsets - mean) ** 2, len(x)) / _floored_degree(relation, x)
    return torch.where(variance == 0, 0, torch.where(variance == 0, 1, variance).sqrt())


def weighted_sum(relation: Relation, x: Tensor, weights: Tensor) -> Tensor:
    sources, targets = relation.edge_index
    return collect(targets, weights.to(x)[:, None] * x[sources], len(x))


def edge_dot(relation: Relation, targets: Tensor, sources: Tensor) -> Tensor:
    return (sources[relation.edge_index[0]] * targets[relation.edge_index[1]]).sum(1)


def chebyshev_polynomial(relation: Relation, x: Tensor, coefficients: Tensor, self_loops: bool = False) -> Tensor:
    relation = Relation(relation.structure.symmetrised)
    scale, terms = _floored_degree(relation, x, self_loops) ** -0.5, [x]
    for j in range(1, coefficients.shape[1]):
        shifted = scale * neighbour_sum(relation, scale * terms[-1], self_loops)
        terms.append(shifted if j == 1 else 2 * shifted - terms[-2])
    return torch.einsum("kj,jnf->nkf", coefficients.to(x), torch.stack(terms))


def grouped_mean(
    relation: Relation, x: Tensor, groups: Tensor, num_groups: int, hops: int = 1, self_group: int | None = None
) -> Tensor:
    step = relation.explicit(limit=len(x)).adjacency.to_scipy().astype(bool)
    within, means = sp.eye_array(len(x), dtype=bool, format="csr"), []
    with_count = torch.cat([x, x.new_ones(len(x), 1)], 1)
    for _ in range(hops):
        within = within + within @ step
        targets, sources = (torch.as_tensor(side, device=x.device).long() for side in within.nonzero())
        group = torch.where(sources == targets, -1 if self_group is None else self_group, groups.long()[sources])
        counted = group >= 0
        sums = collect((targets * num_groups + group)[counted], with_count[sources[counted]], len(x) * num_groups)
        means.append((sums[:, :-1] / sums[:, -1:].clamp(min=1)).unflatten(0, (len(x), num_groups)))
    return torch.stack(means, 1)
