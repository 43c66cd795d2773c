import math

import pytest
import torch
from gadkit_h2_fdetector import EdgeClassifier, EdgeHinge, Prototype, SignedAttention
from gadkit_h2_fdetector.filters import agreement
from gadkit_h2_fdetector.losses import Balance
from oracles import example, relation_of
from torch.nn.functional import leaky_relu

import gadkit
from gadkit.features import AppendDegrees
from gadkit.graph import fraud_rings
from gadkit.hooks import State
from gadkit.training import Schema


def state_of(relations, labels, **values):
    labels, everyone = torch.as_tensor(labels), torch.arange(len(labels))
    return State(values, relations, relations, labels, everyone[labels >= 0], everyone, (), 0)


def ran(part, state):
    part.build(state)
    part.eval().run(state)
    return part


def network_on(graph, **settings):
    schema = Schema.of(graph)
    network = gadkit.detector("h2-fdetector", **settings).unbuilt_network(schema)
    network.build(schema, 0)
    return network, network.prepare(schema.align(graph), schema, 0, for_training=True)


def test_the_edge_classifier_is_the_papers_layer_on_both_ends_and_their_difference():
    relation = example("plain", 24)[0]
    state = state_of({"r": relation}, [0] * 24, h=torch.randn(24, 5))
    part = ran(EdgeClassifier(6), state)
    t_u, t_v = part.project(state["h"])[relation.edge_index]
    expected = part.classify(torch.cat([t_u, t_v, t_u - t_v], 1)).tanh()[:, 0]
    torch.testing.assert_close(agreement(relation, state["sides"]), expected)
    assert torch.equal(state["edge.signs"]["r"], expected.sign())
    assert not state["edge.signs"]["r"].requires_grad


@pytest.mark.parametrize("sum_heads", [False, True])
def test_with_positive_signs_each_relation_is_dense_graph_attention(sum_heads):
    examples, h = {kind: example(kind, 24) for kind in ("incoming", "plain")}, torch.randn(24, 5)
    signs = {kind: torch.ones(relation.num_entries) for kind, (relation, _) in examples.items()}
    state = state_of({kind: pair[0] for kind, pair in examples.items()}, [0] * 24, h=h, **{"edge.signs": signs})
    part = ran(SignedAttention(3, 2, sum_heads), state)
    for at, (_, matrix) in enumerate(examples.values()):
        z = part.project[at](h).view(24, 3, 2)
        pairs = torch.cat([z[None].expand(24, -1, -1, -1), z[:, None].expand(-1, 24, -1, -1)], 3)
        shares = leaky_relu(part.attend[at](pairs)).exp() * matrix.float()[..., None, None]
        heads = (shares * z).sum(1) / shares.sum(1).clamp(min=1e-30)
        torch.testing.assert_close(state["h"][:, at], heads.sum(1) if sum_heads else heads.flatten(1))


@pytest.mark.parametrize("sign", [1.0, -1.0])
def test_a_single_neighbour_arrives_with_its_sign_and_an_isolated_node_gets_zeros(sign):
    h, signs = torch.randn(3, 4), {"r": torch.full((2,), sign)}
    state = state_of({"r": relation_of([[0], [1]], 3)}, [0] * 3, h=h, **{"edge.signs": signs})
    z = ran(SignedAttention(), state).project[0](h)
    assert torch.equal(state["h"][:, 0], torch.stack([sign * z[1], sign * z[0], 0 * z[2]]))


@pytest.mark.parametrize("edge_weight", [0.0, 0.4])
def test_only_the_edge_loss_trains_the_edge_classifiers(edge_weight):
    network, prepared = network_on(fraud_rings(120, 0.2), preset="paper", edge_weight=edge_weight)
    network.train().objective(prepared, prepared.train_nodes).backward()
    for slot in ("signs", "signs_2"):
        assert all(bool(weight.grad.any()) == (edge_weight > 0) for weight in network.slots[slot].parameters())


def test_the_objective_weights_both_extra_losses_in_each_layer():
    network, _ = network_on(fraud_rings(120), preset="paper-amazon")
    assert network.recipe.weights == {"edge_loss": 0.4, "edge_loss_2": 0.4, "prototype": 1.4, "prototype_2": 1.4}
    assert network.order.index("fusion") < network.order.index("prototype") < network.order.index("activation")
    assert network.slots["prototype_2"].reads == ("logits",)


