"""A saved model on next week's tables, and training on the past."""

import numpy as np
import pytest
import torch

import gadkit
from gadkit import InputError, read_tables
from gadkit.explain.values import readable

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("ignore::gadkit.io.tables.TableWarning")

OPTIONS = {"label": "fraud", "link_by": ["device"]}
START = pd.Timestamp("2024-01-01")


@pytest.fixture
def nodes():
    random, rows = np.random.default_rng(0), np.arange(200)
    columns = {"id": [f"n{row}" for row in rows], "x": random.normal(rows % 4 == 0), "fraud": (rows % 4 == 0) * 1}
    columns |= {"plan": random.choice(["1", "2", "gold", "none"], 200), "device": random.integers(90, size=200)}
    return pd.DataFrame(columns | {"opened": START + pd.to_timedelta(rows, "D")})


@pytest.fixture
def edges():
    random = np.random.default_rng(1)
    ends = random.integers(200, size=(2, 900))
    days = pd.to_timedelta(ends.max(0) + random.integers(30, size=900), "D")
    source, target = ([f"n{row}" for row in side] for side in ends)
    return pd.DataFrame({"source": source, "target": target, "amount": random.random(900), "at": START + days})


def fitted(tables):
    return tables.fit(gadkit.detector("bwgnn", epochs=2))


def seen(model, graph):
    """The features as the model gets them."""
    return pd.DataFrame(model.prepare(graph).x.numpy(), graph.ids.tolist(), model.schema_.feature_names)


def test_rows_align_by_id_and_columns_by_name(write, nodes, edges):
    edges.to_csv("march.csv", index=False)
    tables = read_tables(nodes, "march.csv", **OPTIONS)
    fitted(tables).save("model.gadkit")
    model = gadkit.load_detector("model.gadkit")
    later = nodes.iloc[::-1, ::-1].drop(columns="fraud")
    edges.iloc[:, ::-1].to_csv("april.csv", index=False)
    for options in ({"like": model}, {"like": model, **OPTIONS}, {"link_by": "device"}):
        scores = model.score(gadkit.Graph.from_tables(later, "april.csv", **options))
        torch.testing.assert_close(scores.flip(0), model.score(tables.graph), atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("plans", "codes"),
    [(["2", "1"], [1, 0]), (["new", "gold"], [np.nan, 2]), (["", ""], [np.nan] * 2), (["none"] * 2, [3, 3])],
)
def test_tiny_tables_are_read_rightly_or_refused(write, nodes, plans, codes):
    model = fitted(read_tables(nodes, label="fraud", ignore="device"))
    write("next.csv", "id,plan,x,opened|a,{},1,2024-01-01|b,{},2,2024-01-03".format(*plans))
    expected = [[1, codes[0], 199], [2, codes[1], 197]]
    np.testing.assert_array_equal(seen(model, read_tables("next.csv", like=model, as_of="2024-07-18").graph), expected)
    if plans[0].isdigit():
        with pytest.raises(InputError, match="like=model"):
            model.score(read_tables("next.csv", as_of="2024-07-18").graph)
    else:
        np.testing.assert_array_equal(seen(model, read_tables("next.csv", as_of="2024-07-18").graph), expected)


def test_other_commonest_values_are_not_silently_missing(nodes):
    nodes = pd.concat([nodes.drop(columns="opened")] * 3, ignore_index=True).assign(
        id=range(600), plan=[f"p{row % 200}" for row in range(600)]
    )
    model, later = fitted(read_tables(nodes, label="fraud")), nodes[nodes.id != 0]
    assert seen(model, read_tables(later, like=model).graph).plan["200"] == 0
    with pytest.raises(InputError, match="like=model"):
        model.score(read_tables(later, label="fraud").graph)


