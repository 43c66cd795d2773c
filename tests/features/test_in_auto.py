"""Families inside the default detector: adding them, missing values, and the exported table."""

import numpy as np
import pandas as pd
import pytest
import torch
from gadkit_auto import trees
from host_waits import on_gpu
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import gadkit
from gadkit import Edges, Graph, InputError, SharedKey, ops
from gadkit.cli import app
from gadkit.features import Family
from gadkit.graph import fraud_rings
from gadkit.hooks import Encoder, Filter, Positive

RINGS = fraud_rings(400, fraud_share=0.2)


def auto(**settings):
    return gadkit.detector("auto", **{"rounds": 25, "effort": "quick"} | settings)


def reloaded(model, folder):
    model.save(folder / "model.gadkit")
    return gadkit.load_detector(folder / "model.gadkit", model.device)


class Outlying(Filter):
    def __init__(self, least_spread: Positive = 1.0):
        super().__init__()
        self.least_spread = least_spread

    def forward(self, relation, h):
        spread = ops.neighbour_std(relation, h) + self.least_spread
        return torch.cat([h, (h - ops.neighbour_mean(relation, h)) / spread], 1)


class FarFromUsual(Family, Encoder):
    def build(self, state):
        self.register_buffer("usual", torch.zeros(state["h"].shape[1]))

    def start(self, state):
        self.usual.copy_(state["h"][state.labels == 0].mean(0))

    def columns(self, inputs, relation):
        return ["far from usual"]

    def forward(self, h):
        return (h - self.usual).norm(dim=1, keepdim=True)


class ThreeSteps(Filter):
    hops = 3

    def forward(self, relation, h):
        for _ in range(3):
            h = ops.neighbour_mean(relation, h)
        return h.sum(1)


class Misnamed(FarFromUsual):
    def columns(self, inputs, relation):
        return ["one", "two"]


@pytest.fixture(autouse=True)
def registered(scratch_registry):
    for name, part in {"outlying": Outlying, "far": FarFromUsual, "three": ThreeSteps, "misnamed": Misnamed}.items():
        gadkit.register(name, part)


def contrasting(count=800):
    """A node is anomalous if its amount lies far above those of its two neighbours."""
    x, nodes = np.random.default_rng(0).normal(size=(count, 2)), np.arange(count)
    y = x[:, 0] - (np.roll(x[:, 0], 1) + np.roll(x[:, 0], -1)) / 2 > 1
    return Graph(x, {"pays": np.stack([nodes, np.roll(nodes, 1)])}, y, feature_names=["amount", "noise"])


def test_a_plain_filter_gives_named_columns_to_trees_and_explanations(device, tmp_path):
    graph, name = contrasting(), "outlying 2 of amount over pays"
    model = auto(features=[{"name": "outlying", "least_spread": 5}], device=device).fit(graph)
    assert next(iter(model.importances())) == name
    assert all(
        each in ("amount", "noise", "missing values") or "outlying" in each for each in model.features(graph).names
    )
    scores = model.score(graph)
    assert roc_auc_score(graph.y, scores) > 0.98
    assert name in str(model.explain(graph, int(scores.argmax())))
    assert torch.equal(reloaded(model, tmp_path).score(graph), scores)


@pytest.mark.parametrize("effort", ["quick", "auto"])
def test_added_families_are_kept_saved_and_exact_for_a_few_nodes(effort, device, tmp_path):
    model = auto(extra_features=["outlying", "far", "three"], effort=effort, neural=False, device=device).fit(RINGS)
    names, scores, rows = model.features(RINGS).names, model.score(RINGS), [3, 141, 399]
    assert {"far from usual", "three over refers", "share of anomalies among device neighbours"} <= set(names)
    assert any("outlying" in name for name in model.importances())
    assert model.hops == 3
    torch.testing.assert_close(model.score(RINGS, rows=rows), scores[rows])
    loaded = reloaded(model, tmp_path)
    assert torch.equal(loaded.score(RINGS), scores)
    assert loaded.refit(RINGS).features(RINGS).names == names


@pytest.mark.parametrize(
    ("family", "message"),
    [
        ("outlyng", "outlying"),
        (Outlying, "gadkit.register"),
        ({"name": "outlying", "least_spread": -1}, "least_spread"),
        ("mlp", "trainable parameters"),
        ("misnamed", "names 2 columns, but gives 1"),
    ],
)
def test_what_cannot_be_a_family_is_refused(family, message):
    with pytest.raises(InputError, match=message):
        auto(extra_features=[family]).fit(RINGS)


def test_families_are_refused_without_labels():
    with pytest.raises(InputError, match="neighbour_labels=False"):
        auto(features=["neighbour-labels"], neighbour_labels=False)
    with pytest.raises(InputError, match="need labels"):
        auto(extra_features="outlying").fit(RINGS.with_labels(None))


