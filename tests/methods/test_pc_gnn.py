import pytest
import torch
from gadkit_pc_gnn import Choose, Pick
from gadkit_pc_gnn.line import Line
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import example, relation_of
from recipe_passes import network_on, scoring_by_inputs, state_of
from torch.nn.functional import cross_entropy

import gadkit
from gadkit.graph import fraud_rings

EXAMPLES = {kind: example(kind, 40) for kind in ("plain", "sparse")}
RELATIONS = {kind: pair[0] for kind, pair in EXAMPLES.items()}
LABELS = torch.tensor([1, 0, -1, 1, 0] * 8)
ANOMALIES = (LABELS == 1).nonzero()[:, 0].tolist()


@pytest.fixture
def graph():
    return gadkit.Graph(torch.rand(40, 5), RELATIONS, y=LABELS)


def chosen(matrix, values, v, rho):
    def ranked(nodes):
        return sorted(nodes, key=lambda u: (abs(values[u] - values[v]), u != v, u))

    candidates = ranked([v, *matrix[v].nonzero()[:, 0].tolist()])
    k = (len(candidates) + 1) // 2
    return sorted({*(candidates[:k] if len(candidates) > k + 1 else candidates), *ranked(ANOMALIES)[: int(rho * k)]})


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("suffixes", [[""], ["", "_2"]])
def test_the_preset_is_the_papers_equations(graph, suffixes, training):
    network, prepared = network_on(graph, "pc-gnn", preset="paper", layers=len(suffixes))
    h, loss, targets = graph.x / (graph.x.sum(1, keepdim=True) + 0.01), 0, torch.tensor([3, 8, 0, 21, 3, 15])
    rho = [0.5 * (training and v in targets and v in ANOMALIES) for v in range(40)]
    for suffix in suffixes:
        scores, joined = network.slots[f"neighbours{suffix}"].scorer(h), [h]
        loss += 2 * cross_entropy(scores[targets], LABELS[targets])
        for (_, matrix), weight in zip(EXAMPLES.values(), network.slots[f"combine{suffix}"].weights, strict=True):
            means = torch.stack([h[chosen(matrix, scores[:, 0].tolist(), v, rho[v])].mean(0) for v in range(40)])
            joined.append((torch.cat([h, means], 1) @ weight).relu())
        h = (torch.cat(joined, 1) @ network.slots[f"dense{suffix}"].stack[0].weight.T).relu()
    logits = (h @ network.slots["head"].layer.weight.T)[targets]
    if training:
        loss += cross_entropy(logits, LABELS[targets])
        torch.testing.assert_close(network.train().objective(prepared, targets), loss)
    else:
        torch.testing.assert_close(network.scores(prepared, targets), logits[:, 1] - logits[:, 0])


@pytest.mark.parametrize("importance", ["degree", "column-norm"])
def test_picks_follow_importance_over_class_size(importance):
    examples = {kind: example(kind, 40) for kind in ("weighted", "sparse")}
    state = state_of({kind: pair[0] for kind, pair in examples.items()}, LABELS)
    linked = (sum(pair[1] for pair in examples.values()) + torch.eye(40) > 0).double()
    degree = linked.sum(1)
    numerator = degree if importance == "degree" else (linked / degree.outer(degree).sqrt()).square().sum(0)
    expected = numerator / torch.where(LABELS == 1, 16, 32) * (LABELS >= 0)
    expected /= expected.sum()
    pick = Pick(importance=importance)
    torch.testing.assert_close(pick.chances(state), expected[LABELS >= 0], rtol=1e-5, atol=0)
    draws = torch.cat([pick.draw(state) for _ in range(2000)])
    torch.testing.assert_close(draws.bincount(minlength=40).double() / len(draws), expected, rtol=0.15, atol=0)


def test_on_a_regular_graph_about_half_of_the_picks_are_anomalies():
    ring = relation_of(torch.stack([torch.arange(40), torch.arange(40).roll(1)]), 40)
    state = state_of({"r": ring}, [1] * 4 + [0] * 26 + [-1] * 10)
    assert float(Pick().chances(state)[:4].sum()) == pytest.approx(30 / (2 * 30 - 4))
    assert [len(batch) for size in (3, 4) for batch in Pick(size).batches(state)] == [3, 3, 2, 4, 4]


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("rho", [0, 0.5, 1, 1000])
def test_only_anomalies_in_training_gain_and_only_training_anomalies(rho, training):
    state = state_of(RELATIONS, LABELS, h=torch.randint(9, (40, 2)).float())
    scoring_by_inputs(Choose(rho), state).train(training).run(state)
    strangers = 0
    for kind, (_, matrix) in EXAMPLES.items():
        for v in range(40):
            neighbours = state.relations[kind].neighbours(v)
            expected = chosen(matrix, state["h"][:, 0].tolist(), v, rho * (training and v in ANOMALIES))
            assert sorted([v, *neighbours.tolist()]) == expected
            strangers += int((matrix[v, neighbours] == 0).sum())
    assert bool(strangers) == bool(rho and training)


@settings(max_examples=60)
@given(st.integers(0, 2**31), st.integers(1, 25), st.sampled_from([1, 3, 1000]))
def test_the_window_on_the_line_holds_the_nearest(seed, size, levels):
    torch.manual_seed(seed)
    values, members = torch.randint(levels, (40,)).float(), torch.randperm(40)[:size].sort().values
    centres, counts = members[::2].clone(), torch.randint(size, ((size + 1) // 2,))
    nearest = Line(values, members).nearest(centres, counts)
    assert nearest.num_entries == counts.sum()
    for v, count in zip(centres.tolist(), counts.tolist(), strict=True):
        ranked = sorted(set(members.tolist()) - {v}, key=lambda u: (abs(values[u] - values[v]), u))
        assert sorted(nearest.neighbours(v).tolist()) == sorted(ranked[:count])


def test_the_line_serves_more_members_than_a_matrix_could():
    members = torch.arange(300_000)
    nearest = Line(members.float(), members).nearest(members, torch.full_like(members, 2))
    assert sorted(nearest.neighbours(777).tolist()) == [776, 778]


def test_no_label_changes_a_score():
    graph = fraud_rings(300, fraud_share=0.2)
    model = gadkit.detector("pc-gnn", preset="paper", epochs=2).fit(graph)
    for labels in (None, torch.ones_like(graph.y)):
        assert torch.equal(model.score(graph.with_labels(labels)), model.score(graph))


@pytest.mark.parametrize("weight", [0, 2])
def test_the_scorer_learns_from_its_own_loss_alone(graph, weight):
    network, prepared = network_on(graph, "pc-gnn", scorer_weight=weight)
    network.train().objective(prepared, prepared.train_nodes).backward()
    assert network.slots["neighbours"].scorer.weight.grad.any() == bool(weight)


def test_training_without_an_anomaly_is_refused(graph):
    with pytest.raises(gadkit.InputError, match="anomal"):
        gadkit.detector("pc-gnn").fit(graph, gadkit.Split(torch.tensor([1, 4]), torch.tensor([0, 6])))


def test_the_sigmoid_score_is_the_anomalys_logit(graph):
    network, prepared = network_on(graph, "pc-gnn", probability="sigmoid")
    assert torch.equal(network.scores(prepared, prepared.targets), network.outputs(prepared)["logits"][:, 1])
