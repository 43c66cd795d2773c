import csv
import io
import json
import sys
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from oracles import KINDS, example
from oracles import laplacian as normalised
from typer.testing import CliRunner

import gadkit
from gadkit import Graph, SharedKey
from gadkit.analysis import drop_experiment, plot_right_shift, spectrum
from gadkit.cli import app
from gadkit.graph import fraud_rings

both_laplacians = pytest.mark.parametrize("laplacian", ["normalised", "combinatorial"])


def dense_laplacian(matrix, kind):
    matrix = torch.maximum(matrix, matrix.T)
    return (normalised(matrix) if kind == "normalised" else matrix.sum(1).diag() - matrix).numpy()


def rayleigh(matrix, x):
    return np.einsum("uf,uv,vf->f", x, matrix, x, optimize=True) / (x**2).sum(0)


def only(result):
    (relation,) = result.relations.values()
    return relation


def signal(num_nodes, width=3, seed=0):
    return np.random.default_rng(seed).normal(1, 1, (num_nodes, width)).astype(np.float32).astype(np.float64)


def test_a_path_of_three_by_hand():
    # D - A has the eigenvalues 0, 1, 3 with the vectors (1, 1, 1), (1, 0, -1), (1, -2, 1).
    result = only(spectrum(Graph([[1], [0], [0]], {"path": [[0, 1], [1, 2]]}), laplacian="combinatorial"))
    np.testing.assert_allclose(result.measure.values, [0, 1, 3], atol=1e-12)
    np.testing.assert_allclose(result.low_frequency_ratio([-1, 0, 0.9, 1, 3]), [[0, 1 / 3, 1 / 3, 5 / 6, 1]])
    np.testing.assert_allclose(result.high_frequency_area, [1])


@both_laplacians
@pytest.mark.parametrize("kind", KINDS)
def test_exact_figures_equal_the_dense_definitions(kind, laplacian, device):
    relation, matrix = example(kind, 140)
    x, dense = signal(140), dense_laplacian(matrix, laplacian)
    result = only(spectrum(Graph(x, {"links": relation}).to(device), laplacian=laplacian))
    values, vectors = np.linalg.eigh(dense)
    shares = (vectors.T @ x) ** 2 / (x**2).sum(0)
    bins = np.searchsorted(result.bin_edges[1:], values - 1e-9)
    assert result.exact
    np.testing.assert_allclose(result.energy, [np.bincount(bins, column, 21) for column in shares.T], atol=1e-5)
    # Both formulas of the area: the mean eigenvalue under the energy, and the Rayleigh quotient.
    for area in (result.measure.shares @ result.measure.values, result.high_frequency_area):
        np.testing.assert_allclose(area, rayleigh(dense, x), rtol=1e-5, atol=1e-9)


@both_laplacians
@pytest.mark.parametrize("kind", KINDS)
def test_the_polynomial_blurs_the_exact_curve_only_slightly(kind, laplacian, device):
    relation, matrix = example(kind, 140)
    x, order = signal(140), 256
    graph = Graph(x, {"links": relation}).to(device)
    result = only(spectrum(graph, laplacian=laplacian, method="polynomial", order=order))
    top, (values, vectors) = result.bin_edges[-1], np.linalg.eigh(dense_laplacian(matrix, laplacian))
    assert values.max() <= top + 1e-9
    assert not result.exact
    shares, angles = (vectors.T @ x) ** 2 / (x**2).sum(0), np.arccos((1 - 2 * values / top).clip(-1, 1))
    np.testing.assert_allclose(result.measure.moments, shares.T @ np.cos(np.outer(angles, range(order + 1))), atol=5e-3)
    grid, blur = np.linspace(0, np.pi, 60), 4 * np.pi / order
    ratios = result.low_frequency_ratio(top * (1 - np.cos(grid)) / 2)
    assert (ratios >= shares.T @ (angles[:, None] <= grid - blur) - 0.005).all()
    assert (ratios <= shares.T @ (angles[:, None] <= grid + blur) + 0.005).all()
    assert (np.diff(ratios) >= -1e-5).all()
    np.testing.assert_allclose(result.energy.sum(1), 1, atol=1e-4)


