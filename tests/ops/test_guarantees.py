import copy
import gc
import weakref

import pytest
import torch
from op_guarantees import Guarantees, with_gradient
from oracles import example, relation_of

import gadkit
from gadkit import ops

BANK = torch.tensor([[3, -3, 0.75, 0.1], [0, 3, -1.5, 0.2]])


def ramp(count, like):
    return torch.linspace(-1, 2, count, device=like.device)


OPS = {
    "laplacian_polynomial": lambda relation, x: ops.laplacian_polynomial(relation, x, BANK),
    "some rows": lambda relation, x: ops.laplacian_polynomial(relation, x, BANK, nodes=torch.tensor([9, 3, 3])),
    "grouped_mean": lambda relation, x: ops.grouped_mean(relation, x, torch.arange(len(x)) % 3, 3, 2, 1),
    "neighbour_sum": ops.neighbour_sum,
    "neighbour_mean": ops.neighbour_mean,
    "neighbour_max": ops.neighbour_max,
    "neighbour_min": ops.neighbour_min,
    "neighbour_std": ops.neighbour_std,
    "weighted_sum": lambda relation, x: ops.weighted_sum(relation, x, ramp(relation.num_entries, x)),
    "edge_dot": lambda relation, x: ops.edge_dot(relation, x, x.flip(0)),
}


class TestPropagationOps(Guarantees):
    @pytest.fixture(params=OPS)
    def op(self, request):
        return OPS[request.param]


def test_compiles_with_inductor(device):
    relation, x = example("plain", 24)[0].to(device), torch.randn(24, 5, device=device)

    def model(relation, x):
        return ops.neighbour_mean(relation, ops.laplacian_polynomial(relation, x, BANK).flatten(1))

    compiled = torch.compile(model, fullgraph=True)
    torch.testing.assert_close(with_gradient(compiled, relation, x), with_gradient(model, relation, x))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("shared_key", [False, True])
def test_a_hub_is_summed_in_float32(backend, dtype, shared_key):
    star = torch.stack([torch.zeros(10_000, dtype=torch.int64), torch.arange(1, 10_001)])
    relation = relation_of(gadkit.SharedKey([0] * 10_001) if shared_key else star, 10_001).to(backend)
    x = torch.ones(10_001, 8, dtype=dtype, device=backend)
    assert (ops.neighbour_sum(relation, x)[0] == torch.tensor(10_000.0).to(dtype)).all()
    assert (ops.neighbour_mean(relation, x)[0] == 1).all()


def test_the_last_row_past_two_to_the_31_elements(device):
    num_nodes, width = 2**20 + 8, 2048
    relation = relation_of([[num_nodes - 1], [num_nodes - 2]], num_nodes).to(device)
    # Only the two linked rows are read, so the rest of x is never touched.
    x = torch.empty(num_nodes, width, dtype=torch.bfloat16, device=device)
    x[-2:] = torch.randn(2, width)
    assert torch.equal(ops.neighbour_sum(relation, x)[-2:], x[-2:].flip(0))


def test_a_relation_lives_until_the_backward_pass_and_no_longer():
    relation, x = relation_of([[0], [1]], 3), torch.ones(3, 1, requires_grad=True)
    structure, total = weakref.ref(relation.structure), ops.neighbour_sum(relation, x).sum()
    del relation
    gc.collect()
    total.backward()
    assert x.grad.flatten().tolist() == [1, 1, 0]
    assert structure() is None


def test_a_copied_relation_outlives_its_original():
    relation = copy.deepcopy(relation_of([[0], [1]], 3))
    gc.collect()
    assert ops.neighbour_sum(relation, torch.ones(3, 1)).flatten().tolist() == [1, 1, 0]
