"""The choice of each node's nearest neighbours, and attention over a few tokens per node."""

import torch
from torch import Tensor

from gadkit import ops
from gadkit.bench.case import OURS, Case, Forms
from gadkit.graph import Relation
from gadkit.graph.adjacency import offsets_of
from gadkit.ops.reference.selection import kept_counts

_FRACTION = 0.5
_TOKENS, _HEADS, _SEQUENCES = 21, 4, 1024


def _select_nearest(relation: Relation, x: Tensor) -> Forms:
    """Each form gives the kept neighbours, as floats for the comparison."""
    rows, (sources, targets) = relation.adjacency, relation.edge_index
    wanted = kept_counts(rows.counts, _FRACTION)
    # Which places of the sorted entries are kept does not depend on the values.
    places = (torch.arange(len(targets), device=x.device) - rows.offsets[targets] < wanted[targets]).nonzero()[:, 0]
    row_keys = targets << 32

    def by_one_sort(v: Tensor) -> Tensor:
        values = v[:, 0].float().contiguous()
        distances = (values.index_select(0, sources) - values.index_select(0, targets)).abs_()
        order = (row_keys | distances.view(torch.int32)).argsort(stable=True)
        kept = torch.zeros_like(targets, dtype=torch.bool).index_fill_(0, order.index_select(0, places), True)
        return rows.columns[kept].float()

    return {
        OURS: lambda v: ops.select_nearest(relation, v[:, 0], _FRACTION).adjacency.columns.float(),
        "torch": by_one_sort,
    }


def _sequences() -> Relation:
    """No edges: each node is one token."""
    return Relation.from_rows(offsets_of(torch.zeros(_TOKENS * _SEQUENCES).long()), torch.zeros(0).int())


def _token_attention(relation: Relation, x: Tensor) -> Forms:
    """Self-attention within each sequence. Input and output are (sequences · tokens, width) for every form."""
    scale = (x.shape[1] // _HEADS) ** -0.5

    def heads(v: Tensor) -> Tensor:
        return v.view(_SEQUENCES, _TOKENS, _HEADS, -1)

    def ours(v: Tensor) -> Tensor:
        h = heads(v).permute(2, 3, 1, 0).contiguous()
        attention = ops.small_matmul(h.transpose(1, 2), scale * h).softmax(1)
        return ops.small_matmul(h, attention).permute(3, 2, 0, 1).reshape_as(v)

    def fused(v: Tensor) -> Tensor:
        h = heads(v).transpose(1, 2)
        return torch.nn.functional.scaled_dot_product_attention(h, h, h).transpose(1, 2).reshape_as(v)

    def batched(v: Tensor) -> Tensor:
        h = heads(v).transpose(1, 2).contiguous()
        return ((scale * h @ h.mT).softmax(-1) @ h).transpose(1, 2).reshape_as(v)

    return {OURS: ours, "torch: fused attention": fused, "torch: batched products": batched}


CASES = [
    Case("select-nearest", _select_nearest, widths=(1,), differentiable=False),
    Case("small-matmul", _token_attention, widths=(16, 32), passes=0, own_graph=_sequences),
]
