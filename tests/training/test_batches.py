import pytest
import torch
from graphs import varied
from recipe_passes import state_of

import gadkit
from gadkit import InputError, testing
from gadkit.graph.mapped import is_mapped
from gadkit.hooks import BatchSampler
from gadkit.parts import NeighbourBatches
from gadkit.scaling import layerwise
from gadkit.training.strategies import Batched

SERVED = ["bwgnn", "care-gnn", "gad-nr", "gaga", "gcn", "h2-fdetector", "mlp", "pc-gnn"]
SMALL = {"name": "neighbours", "batch_size": 100, "fanout": 2, "scoring_fanout": 3}


@pytest.fixture
def small_subgraphs(monkeypatch):
    monkeypatch.setattr(NeighbourBatches, "most_nodes", lambda *_: 400)


@pytest.mark.parametrize("name", SERVED)
def test_a_store_in_many_fields_gives_the_scores_of_memory_in_one(device, tmp_path, request, name):
    model = gadkit.detector(name, sampler=SMALL, epochs=2, device=device).fit(varied())
    expected = model.score(varied())
    model.save(tmp_path / "model")
    request.getfixturevalue("tiny_windows"), request.getfixturevalue("small_subgraphs")
    stored, loaded = gadkit.prepare(varied(), out=tmp_path / "store").graph, gadkit.load_detector(tmp_path / "model")
    torch.testing.assert_close(loaded.score(stored), expected, rtol=1e-3, atol=1e-5)
    torch.testing.assert_close(loaded.score(stored, nodes=[12, 7]), expected[[12, 7]], rtol=1e-3, atol=1e-5)
    assert model.copy(epochs=1).fit(stored).score(stored).isfinite().all()
    assert loaded.explain(stored, stored.ids[12]).score == pytest.approx(float(expected[12]), 1e-3)


@pytest.mark.parametrize(
    ("name", "settings"), [("bwgnn", {}), ("gcn", {}), ("gaga", {"dropout": 0, "batch_size": None})]
)
def test_one_batch_of_all_neighbours_is_full_batch_training(name, settings):
    everything = {"batch_size": 900, "fanout": None, "scoring_fanout": None}
    whole, batched = (gadkit.detector(name, epochs=4, **settings, **mode) for mode in ({}, {"batches": everything}))
    torch.testing.assert_close(*(each.fit(varied()).score(varied()) for each in (batched, whole)), rtol=0, atol=1e-3)


def test_no_part_sees_more_than_a_batch(small_subgraphs, scratch_registry):
    seen = []

    class Watching(gadkit.parts.MLP):
        def forward(self, h):
            seen.append(len(h))
            return super().forward(h)

    gadkit.register("watching", Watching)
    graph = varied(3000, "follows")
    gadkit.detector("bwgnn", sampler=SMALL | {"batch_size": 50}, encoder="watching", epochs=1).fit(graph).score(graph)
    assert len(seen) > 30 and max(seen) <= 400


@pytest.mark.parametrize(
    ("name", "settings", "by_layers"),
    [
        ("bwgnn", {}, True),
        ("bwgnn", {"order": 3, "neighbours": "merge"}, True),
        ("bwgnn", {"form": "chained", "hidden": 8}, True),
        ("gcn", {}, True),
        ("gcn", {"batches.scoring_fanout": None}, True),
        ("gcn", {"filter": "chebyshev"}, True),
        ("gcn", {"filter": "undeclared"}, True),
        ("h2-fdetector", {}, True),
        ("gcn", {"neighbours": "cap"}, False),
        ("care-gnn", {"layers": 2}, False),
        ("gaga", {}, False),
    ],
)
def test_many_nodes_are_scored_layer_by_layer_as_subgraphs_score_them(
    device, monkeypatch, request, scratch_registry, name, settings, by_layers
):
    gadkit.register("undeclared", Undeclared)
    sampler = SMALL | {"scoring_fanout": 8}
    model = gadkit.detector(name, batches=sampler, epochs=2, device=device, **settings).fit(varied())
    expected, in_subgraphs, asked = model.score(varied()), Batched._in_subgraphs, []
    request.getfixturevalue("small_subgraphs")
    monkeypatch.setattr(
        Batched, "_in_subgraphs", lambda self, nodes: asked.append(len(nodes)) or in_subgraphs(self, nodes)
    )
    scores = model.score(varied())
    assert (sum(asked) == 0) == by_layers
    if "neighbours" not in settings or by_layers:
        torch.testing.assert_close(scores, expected, rtol=1e-3, atol=1e-5)


class Undeclared(gadkit.parts.NeighbourMean):
    """Reads the input of the whole network, and does not say so."""

    def run(self, state):
        state["h"] = torch.cat([self.over_relations(state).flatten(1), state["x"]], 1)


def test_a_parts_error_in_layer_wise_inference_surfaces(monkeypatch, request):
    model = gadkit.detector("gcn", batches=SMALL | {"scoring_fanout": 8}, epochs=1).fit(varied())
    request.getfixturevalue("small_subgraphs")
    monkeypatch.setattr(layerwise, "_store", lambda *_: [].pop())
    with pytest.raises(IndexError):
        model.score(varied())


def test_a_store_with_other_columns_is_lined_up_on_disk(tmp_path, tiny_windows):
    graph, model = varied(), gadkit.detector("bwgnn", sampler=SMALL, epochs=1).fit(varied())
    x = graph.x.flip(1)
    x[:, 0] = 2 - x[:, 0]
    stored = gadkit.prepare(graph.with_features(x, "edcba", {"e": "rqp"}), out=tmp_path / "store").graph
    assert is_mapped(model.prepare(stored).x)
    torch.testing.assert_close(model.score(stored), model.score(graph), rtol=1e-3, atol=1e-5)


def test_each_step_has_its_share_of_the_anomalies():
    labels = (torch.arange(1000) < 40).long()
    steps = list(NeighbourBatches(130).split(state_of({}, labels), torch.arange(1000)))
    assert [(len(step), int(labels[step].sum())) for step in steps] == [(125, 5)] * 8
    assert torch.cat(steps).sort().values.tolist() == list(range(1000))


def test_the_targets_sampler_stays():
    network = gadkit.detector("care-gnn", sampler="neighbours", **{"batches.fanout": 7}).unbuilt_network(
        gadkit.training.Schema(3, ["r"])
    )
    assert [network.recipe.slots[slot].name for slot in ("sampler", "neighbours")] == ["balanced", "top-p"]
    assert isinstance(network.batch_sampler, BatchSampler) and network.batch_sampler.fanout == 7


@pytest.mark.parametrize("check", testing.CHECKS)
def test_conformance(check):
    testing.CHECKS[check](lambda: gadkit.detector("gaga", sampler=SMALL | {"batch_size": 600}, epochs=1))


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("gccad", {"sampler": "neighbours"}, "reads the whole graph"),
        ("dominant", {"sampler": "neighbours"}, "reads the whole graph"),
        ("ghrn", {"sampler": "neighbours"}, "cannot run in mini-batches"),
        ("auto", {"sampler": "neighbours"}, "Unknown setting"),
        ("bwgnn", {"batches": "shuffled"}, "cuts no mini-batches"),
        ("bwgnn", {"neighbours": "neighbours"}, "belongs in the slot 'batches'"),
    ],
)
def test_what_cannot_run_in_batches_says_so_when_it_is_made(name, settings, cause):
    with pytest.raises(InputError, match=cause):
        gadkit.detector(name, **settings)
