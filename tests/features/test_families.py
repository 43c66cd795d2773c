"""The built-in families, against dense float64 definitions."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score
from small_graphs import random_graph

import gadkit
from gadkit import Graph, SharedKey
from gadkit.features import Choice, Degrees, OwnValues, Pipeline, Signals, scaler
from gadkit.graph import fraud_rings
from gadkit.training import Schema

ROUNDING = 2e-4


def pipeline_for(graph, *families):
    """Of these families alone, on the two features as they are."""
    signals = Signals([0, 1], scaler([0, 0], graph.x, "raw"), [0, 1])
    own, choices = OwnValues(Schema.of(graph), []), [*map(Choice.of, families)]
    pipeline = Pipeline(own, [], signals, choices, [], [], folds=5, seed=0).started(graph, graph.x)
    return replace(
        pipeline, derived=pipeline.candidates(graph, graph.x, torch.arange(graph.num_nodes, device=graph.device))
    )


def table_of(pipeline, graph, nodes, out_of_fold=False):
    """With the coverage as the last column."""
    ((_, rows),) = pipeline.chunks(graph, nodes.to(graph.device), out_of_fold)
    return np.column_stack(rows)


def label_table(graph, out_of_fold=False):
    pipeline = pipeline_for(graph, "neighbour-labels")
    pipeline.families[0].base_rate.fill_(0.3)
    return table_of(pipeline, graph, torch.arange(graph.num_nodes), out_of_fold)


@pytest.mark.parametrize("weighted", [False, True])
def test_degrees(weighted, device):
    graph, a = random_graph(0, weighted=True)
    degrees = Degrees(weighted)(graph.to(device).relations["links"])
    np.testing.assert_allclose(degrees.cpu(), (a if weighted else a > 0).sum(1, keepdims=True), rtol=1e-6)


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
        "difference": x - mean,
        "std": among.std(1).filled(0),
        "max": among.max(1).filled(0),
        "min": among.min(1).filled(0),
        "second_mean": a @ mean / degree,
        "low_band": 3 * rest @ rest @ x,
        "middle_band": 6 * half @ rest @ x,
        "high_band": 3 * half @ half @ x,
    }
    wanted = np.stack(list(expected.values()), 1)
    pipeline = pipeline_for(graph, "neighbour-statistics", "beta-bands")
    nodes, some = torch.tensor([29, 3, 7]), [16, 0, 5, 11, 2]
    np.testing.assert_allclose(table_of(pipeline, graph, nodes)[:, :-1], wanted[nodes].reshape(3, -1), atol=ROUNDING)
    fewer = replace(pipeline, derived=[pipeline.derived[place] for place in some])
    np.testing.assert_array_equal(table_of(fewer, graph, nodes)[:, :-1], table_of(pipeline, graph, nodes)[:, some])
    in_a_network = [family(graph.relations["links"], graph.x) for family in pipeline.families]
    np.testing.assert_allclose(torch.cat(in_a_network, 1), wanted, atol=1e-5)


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


@pytest.mark.parametrize("out_of_fold", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_label_features_are_the_same_on_every_device(weighted, out_of_fold, device):
    graph = random_graph(0, weighted)[0]
    np.testing.assert_allclose(label_table(graph.to(device), out_of_fold), label_table(graph, out_of_fold), atol=3e-4)


@pytest.mark.parametrize(
    "family", ["neighbour-statistics", "beta-bands", "neighbour-labels", "degrees", "path-means", "path-labels"]
)
def test_a_network_takes_a_family_as_its_filter(family, device):
    graph = fraud_rings(300, fraud_share=0.2)
    model = gadkit.detector("bwgnn", filter=family, epochs=2, hidden=4, device=device).fit(graph)
    assert model.reads_labels == ("labels" in family)
    torch.testing.assert_close(model.score(graph, nodes=[5, 70]), model.score(graph)[[5, 70]], rtol=1e-4, atol=1e-5)


def two_relations(seed, kinds):
    """With their dense matrices. The two share many links, so many walks return."""
    random, (graph, _), relations, matrices = np.random.default_rng(seed), random_graph(seed), {}, []
    for name, kind in zip("ab", kinds, strict=True):
        keys = random.integers(-1, 5, 30)
        other, matrix = random_graph(int(random.integers(1000)), kind == "weighted")
        same = ((keys[:, None] == keys) & (keys >= 0)) * (1 - np.eye(30))
        relations[name] = SharedKey(keys) if kind == "key" else other.relations["links"]
        matrices.append(same if kind == "key" else matrix)
    return graph.with_relations(relations), matrices


KINDS = st.sampled_from(["plain", "weighted", "key"])


def path_table(graph):
    pipeline = pipeline_for(graph, "path-means", "path-labels")
    pipeline.families[1].base_rate.fill_(0.3)
    table = table_of(pipeline, graph, torch.arange(30))
    return dict(zip([*pipeline.names, "coverage"], table.T, strict=True))


@given(st.integers(0, 1000), KINDS, KINDS)
def test_paths_across_relations(device, seed, first, second):
    graph, matrices = two_relations(seed, (first, second))
    table, x, y = path_table(graph.to(device)), graph.x.double().numpy(), graph.y.numpy()
    for (a, one), (b, other) in product(zip("ab", matrices, strict=True), repeat=2):
        walks = one / np.maximum(other.sum(1), 1) @ other * (1 - np.eye(30))
        if a == b and graph.relations[a].shared_key:
            assert not any(f"{a} then {b}" in name for name in table)
            continue
        with np.errstate(invalid="ignore"):
            means = walks @ x[:, 1] / walks.sum(1)
        np.testing.assert_allclose(table[f"mean feature 1 of others by {a} then {b}"], means, atol=ROUNDING)
        if a != b:
            share = (walks @ (y == 1) + 0.15) / (walks @ (y >= 0) + 0.5)
            np.testing.assert_allclose(table[f"share of anomalies among others by {a} then {b}"], share, atol=ROUNDING)


@given(st.integers(0, 1000), KINDS, KINDS, st.integers(0, 29))
def test_no_path_brings_a_node_its_own_label(seed, first, second, node):
    graph = two_relations(seed, (first, second))[0]
    tables = [path_table(graph.with_labels(graph.y.index_fill(0, torch.tensor(node), y))) for y in (-1, 0, 1)]
    unknown, *known = (np.array(list(table.values()))[:, node] for table in tables)
    np.testing.assert_array_equal(known, [unknown] * 2)
