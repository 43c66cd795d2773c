import pytest
import torch
from grid import DEVICE, relation_of
from torch.nn.functional import leaky_relu

from gadkit import ops

HEADS = 4
# Torch's form holds several entries × width tensors, so the graphs are a tenth of the grid's.
SHARE = 0.1


@pytest.mark.parametrize("form", ["gadkit", "torch"])
@pytest.mark.parametrize("backward", [False, True], ids=["forward", "both"])
@pytest.mark.parametrize("width", [8, 32])
@pytest.mark.parametrize("name", ["amazon", "dgraph"])
def test_signed_attention(race, name, width, backward, form):
    relation = relation_of(name, SHARE)
    (u, v), offsets = relation.edge_index, relation.adjacency.offsets
    inputs = [torch.randn(relation.num_nodes, n, device=DEVICE, requires_grad=backward) for n in (width, HEADS, HEADS)]
    values, source_scores, target_scores = inputs
    signs = torch.randn(len(u), device=DEVICE).sign()

    def gathered():
        logits = leaky_relu(signs[:, None] * source_scores.index_select(0, u) + target_scores.index_select(0, v))
        shares = (logits - torch.segment_reduce(logits.detach(), "max", offsets=offsets).index_select(0, v)).exp()
        totals = torch.zeros_like(target_scores).index_add(0, v, shares).clamp(min=1)
        messages = (shares * signs[:, None])[..., None] * values.index_select(0, u).unflatten(1, (HEADS, -1))
        sums = torch.zeros_like(values).index_add(0, v, messages.flatten(1))
        return (sums.unflatten(1, (HEADS, -1)) / totals[..., None]).flatten(1)

    def step(out):
        return torch.cat(torch.autograd.grad(out.square().sum(), inputs), 1) if backward else out

    forms = {"gadkit": lambda: step(ops.signed_attention(relation, *inputs, signs)), "torch": lambda: step(gathered())}
    race("Signed attention" + ", with gradients" * backward, f"{name} {width}", form, forms)