@pytest.mark.parametrize("effort", ["quick", "auto"])
def test_a_new_missing_value_scores_as_the_median_or_commonest_category(effort, tmp_path):
    random, count = np.random.default_rng(0), 601
    tenure, plan, balance = (
        random.integers(2000, size=count),
        random.choice(3, count, p=[0.2, 0.6, 0.2]),
        np.ones(count),
    )
    y = (tenure < 200) | ((plan != 1) & (random.random(count) < 0.4))
    # Missing values of another column tell, so their number does too.
    balance[y & (random.random(count) < 0.5)] = np.nan
    x, names = np.stack([tenure, plan, balance], 1), (["tenure", "plan", "balance"], {"plan": ["a", "b", "c"]})
    graph = Graph(x, {"pays": random.integers(count, size=(2, 900))}, y).with_features(x, *names)
    model = reloaded(auto(effort=effort, neural=False).fit(graph), tmp_path)
    missing, filled = x.copy(), x.copy()
    missing[::3, :2], filled[::3, :2] = np.nan, (np.median(tenure), 1)
    assert torch.equal(*(model.score(graph.with_features(each, *names)) for each in (missing, filled)))


def test_a_derived_column_that_was_never_missing_takes_its_median():
    y = np.arange(400) % 2
    graph = Graph(np.random.default_rng(0).normal(size=(400, 1)) + y[:, None], {"key": SharedKey(y * 0)}, y)
    model, name = auto().fit(graph), "distance from anomalous key neighbours"
    trained = model.features(graph).to_pandas()[name][model.split_.train.numpy()]
    no_anomalies = model.features(graph.with_labels(-y)).to_pandas()[name]
    assert (no_anomalies == trained.quantile(0.5, "lower")).all()
    assert model.features(graph.with_labels(None)).to_pandas()[name].isna().all()


def test_a_model_of_format_1_reads_a_new_missing_value_as_its_median(pytestconfig):
    nodes = np.arange(150)
    x = np.stack([np.sin(nodes * 1.7) + (nodes % 5 == 0), np.exp(np.cos(nodes * 0.3) * 3), nodes % 3], 1)
    links = {
        "pays": Edges(np.stack([nodes, (nodes * 7 + 5) % 150]), 1 + nodes % 4, True),
        "device": SharedKey(nodes % 25),
    }
    model, missing, filled = (
        gadkit.load_detector(pytestconfig.rootpath / "tests/models/v1/auto.gadkit"),
        x.copy(),
        x.copy(),
    )
    missing[::2, 0], filled[::2, 0] = np.nan, np.sort(x[:, 0])[74]
    assert torch.equal(*(model.score(Graph(each, links)) for each in (missing, filled)))


def test_the_exported_table_is_what_the_trees_read(monkeypatch, tmp_path, device):
    tables, grow = [], trees.Trees.grow
    monkeypatch.setattr(trees.Trees, "grow", lambda *given: tables.append(given[4:]) or grow(*given))
    model = auto(device=device).fit(RINGS)
    table = reloaded(model, tmp_path).features(RINGS)
    for values, rows in tables[-1]:
        np.testing.assert_array_equal(table.values[rows.nodes.cpu()], values)
    frame = table.to_pandas()
    assert list(frame) == table.to_polars().columns == ["id", *table.names]
    assert frame["id"].tolist() == RINGS.ids.tolist()
    assert set(model.importances()) <= set(frame)
    flipped = RINGS.with_labels(RINGS.y.index_copy(0, model.split_.test, 1 - RINGS.y[model.split_.test]))
    pd.testing.assert_frame_equal(model.features(flipped).to_pandas(), frame)


def test_exported_label_features_do_not_give_a_training_label_away():
    random = np.random.default_rng(0)
    y = random.random(3000) < 0.3
    graph = Graph(random.normal(size=(3000, 1)), {"key": SharedKey(np.zeros(3000, int))}, y)
    model = auto().fit(graph, gadkit.Split(np.arange(3000), [], []))
    assert roc_auc_score(y, -model.features(graph).to_pandas()["known anomalies among key neighbours"]) < 0.56


