import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from oracles import KINDS, assert_matches, assert_near, dense, example, relation_of

from gadkit import InputError, ops
from gadkit.ops import balls


def dense_grouped(matrix, x, groups, num_groups, hops, self_group):
    identity = torch.eye(len(matrix), dtype=torch.float64)
    within, means = identity, []
    for _ in range(hops):
        within = (within + within @ matrix > 0).double()
        for group in range(num_groups):
            members = (within - identity) * (groups == group) + identity * (group == self_group)
            means.append(members @ x / members.sum(1, keepdim=True).clamp(min=1))
    return torch.stack(means, 1).unflatten(1, (hops, num_groups))


def test_a_four_cycle_counts_the_opposite_node_once(backend):
    relation = relation_of([[0, 1, 2, 3], [1, 2, 3, 0]], 4).to(backend)
    x = torch.tensor([[1.0], [2], [12], [4]], device=backend)
    means = ops.grouped_mean(relation, x, [0, 0, 0, 0], 2, hops=2, self_group=1)
    assert means[0].flatten().tolist() == pytest.approx([3, 1, 6, 1])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("num_groups", "hops", "self_group", "dtype"),
    [(3, 1, None, torch.float32), (3, 2, 2, torch.bfloat16), (6, 3, 4, torch.float32), (2, 2, None, torch.float64)],
)
def test_values_and_gradients(backend, monkeypatch, kind, num_groups, hops, self_group, dtype):
    monkeypatch.setattr(balls, "CHUNK_ENTRIES", 50_000)
    relation, matrix = example(kind)
    groups = torch.randint(num_groups, (len(matrix),))
    assert_matches(
        lambda x: ops.grouped_mean(relation.to(backend), x, groups, num_groups, hops, self_group),
        lambda x: dense_grouped(matrix, x, groups, num_groups, hops, self_group),
        [torch.randn(len(matrix), 4)],
        backend,
        dtype,
    )


@given(st.lists(st.tuples(st.integers(0, 11), st.integers(0, 11)), max_size=30), st.integers(1, 80), st.integers(1, 4))
def test_any_small_graph_at_any_width(backend, pairs, width, hops):
    index = torch.tensor(pairs, dtype=torch.int64).reshape(-1, 2).T
    x, groups, matrix = torch.randn(12, width), torch.randint(3, (12,)), dense(index, 12)
    actual = ops.grouped_mean(relation_of(index, 12).to(backend), x.to(backend), groups, 3, hops)
    assert_near(actual, dense_grouped(matrix + matrix.T, x.double(), groups, 3, hops, None), 1e-5)


@pytest.mark.parametrize("kind", ["plain", "shared-key"])
def test_own_group_never_reaches_own_means(backend, kind):
    relation, x = example(kind)[0].to(backend), torch.randn(560, 5, device=backend)
    node, groups = int(relation.degree.argmax()), torch.randint(2, (560,))
    before = ops.grouped_mean(relation, x, groups, 3, hops=2, self_group=2)
    groups[node] = 1 - groups[node]
    after = ops.grouped_mean(relation, x, groups, 3, hops=2, self_group=2)
    assert torch.equal(before[node], after[node])
    assert not torch.equal(before, after)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([0, 3], 3), "node 1 has 3"),
        (([-1, 0], 3), "node 0 has -1"),
        (([0], 3), "one per node"),
        (([0.0, 1.0], 3), "integers"),
        (([0, 1], 2, 0), "hops"),
        (([0, 1], 2, 1, 2), "self_group"),
    ],
)
def test_bad_arguments(arguments, cause):
    with pytest.raises(InputError, match=cause):
        ops.grouped_mean(relation_of([[0], [1]], 2), torch.ones(2, 1), *arguments)
