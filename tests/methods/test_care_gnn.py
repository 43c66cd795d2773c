import math

import pytest
import torch
from gadkit_care_gnn import Controller, TopP
from oracles import example, relation_of
from recipe_passes import network_on, scoring_by_inputs, state_of
from torch.nn.functional import cross_entropy

import gadkit
from gadkit.graph import fraud_rings

EXAMPLES = {kind: example(kind, 40) for kind in ("plain", "sparse")}


@pytest.fixture
def graph():
    return gadkit.Graph(
        torch.rand(40, 5), {kind: pair[0] for kind, pair in EXAMPLES.items()}, y=torch.arange(40) % 4 == 0
    )


def star_state(h, labels=None, targets=None):
    index = torch.stack([torch.zeros(len(h) - 1).long(), torch.arange(1, len(h))])
    return state_of({"r": relation_of(index, len(h))}, labels or [0] * len(h), targets, h=torch.as_tensor(h).float())


def dense_layer(h, scores, fractions, weight):
    total = h.clone()
    for (_, matrix), p in zip(EXAMPLES.values(), fractions, strict=True):
        for v in range(len(h)):
            ranked = [v, *sorted(matrix[v].nonzero()[:, 0].tolist(), key=lambda u: abs(scores[u, 0] - scores[v, 0]))]
            k = math.ceil(p * len(ranked))
            total[v] += p * h[ranked[:k] if len(ranked) > k + 1 else ranked].mean(0).relu()
    return (total @ weight.T).relu()


@pytest.mark.parametrize("suffixes", [[""], ["", "_2"]])
def test_the_preset_is_the_papers_equations(graph, suffixes):
    network, prepared = network_on(graph, "care-gnn", preset="paper", layers=len(suffixes))
    h, loss, targets = graph.x / (graph.x.sum(1, keepdim=True) + 0.01), 0, torch.tensor([3, 8, 0, 21])
    for suffix in suffixes:
        chooser = network.slots[f"neighbours{suffix}"]
        chooser.controller.fractions.copy_(torch.tensor([0.25, 0.75]))
        scores = chooser.scorer(h)
        loss += 2 * cross_entropy(scores[targets], graph.labels[targets].long())
        h = dense_layer(h, scores, [0.25, 0.75], network.slots[f"dense{suffix}"].stack[0].weight)
    logits = h @ network.slots["head"].layer.weight.T
    torch.testing.assert_close(network.scores(prepared, targets), (logits[:, 1] - logits[:, 0])[targets])
    loss += cross_entropy(logits[targets], graph.labels[targets].long())
    torch.testing.assert_close(network.train().objective(prepared, targets), loss)


@pytest.mark.parametrize(("candidates", "kept"), [(1, 1), (2, 2), (3, 3), (4, 2), (10, 5)])
def test_half_of_the_candidates_stay_and_they_are_the_nearest(candidates, kept):
    state = star_state(torch.randn(candidates, 2))
    scoring_by_inputs(TopP(), state).eval().run(state)
    nearest = (state["h"][:, 0] - state["h"][0, 0]).abs().argsort()[:kept]
    assert [0, *state.relations["r"].neighbours(0).tolist()] == sorted(nearest.tolist())


@pytest.mark.parametrize(("distance", "nearest"), [("logit", 1), ("tanh", 2)])
def test_the_tanh_distance_saturates_and_reads_both_logits(distance, nearest):
    state = star_state([[3, 0], [3, 1], [9, 0], [1, 0]])
    scoring_by_inputs(TopP(distance=distance), state).eval().run(state)
    assert state.relations["r"].neighbours(0).tolist() == [nearest]


