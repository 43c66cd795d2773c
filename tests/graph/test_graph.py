import copy
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from graphs import assert_same_graph
from hypothesis import given
from hypothesis import strategies as st
from oracles import dense, relation_of

import gadkit
from gadkit import Edges, Graph, InputError, SharedKey, Split, ops
from gadkit.graph import Relation, union

X = np.arange(8.0).reshape(4, 2)
PAIRS = st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7), st.integers(1, 9)), max_size=40)
KEYS = st.lists(st.integers(-1, 2), min_size=1, max_size=40)


def matrix_of(relation):
    return ops.neighbour_sum(relation, torch.eye(relation.num_nodes)).double()


def test_a_relation_is_undirected_without_duplicates_or_loops():
    relation = Graph(X, {"r": [[0, 1, 0, 2, 2], [1, 0, 1, 2, 1]]}).relations["r"]
    assert relation.edge_index.tolist() == [[1, 0, 2, 1], [0, 1, 1, 2]]
    assert (relation.num_edges, relation.degree.tolist(), relation.directed) == (2, [1, 2, 1, 0], False)


def test_weights_add_within_a_direction_and_the_larger_direction_wins():
    relation = relation_of(Edges([[0, 0, 1], [1, 1, 0]], [2, 3, 4], directed=True), 2)
    assert matrix_of(relation).tolist() == [[0, 5], [5, 0]]
    assert matrix_of(relation.incoming).tolist() == [[0, 4], [5, 0]]
    assert matrix_of(relation.outgoing).tolist() == [[0, 5], [4, 0]]


def test_many_duplicates_stay_one_edge():
    assert relation_of(np.tile([[0], [1]], 512), 2).degree.tolist() == [1, 1]


@given(PAIRS, st.booleans(), st.permutations(range(8)))
def test_any_edge_list_and_its_subgraphs(triples, weighted, order):
    columns = torch.tensor(triples, dtype=torch.int64).reshape(-1, 3).T
    index, weight, nodes = columns[:2], columns[2] if weighted else None, torch.tensor(order[:5])
    relation, expected = relation_of(Edges(index, weight, directed=True), 8), dense(index, 8, weight)
    assert torch.equal(matrix_of(relation), torch.maximum(expected, expected.T))
    assert torch.equal(relation.incoming.degree.double(), expected.sum(1))
    assert torch.equal(matrix_of(relation.subgraph(nodes).incoming), expected[nodes][:, nodes])
    assert torch.equal(matrix_of(relation.with_self_loops()), matrix_of(relation) + torch.eye(8))