def test_several_edge_tables_line_up_or_are_refused(write, nodes, edges):
    for name, rows in (("pays_03", edges[:600]), ("calls_03", edges[600:])):
        for file in (name, name.replace("03", "04"), name[0]):
            rows.to_csv(f"{file}.csv", index=False)
    tables = read_tables(nodes, ["pays_03.csv", "calls_03.csv"], **OPTIONS)
    model = fitted(tables)
    for later in (["calls_04.csv", "pays_04.csv"], {"pays_03": "p.csv", "calls_03": "c.csv"}):
        assert torch.equal(model.score(read_tables(nodes, later, like=model).graph), model.score(tables.graph))
    with pytest.raises(InputError, match="NAME=FILE"):
        read_tables(nodes, ["p.csv", "c.csv"], like=model)
    graph = read_tables(nodes, "pays_04.csv", like=model).graph
    assert graph.relations["calls_03"].num_edges == 0
    assert model.score(graph).isfinite().all()


def test_a_relation_may_be_absent_or_new(nodes, edges):
    edges["kind"] = ["pays", "calls", "pays"] * 300
    model = fitted(read_tables(nodes, edges, relation="kind", directed=True, **OPTIONS))
    for later in (edges[edges.kind == "pays"], edges[:0], None):
        graph = read_tables(nodes, later, like=model).graph
        assert graph.relations["calls"].num_edges == 0
        assert model.score(graph).isfinite().all()
    tables = read_tables(nodes, edges.replace("calls", "texts"), like=model)
    assert "row 2: 'texts' is none of the relations calls, pays. 300 such edges were left out" in str(tables.summary)
    assert seen(model, tables.graph).equals(
        seen(model, read_tables(nodes, edges[edges.kind == "pays"], like=model).graph)
    )
    with pytest.raises(InputError, match="row 1: 'texts' is none of the relations"):
        read_tables(nodes, edges.assign(kind="texts"), like=model)


def test_later_tables_cannot_change_what_the_model_means(nodes):
    nodes["fraud"] = nodes.fraud.map({1: "bad", 0: "ok"})
    model = fitted(read_tables(nodes, positive="bad", **OPTIONS))
    for later, options, message in (
        (nodes.drop(columns="x"), {}, "lacks the column 'x'.*trained with it"),
        (nodes, {"link_by": "plan"}, "--link-by"),
        (nodes, {"ignore": "x"}, "--ignore"),
        (nodes.assign(fraud="pending"), {}, "'pending' is new to the model"),
    ):
        with pytest.raises(InputError, match=message):
            read_tables(later, like=model, **options)


@pytest.mark.parametrize("name", ["auto", "bwgnn"])
def test_nothing_later_reaches_training(nodes, edges, name):
    def learn(nodes, edges):
        tables = read_tables(nodes, edges, time="opened", **OPTIONS)
        model = gadkit.detector(name)
        return tables, tables.fit(model.copy(**model.brief))

    tables, model = learn(nodes, edges)
    assert [part.tolist() for part in model.split_.parts.values()] == [
        list(range(*span)) for span in ((0, 80), (80, 120), (120, 200))
    ]
    future = edges["at"] > nodes.opened[119]
    assert tables.past[0].x[:, tables.graph.feature_names.index("edges out")].sum() == (~future).sum()
    nodes.loc[120:, ["x", "plan", "device", "fraud"]] = [9.0, "new", 1, 1]
    edges.loc[future, ["source", "target", "amount"]] = ["n0", "stranger", 1e6]
    other_tables, other = learn(nodes, edges)
    assert (other.schema_, other.threshold_) == (model.schema_, model.threshold_)
    assert torch.equal(other.score(tables.graph), model.score(tables.graph))
    assert not torch.equal(other.score(other_tables.graph)[:120], model.score(tables.graph)[:120])


