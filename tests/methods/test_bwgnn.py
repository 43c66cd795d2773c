from functools import partial
from math import comb

import numpy as np
import pytest
import torch
from gadkit_bwgnn import BetaWavelets
from oracles import assert_near, example, laplacian
from torch.nn.functional import leaky_relu, linear, relu

import gadkit
from gadkit.graph import fraud_rings

GRAPH = fraud_rings(120, fraud_share=0.25)


def response(order, i, eigenvalues):
    return (order + 1) * comb(order, i) * (eigenvalues / 2) ** i * (1 - eigenvalues / 2) ** (order - i)


def dense_bank(matrix, h, order=2, self_loops=False):
    values, vectors = torch.linalg.eigh(laplacian(matrix, self_loops))
    return torch.cat([vectors * response(order, i, values) @ vectors.T @ h for i in range(order + 1)], 1)


@pytest.mark.parametrize("order", [0, 1, 2, 5, 10])
def test_the_bank_is_the_spectral_filter_and_sums_to_a_multiple_of_the_identity(order):
    relation, matrix = example("plain", 60)
    x = torch.randn(60, 3)
    bands = BetaWavelets(order)(relation, x)
    assert_near(bands.flatten(1), dense_bank(matrix, x.double(), order), 1e-5)
    assert_near(bands.sum(1), (order + 1) * x.double(), 1e-5)


def test_each_response_peaks_at_its_own_eigenvalue():
    eigenvalues = np.linspace(0, 2, 401)
    responses = np.polynomial.chebyshev.chebval(1 - eigenvalues, BetaWavelets(4).coefficients.numpy().T)
    assert eigenvalues[responses.argmax(1)] == pytest.approx([0, 0.5, 1, 1.5, 2])


def test_only_the_low_pass_sees_the_smoothest_signal():
    relation = GRAPH.relations["pays"]
    smoothest = relation.degree.sqrt()[:, None]
    bands = BetaWavelets(3)(relation, smoothest)
    torch.testing.assert_close(bands[:, 0], 4 * smoothest)
    assert bands[:, 1:].abs().max() < 1e-5


@pytest.mark.parametrize("form", ["homo", "chained", "parallel_max"])
def test_each_form_matches_its_equations(form):
    model = gadkit.detector("bwgnn", form=form, epochs=2, hidden=6).fit(GRAPH)
    actual, x = (model.outputs(GRAPH)[name] for name in ("logits", "x"))
    first, second, third, fourth = (
        partial(linear, weight=layer.weight.double(), bias=layer.bias.double())
        for layer in model.network_.modules()
        if isinstance(layer, torch.nn.Linear)
    )
    matrices = [
        gadkit.ops.neighbour_sum(GRAPH.relations[name], torch.eye(120)).double() for name in sorted(GRAPH.relations)
    ]
    activate = relu if form == "homo" else leaky_relu
    h = activate(second(activate(first(x.double()))))
    if form == "homo":
        joined = third(dense_bank(sum(matrices).clamp(max=1), h, self_loops=True))
    elif form == "parallel_max":
        joined = torch.stack([third(dense_bank(matrix, h)) for matrix in matrices]).amax(0)
    else:
        joined = sum(h := third(dense_bank(matrix, h)) for matrix in matrices)
    assert_near(actual, fourth(activate(joined)).detach(), 1e-5)


@pytest.mark.parametrize(("form", "reach"), [("homo", 2), ("parallel_max", 2), ("chained", 4)])
def test_how_far_a_score_reaches(form, reach):
    path = torch.stack([torch.arange(119), torch.arange(1, 120)])
    graph = GRAPH.with_relations({"a": path, "b": path})
    model = gadkit.detector("bwgnn", form=form, epochs=1).fit(graph)
    moved = graph.with_features(graph.x.index_fill(0, torch.tensor([0]), 50))
    assert (model.score(graph) != model.score(moved)).nonzero().max() == reach == model.hops


@pytest.mark.parametrize(("preset", "same"), [(None, True), ("paper", False)])
def test_only_the_authors_form_depends_on_the_order_of_relations(preset, same):
    renamed = GRAPH.with_relations(dict(zip("cab", GRAPH.relations.values(), strict=True)))
    first, second = (gadkit.detector("bwgnn", preset=preset, epochs=3).fit(g).score(g) for g in (GRAPH, renamed))
    assert torch.allclose(first, second, atol=1e-4) == same


def test_the_edges_reveal_the_rings():
    graph = fraud_rings()
    with_edges, without = (
        gadkit.detector("bwgnn", epochs=40).fit(g).evaluate(g)["test"]["auprc"]
        for g in (graph, graph.with_relations({}))
    )
    assert with_edges > 2 * without


def test_the_authors_settings_reach_their_accuracy(data):
    graph, roles = gadkit.load(data / "amazon_upu.mat"), np.load(data / "splits.npz")["amazon_upu"][0]
    model = gadkit.detector("bwgnn", preset="paper").fit(graph, gadkit.Split(roles == 0, roles == 1, roles == 2))
    assert model.evaluate(graph)["test"]["auroc"] > 0.948
