import json
import pickle
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from graphs import assert_same_graph, names_in, varied
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import gadkit
from gadkit import InputError
from gadkit.cli import app
from gadkit.features.reference_day import measured
from gadkit.graph import mapped
from gadkit.hooks import registry
from gadkit.io.store import layout, writing
from gadkit.io.tables.database import database

pytestmark = [pytest.mark.usefixtures("tiny_windows"), pytest.mark.filterwarnings("ignore::UserWarning")]


@pytest.fixture
def store(tmp_path, tiny_windows, monkeypatch):
    monkeypatch.setattr(layout, "BLOCK_BYTES", 512)
    gadkit.prepare(varied(), out=tmp_path / "store")
    return tmp_path / "store"


@pytest.fixture
def tables(tmp_path):
    random, count = np.random.default_rng(0), 1500
    nodes = {"id": [f"u{n}" for n in range(90)], "fraud": np.arange(90) % 4 == 0, "age": random.normal(size=90)}
    nodes |= {"plan": random.choice(["a", "b", ""], 90), "device": random.integers(30, size=90)}
    edges = {
        end: [f"u{n}" for n in random.integers(95, size=count) // random.integers(1, 9, count)]
        for end in ("source", "target")
    }
    edges |= {"kind": random.choice(["pay", "refund"], count), "amount": random.random(count) + 0.01}
    edges |= {"fee": np.where(random.random(count) < 0.3, np.nan, random.random(count))}
    edges |= {"date": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(10**7, size=count), "s")}
    edges["source"][17] = ""
    for name, columns in (("nodes", nodes), ("edges", edges)):
        pd.DataFrame(columns).to_csv(tmp_path / f"{name}.csv", index=False)
    return {"nodes": tmp_path / "nodes.csv", "edges": tmp_path / "edges.csv", "label": "fraud"}


def test_a_graph_comes_back_whole_and_mapped(store):
    graph = gadkit.load(store)
    assert_same_graph(graph, varied())
    assert mapped.is_mapped(graph.x) and graph.relations["pays"].adjacency.is_mapped
    assert graph.rows_of([varied().ids[899], "é0"]).tolist() == [899, 0]
    assert graph.ids_of(torch.tensor([4, 2, 4])).tolist() == varied().ids[[4, 2, 4]].tolist()
    assert graph.relations["pays"].adjacency.median_weight() == float(varied().relations["pays"].weights.median())


def test_the_barest_graph_and_splits(tmp_path):
    graph = gadkit.Graph(torch.ones(3, 1), {"none": []}, splits=[gadkit.Split([0], [2])])
    stored = gadkit.prepare(graph, out=tmp_path / "store").graph
    assert_same_graph(stored, graph)
    assert [nodes.tolist() for nodes in stored.splits[0].parts.values()] == [[0], [2], []]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"directed": True, "weight": "amount", "relation": "kind", "link_by": "device"},
        {"ignore": ["amount", "fee", "date"], "nodes": None, "label": None},
    ],
)
def test_tables_sorted_on_disk_give_the_graph_that_memory_gives(tmp_path, tables, options):
    expected = gadkit.read_tables(**tables | options)
    actual = gadkit.prepare(out=tmp_path / "store", memory="300MB", **tables | options)
    assert_same_graph(actual.graph, expected.graph)
    assert actual.graph.spec == expected.graph.spec
    assert str(actual.summary) == str(expected.summary)
    assert names_in(tmp_path) == ["edges.csv", "nodes.csv", "store"]


def test_a_bad_cell_far_down_is_named_by_its_row(tmp_path, tables):
    edges = pd.read_csv(tables["edges"])
    edges.loc[1400, "amount"] = np.inf
    edges.to_csv(tables["edges"], index=False)
    with pytest.raises(InputError, match="column 'amount', row 1402"):
        gadkit.prepare(out=tmp_path / "store", weight="amount", **tables)
    assert names_in(tmp_path) == ["edges.csv", "nodes.csv"]


@given(st.lists(st.floats(0, 12).map(lambda day: day**2), min_size=1, max_size=400))
def test_the_end_of_the_times_is_found_from_quarters_as_from_all(times):
    early, late = np.quantile(times := np.array(times), [0.25, 0.9], method="lower")
    distinct = np.unique(times[times >= early])
    pauses = np.diff(distinct, append=np.inf)
    expected = distinct[(pauses > max(1, 3 * pauses[distinct < late].max(initial=0))).argmax()]
    age = measured("seen (days ago)", times, False)
    assert (age.format_1_end, age.first, age.last, age.count) == (expected, times.min(), times.max(), len(times))
    assert measured(age.name, times[::-1], False) == age


