import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from op_guarantees import Recorder
from oracles import assert_matches

from gadkit import InputError, ops


def by_torch(queries, keys, values, heads, factors=None):
    q, k, v = (each.unflatten(2, (heads, -1)).permute(1, 2, 0, 3) for each in (queries, keys, values))
    if factors is None:
        out = torch.nn.functional.scaled_dot_product_attention(q, k, v)
    else:
        out = ((q @ k.mT / q.shape[3] ** 0.5).softmax(3) * factors.permute(3, 0, 1, 2)) @ v
    return out.permute(2, 0, 1, 3).flatten(2)


@given(st.integers(1, 6), st.integers(1, 9), st.integers(1, 40), st.integers(1, 3), st.integers(1, 9), st.booleans())
def test_any_shape_matches_torch(backend, asking, tokens, sequences, heads, depth, dropped):
    given = [torch.randn(count, sequences, heads * depth) for count in (asking, tokens, tokens)]
    factors = 2.0 * (torch.rand(heads, asking, tokens, sequences) < 0.5) if dropped else None
    assert_matches(
        lambda *each: ops.sequence_attention(*each, heads, factors),
        lambda *each: by_torch(*each, heads, factors),
        given,
        backend,
    )


@pytest.mark.parametrize(
    "view", [lambda v: v.transpose(0, 1), lambda v: v.mT, lambda v: v[:, :1].expand(-1, 9, -1), lambda v: v[..., 1:9]]
)
def test_views(backend, view):
    assert_matches(
        lambda *each: ops.sequence_attention(*map(view, each), 2),
        lambda *each: by_torch(*map(view, each), 2),
        list(torch.randn(3, 5, 10, 12)),
        backend,
    )


def test_huge_scores_choose_one_token(backend):
    keys = torch.tensor([-300.0, 500, 499], device=backend)[:, None, None]
    assert ops.sequence_attention(torch.full_like(keys[:1], 200), keys, keys).item() == 500


def test_without_queries_the_gradients_are_zero():
    keys = torch.randn(3, 4, 2, requires_grad=True)
    ops.sequence_attention(keys[:0], keys, keys).sum().backward()
    assert not keys.grad.any()


def test_opcheck_and_compile():
    h = torch.randn(3, 11, 4, requires_grad=True)
    with Recorder() as recorder:
        expected = ops.sequence_attention(h, h, h, 2)
    ((registered, arguments),) = recorder.calls.items()
    torch.library.opcheck(registered, arguments)
    compiled = torch.compile(lambda h: ops.sequence_attention(h, h, h, 2), fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(h), expected)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((torch.ones(1, 2, 4), torch.ones(3, 2, 4), torch.ones(2, 2, 4)), "shapes must be"),
        ((torch.ones(1, 3, 4), torch.ones(3, 2, 4), torch.ones(3, 2, 4)), "shapes must be"),
        ((torch.ones(1, 2, 4), torch.ones(0, 2, 4), torch.ones(0, 2, 4)), "T above 0"),
        ((*torch.ones(2, 1, 1, 4), torch.ones(1, 1, 4).double()), "share a floating-point dtype"),
        ((*torch.ones(3, 1, 1, 4), 3), "multiple of the 3 heads"),
        ((*torch.ones(3, 1, 1, 4), 2, torch.ones(1, 1, 1, 1)), "factors must have shape"),
    ],
)
def test_bad_arguments(arguments, cause):
    with pytest.raises(InputError, match=cause):
        ops.sequence_attention(*arguments)
