import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st

import gadkit
from gadkit import Edges, Graph, SharedKey, Split, io

INDEX = [[0, 1, 3], [1, 2, 0]]
PAYS = [[0, 2, 0, 0], [0, 0, 3, 0], [0, 0, 0, 0], [5, 0, 0, 0]]


@pytest.fixture
def pyg():
    return pytest.importorskip("torch_geometric.data")


@pytest.fixture
def nx():
    return pytest.importorskip("networkx")


def sample(directed=False):
    relations = {"pays": Edges(INDEX, [2, 3, 5], directed), "device": SharedKey([7, -1, 7, 7])}
    names = {"ids": list("abcd"), "feature_names": ["age", "land"], "categories": {"land": ["FR", "DE"]}}
    splits = [Split([0], [1], [2]), Split([2], [0], [1])]
    return Graph([[1, 0], [2, 1], [np.nan, 0], [4, 1]], relations, [0, 1, 0, -1], splits=splits, **names)


def dense(graph):
    return {name: matrix.toarray().tolist() for name, matrix in io.to_scipy(graph).items()}


def assert_same(copy, graph):
    torch.testing.assert_close((copy.x, copy.y), (graph.x, graph.y), equal_nan=True, rtol=0, atol=0)
    assert (dense(copy), copy.ids.tolist()) == (dense(graph), graph.ids.tolist())
    assert (copy.feature_names, copy.categories) == (graph.feature_names, graph.categories)


def test_scipy_rows_are_sources_and_shared_keys_become_all_their_pairs():
    device = [[0, 0, 1, 1], [0, 0, 0, 0], [1, 0, 0, 1], [1, 0, 1, 0]]
    assert dense(sample(directed=True)) == {"pays": PAYS, "device": device}
    assert dense(sample())["pays"] == np.add(PAYS, np.transpose(PAYS)).tolist()


@given(st.integers(0, 99), st.booleans(), st.booleans(), st.sampled_from([sp.csr_array, sp.coo_matrix, np.asarray]))
def test_from_scipy_follows_the_graph_rules(seed, weighted, directed, form):
    matrix = np.random.default_rng(seed).integers(-3, 4, (6, 6)).clip(min=0)
    graph = io.from_scipy(form(matrix), np.ones((6, 1)), weighted=weighted, directed=directed)
    expected = (matrix if weighted else matrix > 0) * (1 - np.eye(6))
    assert dense(graph) == {"edges": (expected if directed else np.maximum(expected, expected.T)).tolist()}


def test_scipy_round_trip_and_a_wrong_shape():
    graph = sample()
    names = {"ids": graph.ids, "feature_names": graph.feature_names, "categories": graph.categories}
    assert_same(io.from_scipy(io.to_scipy(graph), graph.x, graph.y, weighted=True, **names), graph)
    with pytest.raises(gadkit.InputError, match=r"shape \(3, 3\)"):
        io.from_scipy(sp.eye_array(3), graph.x)


def test_a_large_clique_is_whole_or_refused_but_never_sampled():
    def clique(size):
        return Graph(np.ones((size, 1)), {"device": SharedKey(np.zeros(size, int))})

    assert io.to_scipy(clique(200))["device"].nnz == 200 * 199
    with pytest.raises(gadkit.InputError, match="implies 4,999,950,000 edges"):
        io.to_scipy(clique(100_000))


@pytest.mark.parametrize("hetero", [False, True])
@pytest.mark.parametrize("directed", [False, True])
def test_pyg_round_trip(pyg, hetero, directed, device, tmp_path):
    graph = sample(directed).to(device)
    data = io.to_pyg(graph, hetero)
    assert data.validate()
    copy = io.from_pyg(data, directed)
    assert_same(copy, graph)
    assert [split.train.tolist() for split in copy.splits] == [[0], [2]]
    torch.save(io.to_pyg(sample(), hetero), tmp_path / "graph.pt")
    assert_same(gadkit.load(tmp_path / "graph.pt"), sample())


def test_pyg_edges_run_from_source_to_target(pyg):
    data = io.to_pyg(sample(directed=True))
    pays = data.edge_type == data.relation_names.index("pays")
    edges = zip(*data.edge_index[:, pays].tolist(), data.edge_weight[pays].tolist(), strict=True)
    assert sorted(edges) == [(0, 1, 2), (1, 2, 3), (3, 0, 5)]


