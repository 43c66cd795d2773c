from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

import gadkit
from gadkit import InputError, read_tables
from gadkit.cli import app

pytestmark = pytest.mark.filterwarnings("ignore::gadkit.TableWarning")

NAN = np.nan


@pytest.fixture(autouse=True)
def files(write):
    write("users.csv", "user_id,age,fraud|1,30,1|2,40,0|3,50,")
    write("items.csv", "item,age,plan|1,5,a|9,6,b")
    write("orders.csv", "user_id,item_id|1,1|2,1|2,2|4,NULL|4,2")


def column(graph, name):
    return graph.x[:, graph.feature_names.index(name)]


@pytest.mark.parametrize("options", [{}, {"source": "user_id", "target": "item_id"}])
def test_ends_of_unknown_kinds_with_common_ids_are_asked_about(options):
    with pytest.raises(InputError, match=r"2 ids.*user_id=A --type item_id=B.*user_id=A --type item_id=A"):
        read_tables("users.csv", "orders.csv", **options)
    one_kind = read_tables("users.csv", "orders.csv", types={"user_id": "x", "item_id": "x"}, **options)
    assert one_kind.graph.ids.tolist() == ["1", "2", "3", "4"]


def test_an_end_that_matches_a_node_without_edges_is_asked_about(write):
    orders = write("chance.csv", "user_id,item_id|1,3|2,7|2,8")
    with pytest.raises(InputError, match=r"1 ids of 'item_id', such as '3'.*user_id=A --type item_id=B"):
        read_tables("users.csv", orders)
    assert read_tables("users.csv", orders, types="item_id=item").graph.num_nodes == 6
    assert read_tables("users.csv", write("apart.csv", "user_id,item_id|1,9|2,7|2,8")).graph.num_nodes == 6


@pytest.mark.parametrize("header", ["sender,receiver|", "from_x,to_x|", "nameOrig,nameDest|", "id1,id2|", "u,v|", ""])
def test_ends_of_one_kind_need_no_option(write, header):
    assert "2 ids of e.csv appear as both" in str(read_tables(edges=write("e.csv", header + "1,2|2,1|3,1")).summary)


@pytest.mark.parametrize("types", [{"user_id": "user", "item_id": "item"}, "item_id=item"])
def test_each_type_has_its_own_ids_and_only_labelled_ones_are_ranked(types):
    tables = read_tables("users.csv", "orders.csv", label="fraud", types=types)
    graph = tables.graph
    assert graph.ids.tolist() == ["user:1", "user:2", "user:3", "item:1", "item:2", "user:4"]
    assert column(graph, "neighbours").tolist() == [1, 2, 0, 2, 2, 1]
    assert [graph.categories["node type"][int(code)] for code in column(graph, "node type")[2:4]] == ["user", "item"]
    assert tables.summary.unmatched_edge_ids == 1
    model = gadkit.detector("mlp", epochs=1).fit(graph)
    assert model.schema_.ranked(graph).tolist() == [True] * 3 + [False] * 3
    assert torch.equal(model.score(read_tables("users.csv", "orders.csv", like=model).graph), model.score(graph))


def test_each_type_has_its_own_columns_also_in_a_store():
    command = "prepare --nodes user=users.csv --nodes item=items.csv --edges orders.csv --label fraud --out store"
    assert CliRunner().invoke(app, command).exit_code == 0
    graph = gadkit.load("store")
    assert graph.ids.tolist() == ["user:1", "user:2", "user:3", "item:1", "item:9", "item:2", "user:4"]
    assert graph.feature_names[:3] == ("user: age", "item: age", "item: plan")
    np.testing.assert_array_equal(graph.x[2:5, :3], [[50, NAN, NAN], [NAN, 5, 0], [NAN, 6, 1]])
    assert (graph.y.tolist(), graph.context.tolist()) == ([1, 0] + [-1] * 5, [False] * 5 + [True] * 2)
    model = gadkit.detector("mlp", epochs=1).fit(graph)
    later = read_tables({"item": "items.csv", "user": "users.csv"}, "orders.csv", like=model).graph
    assert torch.equal(model.score(later)[later.rows_of(graph.ids)], model.score(graph))
    with pytest.raises(InputError, match="TYPE=FILE"):
        read_tables("users.csv", "orders.csv", like=model)


def test_a_list_of_frauds_labels_its_own_type_alone(write):
    options = {"labels": write("l.csv", "user_id|1"), "types": ["user_id=user", "item_id=item"]}
    graph = read_tables(edges="orders.csv", unlabelled_as_normal=True, **options).graph
    assert dict(zip(graph.ids, graph.y.tolist(), strict=True)) == {
        **dict.fromkeys(("item:1", "item:2"), -1),
        **{"user:1": 1, "user:2": 0, "user:4": 0},
    }
    assert (graph.type_names, graph.node_type.tolist()) == (("item", "user"), [0, 0, 1, 1, 1])
    for changes, cause in (
        ({"labels": write("l.csv", "id|1")}, "Of which type.*'id'"),
        ({"nodes": write("n.csv", "account,x|1,2"), "labels": None}, "type 'account', but no end"),
        ({"edges": write("e.csv", "from_user,to_item|1,1"), "types": None, "labels": None}, "both 'from_user' and"),
        ({"types": {"shop": "shop"}}, "--type column"),
        ({"types": {"item_id": "a:b"}}, "letters"),
    ):
        with pytest.raises(InputError, match=cause):
            read_tables(**{"edges": "orders.csv"} | options | changes)


