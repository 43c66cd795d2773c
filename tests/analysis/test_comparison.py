import csv
import sys

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import gadkit
from gadkit.analysis.comparison import compare, split_by
from gadkit.cli import app
from gadkit.cost import measure
from gadkit.graph import fraud_rings

GRAPH = fraud_rings(300, fraud_share=0.2)
FLAKY = """
import os
from gadkit_bwgnn import BWGNN

class Flaky(BWGNN):
    def learn(self, *arguments):
        if self.seed == 1 and "TROUBLE" in os.environ:
            raise {"error": ValueError("no luck"), "interrupt": KeyboardInterrupt()}[os.environ["TROUBLE"]]
        return super().learn(*arguments)
"""


def quick(name="bwgnn", **settings):
    return gadkit.detector(name, epochs=3, hidden=4, **settings)


def resumed(graph, models, out, **options):
    seen = []
    result = compare(graph, models, out=out, on_run=lambda run, earlier: seen.append(earlier), **{"seeds": 2} | options)
    return result, seen


@pytest.fixture
def flaky(tmp_path, monkeypatch, scratch_registry):
    (tmp_path / "flaky_plugin.py").write_text(FLAKY)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "flaky_plugin", raising=False)
    gadkit.register("flaky", __import__("flaky_plugin").Flaky)
    return {"flaky": quick("flaky")}


@pytest.mark.parametrize(
    ("protocol", "sizes"),
    [
        ("default", [(4000, 400), (2000, 200), (4000, 400)]),
        ("gadbench", [(4000, 400), (2000, 200), (4000, 400)]),
        ("papers-40", [(4000, 400), (1980, 198), (4020, 402)]),
        ("stratified", [(4000, 400), (2000, 200), (4000, 400)]),
        ("care-gnn", [(4000, 400), (0, 0), (6000, 600)]),
        ("papers-1", [(100, 10), (3267, 327), (6633, 663)]),
        ("gadbench-semi", [(100, 20), (100, 20), (9800, 960)]),
    ],
)
def test_protocols(protocol, sizes):
    graph = gadkit.Graph(np.ones((10_500, 1)), y=np.repeat([1, 0, -1], [1000, 9000, 500]))
    assert [(len(nodes), graph.y[nodes].sum()) for nodes in split_by(protocol, graph, 0).parts.values()] == sizes


def test_gagas_protocol_is_an_unstratified_40_10_50():
    graph = gadkit.Graph(np.ones((10_500, 1)), y=np.repeat([1, 0, -1], [1000, 9000, 500]))
    splits = [split_by("gaga", graph, trial) for trial in range(3)]
    assert all([len(nodes) for nodes in split.parts.values()] == [4000, 1000, 5000] for split in splits)
    assert len({int(graph.y[split.train].sum()) for split in splits}) > 1
    assert max(nodes.max() for nodes in splits[0].parts.values()) < 10_000


def test_a_protocol_without_validation_is_measured():
    assert compare(GRAPH, [quick()], seeds=1, protocol="care-gnn").summary()[0]["runs"] == 1


def test_a_files_own_splits_are_taken_in_turn():
    splits = [gadkit.Split([0], [1], [2]), gadkit.Split([2], [1], [0])]
    graph = gadkit.Graph(np.ones((3, 1)), splits=splits)
    for protocol in ("default", "file"):
        assert [split_by(protocol, graph, trial) for trial in range(3)] == [*splits, splits[0]]
    with pytest.raises(gadkit.InputError, match="no splits"):
        split_by("file", GRAPH, 0)


def test_the_summary_is_that_of_separate_fits():
    (row,) = compare(GRAPH, [quick()], seeds=2).summary()
    tests = [quick(seed=seed).fit(GRAPH).evaluate(GRAPH)["test"] for seed in (0, 1)]
    aurocs = [each["auroc"] for each in tests]
    assert [row["auprc_low"], row["auprc_high"]] == pytest.approx(
        np.mean([each["auprc_interval"] for each in tests], 0)
    )
    assert (row["auroc"], row["auroc_std"]) == pytest.approx((np.mean(aurocs), np.std(aurocs)))


def test_a_failed_run_spares_the_others_and_is_retried(flaky, tmp_path, monkeypatch):
    monkeypatch.setenv("TROUBLE", "error")
    result, _ = resumed(GRAPH, flaky, tmp_path / "out", seeds=3)
    assert [run.error for run in result.runs] == ["", "ValueError: no luck", ""]
    monkeypatch.delenv("TROUBLE")
    result, seen = resumed(GRAPH, flaky, tmp_path / "out", seeds=3)
    assert (seen, result.failures) == ([True, False, True], [])


def test_an_interrupted_comparison_resumes(flaky, tmp_path, monkeypatch):
    monkeypatch.setenv("TROUBLE", "interrupt")
    with pytest.raises(KeyboardInterrupt):
        resumed(GRAPH, flaky, tmp_path / "out")
    monkeypatch.delenv("TROUBLE")
    assert resumed(GRAPH, flaky, tmp_path / "out")[1] == [True, False]


def test_nothing_stale_is_reused(flaky, tmp_path):
    def reused(graph=GRAPH, models=flaky, **options):
        return resumed(graph, models, tmp_path / "out", seeds=1, **options)[1] == [True]

    assert [reused(), reused()] == [False, True]
    assert not reused(graph=fraud_rings(300, fraud_share=0.2, seed=1))
    assert not reused(models={"flaky": quick("flaky", order=1)})
    assert not reused(protocol="papers-40")
    (tmp_path / "flaky_plugin.py").write_text(FLAKY + "# edited")
    assert not reused()


@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")
def test_peak_memory_is_that_of_the_block_alone():
    torch.ones(60_000_000)
    with measure(torch.device("cpu")) as cost:
        torch.ones(25_000_000)
    assert cost.peak_bytes == pytest.approx(100e6, rel=0.1)


def test_the_command(tmp_path):
    edges = GRAPH.relations["pays"].edge_index.T
    np.savez(tmp_path / "graph.npz", node_features=GRAPH.x, node_labels=GRAPH.y, edges=edges)
    options = ["--detectors", "bwgnn,mlp", "--seeds", "2", "--set", "epochs=2", "--set", "bwgnn:order=1"]
    result = CliRunner().invoke(app, ["compare", str(tmp_path / "graph.npz"), *options, "--out", str(tmp_path)])
    assert result.exit_code == 0, result.output
    rows = list(csv.DictReader((tmp_path / "summary.csv").read_text().splitlines()))
    assert [(row["detector"], row["runs"]) for row in rows] == [("bwgnn", "2"), ("mlp", "2")]
    assert f"{100 * float(rows[0]['auroc']):.1f}±" in result.stdout
    assert f"({100 * float(rows[0]['auroc_low']):.1f}–{100 * float(rows[0]['auroc_high']):.1f})" in result.stdout
    assert (tmp_path / "comparison.png").read_bytes().startswith(b"\x89PNG")