def test_nodes_arise_with_their_first_edge_and_labels_with_their_date(write):
    write("e.csv", "src,dst,step|a,b,1|c,d,2|a,e,3|e,f,9|a,b,8")
    write("l.csv", "id,label,step|a,1,7|b,0,1|c,1,2|d,0,3|f,0,9")
    tables = read_tables(edges="e.csv", labels="l.csv", time="step")
    assert [part.tolist() for part in tables.split.parts.values()] == [[1, 2], [3], [0, 5]]
    past = tables.past[0]
    assert (past.ids.tolist(), past.y.tolist()) == (list("abcde"), [-1, 0, 1, 0, -1])
    assert past.x[:, past.feature_names.index("edges out")].tolist() == [2, 0, 1, 0, 0]


def test_times_that_cannot_split_are_refused(nodes, edges):
    with pytest.raises(InputError, match="nothing to test on"):
        read_tables(nodes.assign(opened=START), time="opened", **OPTIONS)
    with pytest.raises(InputError, match="Is 'day' the time"):
        read_tables(nodes, edges.drop(columns="at").assign(day=3), time="opened", **OPTIONS)
    with pytest.raises(InputError, match="cannot be compared"):
        read_tables(nodes, edges.assign(day=3), time=["opened", "day"], **OPTIONS)


def ages(model, *tables, **options):
    return seen(model, read_tables(*tables, like=model, **options).graph)["opened (days ago)"].tolist()


def moved(table, days):
    return table.assign(**{name: table[name] + pd.Timedelta(days=days) for name in {"opened", "at"} & {*table}})


@pytest.mark.parametrize("time", [None, "opened"])
def test_without_dated_edges_only_the_training_table_has_a_day(nodes, time):
    nodes["opened"], nodes["seen"] = nodes.opened, nodes.opened + pd.Timedelta(days=1)
    tables = read_tables(nodes, time=time and "seen", **OPTIONS)
    model, first = fitted(tables), 199 if time else 200
    assert ages(model, nodes[::-1]) == list(range(first - 199, first + 1))
    assert seen(model, tables.graph)["opened (days ago)"].iloc[0] == first
    for other in (nodes[:50], moved(nodes, 700), nodes.assign(opened=nodes.opened.replace(START, nodes.opened[1]))):
        latest = other[["opened"] if time else ["opened", "seen"]].max().max()
        with pytest.raises(InputError, match=f"--as-of {latest:%Y-%m-%d}"):
            read_tables(other, like=model)
        with pytest.raises(InputError, match="--as-of"):
            model.score(read_tables(other, **OPTIONS).graph)


@pytest.mark.parametrize("trained_as_of", [None, "2024-09-01"])
def test_an_age_does_not_depend_on_the_other_rows(nodes, trained_as_of):
    tables = read_tables(nodes.assign(expiry=START + pd.Timedelta(days=900)), as_of=trained_as_of, **OPTIONS)
    model, later = fitted(tables), moved(nodes, 366).assign(expiry=START)
    assert tables.graph.x[0, 2] == (244 if trained_as_of else 199)
    for rows in (slice(None), slice(3), slice(199, None)):
        assert ages(model, later[rows], as_of="2025-08-01") == list(range(212, 12, -1))[rows]
    alone = read_tables(later[:30], as_of=pd.Timestamp("2025-08-01"), **OPTIONS).graph
    assert seen(model, alone)["opened (days ago)"].iloc[0] == 212


def test_ages_count_from_the_end_of_the_edges(nodes, edges):
    model, end = fitted(read_tables(nodes, edges, **OPTIONS)), (edges["at"].max() - START).days
    for days, rows in ((0, 200), (700, 200), (-60, 150)):
        assert ages(model, moved(nodes, days)[:rows], moved(edges, days))[:2] == [end, end - 1]
    burst = pd.concat([edges, edges[:40].assign(at=edges["at"].max() + pd.Timedelta(days=45))])
    assert ages(model, nodes, burst)[0] == end + 45
    assert ages(model, nodes, edges, as_of="2024-02-01")[0] == 31
    for stray in ("2042-01-01", "9999-12-31"):
        tables = read_tables(nodes, pd.concat([edges.astype(str), edges[:1].assign(at=stray)]), like=model)
        assert seen(model, tables.graph)["opened (days ago)"].iloc[0] == end
        assert ("--as-of" in str(tables.summary)) == (stray < "2100")


