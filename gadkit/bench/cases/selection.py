"""The choice of each node's nearest neighbours, and attention over a few tokens per node."""

from collections.abc import Callable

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
    """Self-attention within each sequence. Input and output are (tokens · sequences, width) for every form."""
    heads = _HEADS if x.shape[1] % _HEADS == 0 else 1

    def ours(v: Tensor) -> Tensor:
        h = v.view(_TOKENS, _SEQUENCES, -1)
        return ops.sequence_attention(h, h, h, heads).reshape_as(v)

    def per_head(attend: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
        return lambda v: (
            attend(v.view(_TOKENS, _SEQUENCES, heads, -1).permute(1, 2, 0, 3)).permute(2, 0, 1, 3).reshape_as(v)
        )

    def batched(h: Tensor) -> Tensor:
        h = h.contiguous()
        return (h.shape[3] ** -0.5 * h @ h.mT).softmax(-1) @ h

    fused = per_head(lambda h: torch.nn.functional.scaled_dot_product_attention(h, h, h))
    return (
        {OURS: ours, "torch: fused attention": fused, "torch: batched products": per_head(batched)} if x.is_cpu else {}
    )


CASES = [
    Case("select-nearest", _select_nearest, widths=(1,), differentiable=False),
    Case("sequence-attention", _token_attention, widths=(16, 32), passes=0, own_graph=_sequences),
]
