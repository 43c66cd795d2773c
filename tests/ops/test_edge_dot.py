import pytest
import torch
from oracles import assert_matches, example

from gadkit import ops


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
