import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import average_precision_score, roc_auc_score

import gadkit
from gadkit import Graph, InputError, Split
from gadkit.analysis.report import charts, top_suspects, write_report
from gadkit.analysis.report.baseline import baseline
from gadkit.analysis.report.drawing import draw
from gadkit.analysis.report.frequencies import energy_by_frequency
from gadkit.analysis.report.suspects import known_labels
from gadkit.graph import fraud_rings
from gadkit.training.metrics import Ranking

GRAPH = fraud_rings(300, fraud_share=0.2)
MARKUP = "</title></svg>\"'><img src=x><script>document.body.remove()</script>{{7*7}}&amp;"


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.source, self.tags, self.attributes, self.pieces = source, [], set(), []
        self.feed(source)
        self.text = " ".join(" ".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        if self.lasttag != "style":
            self.pieces.append(data)


@pytest.fixture
def report(tmp_path):
    def written(model, graph, split):
        write_report(tmp_path / "report.html", model, graph, model.score(graph), split)
        page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
        assert not re.search(r"\b(nan|inf)\b", page.source)
        return page

    return written


@pytest.fixture(scope="module")
def model():
    return gadkit.detector("bwgnn", epochs=10).fit(GRAPH)


@pytest.fixture(scope="module")
def marked_up():
    """A graph in which every text of the user's looks like markup, and a model of it."""
    x = torch.stack([GRAPH.y + torch.randn(300, generator=torch.Generator().manual_seed(0)), GRAPH.y.float()], 1)
    graph = Graph(
        x,
        {f"relation {name}{MARKUP}": relation for name, relation in GRAPH.relations.items()},
        GRAPH.y.where(torch.arange(300) % 3 > 0, -1),
        ids=[f"{MARKUP}{row}" for row in range(300)],
        feature_names=[f"number{MARKUP}", f"kind{MARKUP}"],
        categories={f"kind{MARKUP}": [f"plain{MARKUP}", f"odd{MARKUP}"]},
    )
    return gadkit.detector("bwgnn", epochs=10).fit(graph), graph


def test_the_page_shows_the_test_metrics_beside_the_baseline_and_the_suspects_in_order(report, model):
    page, scores, test = report(model, GRAPH, model.split_), model.score(GRAPH), model.split_.test
    without_graph, _ = baseline(GRAPH, model.split_, test, seed=0)
    for metric in (average_precision_score, roc_auc_score):
        ours, theirs = metric(GRAPH.y[test], scores[test]), metric(GRAPH.y[test], without_graph)
        interval = r"95% interval (\S+) to (\S+)"
        ends = re.search(f"bwgnn {ours:.3f} {interval} no graph {theirs:.3f} {interval}", page.text).groups()
        assert float(ends[0]) < ours < float(ends[1]) and float(ends[2]) < theirs < float(ends[3])
    assert f"{model.predict(GRAPH).sum()} of 300 nodes flagged" in page.text
    assert re.findall(r"(acct-\d+) score", page.text) == list(GRAPH.ids_of(top_suspects(GRAPH, scores)))
    assert all(title in page.text for title in ("Precision and recall", "Alert budget", "Spectrum"))
    assert page.source.count('<svg class="neighbourhood"') == page.source.count('<table class="reasons"') == 10


def test_suspects_leave_out_every_known_anomaly():
    graph, scores = Graph(np.ones((6, 1)), y=[1, 0, 1, 1, -1, 0]), torch.tensor([6.0, 5, 4, 3, 3, 1])
    assert top_suspects(graph, scores, 2).tolist() == [1, 4]
    assert top_suspects(graph.with_labels(None), scores).tolist() == [0, 1, 2, 3, 4, 5]


def test_users_text_stays_text_and_nothing_is_fetched(report, marked_up):
    model, graph = marked_up
    page = report(model, graph, model.split_)
    assert not {"script", "img", "link", "a", "iframe"} & set(page.tags)
    assert not {"src", "href"} & page.attributes and not re.search(r"url\(|@import|https?:", page.source)
    assert f"kind{MARKUP}: odd{MARKUP} (typical: plain{MARKUP})" in page.text
    assert f"relation pays{MARKUP}" in page.text


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not on PATH")
def test_chromium_shows_the_page(report, marked_up, tmp_path):
    from matplotlib.image import imread

    model, graph = marked_up
    written = report(model, graph, model.split_)
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    command = ["chromium", "--headless", "--no-first-run", *(f"--disable-{what}" for what in quiet)]
    command += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command += [f"--user-data-dir={tmp_path / 'profile'}", f"--screenshot={tmp_path / 'page.png'}", "--dump-dom"]
    command += ["--window-size=1060,1400", (tmp_path / "report.html").as_uri()]
    shown = Page(subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout)
    assert shown.text == written.text and shown.tags.count("svg") == written.tags.count("svg")
    pixels = (imread(tmp_path / "page.png")[..., :3] * 255).round()
    model_blue, reason_red = ((pixels == colour).all(-1).sum() for colour in ((36, 86, 201), (200, 50, 43)))
    assert model_blue > 1000 and reason_red > 200


@pytest.mark.parametrize("split", [None, Split([], []), Split(range(100), [])], ids=["none", "empty", "training only"])
def test_without_held_out_labels_there_are_no_metrics(report, model, split):
    page = report(model, GRAPH, split)
    assert "is not measured" in page.text and "AUPRC" not in page.text and "Alert budget" in page.text


def test_without_test_nodes_the_metrics_are_those_of_validation(report, model):
    assert "Among 60 validation nodes" in report(model, GRAPH, Split(model.split_.train, model.split_.val)).text


@pytest.mark.parametrize("parts", [("train", "test"), ("val", "test")])
def test_the_baseline_needs_training_labels_but_no_validation(report, model, parts):
    split = Split(**{name: nodes if name in parts else [] for name, nodes in model.split_.parts.items()})
    assert ("no graph" in report(model, GRAPH, split).text) == ("train" in parts)


@pytest.mark.parametrize(
    "graph",
    [GRAPH.with_labels(None), Graph(GRAPH.x[:3]), Graph(np.ones((4, 2)), {"e": [[0], [1]], "empty": []})],
    ids=["no labels", "no relations", "constant"],
)
def test_unsupervised_reports(report, graph):
    model = gadkit.detector("auto").fit(graph)
    page = report(model, graph, model.split_)
    assert page.tags.count("article") == min(10, graph.num_nodes) and "not probabilities" in page.text


def test_scores_of_another_graph_are_refused(model, tmp_path):
    with pytest.raises(InputError, match="length 300"):
        write_report(tmp_path / "report.html", model, GRAPH, torch.zeros(7), None)


def test_the_baseline_sees_nothing_of_the_edges():
    nodes = pd.DataFrame({"id": range(300), "noise": torch.rand(300), "seen": "2024-01-01", "fraud": GRAPH.y})
    edges = pd.DataFrame({"source": range(300), "target": 0, "amount": GRAPH.y * 1.0})
    with pytest.warns(UserWarning, match="leak"):
        graph = Graph.from_tables(nodes, edges, label="fraud")
    alone, split = Graph.from_tables(nodes, label="fraud"), Split.stratified(GRAPH.y)
    assert torch.equal(*(baseline(each, split, split.test, seed=0)[0] for each in (graph, alone)))


def test_the_baseline_learns_from_wide_gappy_features_without_test_labels():
    x, split = torch.randn(300, 1000), Split.stratified(GRAPH.y)
    x[:, 700] += 5 * GRAPH.y
    x[:, 3], x[::7, 700] = torch.nan, torch.nan
    scores, metrics = baseline(Graph(x, y=GRAPH.y), split, split.test, seed=0)
    assert metrics["auroc"] > 0.9
    flipped = GRAPH.y.index_copy(0, split.test, 1 - GRAPH.y[split.test])
    assert torch.equal(scores, baseline(Graph(x, y=flipped), split, split.test, seed=0)[0])


def test_a_networks_report_needs_no_lightgbm(report, model, monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    assert "no graph" not in report(model, GRAPH, model.split_).text


def test_curves_of_a_small_ranking():
    rankings = {"model": Ranking(torch.tensor([4.0, 3, 2, 1]), torch.tensor([1, 0, 1, 0]))}
    curve = charts.precision_recall(rankings, threshold=2.5)
    assert np.allclose(curve.lines["model"], [(0, 1), (0.5, 1), (0.5, 2 / 3), (1, 2 / 3)])
    assert curve.marker == (0.5, 0.5)
    budget = charts.alert_budget(rankings, threshold=2.5)
    assert np.allclose(np.interp([0.25, 0.5, 0.75], *np.array(budget.lines["model"]).T), [0.5, 0.5, 1], atol=0.01)
    assert budget.marker == (0.5, 0.5) and budget.x.ticks == [(n / 4, str(n)) for n in range(5)]


def test_the_spectrum_rises_early_for_smooth_features_and_late_for_jagged_ones():
    halves = {"alike": [[0, 2], [1, 3]], "unlike": [[0, 1], [2, 3]]}
    lines = energy_by_frequency(Graph([[5], [5], [7], [7]], halves), list(halves)).lines
    assert dict(lines["alike"])[0.5] > 0.98 and dict(lines["unlike"])[0.5] < 0.02


def test_a_drawing_has_the_real_links_and_no_test_labels(model):
    row, known = int(model.split_.test[0]), known_labels(GRAPH, model.split_)
    drawing = draw(GRAPH, row, model.explain(GRAPH, GRAPH.ids[row]), known, torch.zeros(300, dtype=torch.bool))
    rows = [GRAPH.row_of(dot.id) for dot in drawing.dots]
    for first, second in zip(*np.triu_indices(len(rows), 1), strict=True):
        linked = [
            name for name, relation in GRAPH.relations.items() if rows[second] in relation.neighbours(rows[first])
        ]
        assert drawing.links.get((first, second), []) == linked and (linked or first)
    for other, dot in zip(rows, drawing.dots, strict=True):
        assert dot.standing == ("unknown" if other in model.split_.test else ("normal", "anomaly")[GRAPH.y[other]])
