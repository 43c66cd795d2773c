import pytest
import torch
from oracles import relation_of
from reductions import Reduction

from gadkit import ops


def dense_max(matrix, x):
    linked = (matrix > 0)[:, :, None]
    return torch.where(linked.any(1), torch.where(linked, x, -torch.inf).amax(1), 0)


class TestMax(Reduction):
    by_hand = -1, 5, 5, 5, 0, 0

    def op(self, relation, x):
        return ops.neighbour_max(relation, x)

    def oracle(self, matrix, x):
        return dense_max(matrix, x)


class TestMin(Reduction):
    by_hand = -7, 5, 5, 5, 0, 0

    def op(self, relation, x):
        return ops.neighbour_min(relation, x)

    def oracle(self, matrix, x):
        return -dense_max(matrix, -x)


@pytest.mark.parametrize("op", [ops.neighbour_max, ops.neighbour_min])
def test_extremes_pass_nan_on(backend, op):
    relation = relation_of([[0, 0, 0], [1, 2, 3]], 4).to(backend)
    x = torch.tensor([[0.0], [1], [torch.nan], [2]], device=backend)
    assert op(relation, x).isnan().flatten().tolist() == [True, False, False, False]
