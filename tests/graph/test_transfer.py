import pytest
import torch
from host_waits import no_waits, on_gpu
from hypothesis import given
from hypothesis import strategies as st
from oracles import example

from gadkit import ops
from gadkit.graph import distinct, on_both, on_host, select, union, unions
from gadkit.graph.transfer import upload

GPU = torch.device("cuda", 0)


@on_gpu
@given(st.lists(st.integers(-3, 9), max_size=30))
def test_choices_among_uploaded_nodes_need_no_wait(values):
    nodes = torch.tensor(values, dtype=torch.int64)
    there = upload({"flags": nodes > 0, "nodes": nodes}, GPU)["nodes"]
    with no_waits():
        results = distinct(there), select(there, on_both(lambda some: some % 2 == 0, there))
        copies = list(map(on_host, results))
    expected = [sorted(set(values)), [each for each in values if each % 2 == 0]]
    assert [each.tolist() for each in results] == [each.tolist() for each in copies] == expected


@on_gpu
def test_a_host_copy_follows_changes_on_either_side():
    given = torch.arange(4)
    there = upload(given, GPU)
    given += 10
    assert on_host(there).tolist() == [0, 1, 2, 3]
    there[1:] += 1
    assert on_host(there).tolist() == [0, 2, 3, 4]


@on_gpu
@pytest.mark.parametrize(
    "op",
    [
        lambda relation, x, numbers: ops.laplacian_polynomial(relation, x, [[1, 2, 3]], nodes=numbers),
        lambda relation, x, numbers: ops.grouped_mean(relation, x, numbers, 40),
        lambda relation, x, numbers: ops.select_nearest(relation, x, 0.5, numbers).edge_index,
        lambda relation, x, numbers: ops.neighbour_covariance(relation, x, numbers),
        lambda relation, x, numbers: list(ops.covariance_runs(relation, x, numbers, 25)[1]),
    ],
)
def test_ops_see_a_change_that_torch_does_not_count(op):
    """As when a collective or a CUDA graph refills a buffer."""
    relation, x, later = example("plain", 40)[0], torch.randn(40, 3), torch.randperm(40)
    there, buffer = (relation.to(GPU), x.to(GPU)), torch.full((40,), 39, device=GPU)
    op(*there, buffer)
    buffer.data.copy_(later)
    torch.testing.assert_close(op(*there, buffer), op(relation, x, later), check_device=False, rtol=1e-4, atol=1e-4)


@on_gpu
def test_an_upload_keeps_values_types_and_what_is_shared():
    relation, x = example("weighted", 40)[0], torch.randn(5, 3).T
    there = upload({"a": relation, "b": [relation, x, None], "c": (x.bfloat16(), x[:0], torch.tensor(7))}, GPU)
    assert there["a"] is there["b"][0] and there["a"].device == GPU
    torch.testing.assert_close(there["b"][1:], [x, None], check_device=False)
    torch.testing.assert_close(there["c"], (x.bfloat16(), x[:0], torch.tensor(7)), check_device=False)
    with no_waits():
        degree, transposed = there["a"].degree, there["a"].adjacency.transposed
    assert degree.cpu().equal(relation.degree) and transposed.num_entries == relation.num_entries


def dense(relation):
    weights = torch.ones(relation.num_entries) if relation.weights is None else relation.weights.cpu()
    return torch.zeros(40, 40).index_put(tuple(relation.edge_index.cpu().flip(0)), weights, accumulate=True)


@pytest.mark.parametrize("kinds", [("plain", "sparse"), ("weighted", "plain"), ("incoming", "empty"), ("empty",) * 2])
def test_a_union_has_each_pair_once_with_its_largest_weight(device, kinds):
    relations, matrices = zip(*(example(kind, 40) for kind in kinds), strict=True)
    relations, expected = [each.to(device) for each in relations], torch.maximum(*matrices).float()
    for merged in (union(relations), *unions([relations, relations[::-1]])):
        torch.testing.assert_close(dense(merged), expected)
        torch.testing.assert_close(merged.degree.cpu(), expected.sum(1))
    torch.testing.assert_close(dense(relations[0].with_self_loops()), matrices[0].float() + torch.eye(40))
