"""The default detector as a whole."""

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

import gadkit
from gadkit import Edges, Graph, InputError, SharedKey, Split
from gadkit.graph import feature_store, fraud_rings, union


def auto(**settings):
    return gadkit.detector("auto", **{"rounds": 40, "neural": False} | settings)


@pytest.fixture(scope="module")
def rings():
    return fraud_rings(1500, fraud_share=0.1)


@pytest.fixture(scope="module")
def model(rings):
    return auto(neural=True).fit(rings)


@pytest.fixture(scope="module")
def unsupervised(rings):
    return auto().fit(rings.with_labels(None))


def test_finds_rings_and_scores_a_new_graph_without_labels(rings, model):
    assert model.evaluate(rings)["test"]["auroc"] > 0.95
    week = fraud_rings(1500, fraud_share=0.1, seed=1)
    scores = model.score(week.with_labels(None))
    assert roc_auc_score(week.y, scores) > 0.85
    assert 0.05 < scores.mean() < 0.2


def test_one_percent_of_anomalies():
    graph = fraud_rings(6000, fraud_share=0.01)
    assert auto(effort="quick").fit(graph).evaluate(graph)["test"]["auprc"] > 0.5


def test_a_few_dozen_labels(rings):
    known = torch.cat([(rings.y == 1).nonzero()[:15, 0], (rings.y == 0).nonzero()[:45, 0]])
    graph = rings.with_labels(torch.full_like(rings.y, -1).index_copy(0, known, rings.y[known]))
    others = graph.y < 0
    assert roc_auc_score(rings.y[others], gadkit.detector("auto").fit(graph).score(graph)[others]) > 0.6


@pytest.mark.parametrize("effort", ["quick", "thorough"])
def test_a_random_shared_key_costs_under_one_auroc_point(effort):
    random, count = np.random.default_rng(0), 6000
    x = random.normal(size=(count, 3))
    y = x[:, 0] + random.normal(size=count) > 1.5

    def auroc(relations):
        graph = Graph(x, relations, y)
        return auto(effort=effort, rounds=60).fit(graph).evaluate(graph)["test"]["auroc"]

    plain = auroc({})
    for keys in (4, 60, 1000):
        assert auroc({"key": SharedKey(random.integers(keys, size=count))}) > plain - 0.01


def test_own_label_never_moves_own_score_but_a_neighbours_does(rings, model):
    assert model.reads_labels
    scores = model.score(rings, use_all_labels=True)
    for node in (int(rings.y.argmax()), int(rings.relations["pays"].degree.argmax())):
        for label in (1 - int(rings.y[node]), -1):
            changed = model.score(
                rings.with_labels(rings.y.index_fill(0, torch.tensor(node), label)), use_all_labels=True
            )
            assert changed[node] == scores[node]
            assert not torch.equal(changed, scores)


def test_neighbour_labels_can_be_switched_off(rings):
    model = auto(neighbour_labels=False, effort="quick").fit(rings)
    assert not model.reads_labels
    assert not any("anomal" in name for name in model.importances())


@pytest.mark.parametrize("fitted", ["model", "unsupervised"])
def test_a_score_depends_on_the_surroundings_only_and_not_on_row_order(fitted, request):
    model, graph = request.getfixturevalue(fitted), fraud_rings(3000, payments_per_node=1, seed=2)
    scores = model.score(graph, use_all_labels=True)
    order = torch.randperm(graph.num_nodes)
    shuffled = graph.subgraph(order)
    nameless = Graph(shuffled.x, shuffled.relations, shuffled.y)
    torch.testing.assert_close(model.score(nameless, use_all_labels=True), scores[order], rtol=1e-2, atol=1e-3)

    links, node = union(graph.relations.values()), int(graph.y.argmax())
    reached = torch.zeros(graph.num_nodes, 1).index_fill(0, torch.tensor(node), 1)
    for _ in range(model.hops + 1):
        reached = gadkit.ops.neighbour_sum(links, reached, self_loops=True)
    ball = reached.nonzero()[:, 0]
    assert len(ball) < graph.num_nodes / 2
    local = model.score(graph.subgraph(ball), use_all_labels=True)
    torch.testing.assert_close(local[ball == node][0], scores[node], rtol=1e-4, atol=1e-6)


def test_scoring_in_parts_from_temporary_files_changes_nothing(rings, model, monkeypatch):
    whole = model.score(rings)
    monkeypatch.setattr(feature_store, "MOST_CELLS", 700)
    monkeypatch.setattr(feature_store, "_ROWS_AT_ONCE", 700)
    torch.testing.assert_close(model.score(rings), whole)