@pytest.mark.parametrize("hetero", [False, True])
@pytest.mark.parametrize("relations", [{}, {"only": INDEX}, {"some": INDEX, "none": []}])
def test_pyg_keeps_few_and_empty_relations(pyg, relations, hetero):
    graph = Graph(np.ones((4, 1)), relations)
    copy = io.from_pyg(io.to_pyg(graph, hetero))
    assert (dense(copy), copy.y, copy.ids) == (dense(graph), None, None)


def test_what_is_handed_out_shares_no_memory_with_the_graph(pyg):
    graph = sample()
    for _, value in io.to_pyg(graph):
        if isinstance(value, torch.Tensor):
            value.zero_()
    for matrix in io.to_scipy(graph).values():
        matrix.data[:] = matrix.indices[:] = 0
    assert_same(graph, sample())


def test_pyg_input_that_is_no_graph_of_ours(pyg):
    for given_data, cause in [(pyg.Data(x=torch.ones(4, 1)), "no edges"), ([], "got list")]:
        with pytest.raises(gadkit.InputError, match=cause):
            io.from_pyg(given_data)


@pytest.mark.parametrize("directed", [False, True])
def test_networkx_round_trip(nx, directed):
    network = io.to_networkx(sample(directed))
    assert type(network) is (nx.MultiDiGraph if directed else nx.MultiGraph)
    assert network["a"]["b"][0] == {"relation": "pays", "weight": 2}
    assert_same(io.from_networkx(network, weight="weight"), sample(directed))


def test_networkx_attributes_by_name(nx):
    network = nx.DiGraph([("x", (1, 2), {"amount": 4}), ((1, 2), 3)])
    network.add_nodes_from([("x", {"age": 30, "fraud": True}), (3, {"age": 5, "score": 0.5, "fraud": False})])
    graph = io.from_networkx(network, ["age", "score"], label="fraud", weight="amount")
    assert (graph.ids.tolist(), graph.y.tolist()) == (["x", "(1, 2)", "3"], [1, -1, 0])
    np.testing.assert_array_equal(graph.x, [[30, np.nan], [np.nan, np.nan], [5, 0.5]])
    assert dense(graph) == {"edges": [[0, 4, 0], [0, 0, 1], [0, 0, 0]]}
    with pytest.raises(gadkit.InputError, match="Did you mean 'fraud'"):
        io.from_networkx(network, ["age"], label="fraude")


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("form", [torch.Tensor.to_sparse_coo, torch.Tensor.to_sparse_csr, torch.Tensor.clone])
def test_pyg_data_with_adj_t_and_without_features(pyg, form):
    matrix = torch.tensor([[0.0, 2, 3, 0], [0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0]])
    graph = io.from_pyg(pyg.Data(adj_t=form(matrix.T)), directed=True)
    assert dense(graph) == {"edges": matrix.tolist()}
    assert (graph.feature_names, graph.x.tolist()) == (("neighbours",), [[2], [1], [1], [0]])
    assert io.from_pyg(pyg.Data(edge_index=torch.tensor([[0], [1]]), num_nodes=3)).x.tolist() == [[1], [1], [0]]


def test_attributes_that_are_left_out_are_named(pyg, nx):
    links = {"edge_index": torch.tensor([[0], [1]]), "edge_attr": torch.ones(1, 2)}
    with pytest.warns(UserWarning, match="leaves out 'edge_attr', 'time'"):
        io.from_pyg(pyg.Data(x=torch.ones(2, 1), time=torch.ones(1), **links))
    with pytest.warns(UserWarning, match="leaves out 'pays.edge_attr'"):
        io.from_pyg(pyg.HeteroData({"user": {"x": torch.ones(2, 1)}, ("user", "pays", "user"): links}))
    with pytest.warns(UserWarning, match="leaves out 'weight'"):
        io.from_networkx(io.to_networkx(sample()))
    with pytest.warns(UserWarning, match="weighted=True"):
        io.from_scipy(2 * np.eye(2, k=1), np.ones((2, 1)))


@pytest.mark.parametrize("count", [1, 2])
def test_splits_go_through_networkx(nx, count):
    splits = [gadkit.Split([0], [1], [2, 3]), gadkit.Split([3, 1], [2], [0])][:count]
    again = io.from_networkx(io.to_networkx(gadkit.Graph(torch.ones(4, 1), splits=splits)))
    for ours, theirs in zip(again.splits, splits, strict=True):
        assert all(map(torch.equal, ours.parts.values(), theirs.parts.values()))
