import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from op_guarantees import Guarantees
from oracles import KINDS, assert_matches, example, relation_of

import gadkit
from gadkit.ops.edge_gate import STAGED_FLOATS, edge_gate


def dense_gate(matrix, x, weight, targets, sources, readout):
    """The perceptron on every pair [target, source], read out where the matrix links them."""
    hidden = torch.cdist(x.T[..., None], x.T[..., None], p=1).permute(1, 2, 0) @ weight.T + targets[:, None] + sources
    return (hidden.relu() @ readout)[matrix > 0]


def layer(count, features, units):
    """Multiples of 1/8 are summed exactly, so float32 and float64 agree on which side of the ReLU's bend a unit is."""
    shapes = (count, features), (units, features), (count, units), (count, units), (units,)
    return [(8 * torch.randn(shape)).round() / 8 for shape in shapes]


def assert_matches_dense(relation, matrix, features, units, device):
    moved, inputs = relation.to(device), layer(len(matrix), features, units)
    assert_matches(lambda *parts: edge_gate(moved, *parts), lambda *parts: dense_gate(matrix, *parts), inputs, device)


class TestEdgeGate(Guarantees):
    @pytest.fixture
    def op(self):
        def gate(relation, x):
            steps = torch.arange(24 * 3 + 3 * x.shape[-1], device=x.device).sin()
            weight, ends = steps[24 * 3 :].view(3, -1), steps[: 24 * 3].view(24, 3).repeat(len(x), 1)[: len(x)]
            return edge_gate(relation, x, weight, ends, ends.flip(0), steps[1:4])

        return gate


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "shared-key"])
def test_values_and_gradients_match_the_dense_perceptron(backend, kind):
    assert_matches_dense(*example(kind, 520 if kind == "plain" else 40), 2, 3, backend)


@pytest.mark.parametrize(("features", "units"), [(0, 4), (1, 1), (10, 10), (7, 17), (32, 32), (5, 33), (70, 130)])
def test_layers_of_any_width(backend, features, units):
    assert_matches_dense(*example("incoming", 24), features, units, backend)


@pytest.mark.parametrize("kind", ["plain", "outgoing"])
def test_runs_may_cut_rows_anywhere(backend, monkeypatch, kind):
    monkeypatch.setitem(STAGED_FLOATS, backend, 11 * (4 + 16))
    assert_matches_dense(*example(kind, 24), 4, 5, backend)


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7)), min_size=1), st.integers(1, 9), st.integers(1, 20))
def test_any_small_graph(pairs, features, units):
    index, matrix = torch.tensor(pairs).T, torch.zeros(8, 8)
    matrix[index[0], index[1]] = matrix[index[1], index[0]] = 1
    assert_matches_dense(relation_of(index, 8), matrix.fill_diagonal_(0), features, units, "cpu")


@pytest.mark.parametrize("kind", ["plain", "incoming"])
def test_the_gradient_uses_the_dropout_masks_of_the_forward_pass(backend, kind):
    relation = example(kind, 40)[0].to(backend)

    def gate(*parts):
        torch.manual_seed(1)
        return edge_gate(relation, *(part.to(backend) for part in parts), dropout=0.5).cpu()

    assert_matches(gate, gate, layer(40, 3, 5), backend)


def test_dropout_keeps_each_unit_independently_and_preserves_the_mean():
    relation, ones = example("plain")[0], torch.ones(560, 2)
    kept = edge_gate(relation, ones[:, :0], torch.ones(2, 0), ones, 0 * ones, torch.tensor([1.0, 2.0]), 0.25) * 0.75
    shares = torch.bincount(kept.round().long()) / len(kept)
    torch.testing.assert_close(shares, torch.tensor([1, 3, 3, 9]) / 16, rtol=0, atol=0.04)


@pytest.mark.parametrize(
    ("kind", "changes", "cause"),
    [
        ("plain", {"weight": torch.ones(2, 3)}, r"weight must have shape \(3, 2\)"),
        ("plain", {"sources": torch.ones(24, 1)}, "sources must have shape"),
        ("plain", {"readout": torch.ones(4)}, "readout must have shape"),
        ("plain", {"dropout": 1}, "dropout"),
        ("shared-key", {}, "explicit"),
    ],
)
def test_bad_arguments_are_named(kind, changes, cause):
    arguments = dict(zip(("x", "weight", "targets", "sources", "readout"), layer(24, 2, 3), strict=True))
    with pytest.raises(gadkit.InputError, match=cause):
        edge_gate(example(kind, 24)[0], **arguments | changes)
