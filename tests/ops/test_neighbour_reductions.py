import pytest
import torch
from oracles import KINDS, assert_matches, assert_near, example, relation_of

import gadkit
from gadkit import ops


def dense_max(matrix, x):
    linked = (matrix > 0)[:, :, None]
    return torch.where(linked.any(1), torch.where(linked, x, -torch.inf).amax(1), 0)


def dense_std(matrix, x):
    mean = matrix @ x / matrix.sum(1, keepdim=True).clamp(min=1e-30)
    variance = torch.einsum("vu,vuf->vf", matrix, (x - mean[:, None]) ** 2) / matrix.sum(1, keepdim=True).clamp(min=1)
    return torch.where(variance > 1e-20, variance.clamp(min=1e-20).sqrt(), 0)


def with_loops(matrix):
    return matrix + torch.eye(len(matrix))


CASES = {
    "sum": (ops.neighbour_sum, lambda matrix, x: matrix @ x),
    "mean": (ops.neighbour_mean, lambda matrix, x: matrix @ x / matrix.sum(1, keepdim=True).clamp(min=1)),
    "looped mean": (
        lambda relation, x: ops.neighbour_mean(relation, x, self_loops=True),
        lambda matrix, x: with_loops(matrix) @ x / with_loops(matrix).sum(1, keepdim=True),
    ),
    "max": (ops.neighbour_max, dense_max),
    "min": (ops.neighbour_min, lambda matrix, x: -dense_max(matrix, -x)),
    "std": (ops.neighbour_std, dense_std),
}
# Node 0 reads 1, 2 and 3; nodes 4 and 5, at the end, read nobody.
BY_HAND = {
    "sum": [-9, 5, 5, 5, 0, 0],
    "mean": [-3, 5, 5, 5, 0, 0],
    "looped mean": [-1, 2, 2, -1, 9, 9],
    "max": [-1, 5, 5, 5, 0, 0],
    "min": [-7, 5, 5, 5, 0, 0],
    "std": [8**0.5, 0, 0, 0, 0, 0],
}


@pytest.mark.parametrize("name", CASES)
def test_a_star_by_hand(backend, name):
    relation = relation_of([[0, 0, 0], [1, 2, 3]], 6).to(backend)
    x = torch.tensor([5.0, -1, -1, -7, 9, 9], device=backend)[:, None]
    torch.testing.assert_close(CASES[name][0](relation, x).flatten().cpu(), torch.tensor(BY_HAND[name]).float())


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("dtype", "width"), [(torch.float32, 4), (torch.bfloat16, 3)])
def test_values_and_gradients(backend, name, kind, dtype, width):
    (op, oracle), (relation, matrix) = CASES[name], example(kind)
    # Few distinct values, so that extremes tie.
    x = torch.randint(-8, 8, (len(matrix), width)) / 4
    assert_matches(lambda x: op(relation.to(backend), x), lambda x: oracle(matrix, x), [x], backend, dtype)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("kind", KINDS)
def test_plain_torch_definitions(name, kind):
    (op, oracle), (relation, matrix) = CASES[name], example(kind, 80)
    x = torch.randint(-8, 8, (len(matrix), 3)) / 4
    assert_matches(lambda x: op(relation, x), lambda x: oracle(matrix, x), [x], "cpu", torch.float64)


def test_small_spread_around_a_large_mean(backend):
    relation, matrix = example("plain")
    x = torch.randn(len(matrix), 2) + 1e4
    assert_near(ops.neighbour_std(relation.to(backend), x.to(backend)), dense_std(matrix, x.double()), 2e-3)


def test_a_huge_value_does_not_swamp_its_own_clique_sum(backend):
    relation = relation_of(gadkit.SharedKey([7] * 40), 40).to(backend)
    x = torch.ones(40, 1, device=backend)
    x[11] = 5e11
    assert ops.neighbour_sum(relation, x)[11] == 39


@pytest.mark.parametrize("op", [ops.neighbour_max, ops.neighbour_min])
def test_extremes_pass_nan_on(backend, op):
    relation = relation_of([[0, 0, 0], [1, 2, 3]], 4).to(backend)
    x = torch.tensor([[0.0], [1], [torch.nan], [2]], device=backend)
    assert op(relation, x).isnan().flatten().tolist() == [True, False, False, False]


@pytest.mark.parametrize("kind", ["plain", "incoming", "empty"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("width", [3, 8, 43])
def test_weighted_sum_and_edge_dot(backend, kind, dtype, width):
    relation, matrix = example(kind)
    targets, sources = matrix.nonzero().T
    assert torch.equal(relation.edge_index, torch.stack([sources, targets]))
    x, other, moved = torch.randn(len(matrix), width), torch.randn(len(matrix), width), relation.to(backend)
    assert_matches(
        lambda x, weights: ops.weighted_sum(moved, x, weights),
        lambda x, weights: torch.zeros_like(matrix).index_put((targets, sources), weights) @ x,
        [x, torch.randn(len(sources))],
        backend,
        dtype,
    )
    assert_matches(
        lambda left, right: ops.edge_dot(moved, left, right),
        lambda left, right: (left @ right.T)[targets, sources],
        [x, other],
        backend,
        dtype,
    )


def test_weights_need_single_edges():
    with pytest.raises(gadkit.InputError, match="explicit"):
        ops.weighted_sum(relation_of(gadkit.SharedKey([0, 0]), 2), torch.ones(2, 1), torch.ones(2))
    with pytest.raises(gadkit.InputError, match=r"weights must have shape \(2,\)"):
        ops.weighted_sum(relation_of([[0], [1]], 2), torch.ones(2, 1), torch.ones(1))