@given(st.integers(0, 99), st.sampled_from([1e-30, -2.0, 1e30]), st.sampled_from(["exact", "polynomial"]))
def test_neither_scale_nor_node_order_matters(seed, scale, method):
    random = np.random.default_rng(seed)
    x, index, order = signal(30, seed=seed), random.integers(30, size=(2, 40)), random.permutation(30)
    graphs = Graph(x, {"links": index}), Graph(scale * x[order], {"links": order.argsort()[index]})
    first, second = (only(spectrum(graph, method=method)) for graph in graphs)
    np.testing.assert_allclose(first.energy, second.energy, atol=1e-4)
    np.testing.assert_allclose(first.high_frequency_area, second.high_frequency_area, atol=1e-5)


def test_a_huge_shared_key_is_exact():
    num_nodes = 300_000
    x = signal(num_nodes, 1)
    result = only(spectrum(Graph(x, {"device": SharedKey(np.zeros(num_nodes, int))})))
    smooth = x.mean() ** 2 / (x**2).mean()
    assert result.exact
    np.testing.assert_allclose(result.energy[0, [0, 10]], [smooth, 1 - smooth], rtol=1e-4)


def test_a_large_ring_is_approximated():
    nodes = np.arange(60_000)
    # A cosine of period 6 on a ring is an eigenvector with the eigenvalue 1 - cos(60°).
    graph = Graph(np.cos(nodes * np.pi / 3)[:, None], {"ring": [nodes, np.roll(nodes, 1)]})
    result = only(spectrum(graph))
    assert (result.exact, result.energy.argmax()) == (False, 5)
    assert result.energy.max() > 0.97
    np.testing.assert_allclose(result.high_frequency_area, 0.5, rtol=1e-5)
    with pytest.raises(gadkit.InputError, match="up to 10,000 nodes"):
        spectrum(graph, method="exact")


def test_gaps_categories_and_zero_columns():
    relation, matrix = example("plain", 140)
    age, codes = signal(140, 1)[:, 0], np.arange(140) % 10
    codes[:20] = 9
    x = np.column_stack([np.where(codes == 3, np.nan, age), np.zeros(140), codes, np.full(140, np.nan)])
    names = {"feature_names": ["age", "zero", "land", "void"], "categories": {"land": list("jihgfedcbaz")}}
    result = spectrum(Graph(x, {"links": relation}, **names))
    assert (result.features, result.skipped) == (("age", *(f"land={value}" for value in "abcdefgh")), ("zero", "void"))
    expected = np.column_stack([np.where(codes == 3, age[codes != 3].mean(), age), codes == 9])
    areas = rayleigh(dense_laplacian(matrix, "normalised"), expected)
    np.testing.assert_allclose(only(result).high_frequency_area[:2], areas, rtol=1e-5)