def test_as_of_has_its_effect_or_is_refused(nodes):
    for table, as_of in ((nodes, "May"), (nodes.drop(columns="opened"), "2024-05-19")):
        with pytest.raises(InputError, match="--as-of"):
            read_tables(table, as_of=as_of, **OPTIONS)


@pytest.mark.parametrize(("days", "rows", "time"), [(60, 200, None), (-60, 200, None), (-60, 9, None), (0, 200, "at")])
def test_explanations_show_the_date_in_the_file(nodes, edges, days, rows, time):
    model = fitted(read_tables(nodes, edges, time=time, **OPTIONS))
    later = moved(nodes, days)[:rows]
    for options in ({"like": model}, OPTIONS):
        graph = model.prepare(model.prepare(read_tables(later, edges, **options).graph))
        column = graph.feature_names.index("opened (days ago)")
        assert readable(graph, column, float(graph.x[5, column])).endswith(f"on {later.opened[5]:%Y-%m-%d}")


def test_nodes_that_only_edges_name_are_context_unless_some_had_labels(nodes, edges, tmp_path):
    labels = nodes[["id", "fraud"]]
    for known, ranked in ((labels[:150], 150), (labels, 200)):
        tables = read_tables(nodes[:150].drop(columns="fraud"), edges, labels=known)
        stored = gadkit.prepare(tables.graph, out=tmp_path / "store").graph
        assert fitted(tables).schema_.ranked(stored).tolist() == [True] * ranked + [False] * (200 - ranked)


def test_an_encoding_is_not_reused(write):
    text = "id,town|" + "|".join(f"n{row},{('Köln', 'Bonn')[row % 2]}" for row in range(20))
    labels = write("l.csv", "|".join(f"n{row},{row % 2}" for row in range(20)))
    model = fitted(read_tables(write("old.csv", text, "cp1252"), labels=labels, encoding="cp1252"))
    assert read_tables(write("new.csv", text), like=model).graph.x[:2, 0].tolist() == [1, 0]
    with pytest.raises(InputError, match="--encoding, which was cp1252 in training"):
        read_tables("old.csv", like=model)


def test_collapsed_tables_are_pointed_out(nodes, edges):
    model = fitted(read_tables(nodes, edges, **OPTIONS))
    assert read_tables(nodes, edges, like=model).summary.warnings == []
    for later, links, message in (
        (nodes.assign(x=None), edges, "'x' is empty or new to the model in 100%"),
        (nodes.assign(plan="platinum"), edges, "'plan' is empty or new"),
        (nodes, edges.assign(amount=None), "'edges: amount' is empty"),
        (nodes, edges[:0], "absent or empty"),
        (nodes, edges[edges["at"] > "2024-07-28"], "most edges span"),
    ):
        (warning,) = read_tables(later, links, like=model).summary.warnings
        assert message in warning


def test_validation_metrics_do_not_depend_on_the_future(nodes, edges):
    def metrics(edges):
        tables = read_tables(nodes, edges, time="opened", **OPTIONS)
        return tables.evaluate(fitted(tables))

    before = metrics(edges)
    edges.loc[edges["at"] > nodes.opened[119], ["source", "target", "amount"]] = ["n85", "n90", 1e6]
    after = metrics(edges)
    assert before["val"] == after["val"]
    assert before["test"] != after["test"]


def test_late_verdicts_do_not_crowd_the_frauds_out_of_training(nodes):
    frauds = nodes[nodes.fraud == 1]
    frauds = frauds[["id"]].assign(confirmed=frauds.opened + pd.Timedelta(days=90))
    tables = read_tables(nodes.drop(columns="fraud"), labels=frauds, unlabelled_as_normal=True, time="opened")
    assert [int(tables.graph.y[part].sum()) for part in tables.split.parts.values()] == [20, 10, 20]
