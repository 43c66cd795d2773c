import math

import pytest
import torch
from gadkit_gccad import AttendedContext, EdgeGate, GatedSum, Link, Transplant
from gadkit_gccad.context import CONTEXT
from gadkit_gccad.filters import GATES, LINK_LOGITS
from gadkit_gccad.losses import contrast
from gadkit_gccad.sampling import SampledGates
from hypothesis import given
from hypothesis import strategies as st
from oracles import example, relation_of
from sklearn.metrics import roc_auc_score
from torch.nn.functional import cosine_similarity

import gadkit
from gadkit.graph import fraud_rings
from gadkit.hooks import State
from gadkit.training import Schema

COSINES = st.lists(st.floats(-1, 1), min_size=1, max_size=9).map(lambda values: torch.tensor(values).double())


def state_of(relation, values, labels=None):
    everyone, relations = torch.arange(relation.num_nodes), {"r": relation}
    labels = 0 * everyone if labels is None else torch.tensor(labels)
    return State(dict(values), relations, relations, labels, everyone[labels >= 0], everyone, (), 0)


def contrast_of(positives, negatives):
    """With two values that must play no part."""
    kinds = torch.tensor([0] * len(positives) + [1] * len(negatives) + [2, -1])
    return contrast(torch.cat([positives, negatives, positives.new_ones(2)]), kinds, 0.1)


@given(COSINES, COSINES)
def test_the_linear_time_contrast_is_the_dense_one(positives, negatives):
    table = torch.cat([positives[:, None], negatives.expand(len(positives), -1)], 1) / 0.1
    torch.testing.assert_close(contrast_of(positives, negatives), -table.log_softmax(1)[:, 0].mean())


def test_equal_scores_give_the_log_of_one_more_than_the_negatives():
    assert float(contrast_of(torch.full((3,), 0.4), torch.full((7,), 0.4))) == pytest.approx(math.log(8))


@pytest.mark.parametrize("cut", [0, 4])
def test_an_empty_side_gives_zero_and_no_gradient(cut):
    scores = torch.rand(4, requires_grad=True)
    loss = contrast_of(scores[:cut], scores[cut:])
    assert loss == 0
    assert not torch.autograd.grad(loss, scores)[0].any()


@pytest.mark.parametrize("similarity", ["dot", "cosine"])
@pytest.mark.parametrize("size", [1, 1000])
def test_the_context_is_a_weighted_mean_whatever_the_order(similarity, size):
    h, q = torch.cat([size * torch.randn(24, 3), torch.ones(24, 1)], 1), torch.randn(4)
    closeness = h.double() @ q.double() if similarity == "dot" else cosine_similarity(h, q).double()
    for order in (torch.arange(24), torch.randperm(24)):
        state = state_of(example("empty", 24)[0], {"h": h[order], CONTEXT: q})
        AttendedContext(similarity).run(state)
        torch.testing.assert_close(state[CONTEXT], closeness.softmax(0).float() @ h, rtol=1e-4, atol=1e-5 * size)
        assert float(state[CONTEXT][-1]) == pytest.approx(1)


@pytest.mark.parametrize("difference", ["absolute", "signed"])
def test_the_preset_is_the_papers_model_written_densely(difference):
    relation, matrix = example("plain", 24)
    graph = gadkit.Graph(torch.randn(24, 5), {"r": relation}, torch.arange(24) % 2)
    model = gadkit.detector("gccad", preset="paper", epochs=2, difference=difference).fit(graph)
    parts = model.network_.slots
    gate, h, q, w = parts["gate"], graph.x, graph.x.mean(0), 1
    gate.readout.bias.data -= model.outputs(graph)[LINK_LOGITS]["merged"].mean()
    for update in (parts["update_1"], parts["update_2"]):
        h_v, h_u = torch.broadcast_tensors(h[:, None], h[None])
        gap = (h_v - h_u).abs() if difference == "absolute" else h_v - h_u
        p = gate.readout(gate.hidden(torch.cat([gap, h_v - q, h_u - q], 2)).relu())[..., 0].sigmoid()
        w = (p > 0.5) * (gate.beta * w + (1 - gate.beta) * p)
        h = update.normalise(update.linear(h + (w * matrix.float()) @ h).relu())
        q = (h @ q).softmax(0) @ h
    assert 0 < (w[matrix > 0] > 0).float().mean() < 1
    expected = -cosine_similarity(parts["head"].head(h), parts["head"].head(q))
    torch.testing.assert_close(model.raw_scores(model.prepare(graph), torch.arange(24)), expected)
    assert expected.abs().max() <= 1
    assert "logits" not in model.outputs(graph)


def test_a_cut_edge_carries_nothing_and_can_return_in_the_next_layer():
    h, gate = torch.randn(2, 3), EdgeGate()
    state = state_of(relation_of([[0], [1]], 2), {"h": h, CONTEXT: torch.zeros(3)})
    gate.build(state)
    gate.eval().readout.bias.data.fill_(-4)
    gate.run(state)
    GatedSum().run(state)
    assert torch.equal(state["h"], h)
    gate.readout.bias.data.fill_(4)
    gate.run(state)
    torch.testing.assert_close(state[GATES]["r"], (1 - gate.beta) * state[LINK_LOGITS]["r"].sigmoid())


def test_sums_beside_the_node_are_normalised_by_both_weighted_degrees():
    (relation, matrix), h = example("weighted", 24), torch.randn(24, 3)
    state = state_of(relation, {"h": h, GATES: {"r": torch.full((relation.num_entries,), 0.5)}})
    GatedSum("beside").run(state)
    scale = matrix.sum(1).clamp(min=1) ** -0.5
    torch.testing.assert_close(state["h"], torch.stack([h, (scale[:, None] * matrix * scale / 2).float() @ h], 1))