def test_only_kept_neighbours_reach_the_embedding():
    star = gadkit.Graph(torch.rand(10, 3), star_state(torch.zeros(10, 2)).relations, y=torch.arange(10) % 2)
    network, prepared = network_on(star, "care-gnn", preset="paper")
    before = network.outputs(prepared)
    kept = before.relations["r"].neighbours(0).tolist()
    for node in range(1, 10):
        changed = prepared.for_targets(prepared.targets)
        changed["h"] = prepared["h"].index_add(0, torch.tensor([node]), torch.full((1, 3), 1e-4))
        after = network.outputs(changed)
        assert after.relations["r"].neighbours(0).tolist() == kept
        assert torch.equal(after["h"][0], before["h"][0]) == (node not in kept)


def fractions_after(controller, distances):
    history = []
    for distance in distances:
        controller.observe(2 * torch.tensor(distance), torch.full((len(distance),), 2))
        controller.end_epoch()
        history.append(controller.fractions.tolist())
    return history


def test_a_fraction_rises_when_the_distance_does_not():
    history = fractions_after(Controller(2, 0.5, 0.02, True), [[0.5, 0.5], [0.4, 0.5], [0.6, 0.1]])
    assert history == [[0.5, 0.5], [0.52, 0.52], [0.5, 0.54]]


@pytest.mark.parametrize(("stopping", "last"), [(True, 0.5), (False, 0.54)])
def test_ten_alternating_rewards_freeze_only_their_relation(stopping, last):
    distances = [[distance, 20 - epoch] for epoch, distance in enumerate([2, 1] * 5 + [2, 1, 0])]
    history = fractions_after(Controller(2, 0.5, 0.02, stopping), distances)
    assert history[9:11] == [[0.52, 0.68], [0.5, 0.7]]
    assert history[-1] == [last, 0.74]


def test_fractions_stay_in_range():
    assert fractions_after(Controller(2, 0.5, 0.6, True), [[1, 1], [0, 2]])[-1] == [0.999, 0.001]


def test_the_controller_sees_the_kept_edges_of_anomalous_targets_in_training_only():
    state = star_state([[0, 0], [1, 0], [5, 0], [9, 0]], labels=[1, 0, 1, -1])
    part = scoring_by_inputs(TopP(), state)
    part.eval().run(state.for_targets(torch.tensor([0, 2])))
    for targets in ([0, 1], [1], [0, 2]):
        part.train().run(state.for_targets(torch.tensor(targets)))
    part.end_epoch(0)
    # Node 0 keeps the distances 0 and 1, and node 2 keeps 0 and 5.
    assert part.controller.previous.tolist() == [(1 / 2 + 6 / 4) / 2]


@pytest.mark.parametrize("weight", [0, 2])
def test_the_scorer_learns_from_its_own_loss_alone(graph, weight):
    network, prepared = network_on(graph, "care-gnn", scorer_weight=weight)
    network.train().objective(prepared, prepared.targets).backward()
    assert network.slots["neighbours"].scorer.weight.grad.any() == bool(weight)


def test_with_the_choice_fixed_the_sum_is_affine_in_each_fraction(graph):
    combine, means = network_on(graph, "care-gnn")[0].slots["combine"], torch.randn(40, 2, 5)
    for fractions in torch.rand(3, 2):
        state = state_of({}, [0] * 40, h=means, centre=graph.x, **{"graph.keep_fractions": fractions})
        combine.run(state)
        torch.testing.assert_close(state["h"], graph.x + (fractions[:, None] * means.relu()).sum(1))


def test_the_model_file_keeps_the_controller(tmp_path):
    graph = fraud_rings(300, fraud_share=0.2)
    model = gadkit.detector("care-gnn", epochs=6, validate_every=6).fit(graph)
    model.save(tmp_path / "model")
    trained, loaded = (
        one.network_.slots["neighbours"].controller for one in (model, gadkit.load_detector(tmp_path / "model"))
    )
    assert (trained.rewards != 0).sum(1).tolist() == [5] * len(graph.relations)
    torch.testing.assert_close(loaded.state_dict(), trained.state_dict(), rtol=0, atol=0)
