"""The default detector's features, against dense float64 definitions."""

import numpy as np
import pytest
import torch
from gadkit_auto import triangles
from gadkit_auto.blending import blend
from gadkit_auto.labels import LabelFeatures, label_feature_names
from gadkit_auto.neighbourhoods import Feature, fill_neighbourhoods, statistics_for
from gadkit_auto.rows import Rows
from gadkit_auto.views import View
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import gadkit
from gadkit import Edges, Graph, SharedKey

ROUNDING = 2e-4
VIEWS = [View("links")]


def random_graph(seed, weighted=False, count=30):
    random = np.random.default_rng(seed)
    upper = np.triu(random.random((count, count)) < 0.2, 1) * (1 + weighted * random.random((count, count)))
    upper[:, -1] = 0
    links = Edges(np.stack(upper.nonzero()), weight=upper[upper > 0] if weighted else None)
    return Graph(random.normal(size=(count, 2)), {"links": links}, random.integers(-1, 2, count)), upper + upper.T


def label_table(graph, out_of_fold=False):
    table, nodes = torch.empty(graph.num_nodes, len(label_feature_names(VIEWS))), torch.arange(graph.num_nodes)
    features = LabelFeatures(graph, VIEWS, graph.x, base_rate=0.3)
    coverage = (features.fill_out_of_fold if out_of_fold else features.fill)(table, nodes, 5)
    return torch.cat([table, coverage[:, None]], 1).numpy()


@given(st.integers(0, 1000))
def test_neighbourhood_statistics(seed):
    graph, a = random_graph(seed)
    x, degree = graph.x.double().numpy(), np.maximum(a.sum(1, keepdims=True), 1)
    mean, half = a @ x / degree, (np.eye(len(a)) - a / np.sqrt(degree * degree.T)) / 2
    among, rest = (
        np.ma.masked_array(np.tile(x, (len(x), 1, 1)), np.repeat(a[..., None] == 0, 2, 2)),
        np.eye(len(a)) - half,
    )
    expected = {
        "mean": mean,
        "gap": x - mean,
        "spread": among.std(1).filled(0),
        "highest": among.max(1).filled(0),
        "lowest": among.min(1).filled(0),
        "second_mean": a @ mean / degree,
        "low_band": 3 * rest @ rest @ x,
        "middle_band": 6 * half @ rest @ x,
        "high_band": 3 * half @ half @ x,
    }
    features = [Feature(0, name, signal) for signal in (1, 0) for name in statistics_for(VIEWS[0], graph)]
    nodes, table = torch.tensor([29, 3, 7]), torch.empty(3, len(features))
    fill_neighbourhoods(table, graph, VIEWS, graph.x, features, nodes, lambda status: None)
    wanted = np.stack([expected[each.statistic][nodes, each.signal] for each in features], 1)
    np.testing.assert_allclose(table, wanted, atol=ROUNDING)


@given(st.integers(0, 1000), st.booleans())
def test_label_features(seed, weighted):
    graph, a = random_graph(seed, weighted)
    x, y = graph.x.double().numpy(), graph.y.numpy()
    discounted = a / np.maximum(a.sum(1), 1)
    two_steps = discounted @ a
    np.fill_diagonal(two_steps, 0)

    def share(walks, smoothing):
        return (walks @ (y == 1) + smoothing * 0.3) / (walks @ (y >= 0) + smoothing)

    def distance(label):
        members = (a > 0) & (y == label)
        with np.errstate(invalid="ignore"):
            return np.linalg.norm(members @ x / members.sum(1, keepdims=True) - x, axis=1)

    shares = share(a, 2), share(discounted, 0.02), share(two_steps, 0.5)
    coverage = (a + two_steps) @ (y >= 0) / np.maximum(a.sum(1), 1)
    expected = np.stack([0.8 * a @ (y == 1), *shares, distance(0), distance(1), coverage], 1)
    np.testing.assert_allclose(label_table(graph), expected, atol=ROUNDING)


@given(st.integers(0, 1000), st.sampled_from(["plain", "weighted", "key"]), st.integers(0, 29))
def test_no_bit_of_a_row_depends_on_its_own_label(seed, kind, node):
    graph = random_graph(seed, kind == "weighted")[0]
    if kind == "key":
        graph = graph.with_relations({"links": SharedKey(np.arange(30) // 20)})
    rows = [label_table(graph.with_labels(graph.y.index_fill(0, torch.tensor(node), y)))[node] for y in (-1, 0, 1)]
    np.testing.assert_array_equal(rows[0], rows[1])
    np.testing.assert_array_equal(rows[0], rows[2])


def test_within_a_key_training_features_hide_the_label_and_match_scoring():
    random = np.random.default_rng(0)
    y = random.random(2000) < 0.3
    graph = Graph(random.normal(size=(2000, 2)), {"links": SharedKey(np.zeros(2000, int))}, y)
    training, scoring = label_table(graph, out_of_fold=True), label_table(graph)
    # Leaving one out gives the label away entirely, which is why only scoring may do so.
    assert roc_auc_score(y, -scoring[:, 0]) == 1
    assert roc_auc_score(y, -training[:, 0]) < 0.56
    np.testing.assert_allclose(training[:, :4].mean(0), scoring[:, :4].mean(0), rtol=0.01)


def test_a_missing_value_does_not_reach_neighbours():
    graph = random_graph(0, count=60)[0]
    x = graph.x.clone()
    x[::3, 0] = torch.nan
    graph = graph.with_features(x)
    layout = gadkit.detector("auto", rounds=2, neural=False).fit(graph).model_.layout
    table = layout.build(graph, torch.arange(60)).values
    assert np.isnan(table[::3, 0]).all()
    assert np.isfinite(table[:, 1 : layout.blind_width]).all()
    assert len(set(layout.names)) == table.shape[1]


@pytest.mark.parametrize("hub_degree", [5, 256])
def test_shared_neighbours(hub_degree, monkeypatch):
    monkeypatch.setattr(triangles, "_WALKS_AT_ONCE", 100)
    graph, a = random_graph(0, weighted=True)
    degree = (a > 0).sum(1)
    links = (a > 0) * (degree <= hub_degree) * 1.0
    expected = (links @ links * links).sum(1) / np.maximum(degree, 1)
    found = triangles.shared_neighbours(graph.relations["links"], torch.arange(30), hub_degree)
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    key = graph.with_relations({"key": SharedKey(np.minimum(np.arange(30) // 4, 6) - 1)}).relations["key"]
    for relation in (key, key.explicit()):
        assert triangles.shared_neighbours(relation, torch.tensor([0, 4, 29]), 256).tolist() == [0, 2, 4]


def test_blend_recovers_true_weights_and_drops_noise():
    random = np.random.default_rng(0)
    first, second, noise = 2 * random.normal(size=(3, 20_000))
    labels = random.random(20_000) < expit(0.75 * first + 0.25 * second)
    rows = Rows(torch.arange(20_000), labels, np.ones(20_000))
    weights = blend([first, second, noise], rows).weights
    np.testing.assert_allclose(weights[:2], [0.75, 0.25], atol=0.02)
    assert weights[2] == 0


def test_thinned_rows_keep_the_rare_class_and_the_totals():
    labels = torch.tensor([1] * 10 + [0] * 900 + [-1] * 90)
    rows = Rows.labelled(labels, limit=100)
    assert (len(rows.nodes), rows.labels.sum()) == (100, 10)
    assert np.bincount(rows.labels, rows.weights).tolist() == [900, 10]
    assert labels[rows.nodes].tolist() == rows.labels.tolist()
