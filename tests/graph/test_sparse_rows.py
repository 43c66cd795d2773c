"""Sparse features behave like their dense twin, without ever becoming it where that is large."""

import copy
import pickle

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
import torch

import gadkit
from gadkit import Graph
from gadkit.errors import InputError
from gadkit.features import scaler
from gadkit.graph import SparseRows, mapped, sparse_rows
from gadkit.graph.transfer import upload
from gadkit.io.store import open_store, write_store
from gadkit.parts.batches import NeighbourBatches

NODES, WIDTH = 240, 50
NAMES, CATEGORIES = [f"c{column}" for column in range(WIDTH)], {"c3": ["a", "b", "c"]}


@pytest.fixture
def values():
    """Mostly zeros, beside columns that are nearly full, half full, categorical, empty and partly missing."""
    random = np.random.default_rng(0)
    x = (random.normal(size=(NODES, WIDTH)) * (random.random((NODES, WIDTH)) < 0.1)).astype(np.float32)
    x[:, 0], x[::2, 1], x[:, 3], x[:, 4] = 1e6 + random.integers(9, size=NODES), 3, random.integers(3, size=NODES), 0
    x[::11, 2:4] = np.nan
    return torch.from_numpy(x)


@pytest.fixture
def twins(values):
    edges, y = np.random.default_rng(1).integers(NODES, size=(2, 300)), np.arange(NODES) % 5 == 0
    options = {"feature_names": NAMES, "categories": CATEGORIES}
    return [Graph(x, {"a": edges}, y, **options) for x in (SparseRows.from_scipy(values.numpy()), values)]


@pytest.fixture
def large(monkeypatch):
    """The whole matrix counts as too large to be dense."""
    monkeypatch.setattr(sparse_rows, "MOST_DENSE", NODES * WIDTH - 1)


def same(actual, expected, tolerance=0.0):
    torch.testing.assert_close(actual.to_dense().cpu(), expected.cpu(), rtol=tolerance, atol=tolerance, equal_nan=True)


@pytest.mark.parametrize(
    "key", [3, -1, slice(5, 50, 7), [9, 2, 2], (4, 7), (slice(None), 3), (slice(2, 9), [5, 1, 5]), (7, slice(3)), []]
)
def test_indexing_reads_only_what_it_gives(values, large, key, device):
    same(SparseRows.from_scipy(values.numpy()).to(device)[key], values[key])


def test_other_calls_see_the_dense_matrix(values):
    x = SparseRows.from_scipy(values.numpy())
    for call in (
        lambda x: x.T * 2,
        lambda x: x.nansum(0),
        lambda x: x.double(),
        lambda x: x.flatten(),
        lambda x: torch.as_tensor(x, dtype=torch.float64),
        lambda x: x.detach().requires_grad_(),
        lambda x: x[[1, 2], [3, 4]],
        lambda x: x[:, None],
        lambda x: torch.stack([x, x]),
        lambda x: torch.from_numpy(np.array(x.numpy())),
        lambda x: torch.cat([x, values[:3], x]),
        lambda x: torch.cat([values[:, :2], x], dim=1),
        lambda x: copy.deepcopy(pickle.loads(pickle.dumps(x))),
    ):
        same(call(x), call(values))
    with pytest.raises(InputError, match="in place"):
        x[0] = 1
    same(x.clone(), values)


@pytest.mark.parametrize("method", ["robust", "if-needed", "standard", "min-max", "row-sum", "raw"])
def test_scaling_and_a_linear_layer(values, large, method, device):
    counts, sparse = [0, 0, 0, 3] + [0] * (WIDTH - 4), SparseRows.from_scipy(values.numpy()).to(device)
    scale, expected = scaler(counts, sparse, method), scaler(counts, values, method)
    for name, statistic in expected.state_dict().items():
        same(scale.state_dict()[name], statistic, 1e-6)
    x, dense = scale(sparse), expected(values).double()
    same(x, dense.float(), 1e-5)
    if method != "row-sum":
        same(scale.columns(sparse, 40, 51), dense[:, 40:51].float(), 1e-5)
    weight = torch.randn(4, x.shape[1], generator=torch.Generator().manual_seed(0)).to(device).requires_grad_()
    out, gradient = torch.nn.functional.linear(x, weight), torch.arange(NODES * 4.0).view(NODES, 4).sin()
    out.backward(gradient.to(device))
    exact = x.to_dense().cpu().double()
    same(out.detach(), (exact @ weight.detach().cpu().double().T).float(), 1e-5)
    expected_gradient = gradient.double().T @ exact
    units = (gradient.abs().double().T @ exact.abs()).clamp(min=1)
    same(weight.grad.cpu() / units, expected_gradient / units, 1e-6)


def test_an_upload_keeps_it_sparse(values, large, device):
    x = upload(SparseRows.from_scipy(values.numpy()), torch.device(device))
    assert isinstance(x, SparseRows)
    assert x.device.type == torch.device(device).type
    same(x, values)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("auto", {"effort": "quick"}),
        ("mlp", {"epochs": 2}),
        ("bwgnn", {"epochs": 2}),
        ("bwgnn", {"epochs": 2, "sampler": "neighbours"}),
        ("care-gnn", {"epochs": 2}),
        # Rounding flips one of its ReLUs, which Adam's first step magnifies to the size of the learning rate.
        ("gad-nr", {"epochs": 2, "learning_rate": 1e-6}),
    ],
)
def test_detectors_keep_them_sparse(twins, large, name, settings, device):
    scores = [gadkit.detector(name, device=device, progress=False, **settings).fit(each).score(each) for each in twins]
    same(*scores, 1e-3)


