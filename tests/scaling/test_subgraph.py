import pytest
import torch
from graphs import varied
from hypothesis import given
from hypothesis import strategies as st
from oracles import KINDS, assert_matches, example, laplacian, relation_of

import gadkit
from gadkit import ops
from gadkit.graph import union


def star(leaves, hubs=1):
    """Each hub reads the same leaves, and the leaves read nobody."""
    offsets = torch.cat([torch.zeros(leaves, dtype=torch.int64), torch.arange(hubs + 1) * leaves])
    return gadkit.Relation.from_rows(offsets, torch.arange(leaves).repeat(hubs))


@given(st.integers(1, 60), st.integers(1, 70), st.integers(0, 2**31))
def test_a_sample_is_distinct_rising_and_as_large_as_asked(backend, leaves, limit, seed):
    kept = ops.sample_neighbours(star(leaves, 3).to(backend), limit, seed).adjacency.columns.view(3, -1)
    assert kept.shape[1] == min(leaves, limit)
    assert (kept.diff() > 0).all() and kept.min() >= 0 and kept.max() < leaves


@pytest.mark.parametrize(("leaves", "limit"), [(7, 5), (23, 4), (10, 1)])
def test_every_neighbour_has_the_same_chance(backend, leaves, limit):
    kept = ops.sample_neighbours(star(leaves, 20_000).to(backend), limit).adjacency.columns
    assert (kept.bincount() / 20_000).tolist() == pytest.approx([limit / leaves] * leaves, abs=0.012)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("incoming", "outgoing")])
@pytest.mark.parametrize("self_loops", [False, True])
def test_a_polynomial_and_its_gradient_on_a_field_are_those_on_the_whole(backend, kind, self_loops):
    (relation, matrix), nodes = example(kind), torch.tensor([400, 0, 77, 400])
    field = ops.ReceptiveField(gadkit.Graph(torch.ones(560, 1), {"r": relation}), nodes, 2)
    part, rows = field.graph.to(backend).relations["r"], field.nodes.to(backend)
    assert_matches(
        lambda x: ops.laplacian_polynomial(part, x[rows], [[1, -2, 3]], self_loops)[field.targets, 0],
        lambda x: ((torch.eye(560) - 2 * (step := laplacian(matrix, self_loops)) + 3 * step @ step) @ x)[nodes],
        [torch.randn(560, 3)],
        backend,
    )


def test_a_field_holds_the_nodes_within_reach_and_no_others():
    path = relation_of(torch.stack([torch.arange(99), torch.arange(1, 100)]), 100)
    graph = gadkit.Graph(torch.arange(100.0)[:, None], {"path": path})
    for hops, expected in ((0, [0, 50]), (2, [0, 1, 2, 48, 49, 50, 51, 52])):
        field = ops.ReceptiveField(graph, torch.tensor([50, 0]), hops)
        assert field.nodes.tolist() == field.graph.x[:, 0].tolist() == expected
        assert field.nodes[field.targets].tolist() == [50, 0]


@pytest.mark.parametrize("fanout", [None, 2])
def test_every_node_keeps_its_degree_through_unions_keys_and_units(fanout):
    field = ops.ReceptiveField(varied(), torch.tensor([7, 12, 300]), 1, fanout)

    def forms(relations):
        scaled = [relation.in_units(4) for relation in relations.values()]
        return [*scaled, scaled[0].incoming, union(scaled), scaled[2].explicit(), union(scaled).with_self_loops()]

    for part, whole in zip(forms(field.graph.relations), forms(varied().relations), strict=True):
        torch.testing.assert_close(part.degree, whole.degree[field.nodes])
        listed = ops.neighbour_sum(part, torch.ones(part.num_nodes, 1))[field.targets, 0]
        torch.testing.assert_close(listed, part.degree[field.targets])


@pytest.mark.parametrize("name", ["follows", "device"])
def test_sampled_sums_are_unbiased_and_leave_the_node_out(name):
    node, graph = 7 if name == "follows" else 12, varied(only=name)
    x = torch.rand(900, 1).index_fill_(0, torch.tensor(node), 1e6)
    sums = []
    for seed in range(150):
        field = ops.ReceptiveField(graph, torch.tensor([node]), 1, 5, seed)
        assert len(field.nodes) == 6
        sums.append(ops.neighbour_sum(field.graph.relations[name], x[field.nodes])[field.targets])
    assert float(torch.cat(sums).mean()) == pytest.approx(
        float(ops.neighbour_sum(graph.relations[name], x)[node]), 0.06
    )
