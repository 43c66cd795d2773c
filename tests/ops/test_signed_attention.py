import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from op_guarantees import Guarantees
from oracles import KINDS, assert_matches, assert_near, example, relation_of

import gadkit
from gadkit.ops import signed_attention


def dense_attention(matrix, signs, values, source_scores, target_scores, slope=0.01):
    """`matrix` and `signs` are indexed [target, source]."""
    logits = torch.nn.functional.leaky_relu(signs * source_scores.T[:, None] + target_scores.T[:, :, None], slope)
    linked = matrix.any(1, keepdim=True)
    attention = (logits + torch.where(linked, matrix, 1).log()).softmax(2) * linked
    return torch.einsum("kvu,ukd->vkd", attention * signs, values.unflatten(1, (len(logits), -1))).flatten(1)


def assert_matches_dense(relation, matrix, heads, width, device, slope=0.01, dtype=torch.float32):
    count, moved = len(matrix), relation.to(device)
    signs = torch.randint(-1, 2, (count, count)).double()
    on_entries = signs[relation.edge_index[1], relation.edge_index[0]].to(device)
    assert_matches(
        lambda *inputs: signed_attention(moved, *inputs, on_entries, slope),
        lambda *inputs: dense_attention(matrix, signs, *inputs, slope),
        [torch.randn(count, heads * width), torch.randn(count, heads), torch.randn(count, heads)],
        device,
        dtype,
    )


class TestSignedAttention(Guarantees):
    @pytest.fixture
    def op(self):
        def attend(relation, x):
            signs = 1 - 2 * (torch.arange(relation.num_entries, device=x.device) % 2)
            scores = x[..., None]
            return signed_attention(relation, x, scores[:, 0], scores[:, -1].flip(0), signs)

        return attend


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "shared-key"])
def test_values_and_gradients_match_dense_attention(backend, kind):
    assert_matches_dense(*example(kind), 2, 4, backend)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
@pytest.mark.parametrize(("heads", "width"), [(4, 8), (4, 2), (3, 1), (2, 70), (5, 3)])
def test_heads_of_any_width(backend, heads, width, dtype):
    assert_matches_dense(*example("incoming", 24), heads, width, backend, 0.2, dtype)


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7)), min_size=1), st.integers(1, 3), st.integers(1, 9))
def test_attention_sums_to_one_per_linked_node_and_head(pairs, heads, width):
    relation = relation_of(torch.tensor(pairs).T, 8)
    out = signed_attention(relation, torch.ones(8, heads * width), 9 * torch.randn(8, heads), 9 * torch.randn(8, heads))
    torch.testing.assert_close(out, (relation.degree > 0).float()[:, None].expand_as(out))


def test_a_single_entry_delivers_exactly_its_signed_values(backend):
    relation, values = relation_of([[0], [1]], 3).to(backend), torch.randn(3, 6, device=backend)
    out = signed_attention(relation, values, values[:, :2], values[:, 2:4], torch.tensor([-1, 1], device=backend))
    assert torch.equal(out, torch.stack([-values[1], values[0], 0 * values[2]]))


def test_a_silenced_entry_still_takes_its_share():
    relation, scores = relation_of([[0, 0], [1, 2]], 3), torch.zeros(3, 1)
    assert signed_attention(relation, torch.ones(3, 1), scores, scores, torch.tensor([0, 1, 1, 1]))[0] == 0.5


def test_huge_scores_neither_overflow_nor_lose_the_gradient(backend):
    relation, matrix = example("plain", 24)
    moved, signs = relation.to(backend), torch.ones_like(matrix)
    scores = 4096 + torch.randint(-8, 8, (24, 2)) / 4, 4096 * torch.randint(0, 2, (24, 2))
    assert_matches(
        lambda values: signed_attention(moved, values, *(part.to(values) for part in scores)),
        lambda values: dense_attention(matrix, signs, values, *(part.double() for part in scores)),
        [torch.randn(24, 4)],
        backend,
    )


def test_the_exponential_is_accurate_over_its_whole_range(backend):
    gaps = torch.linspace(0, 80, 2000)
    centres = torch.arange(1, len(gaps) + 1)
    links = torch.stack([centres.repeat(2), torch.cat([0 * centres, centres + len(gaps)])])
    scores = torch.cat([torch.full((len(gaps) + 1,), 80.0), 80 - gaps])[:, None].to(backend)
    values = (torch.arange(len(scores), device=backend) > len(gaps)).float()[:, None]
    out = signed_attention(relation_of(links, len(scores)).to(backend), values, scores, 0 * scores)
    expected = (scores[-len(gaps) :].double() - 80).sigmoid()
    torch.testing.assert_close(out[centres].double(), expected, rtol=1e-6, atol=0)


def test_a_hub_in_bfloat16(backend):
    star = relation_of(torch.stack([torch.zeros(10_000, dtype=torch.int64), torch.arange(1, 10_001)]), 10_001)
    inputs = [(torch.rand(10_001, width) + 1).bfloat16() for width in (8, 2, 2)]
    actual = signed_attention(star.to(backend), *(part.to(backend) for part in inputs))
    assert_near(actual[0], signed_attention(star, *(part.double() for part in inputs))[0], 4e-3)


@pytest.mark.parametrize(
    ("kind", "changes", "cause"),
    [
        ("plain", {"values": torch.ones(24, 5)}, "per head"),
        ("plain", {"target_scores": torch.ones(24, 1)}, "per head"),
        ("plain", {"signs": torch.ones(3)}, "signs must have shape"),
        ("plain", {"slope": 2}, "slope"),
        ("shared-key", {}, "explicit"),
    ],
)
def test_bad_arguments_are_named(kind, changes, cause):
    arguments = {"values": torch.ones(24, 4), "source_scores": torch.ones(24, 2), "target_scores": torch.ones(24, 2)}
    with pytest.raises(gadkit.InputError, match=cause):
        signed_attention(example(kind, 24)[0], **arguments | changes)


@pytest.mark.parametrize(("masked", "other"), [(1, 2), (2, 1)])
def test_a_score_of_minus_infinity_masks_its_node(backend, masked, other):
    star = gadkit.Graph(torch.ones(3, 1), {"r": [[1, 2], [0, 0]]}).relations["r"].to(backend)
    values, scores = torch.arange(3.0, device=backend)[:, None].requires_grad_(), torch.zeros(3, 1, device=backend)
    out = signed_attention(star, values, scores.index_fill(0, torch.tensor(masked).to(backend), -torch.inf), scores)
    out[0].backward()
    assert (out[0].item(), values.grad[other].item(), values.grad[masked].item()) == (other, 1, 0)