@pytest.mark.parametrize("name", registry().names("detector"))
def test_every_detector_scores_a_store_as_it_does_the_graph(store, name):
    model = gadkit.detector(name)
    model = model.copy(**model.brief).fit(stored := gadkit.load(store))
    torch.testing.assert_close(model.score(stored), model.score(varied()), rtol=1e-3, atol=1e-4)


def test_auto_without_labels_scores_a_store_as_it_does_the_graph(store):
    models = [gadkit.detector().fit(graph.with_labels(None)) for graph in (gadkit.load(store), varied())]
    torch.testing.assert_close(models[0].score(gadkit.load(store)), models[1].score(varied()), rtol=1e-2, atol=1e-2)


def test_every_command_takes_a_store(tmp_path, tables, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for command in (
        "prepare --nodes nodes.csv --edges edges.csv --label fraud --link-by device --out store",
        "fit store --detector gcn --set epochs=2 --out run",
        "prepare --nodes nodes.csv --edges edges.csv --like run/model.gadkit --out later",
        "score run/model.gadkit later --out stored.csv",
        "score run/model.gadkit --nodes nodes.csv --edges edges.csv --out read.csv",
        "explain run/model.gadkit store --node u3",
        "spectrum store --draws 1 --feature age",
        "compare store --detectors mlp --seeds 1",
        "bench store --op neighbour-mean --width 2 --peer torch --no-backward",
    ):
        result = CliRunner().invoke(app, command)
        assert result.exit_code == 0, (command, result.output, result.exception)
    stored, read = (pd.read_csv(name, index_col="id").score.sort_index() for name in ("stored.csv", "read.csv"))
    assert np.allclose(stored, read, atol=1e-5)
    assert "overwrite" in str(CliRunner().invoke(app, "score run/model.gadkit store --out store/x.bin").exception)


def test_a_killed_prepare_leaves_the_earlier_store_and_the_next_clears_up(store):
    killed = f"""
import os, gadkit
from gadkit.io.store import writing
writing._Writer.write_relation = lambda *_: os.kill(os.getpid(), {signal.SIGKILL.value})
gadkit.prepare(gadkit.graph.fraud_rings(300), out={str(store)!r})
"""
    assert subprocess.run([sys.executable, "-c", killed]).returncode == -signal.SIGKILL
    assert_same_graph(gadkit.load(store), varied())
    leftovers = [path for path in store.parent.rglob("*") if path.is_dir() and path != store]
    assert leftovers
    for folder in leftovers:
        with pytest.raises(InputError, match="no store"):
            gadkit.load(folder)
    assert gadkit.prepare(varied(500), out=store.with_name("other")).graph.num_nodes == 500
    assert names_in(store.parent) == ["other", "store"]


def test_a_store_can_replace_itself_but_nothing_else(store, tmp_path):
    assert_same_graph(gadkit.prepare(store, out=store).graph, varied())
    (store / "notes.txt").write_text("mine")
    for out, cause in ((store, "notes.txt"), (store / "notes.txt", "is a file"), (tmp_path, "holds store")):
        with pytest.raises(InputError, match=cause):
            gadkit.prepare(varied(), out=out)
    assert (store / "notes.txt").read_text() == "mine"


def test_two_at_once_do_not_share_a_draft(tmp_path):
    with writing.draft_of_store(tmp_path / "store") as draft:
        with pytest.raises(OSError, match="Another process"):
            gadkit.prepare(varied(), out=tmp_path / "store")
        assert draft.exists()


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("x.bin", lambda content: content[:-4], "wrong size"),
        ("relation1.both.offsets.bin", lambda content: content[:80] + b"\x7f" * 8 + content[88:], "damaged"),
        ("relation1.both.columns.bin", lambda content: b"\x7f" * 4 + content[4:], "damaged"),
        ("relation0.incoming.columns.bin", lambda content: content[::-1], "damaged"),
        ("gadkit-store.json", lambda content: content[:50], "damaged"),
        ("gadkit-store.json", lambda content: content.replace(b'"follows",', b""), "damaged"),
        ("gadkit-store.json", lambda content: json.dumps(json.loads(content) | {"spec": {}}).encode(), "damaged"),
        ("gadkit-store.json", lambda content: content.replace(b'version": 2', b'version": 3'), "Upgrade"),
        ("gadkit-store.json", lambda content: content.replace(b'version": 2', b'version": 1'), "damaged"),
        ("gadkit-store.json", lambda content: content.replace(b'"q"', b'"s"'), "damaged"),
    ],
)
def test_damage_is_named(store, name, change, cause):
    (store / name).write_bytes(change((store / name).read_bytes()))
    with pytest.raises(InputError, match=cause):
        gadkit.ops.neighbour_sum(gadkit.load(store).relations["follows"], torch.ones(900, 1))


