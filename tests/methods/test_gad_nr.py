import math

import pytest
import torch
from gadkit_gad_nr import neighbours
from gadkit_gad_nr.divergence import cross_term, divergence
from hypothesis import given
from hypothesis import strategies as st
from oracles import assert_near, example, in_median_units, relation_of
from sklearn.metrics import roc_auc_score
from torch.distributions import MultivariateNormal, kl_divergence

import gadkit
from gadkit import ops
from gadkit.graph import fraud_rings
from gadkit.testing.watching import largest_allocation

GRAPH = fraud_rings(120, fraud_share=0.25)


def fitted(graph=GRAPH, **settings):
    return gadkit.detector("gad-nr", **{"epochs": 3, "hidden": 6, **settings}).fit(graph)


def dense_divergence(mean, covariance, vectors):
    identity, centred = torch.eye(mean.shape[1]), vectors - vectors.mean(2, keepdim=True)
    generated = MultivariateNormal(vectors.mean(2), identity + centred.mT @ centred / (vectors.shape[2] - 1))
    return kl_divergence(MultivariateNormal(mean[:, None], (identity + covariance)[:, None]), generated)


@given(st.integers(1, 12), st.integers(2, 10), st.integers(1, 15), st.sampled_from([0.1, 1, 5]))
def test_the_divergence_and_its_gradient_match_the_dense_form(width, samples, rank, scale):
    mean, root = torch.randn(4, width).double(), scale * torch.randn(4, width, rank).double()
    covariance, vectors = root @ root.mT, (scale * torch.randn(4, 3, samples, width)).double().requires_grad_()
    expected, direction = dense_divergence(mean, covariance, vectors), torch.randn(4, 3).double()
    slope = torch.autograd.grad(expected, vectors, direction)[0]
    assert (divergence(mean, covariance, vectors) >= 0).all()
    for dtype, tolerance in ((torch.float64, 1e-10), (torch.float32, 2e-4)):
        inputs = mean.to(dtype), covariance.to(dtype), vectors.to(dtype)
        assert_near(divergence(*inputs), expected, tolerance)
        for form in (divergence, cross_term):
            assert_near(torch.autograd.grad(form(*inputs), inputs[2], direction.to(dtype))[0], slope, tolerance)


def test_the_log_determinants_have_the_right_sign():
    variance_one = torch.tensor([-1.0, 0, 1]).view(1, 1, 3, 1)
    assert divergence(torch.zeros(1, 1), torch.zeros(1, 1, 1), variance_one).item() == pytest.approx(0.0966, abs=1e-4)
    assert divergence(torch.zeros(1, 1), torch.ones(1, 1, 1), variance_one).item() == pytest.approx(0, abs=1e-6)


def test_a_node_alone_has_the_identity_as_its_target():
    x, vectors = torch.randn(2, 3), torch.randn(2, 1, 4, 3)
    mean, covariance = ops.neighbour_covariance(relation_of(torch.zeros(2, 0).long(), 2), x, torch.arange(2))
    assert torch.equal(mean, x) and not covariance.any()
    assert_near(divergence(mean, covariance, vectors), dense_divergence(x, covariance, vectors).double(), 1e-5)
    assert all(
        errors.isfinite().all() for errors in fitted(GRAPH.with_relations({})).errors(GRAPH.with_relations({})).values()
    )


def test_spread_and_correlation_tell_equal_means_apart():
    stars = relation_of([[0, 0, 3, 3, 6, 6], [1, 2, 4, 5, 7, 8]], 9)
    x = torch.tensor([[0.0, 0], [1, 1], [-1, -1], [0, 0], [3, 3], [-3, -3], [0, 0], [1, -1], [-1, 1]])
    mean, covariance = ops.neighbour_covariance(stars, x, torch.tensor([0, 3, 6]))
    matching, wider, crossed = divergence(mean, covariance, x[:3].expand(3, 1, 3, 2))[:, 0].tolist()
    assert not mean.any()
    assert (matching, wider, crossed) == pytest.approx((0, (19 / 3 - 1 - math.log(19 / 3)) / 2, 2 / 3), abs=1e-5)


def test_the_neighbour_error_trains_the_generator_and_not_its_targets():
    decoder = fitted().network_.slots["neighbour_decoder"].train()
    decoder.zero_grad()
    projected, h = torch.randn(120, 6, requires_grad=True), torch.randn(120, 6, requires_grad=True)
    decoder.errors(GRAPH.relations["refers"], projected, torch.arange(120), h).sum().backward()
    assert projected.grad is None
    assert h.grad.any() and all(parameter.grad.any() for parameter in decoder.parameters())


