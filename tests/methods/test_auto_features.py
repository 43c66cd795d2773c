"""The default detector's own pieces, against dense float64 definitions."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from gadkit_auto import triangles
from gadkit_auto.blending import blend
from gadkit_auto.rows import Rows
from scipy.special import expit
from small_graphs import random_graph

import gadkit
from gadkit import SharedKey


def test_a_missing_value_does_not_reach_neighbours():
    graph = random_graph(0, count=60)[0]
    x = graph.x.clone()
    x[::3, 0] = torch.nan
    graph = graph.with_features(x)
    pipeline = gadkit.detector("auto", rounds=2, neural=False).fit(graph).model_.pipeline
    ((_, (table, _)),) = pipeline.chunks(graph, torch.arange(60))
    assert np.isnan(table[::3, 0]).all()
    assert np.isfinite(table[:, 1 : pipeline.label_free_width]).all()
    assert len(set(pipeline.names)) == table.shape[1]


@pytest.mark.parametrize("hub_degree", [5, 256])
def test_shared_neighbours(hub_degree, monkeypatch, device):
    monkeypatch.setattr(triangles, "_WALKS_AT_ONCE", 100)
    graph, a = random_graph(0, weighted=True)
    degree = (a > 0).sum(1)
    links = (a > 0) * (degree <= hub_degree) * 1.0
    expected = (links @ links * links).sum(1) / np.maximum(degree, 1)
    found = triangles.shared_neighbours(
        graph.to(device).relations["links"], torch.arange(30, device=device), hub_degree
    )
    np.testing.assert_allclose(found.cpu(), expected, rtol=1e-6)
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


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_on_macos_lightgbm_starts_no_thread():
    program = """
import os, types, numpy as np, torch, lightgbm
from gadkit_auto import trees
trees.sys = types.SimpleNamespace(platform="darwin")
table, labels = np.random.default_rng(0).random((300, 5)), np.arange(300) % 2
examples, columns = trees.Examples(table, trees.Rows(None, labels, np.ones(300))), [0, 1, 2, 3, 4]
threads = os.listdir("/proc/self/task")
grown = trees.Trees.grow("shallow", trees.Schedule(0.1, 3), columns, (), examples)
trees.Trees.from_tensor(grown.to_tensor(), columns).log_odds(table)
assert os.listdir("/proc/self/task") == threads
"""
    subprocess.run([sys.executable, "-c", program], env=os.environ | {"OMP_NUM_THREADS": "4"}, check=True)
