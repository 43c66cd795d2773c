"""The benchmarks' machinery. No test here depends on how long anything takes."""

import json
import runpy
import signal

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from gadkit import GadkitError
from gadkit.bench import CASES, Case, Cell, Results, grid, peers, run
from gadkit.bench.grid import EdgeList, synthetic_edges
from gadkit.bench.results import Timing
from gadkit.cli import app

PATH = EdgeList(5, torch.tensor([[0, 1, 2], [1, 2, 3]]))


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.own_graph is None])
@pytest.mark.parametrize("edges", [synthetic_edges("tsocial", 0.0002), PATH])
def test_every_peer_agrees(device, name, edges):
    cell = Cell(CASES[name], edges.relation().to(device), 16)
    assert len(cell.forms) > 1 or (name, device) == ("normalised-product", "cpu")
    for backward in {False, cell.case.differentiable}:
        for form in cell.forms:
            cell.check(form, cell.call(form, backward), cell.call("gadkit", backward))


def test_the_epoch_benchmark_runs_and_its_forms_agree(monkeypatch, pytestconfig, capsys):
    monkeypatch.setattr(grid, "synthetic_edges", lambda name, share: synthetic_edges("dgraph", 1e-4))
    runpy.run_path(str(pytestconfig.rootpath / "benchmarks" / "bwgnn_epoch.py"))
    assert "against authors: geometric mean" in capsys.readouterr().out


def test_a_peer_that_disagrees_stops_the_run():
    wrong = Case("wrong", lambda relation, x: {"gadkit": lambda v: v * 1, "torch": lambda v: v * 1.01})
    with pytest.raises(GadkitError, match="torch and gadkit disagree"):
        run([wrong], {"tiny": lambda: synthetic_edges("dgraph", 1e-5)}, torch.device("cpu"))


def test_a_peer_is_credited_with_its_fastest_form():
    seconds = {16: {"gadkit": 1, "torch: a": 2, "torch: b": 5}, 64: {"gadkit": 1, "torch: a": 9, "torch: b": 8}}
    timings = [Timing("op", "g", w, False, form, s, 0, 0, 0, 0) for w in seconds for form, s in seconds[w].items()]
    assert Results({}, 1, timings=timings).ratios() == {("op", "torch"): [2, 8]}


def test_peers_are_chosen_by_name():
    forms = "torch: mm", "torch, sorted by group beforehand: mm", "torch-scatter", "gather and scatter: torch-scatter"
    assert [list(map(peers.among([name]), forms)) for name in ("Torch", "torch-scatter")] == [
        [True, True, False, False],
        [False, False, True, True],
    ]
    with pytest.raises(GadkitError, match="Unknown peer 'dgl'"):
        peers.among(["torch", "dgl"])


def test_an_interrupted_run_keeps_its_cells_and_says_so():
    def forms(relation, x):
        if x.shape[1] == 64:
            raise KeyboardInterrupt
        return {"gadkit": lambda v: v * 1, "torch": lambda v: v * 1}

    results = run([Case("op", forms)], {"tiny": lambda: synthetic_edges("dgraph", 1e-5)}, torch.device("cpu"))
    assert not results.complete and {timing.width for timing in results.timings} == {16}


def test_the_command_writes_its_finished_cells_on_sigterm(tmp_path, monkeypatch):
    def forms(relation, x):
        if x.shape[1] == 64:
            signal.raise_signal(signal.SIGTERM)
        return {"gadkit": lambda v: v * 1, "torch": lambda v: v * 1}

    def signalled_again(results):
        signal.raise_signal(signal.SIGTERM)
        return plot(results)

    plot, before = Results.plot, signal.getsignal(signal.SIGTERM)
    monkeypatch.setattr(Results, "plot", signalled_again)
    monkeypatch.setitem(CASES, "op", Case("op", forms, own_graph=PATH.relation))
    result = CliRunner().invoke(app, ["bench", "--op", "op", "--device", "cpu", "--out", str(tmp_path)])
    written = json.loads((tmp_path / "bench.json").read_text())
    assert not written["complete"] and {timing["width"] for timing in written["timings"]} == {16}
    assert result.exit_code != 0 and "only the cells that were finished" in result.output
    assert signal.getsignal(signal.SIGTERM) == before


def test_the_command_on_a_users_graph(tmp_path):
    np.savez(tmp_path / "graph.npz", x=np.ones((50, 1)), edges=np.random.default_rng(0).integers(50, size=(200, 2)))
    options = ["--op", "beta-bank", "--width", "10", "--device", "cpu", "--quick", "--out", str(tmp_path)]
    result = CliRunner().invoke(app, ["bench", str(tmp_path / "graph.npz"), *options])
    assert result.exit_code == 0, result.output
    summary = json.loads((tmp_path / "bench.json").read_text())["summary"]
    assert [(row["op"], row["peer"]) for row in summary] == [
        ("beta-bank", "torch"),
        ("beta-bank, with backward", "torch"),
    ]
    assert f"{summary[0]['geometric_mean']:.2f}x" in result.output
    assert (tmp_path / "bench.png").read_bytes().startswith(b"\x89PNG")