@pytest.mark.parametrize("layer", ["gcn", "sage"])
@pytest.mark.parametrize("kind", ["weighted", "shared-key", "sparse"])
def test_errors_and_scores_follow_the_equations(kind, layer, monkeypatch):
    monkeypatch.setattr(neighbours, "_RUN_ENTRIES_CPU", 7 * 6**2)
    relation, matrix = example(kind, 60)
    graph = gadkit.Graph(torch.randn(60, 4), {"links": relation})
    model = fitted(graph, layer=layer, scaling="raw", score_unit="range", frozen_projection=False)
    errors, scores = model.errors(graph), model.score(graph)

    slots = model.network_.double().requires_grad_(False).slots
    looped, projected = in_median_units(matrix) + torch.eye(60), slots["encoder"].layer(graph.x.double())
    size = looped.sum(1)
    mean = looped @ projected / size[:, None]
    convolved = looped / (size[:, None] * size).sqrt() @ projected
    h = slots["mix"](convolved if layer == "gcn" else torch.cat([projected, mean], 1))
    gaps = projected - mean[:, None]
    covariance = (gaps * (looped / (size[:, None] - 1).clamp(min=1))[:, :, None]).mT @ gaps
    decoder = slots["neighbour_decoder"]
    latent = decoder.mean(h)[:, None, None] + decoder.log_deviation(h).exp()[:, None, None] * decoder.noise
    assert latent.shape == (60, 3, 10, 6)
    expected = {
        "feature": (slots["feature_decoder"].network(h) - projected).square().mean(1),
        "degree": (slots["degree_decoder"].network(h)[:, 0].relu() - size).square(),
        "neighbour": dense_divergence(mean, covariance, decoder.generator(latent)).mean(1),
    }
    for term, values in expected.items():
        assert_near(errors[term], values, 1e-4)
    feature, degree, neighbour = (values / (values.max() - values.min()) for values in expected.values())
    assert_near(scores, 2 * feature + degree + neighbour, 1e-4)


def test_the_default_score_divides_by_mean_errors_and_leaves_out_a_term_of_weight_zero():
    model = fitted(degree_weight=0)
    feature, _, neighbour = (errors.double() / errors.mean() for errors in model.errors(GRAPH).values())
    assert_near(model.score(GRAPH), 2 * feature + neighbour, 1e-5)
    with pytest.raises(gadkit.InputError, match="At least one"):
        gadkit.detector("gad-nr", feature_weight=0, degree_weight=0, neighbour_weight=0)


def test_labels_change_no_score():
    scores = fitted().score(GRAPH)
    for other in (GRAPH.with_labels(GRAPH.y[torch.randperm(120)]), GRAPH.with_labels(None)):
        assert torch.equal(fitted(other).score(other), scores)


def test_a_score_does_not_depend_on_which_nodes_are_scored():
    graph = GRAPH.with_relations({"device": GRAPH.relations["device"]})
    model, sharing = fitted(graph), (graph.relations["device"].degree > 0).nonzero()[:, 0].flip(0)
    assert_near(model.score(graph.subgraph(sharing)), model.score(graph)[sharing], 1e-5)


def test_training_lowers_each_error():
    before, after = (fitted(epochs=epochs, hidden=16).errors(GRAPH) for epochs in (1, 60))
    assert all(after[term].mean() < 0.9 * before[term].mean() for term in before)


def test_the_schedule_moves_the_weights():
    model = fitted(epochs=5, schedule_every=2, feature_weight=0.5, degree_weight=0.8, neighbour_weight=0.01)
    assert model.network_.slots["loss"].weights == pytest.approx([1.5, 0.2, 0.01])


@pytest.mark.parametrize("frozen", [False, True])
def test_a_frozen_projection_stays_as_it_was_drawn(frozen):
    early, late = (fitted(epochs=epochs, frozen_projection=frozen).outputs(GRAPH)["projected"] for epochs in (1, 3))
    assert torch.equal(early, late) == frozen


@pytest.mark.parametrize("setting", [{"nodes_per_epoch": 1}, {"degree_scale": "log"}, {"training_draws": 2}])
def test_settings_have_an_effect(setting):
    assert not torch.equal(fitted(**setting).score(GRAPH), fitted().score(GRAPH))


def test_covariances_are_never_held_for_all_nodes():
    graph = gadkit.Graph(torch.randn(1500, 2), {"key": gadkit.SharedKey(torch.arange(1500) // 4)})
    assert largest_allocation(lambda: fitted(graph, hidden=64, epochs=1, samples=2)) < 1500 * 64**2 * 4 / 2


def test_it_finds_the_injected_anomalies_of_cora(data):
    graph = gadkit.load(data / "inj_cora.pt.zip")
    assert (
        roc_auc_score(
            graph.y, gadkit.detector("gad-nr", samples=4, epochs=40).fit(graph.with_labels(None)).score(graph)
        )
        > 0.8
    )
