"""The default detector's work, counted and not timed, and its family of predicted risk."""

import numpy as np
import pytest
import torch
from gadkit_auto import NeighbourRisk, learning
from gadkit_auto.effort import Workload
from recipe_passes import state_of
from sklearn.metrics import roc_auc_score

import gadkit
from gadkit import Graph
from gadkit.graph import fraud_rings


def ring(count):
    nodes = np.arange(count)
    return Graph(np.zeros((count, 1)), {"ring": np.stack([nodes, np.roll(nodes, 1)])})


def test_no_size_is_a_cliff_and_no_allowance_is_far_above_a_larger_graphs():
    loads = [Workload.of(ring(round(count)), "auto") for count in np.geomspace(10_000, 250_000, 40)]
    for name in ("allowance", "learning_rate", "rounds", "candidates", "patience"):
        steps = np.diff(np.log([getattr(each, name) for each in loads]))
        assert np.abs(steps).max() < 0.1, name
    assert loads[0].allowance <= 1.3 * min(each.allowance for each in loads)


def test_the_last_quarter_of_the_allowance_is_spent_only_while_validation_gains():
    work = Workload.of(ring(100), "auto")
    answers = [
        work.affords(share * work.allowance, 0.01, gaining) for share in (0.5, 0.8, 1) for gaining in (False, True)
    ]
    assert answers == [True, True, False, True, False, False]


@pytest.mark.parametrize(
    ("effort", "share", "boosters"), [("auto", 0, 9), ("auto", 0.3, 3), ("auto", 2, 2), ("quick", 0, 2)]
)
def test_boosters_are_added_while_the_allowance_lasts(effort, share, boosters, monkeypatch):
    graph, grown, weighted_on = fraud_rings(300, fraud_share=0.2), [], learning._weighted_on
    monkeypatch.setattr(learning, "tree_work", lambda *size: share * Workload.of(graph, "auto").allowance)
    monkeypatch.setattr(learning, "_weighted_on", lambda *given: grown.extend(given[0].members) or weighted_on(*given))
    gadkit.detector("auto", effort=effort, rounds=3, neural=False).fit(graph)
    assert len(grown) == boosters


def risk_on_pairs(x, y, device="cpu"):
    """Each node's own risk, which is its only neighbour's mean."""
    partner = np.arange(len(x)) ^ 1
    graph = Graph(x, {"pair": np.stack([np.arange(len(x)), partner])}).to(device)
    family, state = NeighbourRisk(), state_of(graph.relations, torch.tensor(y).long(), h=graph.x)
    state.labels = state.labels.to(device)
    family.start(state)
    family.run(state)
    return state["h"][:, 0].cpu()[partner]


def test_predicted_risk_follows_the_values_and_its_columns_agree(device):
    x = np.random.default_rng(0).normal(size=(600, 3))
    mean, highest, lowest, odds, two_steps = risk_on_pairs(x, x[:, 1] > 0.5, device).T
    assert roc_auc_score(x[:, 1] > 0.5, mean) > 0.98
    for same in (highest, lowest, odds.sigmoid(), two_steps[np.arange(600) ^ 1]):
        torch.testing.assert_close(same, mean)


def test_predicted_risk_is_out_of_fold():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(600, 8)), random.random(600) < 0.4
    risk = risk_on_pairs(x, y)[:, 0]
    assert roc_auc_score(y, risk) < 0.57
    y[5] = not y[5]
    torch.manual_seed(0)
    changed = risk_on_pairs(x, y)[:, 0]
    assert changed[5] == risk[5] and not torch.equal(changed, risk)


@pytest.mark.parametrize(("noise", "tried"), [(0.0, False), (2.0, True)])
def test_the_network_is_tried_only_where_the_trees_leave_something_to_gain(noise, tried, monkeypatch):
    x, (networks, weighted_on) = np.random.default_rng(0).normal(size=(400, 2)), ([], learning._weighted_on)
    monkeypatch.setattr(learning, "_weighted_on", lambda *given: networks.extend(given[2]) or weighted_on(*given))
    gadkit.detector("auto", rounds=60).fit(Graph(x[:, :1], y=x[:, 0] + noise * x[:, 1] > 0.5))
    assert len(networks) == tried


def test_a_training_rows_risk_columns_do_not_depend_on_its_label(device):
    random = np.random.default_rng(0)
    links = {"key": gadkit.SharedKey(np.arange(400) // 4), "edges": random.integers(400, size=(2, 600))}
    graph, split = (
        Graph(random.normal(size=(400, 3)), links, random.random(400) < 0.4),
        gadkit.Split(range(400), [], []),
    )

    def columns(labels):
        pipeline = model.model_.pipeline
        placed = model.prepare(graph).with_labels(labels).to(device)
        signals = pipeline.signals.of(placed, pipeline.own)
        torch.manual_seed(0)
        return pipeline.started(placed, signals).table(placed, torch.arange(400, device=device), signals).values

    model = gadkit.detector("auto", features=["neighbour-risk"], effort="quick", rounds=2, device=device)
    model.fit(graph, split)
    before = columns(graph.y)
    for node in (5, 6, 200):
        after = columns(graph.y.index_fill(0, torch.tensor(node), 1 - graph.y[node]))
        np.testing.assert_array_equal(after[node], before[node])
        assert not np.array_equal(after, before)