@pytest.mark.parametrize("method", ["exact", "polynomial"])
def test_a_feature_among_thousands_has_the_figures_it_has_alone(method):
    graph = Graph(signal(40, 2_000), {"links": example("plain", 40)[0]})
    whole, chosen = spectrum(graph, method=method), spectrum(graph, method=method, features=["x1999", 130])
    assert chosen.features == ("x1999", "x130")
    np.testing.assert_allclose(only(whole).energy[[1999, 130]], only(chosen).energy, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"laplacian": "normalized"}, "Did you mean 'normalised'"),
        ({"features": ["ages"]}, "Unknown feature"),
        ({"features": []}, "empty"),
        ({"relations": ["pay"]}, "Did you mean 'pays'"),
        ({"method": "fast"}, "Unknown method"),
        ({"order": 10**6}, "order from 2"),
        ({"bins": 1}, "bins must"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(gadkit.InputError, match=cause):
        spectrum(fraud_rings(50), **options)


def test_graphs_without_a_spectrum_or_without_anomalies_are_refused():
    graph = fraud_rings(50)
    for analyse, faulty, cause in [
        (spectrum, graph.with_relations({}), "no relations"),
        (spectrum, graph.with_features(np.zeros((50, 2))), "zero or missing"),
        (drop_experiment, graph.with_labels(None), "0 of 50 nodes"),
    ]:
        with pytest.raises(gadkit.InputError, match=cause):
            analyse(faulty)


@both_laplacians
@pytest.mark.parametrize("kind", ["weighted", "shared-key"])
def test_dropping_nodes_rebuilds_the_laplacian(kind, laplacian, device):
    relation, matrix = example(kind, 140)
    y = np.arange(140) % 7 - 1
    y, x = np.where(y > 1, 0, y), signal(140)
    x[y != 1, 2] = 0
    graph = Graph(x, {"links": relation}, y).to(device)
    result = drop_experiment(graph, laplacian=laplacian, draws=3)
    drop, kept = only(result), y != 1
    full = rayleigh(dense_laplacian(matrix, laplacian), x[:, :2])
    without = rayleigh(dense_laplacian(matrix[kept][:, kept], laplacian), x[kept, :2])
    np.testing.assert_allclose(drop.anomaly_change, [*(without / full - 1), np.nan], atol=1e-5)
    assert (result.num_dropped, len(np.unique(drop.without_random[:, 0]))) == (20, 3)
    assert (
        json.loads(json.dumps(result.to_dict(), allow_nan=False))["relations"]["links"]["without_anomalies"][2] is None
    )
    for seed in (0, 1):
        again = only(drop_experiment(graph, laplacian=laplacian, draws=3, seed=seed))
        assert np.array_equal(again.without_random, drop.without_random) == (seed == 0)


def test_as_many_random_nodes_go_as_there_are_anomalies():
    # On a clique of m nodes, D - A gives a single spike the area m - 1.
    graph = Graph(np.eye(20), {"all": SharedKey([0] * 20)}, [1] * 6 + [0] * 14)
    areas = only(drop_experiment(graph, laplacian="combinatorial")).without_random
    assert (np.isnan(areas).sum(1) == 6).all()
    np.testing.assert_allclose(areas[~np.isnan(areas)], 13, rtol=1e-6)


@cache
def barabasi_albert():
    return np.array(pytest.importorskip("networkx").barabasi_albert_graph(500, 3, seed=0).edges).T


def synthetic(share, sigma, draws=400):
    """A Barabási–Albert graph whose columns are draws of N(1, 1), and of N(1, sigma²) on the anomalies."""
    random = np.random.default_rng(0)
    anomalous = random.permuted(np.tile(np.arange(500)[:, None] < share * 500, draws), axis=0)
    return barabasi_albert(), random.normal(1, np.where(anomalous, sigma, 1)), anomalous


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ([(0.05, 1), (0.05, 2), (0.05, 5), (0.05, 20)], [0.57, 0.60, 0.73, 0.96]),
        ([(0, 5), (0.01, 5), (0.05, 5), (0.2, 5)], [0.57, 0.62, 0.72, 0.87]),
    ],
)
def test_energy_shifts_right_with_the_anomalies_spread_and_share(settings, expected):
    graphs = [Graph(x, {"links": edges}) for edges, x, _ in (synthetic(*setting) for setting in settings)]
    results = [only(spectrum(graph)) for graph in graphs]
    areas = [result.high_frequency_area.mean() for result in results]
    np.testing.assert_allclose(areas, expected, atol=0.015)
    assert (np.diff(areas) > 0).all()
    assert (np.diff([result.low_frequency_ratio(0.5).mean() for result in results]) < 0).all()


def test_the_mean_inverse_low_frequency_ratio_grows_with_sigma():
    graphs = [Graph(x, {"links": edges}) for edges, x, _ in (synthetic(1, sigma, 50) for sigma in (0.5, 1, 2, 4))]
    ratios = [only(spectrum(graph, laplacian="combinatorial")).low_frequency_ratio([0, 3]) for graph in graphs]
    assert (np.diff([(1 / ratio).mean(0) for ratio in ratios], axis=0) > 0).all()


