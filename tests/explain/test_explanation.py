"""Explanations against the plain way to get them: rebuild the whole graph without the cause, and score it."""

import functools
import json
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import gadkit
from gadkit import Edges, Graph, InputError, SharedKey, Split, ops
from gadkit.explain import DerivedColumns, Effort, Explainer
from gadkit.hooks import Filter, registry
from gadkit.training import Detector

DETECTORS = sorted(registry().names("detector"))


class Tables:
    """A random graph as plain arrays. Anomalies have a high `planted`, or are paid by a node with a high `marker`."""

    def __init__(self, nodes=400, seed=0):
        random = np.random.default_rng(seed)
        self.x = random.normal(size=(nodes, 4)).astype(np.float32)
        self.pays, self.knows = random.integers(nodes, size=(2, 2, nodes))
        self.weights = random.uniform(1, 2, nodes)
        self.keys = np.where(random.random(nodes) < 0.4, random.integers(nodes // 6, size=nodes), -1)
        self.loud, self.paid, self.payers = np.split(np.arange(3 * (nodes // 8)), 3)
        self.x[self.loud, 0] += 8
        self.x[self.payers, 1] += 8
        self.pays = self.pays[:, ~np.isin(self.pays, self.payers).any(0)]
        self.pays = np.hstack([self.pays, [self.payers, self.paid]])
        self.y = np.arange(nodes) < 2 * len(self.loud)

    def graph(self, node=None, without=None):
        x, keys, links = self.x.copy(), self.keys.copy(), {"pays": self.pays, "knows": self.knows}
        kept = {name: np.ones(index.shape[1], bool) for name, index in links.items()}
        names = ["planted", "marker", "noise", "more noise"]
        if without and without.kind == "feature":
            x[node, names.index(without.name)] = without.typical
        elif without and without.kind == "relation":
            if without.name == "device":
                keys[node] = -1
            else:
                kept[without.name] = (links[without.name] != node).all(0)
        elif without:
            kept = {name: ~np.isin(index, [node, without.row]).all(0) for name, index in links.items()}
            if keys[without.row] == keys[node]:
                keys[without.row] = -1
        relations = {
            "pays": Edges(self.pays[:, kept["pays"]], directed=True),
            "knows": Edges(self.knows[:, kept["knows"]], self.weights[kept["knows"]]),
            "device": SharedKey(keys),
        }
        return Graph(x, relations, self.y, ids=[f"n{row}" for row in range(len(x))], feature_names=names)


TABLES = Tables()
GRAPH = TABLES.graph()


@functools.cache
def fitted(name, trained=False):
    model = gadkit.detector(name, progress=False)
    return model.set_params(**({"epochs": 40} if trained and name != "auto" else {} if trained else model.brief)).fit(
        GRAPH
    )


def real_score_without(model, row, cause):
    return float(model.score(TABLES.graph(row, cause))[row])


class Formula(Detector):
    """Scores by a given function of the graph, and notes the size of each graph that it scores."""

    supervised = False

    def __init__(self, formula, graph, hops):
        super().__init__("formula")
        self.formula, self.reach, self.sizes = formula, hops, []
        self.fit(graph)
        self.sizes.clear()

    hops = property(lambda self: self.reach)

    def learn(self, graph, validation, rounds):
        return 1

    def raw_scores(self, graph, nodes):
        self.sizes.append((graph.num_nodes, len(nodes)))
        return self.formula(graph)[nodes]


def smoothed(graph):
    """Two normalised steps over each relation and two means over each side, of the first feature and the degrees."""
    relations = graph.relations.values()
    x = graph.x[:, :1] + sum(r.degree + r.incoming.degree for r in relations)[:, None] / 4
    bands = sum(ops.laplacian_polynomial(r, x, [[1.0, -2.0, 1.0]])[:, 0] for r in relations)
    sides = sum(ops.neighbour_mean(r.incoming, ops.neighbour_mean(r.outgoing, x)) for r in relations)
    return 10 + (bands + sides)[:, 0]


@pytest.mark.parametrize("name", DETECTORS)
def test_removing_the_top_cause_lowers_the_score_more_than_removing_a_random_one(name):
    model, random = fitted(name), np.random.default_rng(0)
    scores = model.score(GRAPH)
    explainer, top, other = Explainer(model, GRAPH, scores), [], []
    for row in scores.argsort(descending=True)[:3].tolist():
        best, *rest = explainer.explain(row).causes
        top.append(scores[row] - real_score_without(model, row, best))
        other.append(scores[row] - real_score_without(model, row, random.choice(rest)) if rest else 0)
    assert min(top) > 0
    assert sum(top) > sum(other)


@pytest.mark.parametrize("name", ["auto", "bwgnn", "gaga"])
def test_effects_are_those_of_rebuilding_the_graph(name, device):
    model = gadkit.detector(name, device=device, **fitted(name).brief).fit(GRAPH)
    row = int(TABLES.paid[3])
    explanation = model.explain(GRAPH, f"n{row}")
    assert explanation.exact and explanation.score == pytest.approx(float(model.score(GRAPH)[row]), rel=1e-5)
    assert explanation.neighbours and explanation.relations
    for cause in explanation.causes:
        without = real_score_without(model, row, cause)
        assert cause.score_without == pytest.approx(without, rel=1e-3)
        odds = torch.tensor([explanation.score, without], dtype=torch.float64).logit()
        assert cause.effect == pytest.approx(float(odds[0] - odds[1]), abs=1e-3)


@pytest.mark.parametrize(("name", "least"), [("auto", 7), ("bwgnn", 7), ("pc-gnn", 5), ("h2-fdetector", 5)])
def test_planted_causes_are_found(name, least):
    """In `least` of 8 nodes, where chance gives about 2. The last two detectors learn the rule only roughly."""
    model = fitted(name, trained=True)
    explainer = Explainer(model, GRAPH, model.score(GRAPH))
    loud, paid = ([explainer.explain(int(row)) for row in rows[:8]] for rows in (TABLES.loud, TABLES.paid))
    assert sum(each.causes[0].name == "planted" for each in loud) >= least
    assert sum(each.relations[0].name == "pays" for each in paid) >= least
    payers = [(each.neighbours[0].name, "pays" in each.neighbours[0].relations) for each in paid]
    assert len(set(payers) & {(f"n{row}", True) for row in TABLES.payers[:8]}) >= least


@given(row=st.integers(0, 399), links=st.sampled_from([90, 4096]))
def test_boundary_nodes_keep_their_degrees(row, links):
    """With 90 links, the ring that holds their degrees mostly does not fit, and weights stand in for it."""
    model = Formula(smoothed, GRAPH, hops=2)
    explanation = Explainer(model, GRAPH, effort=Effort(links=links)).explain(row)
    assert explanation.exact
    for cause in explanation.causes[:2]:
        assert cause.score_without == pytest.approx(real_score_without(model, row, cause), rel=1e-4)


def test_boundary_nodes_keep_their_degrees_in_merged_relations(device):
    """No pair is linked twice. Ten links reach a node's neighbours, and not theirs."""
    nodes = torch.arange(120)
    relations = {f"ring {step}": torch.stack([nodes, (nodes + step) % 120]) for step in (7, 17)}
    graph = Graph(torch.randn(120, 2), relations | {"key": SharedKey(nodes // 4)}, nodes % 3 == 0)
    model = gadkit.detector("gcn", layers=1, epochs=5, device=device).fit(graph)
    explanation = Explainer(model, graph, effort=Effort(links=10)).explain(50)
    assert explanation.exact and explanation.local_score == pytest.approx(float(model.score(graph)[50]), rel=1e-5)


def test_a_model_of_the_whole_graph_is_explained_on_the_whole_graph():
    model = Formula(lambda graph: smoothed(graph) - 100 * graph.x[:, 2].mean(), GRAPH, hops=math.inf)
    explanation = model.explain(GRAPH, "n7")
    assert explanation.exact and "noise" in [cause.name for cause in explanation.features]
    for cause in explanation.causes:
        assert cause.score_without == pytest.approx(real_score_without(model, 7, cause), rel=1e-4)


def test_random_draws_in_scoring_are_not_taken_for_effects():
    model = Formula(lambda graph: graph.x[:, 0] + torch.rand(graph.num_nodes), GRAPH, hops=1)
    explanation = model.explain(GRAPH, "n0")
    assert [cause.name for cause in explanation.causes] == ["planted"]
    assert explanation.causes[0].effect == pytest.approx(TABLES.x[0, 0] - np.median(TABLES.x[~TABLES.y, 0]), abs=0.02)


def test_three_features_among_thousands_are_found_with_few_rescorings():
    x = torch.randn(50, 5000)
    x[0, [17, 2500, 4999]] = torch.tensor([0.9, -0.7, 1.1])
    graph = Graph(x)
    model = Formula(lambda graph: 30 * graph.x[:, 17] - 20 * graph.x[:, 2500] - 9 * graph.x[:, 4999], graph, hops=0)
    causes = model.explain(graph, 0).causes
    assert [cause.name for cause in causes] == ["feature 17", "feature 2500", "feature 4999"]
    assert causes[1].effect > 0 > causes[2].effect
    assert sum(variants for _, variants in model.sizes) < 100


def test_one_neighbour_among_thousands_is_found():
    x = torch.zeros(3000, 1).index_fill(0, torch.tensor([1234]), 5.0)
    graph = Graph(x, {"star": [[0] * 2999, list(range(1, 3000))]})
    model = Formula(lambda graph: ops.neighbour_max(graph.relations["star"], graph.x)[:, 0], graph, hops=1)
    assert [(cause.name, cause.effect) for cause in model.explain(graph, 0).neighbours] == [("1234", 5.0)]


@pytest.mark.parametrize("hops", [2, math.inf])
@pytest.mark.parametrize("row", [0, 5])
def test_work_is_bounded_around_hubs_and_big_keys(row, hops):
    count = 60_000
    star = np.stack([np.zeros(count, int), np.arange(count)])
    graph = Graph(torch.rand(count, 1), {"hub": star, "country": SharedKey(np.arange(count) % 2)})

    def formula(graph):
        hub, country = graph.relations["hub"], graph.relations["country"]
        return (graph.x + ops.neighbour_mean(country, graph.x))[:, 0] + hub.degree.log1p()

    model = Formula(formula, graph, hops)
    explanation = Explainer(model, graph, formula(graph)).explain(row)
    assert max(nodes / copies for nodes, copies in model.sizes) < 5000
    assert not explanation.exact and "sample" in str(explanation)
    assert explanation.crowded == (("country", "hub") if row == 0 else ("country",))
    assert explanation.local_score == pytest.approx(explanation.score, abs=0.15)
    effects = {cause.name: cause.effect for cause in explanation.relations}
    assert effects == pytest.approx({"hub": math.log(count if row == 0 else 2), "country": 0.5}, abs=0.15)


def many_relations(count, nodes=3000):
    random = np.random.default_rng(0)
    links = {f"r{number}": random.integers(nodes, size=(2, nodes // 2)) for number in range(count)}
    return Graph(random.normal(size=(nodes, 8)), links)


@pytest.mark.parametrize("hops", [2, math.inf])
def test_four_times_the_relations_take_at_most_six_times_the_work(hops):
    def formula(graph):
        return graph.x.sum(1) + sum(ops.neighbour_sum(each, graph.x)[:, 0] for each in graph.relations.values())

    work = []
    for count in (15, 60):
        graph = many_relations(count)
        model = Formula(formula, graph, hops)
        explanation = Explainer(model, graph, formula(graph)).explain(0)
        assert explanation.neighbours and explanation.relations and not explanation.crowded
        assert max(nodes for nodes, _ in model.sizes) * count <= 150_000
        work.append(sum(nodes for nodes, _ in model.sizes) * count)
    assert work[1] <= 6 * work[0]


def test_typical_is_of_the_labelled_normal_nodes():
    """Beside the many unlabelled counterparties, the phisher's low inflow would read as high."""
    inflow = np.array([5.0, 90, 100, 110] + [1.0] * 96)
    graph = Graph(inflow[:, None], y=[1, 0, 0, 0] + [-1] * 96, feature_names=["inflow"])
    model = Formula(lambda graph: -graph.x[:, 0], graph, hops=0)
    (cause,) = model.explain(graph, 0).causes
    assert (cause.typical, cause.effect) == (100, 95)
    assert model.explain(graph.with_labels(None), 0).causes[0].typical == 1


def test_columns_that_a_model_derives_are_causes_by_name(device):
    def columns(graph):
        return torch.cat([ops.neighbour_sum(graph.relations["star"], graph.x), graph.x * 0 + 1, graph.x], 1)

    def weighed(values):
        return values @ values.new_tensor([2.0, 5.0, 0.0])

    class Deriving(Formula):
        def derived_columns(self, graph, node):
            typical = graph.x.new_tensor([1.5, 1.0, 0.0])
            return DerivedColumns(["inflow", "usual", "unused"], columns(graph)[node][0], typical, weighed)

    graph = Graph(torch.tensor([[1.0], [3.0], [4.0]]), {"star": [[0, 0], [1, 2]]}).to(device)
    explanation = Deriving(lambda graph: weighed(columns(graph)), graph, hops=1).explain(graph, 0)
    assert [(str(each), each.effect, each.score_without) for each in explanation.features] == [
        ("inflow: 7 (typical: 1.5)", 11, 8)
    ]


def test_a_filter_added_to_auto_is_a_reason_by_name(scratch_registry, device):
    class Outlying(Filter):
        def forward(self, relation, h):
            return ops.neighbour_max(relation, h)

    gadkit.register("outlying", Outlying)
    model = gadkit.detector("auto", features=["outlying"], neural=False, rounds=40, device=device).fit(GRAPH)
    explanation = model.explain(GRAPH, f"n{TABLES.paid[3]}")
    best = explanation.features[0]
    assert "outlying" in best.name and "marker" in best.name and best.name in str(explanation)
    assert best.value > best.typical and best.score_without < explanation.score / 2


def test_held_out_labels_reach_no_explanation_of_a_held_out_node():
    model = fitted("gaga")
    held_out = torch.cat([model.split_.val, model.split_.test])
    flipped = GRAPH.with_labels(GRAPH.y.index_copy(0, held_out, 1 - GRAPH.y[held_out]))
    seen = set()
    for row in [row for row in TABLES.paid if row in held_out][:4]:
        explanation = model.explain(GRAPH, f"n{row}")
        assert explanation == model.explain(flipped, f"n{row}")
        for cause in explanation.neighbours:
            assert cause.label == (None if cause.row in held_out else TABLES.y[cause.row])
            seen.add(cause.label is None)
    assert seen == {True, False}


def test_values_read_as_categories_and_gaps():
    x = np.array([[2, np.nan, 7.0]] + [[1, 1500.25, np.nan]] * 5 + [[0, 2000, 1]] * 2)
    graph = Graph(x, feature_names=["plan", "balance", "disputes"], categories={"plan": ["a", "free", "gold"]})
    model = Formula(lambda graph: graph.x.nan_to_num(0) @ torch.tensor([9.0, -1e-3, 0.1]), graph, hops=0)
    explanation = model.explain(graph, 0)
    assert list(map(str, explanation.causes)) == [
        "plan: gold (typical: free)",
        "balance: missing (typical: 1,500)",
        "disputes: 7 (typical: missing)",
    ]
    assert all(str(cause) in str(explanation) for cause in explanation.causes)
    second = json.loads(json.dumps(explanation.to_json(), allow_nan=False))["causes"][1]
    assert (second["kind"], second["value"], second["typical"]) == ("feature", None, 1500.25)


def test_ages_from_tables_read_as_dates_and_ids_cannot_steer_a_terminal(tmp_path):
    rows = ["id,opened", "a\x1b[2J,2023-12-25", "b,2024-02-28", "c,2024-03-01"]
    (tmp_path / "accounts.csv").write_text("\n".join(rows))
    graph = Graph.from_tables(tmp_path / "accounts.csv", id="id")
    text = str(Formula(lambda graph: graph.x[:, 0], graph, hops=0).explain(graph, "a\x1b[2J"))
    assert "opened (days ago): 67, on 2023-12-25 (typical: 2, on 2024-02-28)" in text
    assert text.startswith(r"a\x1b[2J scores")


def test_a_saturated_probability_still_has_causes():
    model = gadkit.detector("bwgnn", epochs=20, scaling="raw").fit(GRAPH, Split.stratified(GRAPH.y))
    x = GRAPH.x.clone()
    x[0, 0] = 1e4
    explanation = model.explain(GRAPH.with_features(x, GRAPH.feature_names), "n0")
    assert explanation.score > 1 - 1e-8
    assert explanation.causes[0].name == "planted" and 10 < explanation.causes[0].effect < math.inf


def test_the_released_import_path_works():
    from gadkit.training import explanation

    assert (explanation.Effort, explanation.Explainer) == (Effort, Explainer)


@pytest.mark.parametrize("links", [20, 4096])
def test_a_graph_and_a_model_may_each_be_on_any_device(links, device):
    """With few links, a shared key lies at the boundary."""
    model = gadkit.detector("bwgnn", epochs=3, device=device).fit(GRAPH)
    row = int(np.flatnonzero(TABLES.keys >= 0)[0])
    here, there = (Explainer(model, each, effort=Effort(links)).explain(row) for each in (GRAPH, GRAPH.to(device)))
    assert here.relations and here.local_score == pytest.approx(there.local_score, rel=1e-4)


def test_an_unknown_id_is_refused():
    with pytest.raises(InputError, match="nobody"):
        fitted("bwgnn").explain(GRAPH, "nobody")
