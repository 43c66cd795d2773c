"""Models and a store of format 1, made from the tables beside them. Never regenerate a file in v1."""

import json
from pathlib import Path

import pandas as pd
import pytest
import torch

import gadkit

pytestmark = pytest.mark.filterwarnings("ignore::gadkit.TableWarning")

FOLDER = Path(__file__).with_name("v1")
NODES, EDGES = FOLDER / "accounts.csv", FOLDER / "payments.csv"


def assert_scores_as_it_did(name, model, graph):
    expected = torch.tensor(json.loads((FOLDER / f"{name}.json").read_text()), dtype=torch.float64)
    torch.testing.assert_close(model.score(graph), expected, rtol=0, atol=2e-6)


@pytest.mark.parametrize(("name", "edges"), [("edges", EDGES), ("nodes", None), ("timed", EDGES)])
def test_a_model_keeps_its_scores_on_its_own_tables(tmp_path, name, edges):
    model = gadkit.load_detector(FOLDER / f"{name}.gadkit")
    model.save(tmp_path / "again.gadkit")
    for each in (model, gadkit.load_detector(tmp_path / "again.gadkit")):
        assert_scores_as_it_did(name, each, gadkit.Graph.from_tables(NODES, edges, like=each))


def test_a_store_keeps_its_scores_and_its_tables_give_its_values(tmp_path):
    model, store = gadkit.load_detector(FOLDER / "edges.gadkit"), gadkit.load(FOLDER / "store")
    for graph in (store, gadkit.prepare(store, out=tmp_path / "copy").graph):
        assert_scores_as_it_did("edges", model, graph)
    read = gadkit.Graph.from_tables(NODES, EDGES, like=model)
    assert read.feature_names == store.feature_names
    torch.testing.assert_close(read.x, store.x, equal_nan=True, rtol=0, atol=0)
    fresh = gadkit.detector("mlp", epochs=1).fit(store)
    assert torch.equal(fresh.score(store), fresh.score(gadkit.Graph.from_tables(NODES, EDGES, like=fresh)))


def test_columns_keep_their_distances_from_the_end_of_the_edges():
    model, nodes, edges = gadkit.load_detector(FOLDER / "edges.gadkit"), pd.read_csv(NODES), pd.read_csv(EDGES)[6:]
    edges["at"] = pd.to_datetime(edges["at"]) + pd.Timedelta(days=365)
    later, store = gadkit.Graph.from_tables(nodes, edges, like=model), gadkit.load(FOLDER / "store")
    ages = [store.feature_names.index(f"{name} (days ago)") for name in ("opened", "born", "seen")]
    torch.testing.assert_close(later.x[:120, ages], store.x[:120, ages] + 365)
    with pytest.raises(gadkit.InputError, match="--as-of 2024-05-19"):
        gadkit.Graph.from_tables(nodes[1:], like=gadkit.load_detector(FOLDER / "nodes.gadkit"))


def test_tables_read_by_todays_rules_are_not_passed_off_as_its_own():
    with pytest.raises(gadkit.InputError, match=r"'country'.*like=model"):
        graph = gadkit.Graph.from_tables(NODES, EDGES, label="fraud", link_by="device")
        gadkit.load_detector(FOLDER / "edges.gadkit").score(graph)