def test_layer_wise_inference_writes_no_zeros(twins, large, monkeypatch, device):
    settings = {"epochs": 1, "hidden": 8, "layers": 2, "sampler": "neighbours", "device": device, "progress": False}
    model = gadkit.detector("h2-fdetector", **settings).fit(twins[0])
    expected, sizes = model.score(twins[1]), []
    monkeypatch.setattr(NeighbourBatches, "most_nodes", lambda *_: 100)
    monkeypatch.setattr(mapped, "temporary", lambda size: sizes.append(size) or torch.empty(size))
    same(model.score(twins[0]), expected, 1e-4)
    assert 0 < max(sizes) < NODES * WIDTH


def test_auto_without_labels(twins, large):
    graphs = [each.with_labels(None) for each in twins]
    same(*(gadkit.detector("auto", progress=False).fit(each).score(each) for each in graphs), 1e-3)


def test_a_filter_on_the_features_gets_them_dense_or_is_refused(twins, monkeypatch):
    model = gadkit.detector("gcn", epochs=2, progress=False)
    same(*(model.fit(each).score(each) for each in twins), 1e-3)
    monkeypatch.setattr(sparse_rows, "MOST_DENSE", NODES * WIDTH - 1)
    with pytest.raises(InputError, match=r"dense matrix.*auto.*bwgnn"):
        model.fit(twins[0])


def test_explanations_and_alignment(twins, large, values):
    model = gadkit.detector("bwgnn", epochs=2, progress=False).fit(twins[0])
    effects = [{cause.name: cause.effect for cause in model.explain(each, 5).causes} for each in twins]
    assert effects[0] == pytest.approx(effects[1], abs=1e-4)
    values[:, 3] = 2 - values[:, 3]
    other = twins[0].with_features(SparseRows.from_scipy(values.flip(1).numpy()), NAMES[::-1], {"c3": ["c", "b", "a"]})
    same(model.score(other), model.score(twins[1]), 1e-4)


def test_subgraphs_and_stores(twins, large, values, tmp_path, monkeypatch):
    nodes = torch.tensor([7, 200, 3])
    monkeypatch.setattr(mapped, "WINDOW_BYTES", 4096)
    write_store(twins[0], tmp_path)
    assert (tmp_path / "x.stored.bin").stat().st_size == 4 * int((values != 0).sum())
    for graph in (twins[0], open_store(tmp_path)):
        for part, rows in ((graph.subgraph(nodes), nodes), (graph.at_rows(slice(4, 9), {}), slice(4, 9))):
            assert isinstance(part.x, SparseRows)
            same(part.x, values[rows])


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("form", ["scipy", "coo", "csr", "csc", "mat", "npz", "pt", "pyg"])
def test_a_large_matrix_arrives_sparse(form, tmp_path):
    shape, edges, path = (30_000, 40_000), np.array([[0, 1, 2], [1, 2, 0]]), tmp_path / f"graph.{form}"
    matrix = sp.coo_array(([1.0, 2, 4, 0], ([5, 5, 29_999, 1], [9, 9, 39_999, 1])), shape)
    tensor = torch.sparse_coo_tensor(np.stack(matrix.coords), matrix.data, shape, check_invariants=True)
    if form == "mat":
        scipy.io.savemat(path, {"features": matrix, "A": sp.eye_array(shape[0], k=1)})
    elif form == "npz":
        parts = {f"x_{part}": getattr(matrix.tocsr(), part) for part in ("data", "indices", "indptr", "shape")}
        np.savez(path, edges=edges, **parts)
    elif form == "pt":
        torch.save({"x": tensor, "edge_index": torch.from_numpy(edges)}, path)
    given = {"coo": tensor, "csr": tensor.to_sparse_csr(), "csc": tensor.to_sparse_csc()}.get(form, matrix)
    graph = gadkit.load(path) if path.exists() else Graph(given, {"a": edges})
    if form == "pyg":
        pytest.importorskip("torch_geometric")
        graph = Graph.from_pyg(graph.to_pyg())
    x = graph.x
    assert (x.shape, x.rows.tolist(), x.columns.tolist(), x.stored.tolist()) == (
        shape,
        [5, 29_999],
        [9, 39_999],
        [3, 4],
    )


def test_a_small_or_full_matrix_becomes_dense():
    assert type(Graph(sp.eye_array(100)).x) is torch.Tensor
    assert type(Graph(sp.diags_array([1.0] * 300, offsets=range(300), shape=(4100, 4100))).x) is torch.Tensor


def test_an_infinite_value_is_named():
    with pytest.raises(InputError, match="row 7, column 11 is infinite"):
        Graph(sp.coo_array(([1.0, 1e300], ([2, 7], [3, 11])), (30_000, 40_000)))
