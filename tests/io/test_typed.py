"""Several types of node, from and to PyG and NetworkX."""

import numpy as np
import pytest
import torch

import gadkit
from gadkit import Edges, Graph, SharedKey, Split, io
from gadkit.graph import SparseRows

pyg = pytest.importorskip("torch_geometric.data")
NAN = np.nan


def shop():
    data = pyg.HeteroData()
    data["user"].update(
        {"x": torch.arange(6.0).view(3, 2), "y": torch.tensor([0, 1, 0]), "train_idx": torch.tensor([2])}
    )
    data["item"].update(
        {"x": torch.tensor([[1.0], [0]]), "feature_names": ["size"], "categories": {"size": ["S", "L"]}}
    )
    data["item"].ids = ["hat", "cap"]
    data["user", "buys", "item"].edge_index = torch.tensor([[0, 2], [1, 0]])
    data["user", "buys", "item"].edge_weight = torch.tensor([2.0, 3])
    data["user", "to", "device"].edge_index = torch.tensor([[1], [1]])
    data["user", "to", "user"].edge_index = torch.tensor([[0], [1]])
    return data


def interleaved(directed):
    """With shared columns, a relation that joins several pairs of types, and an empty one."""
    relations = {"pays": Edges([[0, 1, 2], [1, 2, 4]], [2, 3, 5], directed), "key": SharedKey([7, 7, -1, 7, -1])}
    types = {"node_type": [0, 1, 0, 1, 0], "type_names": ["user", "shop"], "ids": list("aabbc")}
    splits = [Split([0], [2], [4]), Split([4], [0], [2])]
    return Graph(np.arange(10).reshape(5, 2), relations | {"none": []}, [0, -1, 1, -1, 0], splits=splits, **types)


def edges(graph):
    ids, found = graph.ids_of(torch.arange(graph.num_nodes)), {}
    for name, matrix in io.to_scipy(graph).items():
        found[name] = {(ids[row], ids[column]): value for (row, column), value in matrix.todok().items()}
    return found


def assert_same(copy, graph):
    rows = copy.rows_of(graph.ids_of(torch.arange(graph.num_nodes)).tolist())
    np.testing.assert_array_equal(copy.x.cpu()[rows], graph.x.cpu())
    assert (copy.y.cpu()[rows].tolist(), edges(copy)) == (graph.y.tolist(), edges(graph))
    for name in ("num_nodes", "feature_names", "categories", "type_names"):
        assert getattr(copy, name) == getattr(graph, name)
    for ours, theirs in zip(copy.splits, graph.splits, strict=True):
        assert [part.tolist() for part in ours.parts.values()] == [rows[p].tolist() for p in theirs.parts.values()]


def test_each_type_has_its_own_columns_ids_labels_and_masks():
    graph = Graph.from_pyg(shop(), directed=True)
    assert graph.ids.tolist() == ["user:0", "user:1", "user:2", "item:hat", "item:cap", "device:0", "device:1"]
    assert graph.feature_names == ("user: feature 0", "user: feature 1", "item: size", "node type")
    assert graph.categories == {"item: size": ("S", "L"), "node type": ("user", "item", "device")}
    np.testing.assert_array_equal(graph.x[[2, 3, 6]], [[4, 5, NAN, 0], [NAN, NAN, 1, 1], [NAN, NAN, NAN, 2]])
    assert (graph.y.tolist(), graph.splits[0].train.tolist()) == ([0, 1, 0, -1, -1, -1, -1], [2])
    assert edges(graph) == {
        "buys": {("user:0", "item:cap"): 2, ("user:2", "item:hat"): 3},
        "device to user": {("user:1", "device:1"): 1},
        "user to user": {("user:0", "user:1"): 1},
    }


def test_reverse_edge_types_add_no_relation():
    from torch_geometric.transforms import ToUndirected

    assert edges(Graph.from_pyg(ToUndirected()(shop()))) == edges(Graph.from_pyg(shop()))