def test_sampled_gates_have_the_straight_through_gradient():
    inputs = [part.double().requires_grad_() for part in (torch.randn(200), torch.rand(200), torch.tensor(0.3))]
    (logits, before, beta), direction = inputs, torch.randn(200).double()
    torch.manual_seed(1)
    relaxed = ((logits + torch.rand_like(logits).logit()) / 0.6).sigmoid()
    expected = (relaxed + (relaxed.round() - relaxed).detach()) * (beta * before + (1 - beta) * logits.sigmoid())
    torch.manual_seed(1)
    actual = SampledGates.apply(*inputs, 0.6)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(out, inputs, direction) for out in (actual, expected)))


def test_an_edge_is_kept_with_its_probability():
    gates = SampledGates.apply(torch.full((20_000,), 0.8).logit(), torch.ones(()), torch.ones(()), 0.6)
    assert gates.unique().tolist() == [0, 1]
    assert float(gates.mean()) == pytest.approx(0.8, abs=0.01)


def test_beta_stays_between_zero_and_one():
    model = gadkit.detector("gccad", epochs=4, learning_rate=5).fit(fraud_rings(120, 0.2))
    assert 0 <= model.network_.slots["gate"].beta <= 1


@pytest.mark.parametrize("form", ["contrast", "cross-entropy"])
def test_the_link_loss_reads_only_normal_and_mixed_training_edges(form):
    relation, labels = relation_of([[0, 0, 2, 0, 2], [1, 2, 3, 4, 4]], 5), [0, 0, 1, 1, -1]
    pairs = [tuple(sorted(pair)) for pair in relation.edge_index.T.tolist()]
    p = torch.tensor([{(0, 1): 0.9, (0, 2): 0.6}.get(pair, 0.01) for pair in pairs])
    expected = math.log1p(2 * math.exp(-3)) if form == "contrast" else -math.log(0.9) - math.log(0.4)
    assert float(Link(form)(state_of(relation, {LINK_LOGITS: {"r": p.logit()}}, labels))) == pytest.approx(
        expected, 1e-5
    )


@pytest.mark.parametrize(("form", "layers_with_loss"), [("contrast", 1), ("cross-entropy", 3)])
def test_layers_share_one_gate_and_cross_entropy_applies_to_each(form, layers_with_loss):
    order = gadkit.detector("gccad", layers=3, link_loss=form).recipe(Schema(1, ["r"])).order
    assert (order.count("gate"), order.count("link")) == (3, layers_with_loss)


def test_the_presets_rate_rises_for_a_tenth_of_training_and_then_falls():
    model = gadkit.detector("gccad", preset="paper")
    rates = [model.settings.learning_rate * model.recipe(Schema(1, ["r"])).schedule(at) for at in (0, 100, 200, 2000)]
    assert rates == pytest.approx([1e-4, 3e-4, 5e-4, 1e-4])


def test_a_disconnected_node_moves_other_scores_through_the_context():
    graph = gadkit.Graph(torch.randn(24, 5), {"r": example("plain", 24)[0]}, torch.arange(24) % 2)
    model, moved = gadkit.detector("gccad", epochs=2).fit(graph), graph.x.index_fill(0, torch.tensor(0), 9)
    first, second = (model.outputs(gadkit.Graph(x, graph.relations)) for x in (graph.x, moved))
    assert (cosine_similarity(first["h"], first[CONTEXT]) != cosine_similarity(second["h"], second[CONTEXT])).all()
    assert model.hops == math.inf


def test_transplanting_moves_exactly_the_marked_nodes_and_only_in_training():
    h = torch.arange(24.0)[:, None]
    for training, count in ((True, 6), (False, 0)):
        state = state_of(example("plain", 24)[0], {"h": h})
        Transplant(0.25).train(training).run(state)
        assert torch.equal(state["planted"], (state["h"] != h).long()[:, 0])
        assert state["planted"].sum() == count


def test_without_labels_it_finds_nodes_unlike_their_community(device, tmp_path):
    community, odd = torch.arange(400) % 4, torch.arange(400) < 20
    sources = torch.arange(400).repeat(4)
    links = torch.stack([sources, (sources + 4 * torch.randint(100, sources.shape)) % 400])
    graph = gadkit.Graph(torch.eye(4)[(community + odd) % 4] + 0.1 * torch.randn(400, 4), {"r": links})
    model = gadkit.detector("gccad", device=device, self_supervised=True, epochs=60).fit(graph)
    assert roc_auc_score(odd, model.score(graph)) > 0.9
    model.save(tmp_path / "model.gadkit")
    assert torch.equal(gadkit.load_detector(tmp_path / "model.gadkit", device).score(graph), model.score(graph))


def test_training_on_corrupted_graphs_ignores_labels():
    graph = fraud_rings(120, 0.2)
    models = [gadkit.detector("gccad", self_supervised=True, epochs=2).fit(g) for g in (graph, graph.with_labels(None))]
    assert torch.equal(*(model.score(graph) for model in models))


@pytest.mark.parametrize(
    "settings",
    [{}, {"difference": "signed", "link_loss": "cross-entropy"}, {"filter": "chebyshev"}, {"neighbours": "cap"}],
)
def test_rings_are_found(device, settings):
    graph = fraud_rings(600, 0.1)
    model = gadkit.detector("gccad", device=device, epochs=40, **settings).fit(graph)
    assert model.evaluate(graph)["test"]["auroc"] > 0.8
