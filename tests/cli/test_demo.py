"""The demo, and the commands that it suggests."""

import json
import re
import shlex
import shutil

import pytest
from typer.testing import CliRunner

from gadkit import InputError
from gadkit.cli import app, demo_tables


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    out = tmp_path_factory.mktemp("demo") / "my results"
    printed = run("demo", "--out", out)
    suggested = [shlex.split(line)[1:] for line in printed.partition("Then try:\n")[2].splitlines()]
    return out, {command[0]: command for command in suggested}


def test_features_alone_do_clearly_worse_than_features_and_edges(demo):
    out, _ = demo
    with_edges = json.loads((out / "metrics.json").read_text())["test"]["auprc"]
    shown, alone = map(float, re.findall(r"<b>([\d.]+)</b>", (out / "report.html").read_text(encoding="utf-8"))[:2])
    run("fit", "--nodes", out / "accounts.csv", "--id", "account", "--label", "fraud", "--out", out / "alone")
    same_detector = json.loads((out / "alone" / "metrics.json").read_text())["test"]["auprc"]
    assert shown == pytest.approx(with_edges, abs=1e-3)
    assert with_edges > max(alone, same_detector) + 0.3


def test_the_suggested_commands_work(demo):
    out, suggested = demo
    run(*suggested["score"])
    first, second = ((out / name).read_text().splitlines()[1].split(",")[:2] for name in ("scores.csv", "rescored.csv"))
    assert first == second
    assert re.match(r"acct-\d+ scores .* is flagged", run(*suggested["explain"]))
    run(*suggested["fit"], "--set", "epochs=1")
    assert (out / "bwgnn" / "report.html").exists()


def test_explain_gives_json_for_several_nodes_with_the_scores_of_fit(demo):
    out, suggested = demo
    explanations = json.loads(run(*suggested["explain"], "--node", "acct-0007", "--json"))
    scores = dict(line.split(",")[:2] for line in (out / "scores.csv").read_text().splitlines())
    assert [explanation["node_id"] for explanation in explanations] == [suggested["explain"][-1], "acct-0007"]
    for explanation in explanations:
        assert explanation["score"] == pytest.approx(float(scores[explanation["node_id"]]))
    assert {cause["kind"] for cause in explanations[0]["causes"]} == {"feature", "relation", "neighbour"}
    with pytest.raises(InputError, match="nobody"):
        run(*suggested["explain"], "--node", "nobody")


@pytest.mark.parametrize("name", ["accounts.csv", "transactions.csv", "scores.csv", "model.gadkit", "report.html"])
def test_a_users_file_is_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=name):
        run("demo", "--out", tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "mine"}


def test_it_replaces_its_own_files_until_they_are_edited(demo, tmp_path, monkeypatch):
    out, small = shutil.copytree(demo[0], tmp_path / "again"), demo_tables.demo_tables(400)
    monkeypatch.setattr(demo_tables, "demo_tables", lambda: small)
    run("demo", "--out", out)
    assert len((out / "scores.csv").read_text().splitlines()) == 401
    with (out / "accounts.csv").open("a") as file:
        file.write("\n")
    with pytest.raises(InputError, match=r"accounts\.csv"):
        run("demo", "--out", out)
