import math

import numpy as np
import pytest
import torch
from graphs import varied

import gadkit
from gadkit import InputError
from gadkit.hooks import Sampler, registry

# A hub, a member of the crowded key, an isolated node, and a repeat.
NODES = torch.tensor([7, 12, 899, 431, 12, 250])
VARIANTS = [
    ("bwgnn", {"form": "homo"}),
    ("bwgnn", {"form": "chained"}),
    ("bwgnn", {"sampler": {"name": "cap", "limit": 1}}),
    ("care-gnn", {"layers": 2}),
    ("care-gnn", {"filter": "gcn"}),
    ("gaga", {"cap": 2}),
    ("h2-fdetector", {"self_loops": True}),
    ("gad-nr", {"layer": "sage"}),
    ("auto", {"neural": False, "effort": "quick"}),
]


def fitted(name, graph, **settings):
    model = gadkit.detector(name, **settings)
    return model.copy(**model.brief).fit(graph)


@pytest.mark.parametrize(("name", "settings"), [*((name, {}) for name in registry().names("detector")), *VARIANTS])
def test_a_few_scores_are_those_of_the_full_pass(device, name, settings):
    model = fitted(name, varied(), device=device, **settings)
    whole = model.score(varied())
    for nodes in (NODES, NODES[3:4], model.split_.test[:3]):
        torch.testing.assert_close(model.score(varied(), nodes=nodes), whole[nodes], rtol=1e-4, atol=1e-5)
    assert (model.fields(varied(), NODES) is None) == math.isinf(model.hops)


def test_auto_without_labels():
    model = fitted("auto", graph := varied().with_labels(None))
    torch.testing.assert_close(model.score(graph, nodes=NODES), model.score(graph)[NODES], rtol=1e-3, atol=1e-3)


def test_nothing_beyond_the_field_is_read():
    ring = torch.stack([torch.arange(200), torch.arange(200).roll(1)])
    model = fitted("bwgnn", graph := gadkit.Graph(torch.randn(200, 2), {"ring": ring}, torch.arange(200) % 2))
    seen = []
    model.network_.slots["encoder"].register_forward_hook(lambda part, given, out: seen.append(len(out)))
    model.score(graph, nodes=[100])
    assert seen == [5]


def test_nodes_by_row_mask_or_id():
    model = fitted("mlp", varied())
    whole, mask = model.score(varied()), torch.arange(900) % 400 == 3
    for nodes in ([3, 403, 803], mask, mask.numpy(), varied().ids[[3, 403, 803]], list(varied().ids[[3, 403, 803]])):
        torch.testing.assert_close(model.score(varied(), nodes=nodes), whole[mask], rtol=1e-5, atol=0)
    assert model.score(varied(), nodes=[]).shape == (0,)
    assert torch.equal(model.predict(varied(), nodes=mask), model.predict(varied())[mask])
    for nodes, cause in (
        ([900], "out of range"),
        ([-1], "range"),
        (["x"], "No node"),
        ([0.5], "integers"),
        (mask[1:], "mask"),
    ):
        with pytest.raises(InputError, match=cause):
            model.score(varied(), nodes=nodes)


def test_an_integer_that_could_be_a_row_or_an_id_is_refused():
    x, y = torch.randn(50, 2), torch.arange(50) % 2
    graph, plain = gadkit.Graph(x, y=y, ids=torch.arange(50) * 2 + 30), gadkit.Graph(x, y=y, ids=torch.arange(50))
    model = fitted("mlp", graph)
    whole = model.score(graph)
    for call in (model.score, model.predict):
        for nodes in ([40], [3, 40], np.array([40], object)):
            with pytest.raises(InputError, match=r"rows=.*'40'"):
                call(graph, nodes=nodes)
    with pytest.raises(InputError, match=r"row=.*'40'"):
        model.explain(graph, 40)
    with pytest.raises(InputError, match=r"No node has the id '41'.*row="):
        model.explain(graph, 41)
    for given, row in (({"rows": [40]}, 40), ({"nodes": ["40"]}, 5), ({"nodes": [60]}, 15), ({"nodes": [3]}, 3)):
        torch.testing.assert_close(model.score(graph, **given), whole[[row]], rtol=1e-5, atol=0)
        assert model.predict(graph, **given) == model.predict(graph)[row]
    torch.testing.assert_close(model.score(plain, nodes=[40]), whole[[40]], rtol=1e-5, atol=0)
    explained = model.explain(graph, row=40), model.explain(graph, "40"), model.explain(graph, 60)
    assert [each.node_id for each in explained] == ["110", "40", "60"]
    for given, cause in (
        ({"rows": ["40"]}, "integers"),
        ({"rows": [50]}, "range"),
        ({"rows": [1], "nodes": [1]}, "both"),
    ):
        with pytest.raises(InputError, match=cause):
            model.score(graph, **given)


def test_a_sampler_that_declares_nothing_gets_a_full_pass(scratch_registry):
    class EveryOtherEdge(Sampler):
        chooses = "neighbours"

        def run(self, state):
            edges = {name: relation.explicit() for name, relation in state.relations.items()}
            state.relations = {name: each.keep(torch.arange(each.num_entries) % 2 == 0) for name, each in edges.items()}

    gadkit.register("every-other", EveryOtherEdge)
    model = fitted("bwgnn", varied(), sampler="every-other")
    torch.testing.assert_close(model.score(varied(), nodes=NODES), model.score(varied())[NODES], rtol=1e-4, atol=1e-6)


def test_an_integer_is_as_ambiguous_among_ids_with_types():
    nodes = torch.arange(50)
    types = {"node_type": nodes % 2, "type_names": ["user", "item"]}
    graph = gadkit.Graph(torch.randn(50, 2), y=nodes % 3 == 0, ids=nodes * 2 + 30, **types)
    model = fitted("mlp", graph)
    with pytest.raises(InputError, match="could be a row"):
        model.score(graph, nodes=[40])
    with pytest.raises(InputError, match="No node has the id '41'"):
        model.explain(graph, 41)
    assert {model.explain(graph, given).node_id for given in (60, "60", "item:60")} == {"item:60"}