def test_dropping_the_synthetic_anomalies_undoes_the_shift():
    edges, x, anomalous = synthetic(0.05, 5, draws=100)
    graphs = (Graph(x[:, [draw]], {"links": edges}, anomalous[:, draw]) for draw in range(100))
    drops = [only(drop_experiment(graph, draws=1, seed=seed)) for seed, graph in enumerate(graphs)]
    areas = np.mean([[drop.full, drop.without_anomalies, drop.without_random[0]] for drop in drops], (0, 2))
    np.testing.assert_allclose(areas, [0.74, 0.57, 0.74], atol=0.02)


def test_on_amazon_dropping_anomalies_lowers_the_area(data):
    drop = only(drop_experiment(gadkit.load(data / "amazon_upu.mat")))
    assert drop.anomaly_change.mean() < 0 < drop.random_change.mean()


@both_laplacians
@pytest.mark.filterwarnings("error")
def test_plots_show_the_figures_and_keep_names_as_text(laplacian, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    rings, odd = fraud_rings(60), r"$\nonsense{$"
    graph = Graph(rings.x[:, :2], {odd: rings.relations["pays"]}, rings.y, feature_names=[odd, "_a\tb"])
    result, drop = spectrum(graph, laplacian=laplacian), drop_experiment(graph, laplacian=laplacian)
    figures = result.plot(drop), drop.plot(), plot_right_shift({odd: result, "_b": result})
    for figure in figures:
        figure.savefig(io.BytesIO(), format="png", dpi=20)
    energy, _, areas, _ = figures[0].axes
    np.testing.assert_array_equal(energy.patches[0].get_data().values, only(result).energy.mean(0))
    bars = {
        label.get_text(): bar.get_width() for label, bar in zip(areas.get_yticklabels(), areas.patches, strict=True)
    }
    assert bars == dict(zip([odd, "_a b"], only(result).high_frequency_area, strict=True))
    assert len(figures[2].axes[0].get_legend().get_texts()) == 2


@pytest.mark.parametrize("labelled", [True, False])
def test_the_command_prints_and_writes_what_the_api_gives(tmp_path, labelled):
    rings, names = fraud_rings(60), ["=cmd()", "[bold]x", "zero"]
    saved = {"x": rings.x[:, :3] * torch.tensor([1, 1, 0]), "edge_index": rings.relations["pays"].edge_index}
    torch.save(saved | {"feature_names": names, "y": rings.y if labelled else None}, tmp_path / "graph.pt")
    run = CliRunner().invoke(
        app, ["spectrum", str(tmp_path / "graph.pt"), "--bins", "9", "--out", str(tmp_path / "out")]
    )
    assert run.exit_code == 0, run.exception
    expected = spectrum(gadkit.load(tmp_path / "graph.pt"), bins=9)
    assert all(text in run.stdout for text in (*names, f"{only(expected).high_frequency_area[0]:.3f}"))
    written = json.loads((tmp_path / "out/spectrum.json").read_text())
    assert (written.pop("drop_experiment") is not None, written) == (labelled, expected.to_dict())
    rows = list(csv.DictReader((tmp_path / "out/spectrum.csv").read_text().splitlines()))
    assert [row["feature"] for row in rows] == ["'=cmd()", "[bold]x"]
    assert [float(row["high_frequency_area"]) for row in rows] == only(expected).high_frequency_area.tolist()
    assert ("change_without_anomalies" in rows[0]) == labelled
    assert (tmp_path / "out/spectrum.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("weight", [1e-3, 1, 1e3])
def test_the_unit_of_weights_shifts_no_energy(weight):
    ring = np.stack([np.arange(50), np.roll(np.arange(50), 1)])
    graph = gadkit.Graph(np.ones((50, 1)), {"ring": gadkit.Edges(ring, np.full(50, weight))})
    assert gadkit.analysis.spectrum(graph).relations["ring"].high_frequency_area == pytest.approx([0], abs=1e-6)