@given(KEYS, st.integers(1, 12))
def test_shared_keys_as_explicit_edges(keys, limit):
    shared = relation_of(SharedKey(keys), len(keys))
    whole, sampled = matrix_of(shared), matrix_of(shared.explicit(limit, seed=3))
    assert torch.equal(sampled, sampled.T)
    assert (sampled <= whole).all()
    assert torch.equal(sampled.sum(1), torch.where(whole.sum(1) <= limit, whole.sum(1), limit // 2 * 2))
    assert shared.neighbours(0).tolist() == whole[0].nonzero().flatten().tolist()


def test_a_shared_key_costs_nodes_and_not_pairs():
    relation = relation_of(SharedKey(np.zeros(300_000, int)), 300_000)
    assert relation.num_edges == 300_000 * 299_999 // 2
    assert (ops.neighbour_sum(relation, torch.ones(300_000, 1)) == 299_999).all()


def test_unsigned_hashes_are_keys_like_any_other():
    assert relation_of(SharedKey(np.array([2**64 - 1, 2**64 - 1, 5], np.uint64)), 3).degree.tolist() == [1, 1, 0]


def test_a_cap_keeps_a_seeded_subset():
    relation = relation_of(torch.randint(30, (2, 300)), 30)
    capped = ops.sample_neighbours(relation, 5, seed=1)
    assert torch.equal(capped.degree, relation.degree.clamp(max=5))
    assert (matrix_of(capped) <= matrix_of(relation)).all()
    assert torch.equal(capped.edge_index, ops.sample_neighbours(relation, 5, seed=1).edge_index)
    assert not torch.equal(capped.edge_index, ops.sample_neighbours(relation, 5, seed=2).edge_index)


def test_a_union_counts_each_pair_once():
    graph = Graph(X, {"a": [[0, 2], [1, 3]], "b": SharedKey([4, 4, 4, -1]), "c": Edges([[2], [3]], [7.0])})
    expected = [[0, 1, 1, 0], [1, 0, 1, 0], [1, 1, 0, 7], [0, 0, 7, 0]]
    assert matrix_of(union(graph.relations.values())).tolist() == expected


def test_the_graph_and_the_callers_arrays_are_independent():
    x, y, index, keys = (
        torch.ones(3, 2),
        np.array([0, 1, -1]),
        np.array([[2, 0], [0, 0]], np.int32),
        np.array([5, 5, 1]),
    )
    graph = Graph(x, {"e": index, "k": SharedKey(keys)}, y)
    assert index.tolist() == [[2, 0], [0, 0]]
    x[:], y[:], index[:], keys[:] = 9, 0, 1, 0
    assert (graph.x.sum(), graph.y.tolist()) == (6, [0, 1, -1])
    assert [relation.degree.tolist() for relation in graph.relations.values()] == [[1, 0, 1], [1, 1, 0]]
    with pytest.raises(AttributeError, match="immutable"):
        graph.y = None
    with pytest.raises(TypeError):
        graph.relations["other"] = index


def test_built_relations_are_reused():
    graph = Graph(X, {"r": [[0], [1]]})
    assert Graph(X + 1, graph.relations).relations["r"] is graph.relations["r"]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda graph: pickle.loads(pickle.dumps(graph))])
def test_a_graph_can_be_sent_to_a_worker(clone):
    graph = clone(Graph(X, {"r": Edges([[0], [1]], directed=True)}))
    assert matrix_of(graph.relations["r"].incoming).nonzero().tolist() == [[1, 0]]


def test_accepted_spellings():
    graph = Graph(sp.csr_array(X), {"r": []}, [True, False, np.nan, 1], ids=["007", 7, "1e5", 7.5])
    assert (graph.x.tolist(), graph.y.tolist()) == (X.tolist(), [1, 0, -1, 1])
    assert Graph(np.ma.masked_equal(X, 0)).x[0].isnan().tolist() == [True, False]
    assert (graph.row_of("007"), graph.row_of(7), Graph(X).row_of(3)) == (0, 1, 3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"relations": {"r": [[0, 1], [1, 4]]}}, "'r'.*node index 4 at position 1, out of range"),
        ({"relations": {"r": [[0, -1], [1, 2]]}}, "node index -1"),
        ({"relations": {"r": np.array([[2**32], [1]])}}, "out of range"),
        ({"relations": {"r": [[0, 1], [1, 2], [2, 3]]}}, r"shape \(2, E\)"),
        ({"relations": {"r": [[0.5], [1]]}}, "integers"),
        ({"relations": {"r": [[0, 1], [1]]}}, "rectangular"),
        ({"relations": [[0], [1]]}, "map names"),
        ({"relations": {"r": Edges([[0], [1]], [1, 2])}}, "one value per edge"),
        ({"relations": {"r": Edges([[0], [1]], [0])}}, "positive"),
        ({"relations": {"r": Edges([[0], [1]], [np.nan])}}, "positive"),
        ({"relations": {"r": SharedKey([0, 0])}}, "one value per node"),
        ({"relations": {"r": SharedKey([0, 0, -2, 1])}}, "node 2 has -2"),
        ({"relations": {"r": relation_of([], 3)}}, "built for 3 nodes"),
        ({"y": [0, 1]}, "length 4"),
        ({"y": [0, 1, 2, 0]}, "row 2 has 2"),
        ({"x": [[0, 0], [0, np.inf]]}, "row 1, column 1 is infinite"),
        ({"x": [[1e300]], "feature_names": ["amount"]}, "column 'amount' is infinite or too large"),
        ({"x": [1, 2]}, "shape"),
        ({"x": [["a"]]}, "numbers"),
        ({"ids": ["a", "b", "a", "c"]}, "'a' is repeated"),
        ({"feature_names": ["a"]}, "length 2"),
        ({"feature_names": ["a", "b"], "categories": {"a": ["only"]}}, "codes from 0 to 0"),
    ],
)
def test_bad_input_is_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        Graph(**{"x": X} | arguments)