def test_a_network_that_helps_is_kept_saved_and_refitted(tmp_path):
    # Many faint columns add up to a signal that a network finds and single splits do not.
    random = np.random.default_rng(0)
    x = random.normal(size=(900, 30))
    graph = Graph(x, {"links": random.integers(900, size=(2, 900))}, x.sum(1) > 4)
    model = auto(neural=True, rounds=30).fit(graph)
    assert model.model_.network_weights[0] > 0
    model.save(tmp_path / "model.gadkit")
    loaded = gadkit.load_detector(tmp_path / "model.gadkit")
    before = model.score(graph)
    assert torch.equal(loaded.score(graph), before)
    assert torch.equal(loaded.refit(graph).score(graph), model.refit(graph).score(graph))
    assert roc_auc_score(graph.y, model.score(graph)) > roc_auc_score(graph.y, before)


def test_refit_keeps_members_rounds_and_weights(rings):
    model = auto(effort="quick").fit(rings)
    before, scores = model.model_.members, model.score(rings)
    after = model.refit(rings).model_.members
    assert [(m.trees.rounds, m.weight) for m in after] == [(m.trees.rounds, m.weight) for m in before]
    assert not torch.equal(model.score(rings), scores)


def test_trains_without_validation(rings):
    model = auto().fit(rings, Split.stratified(rings.y, train=0.6, val=0))
    assert model.evaluate(rings)["test"]["auroc"] > 0.95


def test_categories_are_native_and_reach_neighbours_as_shares():
    random, count = np.random.default_rng(0), 1200
    country, partner = random.integers(5, size=count), np.arange(count) ^ 1
    x = np.stack([np.where(random.random(count) < 0.02, np.nan, country), random.normal(size=count)], 1)
    names = {"feature_names": ["country", "noise"], "categories": {"country": list("abcde")}}
    graph = Graph(x, {"pays": np.stack([np.arange(count), partner])}, country[partner] == 2, **names)
    model = auto(neighbour_labels=False).fit(graph)
    assert model.evaluate(graph)["test"]["auroc"] > 0.97
    assert model.model_.pipeline.categorical == {0}
    assert "[country = c]" in next(iter(model.importances()))
    assert not any("country" in name and "[" not in name for name in model.model_.pipeline.names[1:])


def test_direction_is_used():
    random, count = np.random.default_rng(0), 1000
    pairs = random.permutation(count).reshape(2, -1)
    x = random.normal(size=(count, 1))
    y = np.zeros(count)
    y[pairs[1]] = x[pairs[0], 0] > 0.5
    graph = Graph(x, {"pays": Edges(pairs, directed=True)}, y)
    model = auto(effort="quick").fit(graph)
    assert model.evaluate(graph)["test"]["auroc"] > 0.98
    assert "incoming pays" in next(iter(model.importances()))


def test_thousands_of_columns_and_many_relations_make_a_bounded_table():
    random, count = np.random.default_rng(0), 600
    x = random.random((count, 3000)) < 0.02
    x[:, 2345] = y = random.random(count) < 0.2
    graph = Graph(x, {f"r{number}": random.integers(count, size=(2, 300)) for number in range(20)}, y)
    model = auto(rounds=10).fit(graph)
    assert model.model_.pipeline.width < 1600
    assert model.evaluate(graph)["test"]["auroc"] == 1


@pytest.mark.parametrize("y", [None, [0, 1], [0, 1, 0, 1, 0]])
def test_tiny_constant_graphs(y):
    graph = Graph(np.ones((len(y or [0]), 1)), y=y)
    assert gadkit.detector("auto").fit(graph).score(graph).isfinite().all()


def test_without_labels_each_kind_of_outlier_stands_out(tmp_path):
    def week(seed):
        random, count = np.random.default_rng(seed), 1000
        side = np.arange(count) % 2
        x = random.normal(size=(count, 8)) + 4 * side[:, None]
        sources = np.repeat(np.arange(count), 3)
        links = np.stack([sources, 2 * random.integers(count // 2, size=len(sources)) + side[sources]])
        return x, links

    x, links = week(0)
    auto().fit(Graph(x, {"links": links})).save(tmp_path / "model.gadkit")
    x, links = week(1)
    x[1] += 10
    x[2] += 4
    ring = np.arange(10, 26, 2)
    links = np.hstack([links, np.stack(np.meshgrid(ring, ring)).reshape(2, -1)])
    model = gadkit.load_detector(tmp_path / "model.gadkit")
    assert {1, 2, *ring} <= set(model.score(Graph(x, {"links": links})).topk(16).indices.tolist())
    with pytest.raises(InputError, match="without labels"):
        model.importances()


def test_without_labels_a_node_is_judged_against_its_own_type(tmp_path, device):
    random, types = np.random.default_rng(0), np.repeat([0, 1], [900, 100])
    x = random.normal(size=(1000, 4)) + 20 * types[:, None]
    x[0, 0] -= 10
    orders = np.stack([np.arange(2700) % 900, random.integers(900, 1000, 2700)])
    graph = Graph(x, {"orders": orders}, node_type=types, type_names=["user", "shop"])
    gadkit.detector("auto", device=device).fit(graph).save(tmp_path / "model.gadkit")
    top = gadkit.load_detector(tmp_path / "model.gadkit").score(graph).topk(50).indices
    assert 0 in top[:5] and (top >= 900).sum() <= 12
