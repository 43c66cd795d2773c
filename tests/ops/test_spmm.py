import pytest
import torch
from oracles import relation_of
from reductions import Reduction
from threads import on_threads

import gadkit
from gadkit import ops


def with_loops(matrix):
    return matrix + torch.eye(len(matrix))


class TestSum(Reduction):
    by_hand = -9, 5, 5, 5, 0, 0

    def op(self, relation, x):
        return ops.neighbour_sum(relation, x)

    def oracle(self, matrix, x):
        return matrix @ x


class TestMean(Reduction):
    by_hand = -3, 5, 5, 5, 0, 0

    def op(self, relation, x):
        return ops.neighbour_mean(relation, x)

    def oracle(self, matrix, x):
        return matrix @ x / matrix.sum(1, keepdim=True).clamp(min=1)


class TestLoopedMean(Reduction):
    by_hand = -1, 2, 2, -1, 9, 9

    def op(self, relation, x):
        return ops.neighbour_mean(relation, x, self_loops=True)

    def oracle(self, matrix, x):
        return with_loops(matrix) @ x / with_loops(matrix).sum(1, keepdim=True)


def test_a_huge_value_does_not_swamp_its_own_clique_sum(backend):
    relation = relation_of(gadkit.SharedKey([7] * 40), 40).to(backend)
    x = torch.ones(40, 1, device=backend)
    x[11] = 5e11
    assert ops.neighbour_sum(relation, x)[11] == 39


@pytest.mark.parametrize("sizes", [(1024, 1025, 40, 2049, 1040), (17, 65_536, 65_537, 1030, 140_000)])
def test_keys_whose_pieces_meet_in_a_tree(backend, sizes):
    """The sizes lie around one and two full levels. Small whole numbers add up exactly in any order."""
    keys = torch.repeat_interleave(torch.tensor(sizes))
    x = torch.randint(-50, 50, (len(keys), 3)).float()
    expected = torch.zeros(len(sizes), 3).index_add(0, keys, x)[keys] - x
    relation = relation_of(gadkit.SharedKey(keys), len(keys)).to(backend)
    assert torch.equal(ops.neighbour_sum(relation, x.to(backend)).cpu(), expected)


def test_one_thread_per_key_gives_the_bits_of_many():
    relation, x = relation_of(gadkit.SharedKey(torch.arange(20_000) // 2000), 20_000), torch.randn(20_000, 2)
    results = []
    for count in (1, 3):
        with on_threads(count):
            results.append(ops.neighbour_sum(relation, x))
    assert torch.equal(*results)


def test_weights_need_single_edges():
    with pytest.raises(gadkit.InputError, match="explicit"):
        ops.weighted_sum(relation_of(gadkit.SharedKey([0, 0]), 2), torch.ones(2, 1), torch.ones(2))
    with pytest.raises(gadkit.InputError, match=r"weights must have shape \(2,\)"):
        ops.weighted_sum(relation_of([[0], [1]], 2), torch.ones(2, 1), torch.ones(1))