def test_from_typed_tables_to_a_report_and_on_to_the_next_tables(write):
    write("u.csv", "id,x,fraud|" + "|".join(f"{at},{at % 7 + (at % 4 == 0)},{int(at % 4 == 0)}" for at in range(80)))
    write("e.csv", "buyer,shop,sum|" + "|".join(f"{at % 80},{at % 23},{at}" for at in range(300)))
    tables = "--nodes user=u.csv --edges e.csv"
    for command in (
        f"fit {tables} --type buyer=user --type shop=shop --label fraud --set effort=quick --out run",
        f"score run/model.gadkit {tables} --out later.csv",
        f"explain run/model.gadkit {tables} --node user:4",
    ):
        result = CliRunner().invoke(app, command)
        assert result.exit_code == 0, (command, result.exception)
    assert "user:4" in result.output and "user:" in Path("run/report.html").read_text()
    scores = pd.read_csv("later.csv")
    assert scores.groupby("type").id.max().to_dict() == {"shop": 22, "user": 79}
    assert not scores.flagged[scores.type == "shop"].any()


def test_the_tables_of_two_kinds_are_not_joined(write):
    with pytest.raises(InputError, match=r"'user_id' and 'item_id'.*TYPE=FILE"):
        read_tables(["users.csv", write("i.csv", "item_id,price|1,5|2,6")])


def test_an_ignored_column_is_not_the_id(write):
    assert read_tables(write("n.csv", "id,account,x|1,a,5"), ignore="id").graph.ids.tolist() == ["a"]


def test_the_ends_of_two_tables_are_compared_too(write):
    edges = [write("logins.csv", "user_id,device|1,70|2,71"), write("buys.csv", "user_id,sku|1,71|2,72")]
    with pytest.raises(InputError, match=r"buys\.csv and logins\.csv: 1 ids, such as '71'.*'sku' and 'device'"):
        read_tables("users.csv", edges)
    assert read_tables("users.csv", [edges[0], write("buys.csv", "buyer,sku|1,80|2,81")]).graph.num_nodes == 7


def test_ends_that_first_overlap_in_later_tables_are_asked_about(write):
    model = gadkit.detector("mlp", epochs=1).fit(
        read_tables("users.csv", write("e.csv", "user_id,item_id|1,70|2,71"), label="fraud").graph
    )
    with pytest.raises(InputError, match="fit again with --type user_id=A --type item_id=B"):
        read_tables("users.csv", "orders.csv", like=model)
    one_kind = read_tables("users.csv", "orders.csv", like=model, types=["user_id=A", "item_id=A"])
    assert one_kind.graph.ids.tolist() == ["1", "2", "3", "4"]


@pytest.mark.parametrize("end", ["friend_id", "user_device"])
def test_a_name_alone_neither_splits_nor_merges_common_ids(write, end):
    edges, types = ["orders.csv", write("e.csv", f"user_id,{end}|1,2")], {"user_id": "user", "item_id": "item"}
    with pytest.raises(InputError, match=f"--type user_id=user --type {end}=user\\."):
        read_tables("users.csv", edges, types=types)
    assert read_tables("users.csv", edges, types=types | {end: "user"}).graph.type_names == ("item", "user")


def test_labels_go_to_the_type_that_their_column_names(write):
    labels = write("l.csv", "item_id,label|1,1|2,0")
    graph = read_tables("users.csv", "orders.csv", labels=labels, types={"user_id": "user"}).graph
    assert graph.ids[graph.y.numpy() >= 0].tolist() == ["item:1", "item:2"]


def test_missing_values_are_counted_within_a_type(write):
    users, edges = "user_id,age,fraud|" + "|".join(f"{at},{at},{at % 2}" for at in range(20)), "user_id,item_id|1,1"
    nodes = {"user": write("users.csv", users), "item": "items.csv"}
    model = gadkit.detector("mlp", epochs=1).fit(read_tables(nodes, write("e.csv", edges), label="fraud").graph)
    nodes = {"user": write("one.csv", "user_id,age|1,30"), "item": write("items.csv", "item,age,plan|1,,a|9,,b")}
    (warning,) = read_tables(nodes, "e.csv", like=model).summary.warnings
    assert "'item: age' is empty or new to the model in 100% of the rows, against 0%" in warning


def test_a_table_of_labels_may_give_each_type(write):
    labels = write("l.csv", "id,type,label|1,user,1|2,item,0")
    graph = read_tables("users.csv", "orders.csv", labels=labels, types="item_id=item").graph
    assert graph.ids[graph.y.numpy() >= 0].tolist() == ["user:1", "item:2"]


def test_a_column_keeps_its_name_whatever_rows_come_later(write):
    nodes = {"user": "users.csv", "item": write("items.csv", "item,class|1,a|2,b|3,c|4,d")}
    model = gadkit.detector("mlp", epochs=1).fit(read_tables(nodes, "orders.csv", label="fraud").graph)
    write("items.csv", "item,class|2,b")
    assert column(read_tables(nodes, "orders.csv", like=model).graph, "item: class")[3] == 1


def test_a_third_end_is_named(write):
    edges, types = write("e.csv", "source,target,card|1,1,1"), {"source": "user", "target": "shop", "card": "card"}
    assert "'card' has a type, but links nothing" in str(read_tables(edges=edges, types=types).summary)
