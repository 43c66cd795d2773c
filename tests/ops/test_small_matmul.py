import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from op_guarantees import Guarantees
from oracles import assert_matches

from gadkit import InputError, ops


def by_matmul(left, right):
    return (left.permute(0, 3, 1, 2) @ right.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class TestSmallMatmul(Guarantees):
    @pytest.fixture
    def op(self):
        def gram(relation, x):
            matrices = x.unflatten(0, (-1, 2, 4))
            return ops.small_matmul(matrices, matrices.transpose(1, 2))

        return gram

    @pytest.mark.parametrize(
        ("left", "right", "cause"),
        [
            (torch.ones(1, 2, 3, 4), torch.ones(1, 2, 3, 4), "shapes must be"),
            (torch.ones(1, 2, 3, 4), torch.ones(2, 3, 2, 4), "shapes must be"),
            (torch.ones(1, 2, 3, 4), torch.ones(1, 3, 2, 5), "shapes must be"),
            (torch.ones(2, 2, 2), torch.ones(2, 2, 2), "shapes must be"),
            (torch.ones(1, 1, 1, 1), torch.ones(1, 1, 1, 1).double(), "share a floating-point dtype"),
            (torch.ones(1, 1, 1, 1).long(), torch.ones(1, 1, 1, 1).long(), "share a floating-point dtype"),
        ],
    )
    def test_bad_values_never_reach_a_kernel(self, left, right, cause):
        with pytest.raises(InputError, match=cause):
            ops.small_matmul(left, right)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("batch", [1, 7, 64, 515])
def test_matches_matmul(backend, dtype, batch):
    operands = [torch.randn(4, 7, 8, batch), torch.randn(4, 8, 3, batch)]
    assert_matches(ops.small_matmul, by_matmul, operands, backend, dtype)


@given(st.tuples(*[st.integers(0, 5)] * 4, st.integers(0, 40)))
def test_any_shape_even_an_empty_one(backend, shape):
    groups, rows, depth, columns, batch = shape
    operands = [torch.randn(groups, rows, depth, batch), torch.randn(groups, depth, columns, batch)]
    assert_matches(ops.small_matmul, by_matmul, operands, backend)


@pytest.mark.parametrize(
    "view",
    [lambda v: v.transpose(0, 2), lambda v: v[:1].expand(3, -1, -1, -1), lambda v: v[..., 1:9], lambda v: v[..., :6]],
)
def test_views(backend, view):
    operands = [torch.randn(3, 3, 3, 16), torch.randn(3, 3, 3, 16)]
    assert_matches(
        lambda *both: ops.small_matmul(*map(view, both)), lambda *both: by_matmul(*map(view, both)), operands, backend
    )