def test_the_edge_loss_counts_each_training_pair_of_the_union_once():
    relations = {"a": relation_of([[0, 0, 3], [1, 2, 0]], 4), "b": relation_of([[0], [1]], 4)}
    sides = torch.tensor([[0.1, 0.1], [0.5, -0.3], [0.2, 0.2], [9, 9]])
    mixed, alike = math.tanh(0.6) + math.tanh(-0.2), math.tanh(0.3)
    loss = EdgeHinge()(state_of(relations, [0, 1, 0, -1], sides=sides))
    assert float(loss) == pytest.approx((2 + mixed + 2 * (1 - alike)) / 4)


def test_the_edge_loss_is_zero_without_a_mixed_training_edge():
    state = state_of({"r": relation_of([[0, 1], [1, 2]], 4)}, [0, 0, -1, 1], sides=torch.randn(4, 2))
    assert EdgeHinge()(state) == 0


def test_balancing_keeps_all_of_one_kind_and_redraws_as_many_of_the_other():
    kept, losses = torch.arange(50) < 10, torch.rand(50, requires_grad=True)
    first, second = (20 * torch.autograd.grad(Balance.keeping(kept).mean(losses), losses)[0] for _ in range(2))
    torch.testing.assert_close(first[:10], torch.ones(10))
    torch.testing.assert_close(first[10:].sum(), torch.tensor(10.0))
    assert not torch.equal(first, second)


def test_the_prototype_loss_by_hand_whatever_the_other_nodes_hold():
    for other in (0.0, 99.0):
        h = torch.tensor([[0.0, 0], [0, 0], [3, 4], [3, -4], [other, other]], requires_grad=True)
        loss = Prototype()(state_of({}, [0, 0, 1, 1, -1], h=h))
        assert float(loss.detach()) == pytest.approx((math.log1p(math.exp(-3)) + math.log1p(math.exp(-1))) / 2, 1e-5)
        # The normal nodes sit exactly on their prototype.
        assert torch.autograd.grad(loss, h)[0].isfinite().all()


def test_labels_outside_training_change_no_weight():
    graph = fraud_rings(200, 0.2)
    split = gadkit.Split.stratified(graph.y)
    flipped = graph.with_labels((1 - graph.y).index_copy(0, split.train, graph.y[split.train]))
    first, second = (gadkit.detector("h2-fdetector", epochs=1).fit(each, split) for each in (graph, flipped))
    torch.testing.assert_close(first.network_.state_dict(), second.network_.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("self_loops", [False, True])
def test_isolated_nodes_differ_only_with_self_loops(self_loops):
    graph = gadkit.Graph(torch.rand(40, 3), {"r": [[0], [1]]}, torch.arange(40) % 2)
    model = gadkit.detector("h2-fdetector", preset="paper", epochs=1, self_loops=self_loops).fit(graph)
    assert (model.outputs(graph)["logits"][2:].std(0).max() > 1e-5) == self_loops


def test_degrees_are_scaled_by_those_of_training():
    star, part = relation_of([[0] * 40, list(range(1, 41))], 41), AppendDegrees()
    state = state_of({"r": star}, [0] * 41, h=torch.zeros(41, 1))
    part.build(state)
    part.start(state)
    other = state_of({"r": relation_of([[0], [1]], 3)}, [0] * 3, h=torch.zeros(3, 1))
    part.run(other)
    centre = (math.log(41) + 40 * math.log(2)) / 41
    torch.testing.assert_close(other["h"][:, 1], (torch.tensor([2.0, 2, 1]).log() - centre) / 0.5)


def test_the_prototype_loss_joins_another_recipe_by_name(tmp_path):
    graph = fraud_rings(300, 0.1)
    split, losses = gadkit.Split(torch.arange(300), []), []
    for extra in ([], ["prototype"]):
        model = gadkit.detector("bwgnn", epochs=10, hidden=8, extra_losses=extra).fit(graph, split)
        torch.manual_seed(0)
        losses.append(Prototype()(state_of({}, graph.y, h=model.outputs(graph)["h"])))
    assert losses[1] < losses[0]
    model.save(tmp_path / "model.gadkit")
    assert torch.equal(gadkit.load_detector(tmp_path / "model.gadkit").score(graph), model.score(graph))


def test_the_edge_loss_is_refused_without_an_edge_classifier():
    with pytest.raises(gadkit.InputError, match="'sides'"):
        gadkit.detector("bwgnn", extra_losses=["edge-hinge"])


@pytest.mark.parametrize(
    "settings", [{}, {"layers": 1}, {"layers": 3, "heads": 1}, {"filter": "chebyshev"}, {"neighbours": "cap"}]
)
def test_rings_are_found(device, settings):
    graph = fraud_rings(600, 0.1)
    model = gadkit.detector("h2-fdetector", device=device, epochs=20, **settings).fit(graph)
    assert model.evaluate(graph)["test"]["auroc"] > 0.8
