import pytest
import torch
from gadkit_dominant import structure_error
from gadkit_ghrn import prune
from oracles import KINDS, assert_matches, assert_near, example, in_median_units, laplacian, relation_of

import gadkit
from gadkit.graph import fraud_rings

GRAPH = fraud_rings(120, fraud_share=0.25)


def fitted(name, graph=GRAPH, **settings):
    return gadkit.detector(name, **{"epochs": 4, **settings}).fit(graph)


def weighted_graph():
    """With its normalised adjacency."""
    relation, matrix = example("weighted", 60)
    graph = gadkit.Graph(torch.randn(60, 4), {"links": relation}, torch.arange(60) % 2)
    return graph, torch.eye(60) - laplacian(in_median_units(matrix), self_loops=True)


def test_the_mlp_ignores_the_edges():
    alone = GRAPH.with_relations({})
    assert torch.equal(fitted("mlp").score(GRAPH), fitted("mlp", alone).score(alone))


@pytest.mark.parametrize("layers", [1, 3])
def test_the_gcn_follows_its_equation(layers):
    graph, spread = weighted_graph()
    model = fitted("gcn", graph, layers=layers, scaling="raw")
    logits, h = model.outputs(graph)["logits"], graph.x.double()
    *hidden, head = (module for module in model.network_.double().modules() if isinstance(module, torch.nn.Linear))
    assert len(hidden) == model.hops == layers
    for layer in hidden:
        h = layer(spread @ h).relu()
    assert_near(logits, head(h), 1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_the_structure_error_matches_dense_values_and_gradients(kind, device):
    relation, matrix = example(kind, 60)
    assert_matches(
        lambda u: structure_error(relation.to(device), u),
        lambda u: (matrix - u @ u.T).norm(dim=1),
        [torch.randn(60, 5) / 2],
        device,
    )


def test_a_perfect_reconstruction_has_a_finite_gradient():
    u = torch.zeros(24, 3, requires_grad=True)
    assert torch.autograd.grad(structure_error(example("empty", 24)[0], u).sum(), u)[0].isfinite().all()


def test_dominant_follows_its_equations():
    graph, spread = weighted_graph()
    model = fitted("dominant", graph, scaling="raw", feature_share=0.7)
    scores, x, slots = model.score(graph), graph.x.double(), model.network_.double().slots
    z, loss = slots["embed"].stack[0](spread @ slots["encoder"].stack[0](spread @ x).relu()), slots["loss"]
    features, u = loss.features(spread @ loss.hidden(spread @ z).relu()), loss.links(spread @ z)
    expected = 0.7 * (x - features).norm(dim=1) + 0.3 * (in_median_units(example("weighted", 60)[1]) - u @ u.T).norm(
        dim=1
    )
    assert_near(scores, expected, 1e-5)


@pytest.mark.parametrize("settings", [{}, {"form": "homo"}, {"preset": "paper", "dropout": 0.3}])
def test_ghrn_without_pruning_is_bwgnn(settings):
    plain = fitted("bwgnn", **settings).score(GRAPH)
    assert torch.equal(fitted("ghrn", prune_share=0, **settings).score(GRAPH), plain)
    assert not torch.equal(fitted("ghrn", **settings).score(GRAPH), plain)


def test_true_labels_delete_the_bridge_between_two_cliques_first():
    clique = torch.combinations(torch.arange(6)).T
    cliques = torch.cat([clique, clique + 6], 1)
    bridged = relation_of(torch.cat([cliques, torch.tensor([[2], [9]])], 1), 12)
    pruned = prune(bridged, torch.eye(2).repeat_interleave(6, 0), share=0.04)
    assert torch.equal(pruned.edge_index, relation_of(cliques, 12).edge_index)


@pytest.mark.parametrize("kind", ["plain", "weighted", "shared-key"])
def test_pruning_deletes_the_least_agreeing_pairs(kind, device):
    (relation, matrix), signal = example(kind, 60), torch.rand(60, 2)
    high_pass = laplacian(in_median_units(matrix), self_loops=True) @ signal.double()
    agreement = (high_pass @ high_pass.T).masked_fill(matrix.triu() == 0, torch.inf)
    deleted = agreement <= agreement.flatten().kthvalue(int(0.2 * relation.num_edges)).values
    pruned = prune(relation.to(device), signal.to(device), 0.2)
    assert_near(gadkit.ops.neighbour_sum(pruned, torch.eye(60, device=device)), matrix * ~(deleted | deleted.T), 1e-6)


@pytest.mark.parametrize("signal", ["predictions", "features"])
def test_ghrn_prunes_the_graph_that_it_scores(signal, tmp_path):
    fitted("ghrn", prune_share=0.2, signal=signal).save(tmp_path / "model")
    model, unseen = gadkit.load_detector(tmp_path / "model"), fraud_rings(150, seed=1).with_labels(None)
    nodes, values = torch.arange(150), unseen.x
    if signal == "predictions":
        model.phases_["guide"].network_.requires_grad_(False)
        odds = model.phases_["guide"].raw_scores(model.prepare(unseen), nodes)
        values = torch.stack([1 - odds.sigmoid(), odds.sigmoid()], 1)
    pruned = {name: prune(relation, values, 0.2) for name, relation in sorted(unseen.relations.items())}
    expected = model.phases_["final"].raw_scores(unseen.with_relations(pruned), nodes)
    assert_near(model.score(unseen), model.calibration_(expected), 1e-5)


def test_a_refit_trains_each_phase_for_its_own_number_of_epochs():
    model = fitted("ghrn", epochs=12)
    rounds, before = model.guide_rounds_, model.score(GRAPH)
    assert model.refit(GRAPH).guide_rounds_ == rounds
    assert not torch.equal(model.score(GRAPH), before)


def test_ghrn_refuses_a_setting_that_neither_it_nor_bwgnn_has():
    with pytest.raises(gadkit.InputError, match="hiden"):
        gadkit.detector("ghrn", hiden=3)
