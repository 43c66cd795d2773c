"""The README's job, with --device cuda, for every detector."""

import csv
import json
import re
from functools import partial
from pathlib import Path

import pytest
from host_waits import on_gpu
from typer.testing import CliRunner

from gadkit.analysis.report import page
from gadkit.cli import app
from gadkit.cli.demo_tables import demo_tables, write_table
from gadkit.hooks import registry

TABLES = "--nodes accounts.csv --edges transactions.csv"


def run(line):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def scores(path):
    with Path(path).open(newline="") as file:
        return {row["id"]: float(row["score"]) for row in csv.DictReader(file)}


@on_gpu
@pytest.mark.parametrize(
    ("name", "options"),
    [(name, "--label fraud") for name in registry().names("detector")]
    + [("auto", "--ignore fraud"), ("bwgnn", "--label fraud --set sampler=neighbours --directed --weight amount")],
)
def test_fit_with_its_report_score_and_explain(tmp_path, monkeypatch, name, options):
    monkeypatch.chdir(tmp_path)
    # Each takes hundreds of passes, which are slow on a simulated device.
    monkeypatch.setattr(page, "top_suspects", partial(page.top_suspects, count=2))
    for file, columns in demo_tables(150).items():
        write_table(Path(file), columns)
    brief = " ".join(f"--set {key}={value}" for key, value in registry().get("detector", name).brief.items())
    run(f"fit {TABLES} --id account --link-by device --detector {name} {options} {brief} --device cuda --out run")
    fitted = scores("run/scores.csv")
    top = max(fitted, key=fitted.get)
    assert len(set(fitted.values())) > 10 and json.loads(Path("run/metrics.json").read_text())
    assert any(account in Path("run/report.html").read_text() for account in fitted)
    for device, tolerance in (("cuda", 1e-9), ("cpu", 1e-2)):
        run(f"score run/model.gadkit {TABLES} --device {device} --out {device}.csv")
        assert scores(f"{device}.csv") == pytest.approx(fitted, rel=tolerance, abs=tolerance)
    explained = run(f"explain run/model.gadkit {TABLES} --node {top} --device cuda")
    assert float(re.search(rf"{top} scores (\S+) and", explained)[1]) == pytest.approx(fitted[top], rel=2e-3)
