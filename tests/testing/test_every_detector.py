"""The contract, for every registered detector."""

import subprocess
import sys

import pytest
import torch
from sklearn.metrics import roc_auc_score

import gadkit
from gadkit.graph import fraud_rings
from gadkit.hooks import registry
from gadkit.testing import CHECKS, maker_for

NAMES = registry().names("detector")
every_detector = pytest.mark.parametrize("name", NAMES)


def test_every_shipped_plugin_loads():
    assert not registry().failures
    assert {"auto", "bwgnn", "care-gnn", "gad-nr", "gaga", "gccad", "h2-fdetector", "pc-gnn"} <= set(NAMES)


@pytest.mark.parametrize("check", CHECKS)
@every_detector
def test_conformance(name, check, device):
    CHECKS[check](maker_for(name, device=device))


@every_detector
def test_presets_fit(name, device):
    graph = fraud_rings(200, fraud_share=0.2)
    for preset in [None, *registry().get("detector", name).presets]:
        assert maker_for(name, preset=preset, device=device)().fit(graph).score(graph).std() > 0


@every_detector
def test_columns_align_by_name(name):
    graph = fraud_rings(200, fraud_share=0.2)
    model = maker_for(name)().fit(graph)
    swapped = graph.with_features(graph.x.flip(1), graph.feature_names[::-1])
    assert torch.equal(model.score(graph), model.score(swapped))


@every_detector
def test_relations_have_an_effect(name):
    graph = fraud_rings(200, fraud_share=0.2)
    model = maker_for(name)().fit(graph)
    assert torch.equal(model.score(graph), model.score(graph.with_relations({}))) == (model.hops == 0)


@every_detector
def test_weights_have_an_effect(name):
    """The same edges and degrees under two sets of weights, so a detector must read which neighbour weighs more."""
    nodes, random = torch.arange(200), torch.Generator().manual_seed(0)
    ring, graph = torch.stack([nodes, nodes.roll(1)]), fraud_rings(200, fraud_share=0.2)
    x = torch.randn(200, 8, generator=random) + 2 * graph.y.roll(1)[:, None]
    first, second = (
        graph.with_features(x).with_relations({"ring": gadkit.Edges(ring, 1.0 + 8 * (nodes % 2 == heavy))})
        for heavy in (0, 1)
    )
    model = maker_for(name)().fit(first)
    # GAGA's groups are sets of nodes.
    ignores_weights = model.hops == 0 or name == "gaga"
    assert torch.allclose(model.score(first), model.score(second), rtol=1e-6, atol=0) == ignores_weights


@every_detector
def test_the_unit_of_weights_does_not_matter(name):
    graph = fraud_rings(200, fraud_share=0.2)
    index = graph.relations["refers"].edge_index
    weights, scores = torch.rand(index.shape[1]) + 0.1, []
    for unit in (2.0**-10, 2.0**10):
        weighted = graph.with_relations({"refers": gadkit.Edges(index, weights * unit)})
        scores.append(maker_for(name)().fit(weighted).score(weighted))
    assert torch.equal(*scores)


@every_detector
def test_defaults_work_at_one_percent_positives(name):
    graph, model = fraud_rings(1500, fraud_share=0.01, payments_per_node=2), gadkit.detector(name)
    unsupervised = model.supervised is False
    if unsupervised:
        # A whole ring that is alike is a community to an autoencoder, and no anomaly.
        graph = graph.with_labels(graph.y[torch.randperm(1500)])
    x = graph.x.clone()
    x[:, -3:] += 3 * graph.y[:, None]
    graph = graph.with_features(x)
    scores, measured = model.fit(graph).score(graph), slice(None) if unsupervised else model.split_.test
    assert roc_auc_score(graph.y[measured], scores[measured]) > (0.65 if unsupervised else 0.85)
    assert 0 < model.predict(graph).sum() < 0.2 * graph.num_nodes


def test_every_model_reloads_in_a_new_process(tmp_path):
    graph, unseen = fraud_rings(200, fraud_share=0.2), fraud_rings(260, seed=1)
    expected = {}
    for name in NAMES:
        model = maker_for(name)().fit(graph)
        model.save(tmp_path / name)
        expected[name] = model.score(unseen)
    program = f"""
import gadkit, torch
torch.set_num_threads({torch.get_num_threads()})
unseen = gadkit.graph.fraud_rings(260, seed=1)
torch.save({{name: gadkit.load_detector(name).score(unseen) for name in {NAMES}}}, "scores.pt")
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    torch.testing.assert_close(torch.load(tmp_path / "scores.pt"), expected, rtol=0, atol=0)
