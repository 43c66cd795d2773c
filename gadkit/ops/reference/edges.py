"""Signed attention and the edge gate."""

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from gadkit.graph import Relation
from gadkit.ops.reference.propagation import collect

MASK_STRIDE = 37


def signed_attention(
    relation: Relation, values: Tensor, source_scores: Tensor, target_scores: Tensor, signs: Tensor, slope: float
) -> Tensor:
    sources, targets = relation.edge_index
    signs = signs.to(values)[:, None]
    logits = leaky_relu(signs * source_scores[sources] + target_scores[targets], slope).to(values)
    if relation.weights is not None:
        logits = logits + relation.weights.to(values).log()[:, None]
    peaks = logits.new_full(target_scores.shape, -torch.inf)
    peaks.scatter_reduce_(0, targets[:, None].expand_as(logits), logits.detach(), "amax")
    shares = (logits - peaks[targets]).exp()
    attention = shares / collect(targets, shares, len(values))[targets]
    messages = (attention * signs)[..., None] * values[sources]
    return collect(targets, messages.flatten(1), len(values)).view(values.shape)


def edge_gate(
    relation: Relation, x: Tensor, weight: Tensor, targets: Tensor, sources: Tensor, readout: Tensor, masks: Tensor
) -> Tensor:
    u, v = relation.edge_index
    hidden = ((x[v] - x[u]).abs() @ weight.T + targets[v] + sources[u]).relu()
    return (hidden * masks[(u + MASK_STRIDE * v) % len(masks)]) @ readout
