"""Which labels each node is scored with, which nodes may be measured, and what an alert budget counts."""

from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import gadkit
from gadkit import Graph, InputError, Split
from gadkit.graph import fraud_rings
from gadkit.training import Detector, exact_subgraphs, metrics
from gadkit.training.node_set import NodeSet, id_hashes, signature

TRUTH = fraud_rings(400, fraud_share=0.2)
GRAPH = TRUTH.with_labels(TRUTH.y.masked_fill(torch.arange(400) % 3 == 0, -1))
EVERYONE = torch.arange(400)


def without_ids(graph):
    return Graph(graph.x, graph.relations, graph.y)


class KnownAnomalies(Detector):
    """The raw score is the number of known anomalies that a node refers or is referred by."""

    reads_labels, hops = True, 1

    @dataclass(frozen=True)
    class Settings:
        pass

    def learn(self, graph, validation, rounds):
        return 1

    def raw_scores(self, graph, nodes):
        return gadkit.ops.neighbour_sum(graph.relations["refers"], (graph.labels == 1).float()[:, None])[nodes, 0]

    def fields(self, graph, nodes):
        return exact_subgraphs(graph, nodes, 1)

    def export(self):
        return {}, {}

    def restore(self, description, tensors):
        pass


@pytest.fixture
def counting(scratch_registry):
    gadkit.register("counting", KnownAnomalies)
    return gadkit.detector("counting")


@pytest.fixture
def reloaded(tmp_path):
    def reload(model):
        model.save(tmp_path / "model")
        return gadkit.load_detector(tmp_path / "model", model.device)

    return reload


def expected(model, graph, readable):
    links = torch.from_numpy(graph.to_scipy()["refers"].toarray()).double()
    return model.calibration_(links @ ((graph.labels == 1) & readable).double())


@pytest.mark.parametrize("at_fit", [GRAPH, without_ids(GRAPH)], ids=["ids at fit", "none at fit"])
@pytest.mark.parametrize("later", [GRAPH, without_ids(GRAPH)], ids=["ids later", "none later"])
def test_held_out_nodes_get_training_labels_and_the_others_all(counting, reloaded, device, at_fit, later):
    fitted = counting.copy(device=device).fit(at_fit)
    split, rows = fitted.split_, torch.randperm(400)[:60]
    strict, full = expected(fitted, GRAPH, torch.isin(EVERYONE, split.train)), expected(fitted, GRAPH, True)
    right = torch.where(torch.isin(EVERYONE, torch.cat([split.val, split.test])), strict, full)
    assert not torch.equal(right, strict) and not torch.equal(right, full)
    for model, graph in ((fitted, later), (reloaded(fitted), later.to(device))):
        torch.testing.assert_close(model.score(graph).cpu(), right)
        torch.testing.assert_close(model.score(graph, rows=rows).cpu(), right[rows])
        torch.testing.assert_close(model.score(graph, use_all_labels=True).cpu(), full)
        torch.testing.assert_close(model.score(graph, rows=rows, use_all_labels=True).cpu(), full[rows])
    for row in (right != strict).nonzero()[0], (right != full).nonzero()[0]:
        assert fitted.explain(later, row=int(row)).local_score == pytest.approx(float(right[row]))


@pytest.mark.parametrize("size", [400, 450])
@pytest.mark.parametrize("at_fit", [GRAPH, without_ids(GRAPH)], ids=["ids at fit", "none at fit"])
def test_rows_of_one_graph_mean_nothing_in_another(counting, reloaded, at_fit, size):
    model, other = counting.fit(at_fit), without_ids(fraud_rings(size, fraud_share=0.2, seed=1))
    for each in (model, reloaded(model)):
        torch.testing.assert_close(each.score(other), expected(model, other, True))
        assert each.evaluate(other, Split([], [], torch.arange(size)))["test"]
    with pytest.raises(InputError, match="Pass a split"):
        model.evaluate(other)


@pytest.mark.parametrize("kind", ["a changed copy", "another graph", "other ids"])
def test_nodes_are_measured_with_training_labels_in_any_graph(counting, device, kind, tmp_path):
    from gadkit.analysis.report import write_report

    model = counting.copy(device=device).fit(GRAPH if kind == "other ids" else without_ids(GRAPH))
    graph = GRAPH.with_features(GRAPH.x + 1) if kind == "a changed copy" else fraud_rings(400, 0.2, seed=1)
    graph = Graph(graph.x, graph.relations, graph.y, ids=EVERYONE if kind == "other ids" else None)
    split = model.split_ if kind == "a changed copy" else Split.stratified(graph.y)
    honest = expected(model, graph, torch.isin(EVERYONE, split.train))
    right = metrics.evaluate(honest[split.test], graph.y[split.test], model.threshold_)
    leaked = metrics.evaluate(model.score(graph)[split.test], graph.y[split.test], model.threshold_)
    assert leaked["auprc"] > right["auprc"] + 0.02
    for scores in (None, model.score(graph)):
        assert model.evaluate(graph.to(device), split, scores)["test"] == right
    write_report(tmp_path / "report.html", model, graph, scores, split)
    page = (tmp_path / "report.html").read_text()
    assert f"{right['auprc']:.3f}" in page


def test_ids_that_look_like_row_numbers_are_not_rows(counting):
    numbered = Graph(GRAPH.x, GRAPH.relations, GRAPH.y, ids=EVERYONE)
    other = fraud_rings(450, fraud_share=0.2, seed=1)
    torch.testing.assert_close(counting.fit(numbered).score(without_ids(other)), expected(counting, other, True))
    other = Graph(other.x, other.relations, other.y, ids=torch.arange(450))
    torch.testing.assert_close(counting.fit(without_ids(GRAPH)).score(other), expected(counting, other, True))