def test_types_get_their_own_arrays_back():
    given, data = shop(), Graph.from_pyg(shop(), directed=True).to_pyg(hetero=True)
    torch.testing.assert_close((data.x_dict, data.y_dict), (given.x_dict, given.y_dict))
    assert sorted(data["user", "buys", "item"].edge_index.T.tolist()) == [[0, 1], [2, 0]]


@pytest.mark.parametrize("hetero", [False, True])
@pytest.mark.parametrize("directed", [False, True])
def test_round_trips(hetero, directed, device, tmp_path):
    for graph in (Graph.from_pyg(shop(), directed), interleaved(directed)):
        data = graph.to(device).to_pyg(hetero)
        assert data.validate()
        assert_same(copy := Graph.from_pyg(data, directed), graph)
        assert copy.device.type == torch.device(device).type
    torch.save(interleaved(False).to_pyg(hetero), tmp_path / "graph.pt")
    assert_same(gadkit.load(tmp_path / "graph.pt"), interleaved(False))


def test_a_file_loads_whether_or_not_pyg_was_imported(tmp_path):
    """Importing it has torch's loader trust some of its classes."""
    from torch_geometric.transforms import ToUndirected

    data = ToUndirected()(shop())
    # This leaves a cache in the store, as `subgraph` and `to_homogeneous` do.
    assert data["user"].is_node_attr("x")
    torch.save(data, tmp_path / "graph.pt")
    trusted = torch.serialization.get_safe_globals()
    assert_same(gadkit.load(tmp_path / "graph.pt"), Graph.from_pyg(shop()))
    assert set(torch.serialization.get_safe_globals()) == set(trusted)
    torch.serialization.clear_safe_globals()
    try:
        assert_same(gadkit.load(tmp_path / "graph.pt"), Graph.from_pyg(shop()))
    finally:
        torch.serialization.add_safe_globals(trusted)


def test_networkx_round_trip():
    pytest.importorskip("networkx")
    graph = Graph.from_pyg(shop())
    assert_same(Graph.from_networkx(graph.to_networkx(), weight="weight"), graph)


@pytest.mark.filterwarnings("ignore:Sparse")
def test_a_type_with_sparse_features_keeps_the_graph_sparse():
    data = shop()
    data["page"].x = torch.sparse_coo_tensor([[29_999], [5]], [9.0], (30_000, 20_000), check_invariants=True)
    graph = Graph.from_pyg(data)
    for each in (graph, Graph.from_pyg(graph.to_pyg(hetero=True))):
        assert isinstance(each.x, SparseRows)
        rows = each.x[each.rows_of(["user:2", "page:29999"])]
        np.testing.assert_array_equal(rows[:, [0, 2, 8, -1]], [[4, NAN, 0, 0], [NAN, NAN, 9, 2]])


@pytest.mark.parametrize(
    ("key", "name", "value", "cause"),
    [
        (("user", "buys", "item"), "edge_index", torch.tensor([[3, 0], [0, 0]]), "nodes of 'user'.*index 3"),
        (("user", "buys", "item"), "edge_weight", torch.ones(3), "weights of .*buys.*length 2"),
        ("user", "y", torch.zeros(2), "labels of 'user'.*length 3"),
        ("user", "y", torch.tensor([1, 2, 3]), "Labels must be"),
        ("item", "ids", ["hat"], "ids of 'item'.*length 2"),
        ("item", "num_nodes", 5, r"features of 'item' must have shape \(5"),
        ("device", "num_nodes", 2**40, "at most"),
    ],
)
def test_arrays_that_do_not_fit_their_type_are_refused(key, name, value, cause):
    data = shop()
    data[key][name] = value
    with pytest.raises(gadkit.InputError, match=cause):
        Graph.from_pyg(data)


def test_what_is_left_out_is_named():
    data = shop()
    data["item"].price, data["user", "buys", "item"].time = torch.ones(2), torch.ones(2)
    with pytest.warns(UserWarning, match="leaves out 'buys.time', 'item.price'"):
        Graph.from_pyg(data)
