import pytest
import torch
from graphs import varied
from oracles import KINDS, assert_matches, example, laplacian, relation_of

import gadkit
from gadkit import ops
from gadkit.graph import union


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