def test_the_command_writes_ids_categories_and_missing_values(tmp_path):
    nodes = pd.DataFrame({"account": [f"a{n}" for n in range(90)], "plan": ["x", "y", None] * 30, "fraud": [0, 1] * 45})
    nodes.assign(**{"missing values": np.arange(90) % 7}).to_csv(tmp_path / "nodes.csv", index=False)
    gadkit.read_tables(tmp_path / "nodes.csv", label="fraud").fit(auto()).save(tmp_path / "model.gadkit")
    arguments = ["features", f"{tmp_path}/model.gadkit", "--nodes", f"{tmp_path}/nodes.csv", "--out"]
    assert CliRunner().invoke(app, [*arguments, f"{tmp_path}/features.parquet"]).exit_code == 0
    frame = pd.read_parquet(tmp_path / "features.parquet")
    assert frame["id"].tolist() == nodes["account"].tolist()
    assert frame["plan"][:2].tolist() == ["x", "y"] and frame["plan"].isna().sum() == 30
    assert frame["missing values"].tolist() == list(np.arange(90) % 7)
    assert frame["missing values (2)"].tolist() == [0, 0, 1] * 30
    assert "Parquet" in str(CliRunner().invoke(app, [*arguments, f"{tmp_path}/features.csv"]).exception)


@on_gpu
@pytest.mark.parametrize("labelled", [True, False])
def test_no_adjacency_returns_to_the_host(labelled):
    from torch.utils._python_dispatch import TorchDispatchMode

    class Downloads(TorchDispatchMode):
        largest = 0

        def __torch_dispatch__(self, op, types, arguments=(), options=None):
            result = op(*arguments, **options or {})
            if op.overloadpacket in (torch.ops.aten._to_copy, torch.ops.aten.copy_) and result.is_cpu:
                source = arguments[op.overloadpacket is torch.ops.aten.copy_]
                self.largest = max(self.largest, len(source) if source.is_cuda and source.dim() else 0)
            return result

    random, count = np.random.default_rng(0), 200
    ends = random.integers(count, size=(2, 2, 4000))
    relations = {"plain": ends[0], "paid": Edges(ends[1], 1 + random.random(4000), directed=True)}
    graph = Graph(random.normal(size=(count, 2)), relations, np.arange(count) % 2 if labelled else None).to("cuda")
    with Downloads() as downloads:
        auto(effort="auto", rounds=3, device="cuda").fit(graph).score(graph)
    assert 0 < downloads.largest <= 2 * count


def users_and_merchants(telling, across):
    """Users' own values say nothing. A user is anomalous if the other users of its merchant have large amounts, or
    if its merchant is a bad one, which only their labels or the merchant's fee show.

    With `across`, those others reach the merchant by a second relation, and one user per merchant by the first.
    """
    random, merchants, each = np.random.default_rng(0), 600 if across else 150, 8
    users, merchant_of = np.arange(merchants * each), np.arange(merchants * each) // each
    amount, bad = random.normal(size=len(users)), random.random(merchants) < 0.3
    others = np.bincount(merchant_of, amount)[merchant_of] - amount
    y = others > 1.5 if telling == "values" else bad[merchant_of]
    fee = bad * (telling == "merchant") + random.normal(0, 0.1, merchants)
    x = np.block([[amount[:, None], np.full((len(users), 1), np.nan)], [np.full((merchants, 1), np.nan), fee[:, None]]])
    links, buys = np.stack([users, len(users) + merchant_of]), (users % each == 0) | (not across)
    relations = {"buys": links[:, buys]} | ({"reviews": links[:, ~buys]} if across else {})
    types = {"node_type": [0] * len(users) + [1] * merchants, "type_names": ["user", "merchant"]}
    return Graph(x, relations, np.r_[y, [-1] * merchants], feature_names=["amount", "fee"], **types), users[buys]


@pytest.mark.parametrize("across", [False, True])
@pytest.mark.parametrize("telling", ["values", "labels", "merchant"])
def test_only_the_merchants_and_their_other_users_tell_the_label(telling, across, device):
    graph, buyers = users_and_merchants(telling, across)

    def auroc(**settings):
        model = auto(rounds=60, device=device, **settings).fit(graph)
        test, scores = np.intersect1d(model.split_.test, buyers), model.score(graph)
        torch.testing.assert_close(model.score(graph, rows=test[:3]), scores[test[:3]])
        return roc_auc_score(graph.y[test], scores[test])

    assert auroc(neighbour_labels=telling == "labels") > 0.9
    assert auroc(features=[]) < 0.6


def test_a_typed_graph_passes_through_the_model_file_and_the_exported_table(tmp_path):
    graph = users_and_merchants("labels", across=True)[0]
    model = auto().fit(graph)
    loaded = reloaded(model, tmp_path)
    assert torch.equal(loaded.score(graph), model.score(graph))
    frame = loaded.features(graph).to_pandas()
    assert frame[["id", "type"]].iloc[[0, -1]].to_numpy().tolist() == [["0", "user"], ["599", "merchant"]]
    assert "share of anomalies among others by buys then reviews" in model.importances()
    assert model.explain(graph, "user:0").exact