@pytest.mark.parametrize(("offsets", "columns"), [([0, 2, 1], [0]), ([0, 1, 3], [0]), ([0, 1, 1], [2])])
def test_a_samplers_rows_are_checked(offsets, columns):
    with pytest.raises(InputError, match=r"offsets|out of range"):
        Relation.from_rows(torch.tensor(offsets), torch.tensor(columns))


def test_stratified_split():
    y = np.repeat([1, 0, -1], [50, 950, 30])
    split = Split.stratified(y, seed=4)
    assert [(len(nodes), y[nodes].sum()) for nodes in split.parts.values()] == [(400, 20), (200, 10), (400, 20)]
    assert torch.equal(split.train, Split.stratified(y, seed=4).train)
    assert not torch.equal(split.train, Split.stratified(y, seed=5).train)


def test_masks_and_indices_are_the_same_split():
    split = Split([True, False, True], np.array([1]))
    assert [nodes.tolist() for nodes in split.parts.values()] == [[0, 2], [1], []]


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        (([0, 1], [1]), "node 1 is in both"),
        (([1, 0, 0, 1], [2]), "make it boolean"),
        (([True, False], [1]), "mask has length 2"),
        (([0], [4]), "out of range"),
    ],
)
def test_bad_splits(parts, cause):
    with pytest.raises(InputError, match=cause):
        Split(*parts).check(4)


def test_a_graph_can_be_built_in_a_compiled_forward():
    def forward(x, edge_index):
        graph = gadkit.Graph(x, {"e": edge_index}).with_labels(None)
        return gadkit.ops.neighbour_mean(graph.relations["e"], x)

    x, edge_index = torch.randn(20, 4), torch.randint(20, (2, 60))
    torch.testing.assert_close(torch.compile(forward, backend="eager")(x, edge_index), forward(x, edge_index))


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_a_graph_does_not_depend_on_torchs_defaults(tmp_path, dtype):
    def build():
        links = {"e": gadkit.Edges([[0, 1], [1, 2]], [0.1, 0.7], directed=True), "k": gadkit.SharedKey([4, 4, -1])}
        graph = gadkit.Graph([[0.1], [0.2], [0.3]], links, [0, 1, -1], ids=list("abc"))
        return graph, gadkit.prepare(graph, out=tmp_path / "store").graph

    expected = build()[0]
    torch.set_default_dtype(dtype)
    try:
        with torch.device("meta"), torch.inference_mode():
            graphs = build()
            assert graphs[1].rows_of(["c"]).tolist() == [2]
    finally:
        torch.set_default_dtype(torch.float32)
    for graph in graphs:
        assert_same_graph(graph, expected)
        assert not graph.x.is_inference()


def test_a_graph_is_no_array():
    with pytest.raises(gadkit.InputError, match="ParameterGrid"):
        np.asarray(gadkit.Graph([[1.0]]))


def test_a_subgraph_has_ids_only_if_the_graph_does():
    nodes, x = torch.tensor([2, 0]), torch.eye(3)
    assert Graph(x).subgraph(nodes).ids is None
    assert Graph(x, ids=["a", "b", "c"]).subgraph(nodes).ids.tolist() == ["c", "a"]
