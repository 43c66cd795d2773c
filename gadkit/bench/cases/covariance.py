"""The covariance over the neighbourhoods of a run of nodes. Torch's lists of members are prepared beforehand."""

import torch
from torch import Tensor

from gadkit import ops
from gadkit.bench import peers
from gadkit.bench.case import OURS, Case, Forms
from gadkit.graph import Relation
from gadkit.graph.adjacency import offsets_of

_NODES = 1024
_PADDED_TOGETHER = 32
_MOST_OUTER_PRODUCT_CELLS = 1 << 28


def _covariance(relation: Relation, x: Tensor) -> Forms:
    rows, width = relation.with_self_loops().adjacency, x.shape[1]
    nodes = torch.arange(min(_NODES, len(x)), device=x.device)
    sizes = rows.counts[nodes]
    divisor = (sizes - 1).clamp(min=1)[:, None, None]

    padded = []
    for batch in sizes.argsort().split(_PADDED_TOGETHER):
        seats = torch.arange(int(sizes[batch].max()), device=x.device)
        members = rows.columns[(rows.offsets[batch, None] + seats).clamp(max=rows.num_entries - 1)]
        padded.append((batch, members, (seats < sizes[batch, None])[..., None]))

    def by_padding(v: Tensor) -> Tensor:
        out = v.new_empty(len(nodes), width, width)
        for batch, members, present in padded:
            values = v[members] * present
            centred = (values - values.sum(1, keepdim=True) / sizes[batch, None, None]) * present
            out[batch] = centred.mT @ centred
        return out.div_(divisor)

    distinct, columns = rows.columns[: rows.offsets[len(nodes)]].unique(return_inverse=True)
    matrix = peers.sparse(offsets_of(sizes), columns, x.new_ones(len(columns)), len(distinct))

    def by_outer_products(v: Tensor) -> Tensor:
        values = v[distinct]
        sums, squares = matrix @ values, matrix @ (values[:, :, None] * values[:, None]).flatten(1)
        centring = sums[:, :, None] * (sums / sizes[:, None])[:, None]
        return squares.view_as(centring).sub_(centring).div_(divisor)

    forms: dict[str, peers.Function] = {OURS: lambda v: ops.neighbour_covariance(relation, v, nodes)[1]}
    forms["torch: padded"] = by_padding
    if len(distinct) * width**2 < _MOST_OUTER_PRODUCT_CELLS:
        forms["torch: sparse"] = by_outer_products
    return forms


CASES = [Case("neighbour-covariance", _covariance, passes=0, differentiable=False)]
