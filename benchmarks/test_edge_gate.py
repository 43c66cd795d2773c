import pytest
import torch
from grid import DEVICE, relation_of

from gadkit import ops

# Torch's form holds several entries × width tensors, so the graphs are a tenth of the grid's.
SHARE = 0.1


@pytest.mark.parametrize("form", ["gadkit", "torch"])
@pytest.mark.parametrize("backward", [False, True], ids=["forward", "both"])
@pytest.mark.parametrize("width", [16, 32])
@pytest.mark.parametrize("name", ["amazon", "dgraph"])
def test_edge_gate(race, name, width, backward, form):
    relation = relation_of(name, SHARE)
    (u, v), nodes = relation.edge_index, (relation.num_nodes, width)
    # Multiples of 1/8 add up exactly, so both forms put each unit on the same side of the ReLU's bend.
    shapes = nodes, (width, width), nodes, nodes, (width,)
    inputs = [(torch.randint(-8, 9, shape, device=DEVICE) / 8).requires_grad_(backward) for shape in shapes]
    x, weight, targets, sources, readout = inputs

    def gathered():
        gaps = (x.index_select(0, v) - x.index_select(0, u)).abs()
        return targets.index_select(0, v).add_(sources.index_select(0, u)).addmm_(gaps, weight.T).relu_() @ readout

    def step(out):
        return torch.autograd.grad(out.sum(), inputs)[0] if backward else out

    forms = {"gadkit": lambda: step(ops.edge_gate(relation, *inputs)), "torch": lambda: step(gathered())}
    race("Edge gate" + ", with gradients" * backward, f"{name} {width}", form, forms)
