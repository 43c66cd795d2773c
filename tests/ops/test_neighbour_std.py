import torch
from oracles import assert_near, example
from reductions import Reduction

from gadkit import ops


def dense_std(matrix, x):
    mean = matrix @ x / matrix.sum(1, keepdim=True).clamp(min=1e-30)
    variance = torch.einsum("vu,vuf->vf", matrix, (x - mean[:, None]) ** 2) / matrix.sum(1, keepdim=True).clamp(min=1)
    return torch.where(variance > 1e-20, variance.clamp(min=1e-20).sqrt(), 0)


class TestStd(Reduction):
    by_hand = 8**0.5, 0, 0, 0, 0, 0

    def op(self, relation, x):
        return ops.neighbour_std(relation, x)

    def oracle(self, matrix, x):
        return dense_std(matrix, x)


def test_small_deviation_around_a_large_mean(backend):
    relation, matrix = example("plain")
    x = torch.randn(len(matrix), 2) + 1e4
    assert_near(ops.neighbour_std(relation.to(backend), x.to(backend)), dense_std(matrix, x.double()), 2e-3)
