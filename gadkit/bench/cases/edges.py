"""Signed attention and the edge gate. Torch's forms hold several entries × width tensors, so the graphs are cut."""

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from gadkit import ops
from gadkit.bench.case import OURS, Case, Forms
from gadkit.graph import Relation

_HEADS = 4
_MOST_ENTRIES = 1_000_000


def _signed_attention(relation: Relation, x: Tensor) -> Forms:
    (sources, targets), offsets = relation.edge_index, relation.adjacency.offsets
    heads = _HEADS if x.shape[1] % _HEADS == 0 else 1
    signs, to_scores = torch.randn(len(sources), device=x.device).sign(), torch.randn(2, x.shape[1], heads).to(x) / 4

    def gathered(v: Tensor) -> Tensor:
        as_source, as_target = (v @ to_scores).float()
        logits = leaky_relu(signs[:, None] * as_source.index_select(0, sources) + as_target.index_select(0, targets))
        largest = torch.segment_reduce(logits.detach(), "max", offsets=offsets)
        shares = (logits - largest.index_select(0, targets)).exp()
        totals = torch.zeros_like(as_target).index_add(0, targets, shares).clamp(min=1)
        messages = (shares * signs[:, None])[..., None] * v.index_select(0, sources).unflatten(1, (heads, -1))
        sums = messages.new_zeros(v.shape).index_add(0, targets, messages.flatten(1))
        return (sums.unflatten(1, (heads, -1)) / totals[..., None]).flatten(1).to(v.dtype)

    def ours(v: Tensor) -> Tensor:
        as_source, as_target = v @ to_scores
        return ops.signed_attention(relation, v, as_source, as_target, signs)

    return {OURS: ours, "torch": gathered}


def _edge_gate(relation: Relation, x: Tensor) -> Forms:
    sources, targets = relation.edge_index
    # Multiples of 1/8 add up exactly, so both forms put each unit on the same side of the ReLU's bend.
    x.mul_(8).round_().div_(8)
    weight, readout = ((torch.randint(-8, 9, shape) / 8).to(x) for shape in ((x.shape[1],) * 2, x.shape[1:]))

    def gathered(v: Tensor) -> Tensor:
        at_target, at_source = v.index_select(0, targets), v.index_select(0, sources)
        return (at_target + at_source).addmm_((at_target - at_source).abs(), weight.T).relu_() @ readout

    return {OURS: lambda v: ops.edge_gate(relation, v, weight, v, v, readout).to(v.dtype), "torch": gathered}


CASES = [
    Case("signed-attention", _signed_attention, widths=(8, 32), most_entries=_MOST_ENTRIES),
    Case("edge-gate", _edge_gate, widths=(16, 32), most_entries=_MOST_ENTRIES),
]