def flip(path, at):
    content = bytearray(path.read_bytes())
    content[at] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    "read",
    [
        lambda graph: graph.x.sum(),
        lambda graph: np.asarray(graph.x),
        lambda graph: gadkit.Graph(graph.x),
        lambda graph: pickle.dumps(graph),
        lambda graph: torch.empty(900, 5).copy_(graph.x),
        lambda graph: torch.cat([graph.x[:1], graph.x[440:460, 2].unsqueeze(1).expand(-1, 5)]),
        lambda graph: graph.x[torch.tensor([450])],
        lambda graph: graph.x.T.double(),
        lambda graph: graph.to("cpu").subgraph(torch.tensor([3, 450])),
        lambda graph: gadkit.ops.neighbour_sum(graph.relations["follows"], graph.x),
        lambda graph: gadkit.detector("mlp", epochs=1).fit(varied()).score(graph),
        lambda graph: gadkit.detector("gcn", epochs=1, sampler="neighbours").fit(graph),
        lambda graph: gadkit.detector("auto", effort="quick").fit(graph),
    ],
)
def test_a_block_is_checked_when_it_is_first_read(store, read):
    flip(store / "x.bin", 450 * 20)
    graph = gadkit.load(store)
    for sound in (graph.x[:400], mapped.take(graph.x, torch.arange(400))):
        torch.testing.assert_close(sound.clone(), varied().x[:400], equal_nan=True)
    with pytest.raises(InputError, match=r"x\.bin is damaged"):
        read(graph)


def test_every_array_is_checked(store, tmp_path):
    for path in store.glob("*.bin"):
        flip(path, -4)
        with pytest.raises(InputError, match="damaged"):
            assert_same_graph(gadkit.load(store), varied())
        flip(path, -4)


def test_a_store_of_format_1_is_checked_as_a_whole(tmp_path):
    store = Path(shutil.copytree(Path(__file__).with_name("v1") / "store", tmp_path / "store"))
    assert gadkit.load(store).x[0].clone().isfinite().any()
    flip(store / "x.bin", -4)
    graph = gadkit.load(store)
    with pytest.raises(InputError, match=r"x\.bin is damaged"):
        graph.x[0].clone()


def test_rows_may_lie_on_another_device(store, device):
    rows = torch.tensor([5, 2], device=device)
    for x in (gadkit.load(store).x, varied().x):
        assert torch.equal(mapped.take(x, rows), varied().x[[5, 2]])


def test_a_damaged_store_is_not_copied(store, tmp_path):
    (store / "x.bin").write_bytes(bytes((store / "x.bin").stat().st_size))
    with pytest.raises(InputError, match=r"x\.bin is damaged"):
        gadkit.prepare(store, out=tmp_path / "copy")


def test_ctrl_c_in_a_query_is_an_interrupt():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), database() as db:
            threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
            db.rows("SELECT sum(hash(i)) FROM range(2000000000) numbers(i)")
    finally:
        signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"memory": "2"}, "such as 4GB"), ({"memory": "10MB"}, "from 200MB"), ({"time": "date"}, "split by time")],
)
def test_bad_arguments(tmp_path, tables, arguments, cause):
    with pytest.raises(InputError, match=cause):
        gadkit.prepare(out=tmp_path / "store", **tables, **arguments)


@given(st.lists(st.integers(0, 899), max_size=60))
def test_any_rows_are_taken_in_the_order_given(store, rows):
    taken = mapped.take(gadkit.load(store).x, torch.tensor(rows, dtype=torch.int64))
    torch.testing.assert_close(taken, varied().x[rows], equal_nan=True, rtol=0, atol=0)