def test_a_signature_never_changes_and_tells_features_and_links_apart(tmp_path):
    x, links = [[1, float("nan")], [-0.0, 2], [3, 3]], {"a": [[0], [1]], "b": gadkit.SharedKey([1, -1, 1])}
    graph = Graph(x, links)
    assert signature(graph) == "3-130a6299ea9b031f41779bf75bf7b623"
    renamed = Graph(graph.x.flip(1), {"y": links["b"], "z": links["a"]}, [0, 1, 0], ids=list("abc"))
    assert signature(renamed) == signature(gadkit.prepare(graph, out=tmp_path / "store").graph) == signature(graph)
    assert signature(graph) not in (
        signature(Graph(graph.x + 1, links)),
        signature(Graph(x, links | {"a": [[1], [2]]})),
    )


def test_format_1_hashes_keep_their_meaning_on_their_own_graph():
    held_out = NodeSet.from_tensors("held_out", load_file(Path(__file__).parents[1] / "models/v1/gaga.gadkit"))
    nodes = torch.arange(150)
    split = Split.stratified(nodes % 5 == 0)
    for ids in (None, [f"n{node}" for node in range(150)]):
        assert torch.equal(held_out.finder(Graph(torch.ones(150, 1), ids=ids))(nodes), ~torch.isin(nodes, split.train))
    # A model that was trained without ids holds the hashes of its row numbers as text.
    by_row = NodeSet(format_1=id_hashes(Graph(torch.ones(150, 1)), nodes).sort().values)
    assert not by_row.finder(Graph(torch.ones(160, 1)))(nodes).any()


def test_fit_uses_the_split_of_the_data_and_says_so(capsys):
    own = Split(EVERYONE[:200], EVERYONE[200:300], EVERYONE[300:])
    graph = Graph(GRAPH.x, GRAPH.relations, GRAPH.y, splits=[own, Split.stratified(GRAPH.y)])
    model = gadkit.detector("mlp", epochs=2, seed=1).fit(graph)
    assert model.split_ is own and "split that came with the data" in capsys.readouterr().err
    assert torch.equal(model.score(graph), model.copy().fit(without_ids(GRAPH), own).score(graph))


@pytest.mark.parametrize("graph", [GRAPH, without_ids(GRAPH)], ids=["ids", "no ids"])
def test_nodes_that_were_trained_on_are_not_measured(graph, reloaded, tmp_path):
    from gadkit.analysis.report import write_report

    model, other_split = gadkit.detector("mlp", epochs=2).fit(graph), Split.stratified(graph.y, seed=1)
    split, overlap = model.split_, int(torch.isin(other_split.val, model.split_.train).sum())
    assert reloaded(model).evaluate(graph, split) == model.evaluate(graph)
    for each in (model, reloaded(model)):
        with pytest.raises(InputError, match=f"trained on {overlap} of the split's 53 val"):
            each.evaluate(graph, other_split)
    with pytest.raises(InputError, match="trained on"):
        write_report(tmp_path / "report.html", model, graph, model.score(graph), other_split)
    for each in (model.refit(graph), reloaded(model)):
        with pytest.raises(InputError, match="trained on"):
            each.evaluate(graph, split)
        assert each.evaluate(graph.with_labels(TRUTH.y), Split([], [], graph.y < 0))["test"]


def test_trained_ids_are_known_in_any_order_and_an_unsupervised_model_has_none():
    model, shuffled = gadkit.detector("mlp", epochs=2).fit(GRAPH), GRAPH.subgraph(EVERYONE.flip(0)[:399])
    with pytest.raises(InputError, match="trained on"):
        model.evaluate(shuffled, Split([], [], torch.arange(399)))
    assert gadkit.detector("dominant", epochs=1).fit(GRAPH).evaluate(GRAPH, Split([], [], EVERYONE))["test"]


def test_evaluate_takes_scores_and_a_graph_on_any_device(device):
    model = gadkit.detector("mlp", epochs=2, device=device).fit(GRAPH)
    scores, right = model.score(GRAPH), model.evaluate(GRAPH)
    assert model.evaluate(GRAPH, scores=scores.to(device)) == model.evaluate(GRAPH.to(device), scores=scores) == right
    torch.testing.assert_close(model.score(GRAPH, rows=EVERYONE[:3].to(device)), scores[:3])
    with pytest.raises(InputError, match="length 400"):
        model.evaluate(GRAPH, scores=scores[1:])
    with pytest.raises(InputError, match="NaN"):
        model.evaluate(GRAPH, scores=scores * torch.nan)


@pytest.mark.parametrize("graph", [GRAPH, TRUTH, GRAPH.with_labels(None)], ids=["some", "all", "no labels"])
def test_a_budget_buys_new_suspects(graph, reloaded):
    model = gadkit.detector("auto", rounds=30, effort="quick").fit(graph, top=17)
    assert reloaded(model).predict(graph)[graph.labels != 1].sum() == 17


def test_a_threshold_does_not_come_from_trained_nodes():
    split = Split(EVERYONE[:300], [])
    model = gadkit.detector("mlp", epochs=20).fit(TRUTH, split)
    assert model.predict(TRUTH)[300:].sum() == round(100 * float(TRUTH.y[:300].double().mean()))
    with pytest.raises(InputError, match="not trained on"):
        model.fit(TRUTH, Split(EVERYONE, []), top=5)
