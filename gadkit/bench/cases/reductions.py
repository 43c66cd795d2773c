"""Sums, means, maxima, standard deviations, weighted sums and dot products over neighbours."""

import torch
from torch import Tensor

from gadkit import ops
from gadkit.bench import peers
from gadkit.bench.case import OURS, Case, Forms
from gadkit.graph import Relation


def _torch_means(relation: Relation, x: Tensor) -> dict[str, peers.Function]:
    shares, rows = (1 / relation.degree.clamp(min=1)).to(x.dtype), relation.adjacency
    return peers.linear_products(*(peers.csr(relation, shares[side]) for side in (rows.rows, rows.columns)))


def _by_messages(relation: Relation, x: Tensor, reduction: str) -> dict[str, peers.Function]:
    """Gathers a row per entry and reduces each node's run of them."""
    forms: dict[str, peers.Function] = {}
    if not peers.messages_fit(relation, x):
        return forms
    (sources, targets), offsets = relation.edge_index, relation.adjacency.offsets
    if (torch_scatter := peers.installed("torch_scatter")) and reduction != "std":
        forms["torch-scatter"] = lambda v: torch_scatter.segment_csr(
            v.index_select(0, sources), offsets, None, reduction
        )
    if pyg := peers.installed("torch_geometric.nn.resolver"):
        aggregate = pyg.aggregation_resolver(reduction)
        forms["PyG"] = lambda v: aggregate(v.index_select(0, sources), targets, offsets, len(v))
    return forms


def _spmm(relation: Relation, x: Tensor) -> Forms:
    matrix = peers.csr(relation, x.new_ones(relation.num_entries))
    return {OURS: lambda v: ops.neighbour_sum(relation, v), **peers.linear_products(matrix, matrix)}


def _mean(relation: Relation, x: Tensor) -> Forms:
    return {
        OURS: lambda v: ops.neighbour_mean(relation, v),
        **_torch_means(relation, x),
        **_by_messages(relation, x, "mean"),
    }


def _max(relation: Relation, x: Tensor) -> Forms:
    """Some peers give a tie's gradient to one neighbour, so they run only where all values can be made distinct.

    PyG's maxima also tie with zero.
    """
    forms: dict[str, peers.Function] = {OURS: lambda v: ops.neighbour_max(relation, v)}
    if x.dtype == torch.float32:
        shifts = torch.randint(len(x), x.shape[1:], device=x.device)
        ranks = (torch.randperm(len(x), device=x.device)[:, None] + shifts) % len(x)
        torch.index_select(torch.randperm(len(x), device=x.device) + 1.0, 0, ranks.flatten(), out=x.view(-1))
        forms |= _by_messages(relation, x, "max")
    if x.is_cpu:
        matrix = peers.csr(relation, x.new_ones(relation.num_entries))
        forms["torch"] = lambda v: torch.sparse.mm(matrix, v, "amax")
    elif peers.messages_fit(relation, x):
        sources, targets = relation.edge_index
        index = targets[:, None].expand(-1, x.shape[1])
        forms["torch"] = lambda v: torch.zeros_like(v).scatter_reduce(0, index, v[sources], "amax", include_self=False)
    return forms


def _std(relation: Relation, x: Tensor) -> Forms:
    """The peers take the mean of squares less the squared mean, which is quick but cancels."""
    # Where two neighbours nearly tie, that leaves the gradient mostly rounding, so such nodes are not compared.
    several = (relation.degree > 2)[:, None]

    def from_moments(mean: peers.Function) -> peers.Function:
        return lambda v: (mean(v * v) - mean(v).square()).clamp(min=1e-12).sqrt() * several

    forms = {name: from_moments(mean) for name, mean in _torch_means(relation, x).items()}
    return {OURS: lambda v: ops.neighbour_std(relation, v) * several, **forms}


def _weighted_sum(relation: Relation, x: Tensor) -> Forms:
    """The weights change in each step of training, so they are put in the transpose's order in each backward pass."""
    weights = torch.randn(relation.num_entries, device=x.device)
    matrix, order = peers.csr(relation, weights.to(x.dtype)), relation.adjacency.transposed_order

    def adjoint(name: str) -> peers.Function:
        def multiply(v: Tensor) -> Tensor:
            values = matrix.values().index_select(0, order)
            return peers.products(peers.sparse(matrix.crow_indices(), matrix.col_indices(), values, len(v)))[name](v)

        return multiply

    forms = {name: peers.linear(product, adjoint(name)) for name, product in peers.products(matrix).items()}
    return {OURS: lambda v: ops.weighted_sum(relation, v, weights), **forms}


def _edge_dot(relation: Relation, x: Tensor) -> Forms:
    other = torch.randn_like(x)
    forms: dict[str, peers.Function] = {OURS: lambda v: ops.edge_dot(relation, v, other)}
    if x.dtype == torch.float32:
        pattern = peers.csr(relation, x.new_zeros(relation.num_entries))
        forms["torch"] = peers.linear(
            lambda v: torch.sparse.sampled_addmm(pattern, v, other.T, beta=0).values(),
            lambda values: peers.sparse(pattern.crow_indices(), pattern.col_indices(), values, len(x)) @ other,
        )
    return forms


CASES = [
    Case("spmm", _spmm),
    Case("neighbour-mean", _mean),
    Case("neighbour-max", _max),
    Case("neighbour-std", _std),
    Case("weighted-sum", _weighted_sum),
    Case("edge-dot", _edge_dot),
]
