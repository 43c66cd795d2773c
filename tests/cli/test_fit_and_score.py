import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import gadkit
from gadkit.cli import app, results
from gadkit.cli.demo_tables import demo_tables, write_table

TABLES = "--nodes accounts.csv --edges transactions.csv"
ROLES = "--id account --label fraud --link-by device"
QUICK = "--detector bwgnn --set epochs=2"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, columns in demo_tables(600).items():
        write_table(Path(name), columns)
    random = np.random.default_rng(0)
    y = np.arange(100) % 5 == 0
    np.savez("graph.npz", x=np.c_[random.random(100), y], y=y * 1, edge_index=random.integers(100, size=(2, 300)))


@pytest.fixture
def no_report(monkeypatch):
    """Drawing takes longer than all else."""
    monkeypatch.setattr(results, "write_report", lambda path, *_: path.write_text(""))


def run(line, *paths):
    return CliRunner().invoke(app, [*line.split(), *map(str, paths)], catch_exceptions=False).output


def rows(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def scores(path):
    return {row["id"]: float(row["score"]) for row in rows(path)}


def metrics(folder):
    return json.loads(Path(folder, "metrics.json").read_text())


def test_from_tables_to_suspects_and_on_to_the_next_tables():
    printed = run(f"fit {TABLES} {ROLES} --out out --top 7")
    assert printed.index("left out as unique text: email") < printed.index("AUROC") < printed.index("Top suspects")
    assert {path.name for path in Path("out").iterdir()} == set(results.FILES)
    written = rows("out/scores.csv")
    assert list(written[0]) == ["id", "score", "rank", "flagged", "label", "split"]
    assert [row["flagged"] for row in written if row["label"] != "1"][:8] == ["1"] * 7 + ["0"]
    assert "7 new suspects" in printed
    low, high = metrics("out")["test"]["auprc_interval"]
    assert f"{metrics('out')['test']['auprc']:.3f} ({low:.3f} to {high:.3f})" in printed
    test = [(int(row["label"]), float(row["score"])) for row in written if row["split"] == "test"]
    assert metrics("out")["test"]["auroc"] == pytest.approx(roc_auc_score(*zip(*test, strict=True)))
    assert metrics("out")["detector"] == "auto"

    Path("transactions.csv").rename("next.csv")
    command = "score out/model.gadkit --nodes accounts.csv --edges next.csv --out new.csv"
    for options, same in (("", True), (ROLES, True), ("--use-all-labels", False)):
        run(f"{command} {options}")
        assert (scores("new.csv") == scores("out/scores.csv")) == same
    assert "3 new suspects" in run(f"{command} --top 3")


def test_score_takes_a_budget_and_a_day_and_explain_a_guarded_id(no_report):
    Path("n.csv").write_text("id,opened,y\n" + "".join(f"={i},2024-01-{i % 28 + 1:02},{i % 2}\n" for i in range(99)))
    run(f"fit --nodes n.csv --label y {QUICK} --out out")
    printed = run("score out/model.gadkit --nodes n.csv --out new.csv --top 99 --as-of 2024-02-10")
    assert "Ages count from 2024-02-10" in printed
    assert "Flagged 99 of 99" in printed
    (explanation,) = json.loads(run("explain out/model.gadkit --nodes n.csv --json --node '=3"))
    assert "=3" in explanation.values()


def test_refit_changes_the_model_alone(no_report):
    for out, option in (("plain", ""), ("all", "--refit")):
        run(f"fit {TABLES} {ROLES} {QUICK} --time opened --out {out} {option}")
        run(f"score {out}/model.gadkit {TABLES} --time opened --out {out}.csv")
    assert scores("plain/scores.csv") == scores("all/scores.csv") == scores("plain.csv") != scores("all.csv")
    assert metrics("all")["test"] == metrics("plain")["test"]
    assert (metrics("all")["refit"], metrics("all")["split"]) == (True, "by time")


def test_ids_that_only_edges_name_are_scored_but_neither_flagged_nor_listed():
    Path("n.csv").write_text("id,z,y\n" + "".join(f"a{i},{i % 7},{int(i % 4 == 0)}\n" for i in range(80)))
    Path("e.csv").write_text("source,target\n" + "".join(f"a{i},other{i % 30}\n" for i in range(80)))
    printed = run(f"fit --nodes n.csv --edges e.csv --label y {QUICK} --top 60 --out out")
    run("score out/model.gadkit --nodes n.csv --edges e.csv --top 60 --out again.csv")
    for written in (rows("out/scores.csv"), rows("again.csv")):
        assert [(row["id"][0], row["flagged"]) for row in written] == [("a", "1")] * 80 + [("o", "0")] * 30
    assert "other" not in printed[printed.index("Top suspects") :]


def test_a_list_of_frauds_names_its_option(no_report):
    Path("frauds.csv").write_text("\n".join(row["account"] for row in rows("accounts.csv") if row["fraud"] == "yes"))
    command = f"fit {TABLES} --labels frauds.csv {QUICK} --out out"
    with pytest.raises(gadkit.InputError, match="--unlabelled-as-normal"):
        run(command)
    run(f"{command} --unlabelled-as-normal")
    assert {row["label"] for row in rows("out/scores.csv")} == {"0", "1"}
    assert "fraud" not in gadkit.load_detector("out/model.gadkit").schema_.feature_names


def test_a_graph_file_needs_no_duckdb_and_its_leaks_are_named():
    Path("recipe.toml").write_text('detector = "bwgnn"\nepochs = 2')
    program = "import sys; sys.modules.update(duckdb=None, lightgbm=None); from gadkit.cli import main; main()"
    arguments = ["fit", "graph.npz", "--detector", "recipe.toml", "--out", "out"]
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "leak: 'column 1'" in done.stdout
    run("score out/model.gadkit graph.npz --out again.csv")
    assert scores("again.csv") == pytest.approx(scores("out/scores.csv"))


def fail(*_):
    raise RuntimeError("a later step")


def test_a_failure_in_the_results_leaves_the_earlier_ones_and_keeps_the_model(no_report, monkeypatch):
    run(f"fit graph.npz {QUICK} --out out")
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    with monkeypatch.context() as broken, pytest.raises(RuntimeError, match="later step"):
        broken.setattr(results, "write_scores", fail)
        run(f"fit graph.npz {QUICK} --seed 1 --out out")
    assert gadkit.load_detector("out/unfinished.gadkit").seed == 1
    assert {path: path.read_bytes() for path in Path("out").iterdir() if path.stem != "unfinished"} == before
    run(f"fit graph.npz {QUICK} --out out")
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


def test_a_failure_in_the_report_costs_only_the_report(no_report, monkeypatch):
    run(f"fit graph.npz {QUICK} --out out")
    monkeypatch.setattr(results, "write_report", fail)
    with pytest.raises(RuntimeError, match="later step"):
        run(f"fit graph.npz {QUICK} --seed 1 --out out")
    assert gadkit.load_detector("out/model.gadkit").seed == metrics("out")["seed"] == 1
    assert {path.name for path in Path("out").iterdir()} == {"model.gadkit", "metrics.json", "scores.csv"}


def test_a_file_s_own_split_is_used_on_any_device(device):
    row = np.arange(100)
    np.savez("own.npz", **np.load("graph.npz"), train_mask=row < 50, val_mask=row // 25 == 2, test_mask=row >= 75)
    assert "split that came with the data" in run(f"fit own.npz {QUICK} --device {device} --top 3 --refit --out out")
    assert {int(each["id"]) for each in rows("out/scores.csv") if each["split"] == "test"} == set(range(75, 100))
    assert metrics("out")["split"] == "from the data"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit --nodes scores.csv --out .", "overwrite"),
        (f"score graph.npz {TABLES} --out transactions.csv", "overwrite"),
        (f"score graph.npz {TABLES} --out graph.npz", "overwrite"),
        ("spectrum --edges pays=spectrum.csv --out .", "overwrite"),
        ("fit graph.npz --label fraud --out out", "--label is for tables"),
        ("fit accounts.csv --out out", "--nodes"),
        ("fit --out out", "Give a graph file"),
        (f"compare {TABLES} --time opened --detectors mlp", "Only `gadkit fit`"),
    ],
)
def test_refusals(command, message):
    Path("scores.csv").touch()
    Path("spectrum.csv").touch()
    with pytest.raises(gadkit.InputError, match=message):
        run(command)


def test_bitcoin_otc(data, no_report):
    files = "--edges", data / "otc_network.csv", "--labels", data / "otc_gt.csv"
    with pytest.raises(gadkit.InputError, match="--positive"):
        run("fit --out out", *files)
    assert "5,881 nodes" in run("fit --out out --positive -1", *files)
    assert sum(row["label"] == "1" for row in rows("out/scores.csv")) == 180
    assert metrics("out")["test"]["auroc"] > 0.95


def test_the_tolokers_table(data, no_report):
    printed = run("fit --out out --label banned --nodes", data / "tolokers_nodes.tsv")
    assert "categories: education" in printed
    assert "11,758 labelled, 2,566 anomalies" in printed
    assert metrics("out")["test"]["auroc"] > 0.7
