"""Files and frames, their columns and their labels."""

import bz2
import gzip
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

import gadkit
from gadkit import InputError, read_tables
from gadkit.io.scores import spreadsheet_safe
from gadkit.io.tables import TableWarning

pytestmark = pytest.mark.filterwarnings("ignore::gadkit.io.tables.TableWarning")

NAN = np.nan
NODES = (
    "id,age,plan,vip,opened,fraud|007,1.5,b,true,2024-01-01,1|7,,a,false,2024-01-11,0|"
    "1e5,3,NA,,,|NA,NA,,yes,2024-01-09,0"
)
IDS = ["007", "7", "1e5", "NA"]
X = [[1.5, 2, 1, 10], [NAN, 1, 0, 0], [3, 0, NAN, NAN], [NAN, NAN, 1, 2]]


def column(graph, name):
    return graph.x[:, graph.feature_names.index(name)].numpy()


def assert_is_the_sample(graph):
    assert graph.ids.tolist() == IDS
    assert graph.y.tolist() == [1, 0, -1, 0]
    assert [name.lower() for name in graph.feature_names] == ["age", "plan", "vip", "opened (days ago)"]
    assert list(graph.categories.values()) == [("NA", "a", "b")]
    np.testing.assert_array_equal(graph.x, X)


@pytest.mark.parametrize(
    "text",
    [
        NODES,
        NODES.replace(",", ";"),
        NODES.replace(",", "\t"),
        NODES.replace(",", ", "),
        NODES.replace("|", "\r\n"),
        NODES.replace("|", "||") + "|,,,,,|",
        "\ufeff" + NODES,
        "Accounts in March||" + NODES,
        NODES.replace("id,age,plan,vip,opened,fraud", "ID,Age,PLAN,Vip,Opened,Fraud"),
    ],
)
def test_the_way_a_file_is_written_changes_nothing(write, text):
    assert_is_the_sample(gadkit.Graph.from_tables(write("n.csv", text), label="fraud"))


def test_compressed_files_and_awkward_names(write):
    plain = Path(write("it's [1]*?.csv", NODES))
    write("it's 1 other.csv", "id,z|1,2")
    Path("n.csv.gz").write_bytes(gzip.compress(plain.read_bytes()))
    Path("n.csv.bz2").write_bytes(bz2.compress(plain.read_bytes()))
    with zipfile.ZipFile("n.zip", "w") as archive:
        archive.write(plain)
    for file in (plain, "n.csv.gz", "n.csv.bz2", "n.zip"):
        assert_is_the_sample(read_tables(file, label="fraud").graph)


def test_frames_and_parquet(write):
    pd, pl, pa = map(pytest.importorskip, ("pandas", "polars", "pyarrow"))
    frame = pd.DataFrame(
        {
            "id": IDS,
            "age": [1.5, None, 3, None],
            "plan": pd.Categorical(["b", "a", "NA", None]),
            "vip": [True, False, None, True],
            "opened": pd.to_datetime(["2024-01-01", "2024-01-11", None, "2024-01-09"]),
            "fraud": [1, 0, None, 0],
        }
    )
    before = frame.copy()
    frame.to_parquet("n.parquet")
    for source in (frame, frame.set_index("id"), pl.from_pandas(frame), pa.Table.from_pandas(frame), "n.parquet"):
        assert_is_the_sample(read_tables(source, label="fraud").graph)
    pd.testing.assert_frame_equal(frame, before)


def test_names_and_values_stay_text_in_queries(write):
    graph = read_tables(write("n.csv", 'id,"a""); DROP TABLE t0; --"|o\'neil,x\'|b,?')).graph
    assert graph.categories == {'a"); DROP TABLE t0; --': ("?", "x'")}


def test_decimal_commas_and_encodings_need_their_option(write):
    write("n.csv", "id;sum;town|a;1,5;Köln|b;1.200,25;Bonn", "cp1252")
    with pytest.raises(InputError, match="--encoding"):
        read_tables("n.csv")
    with pytest.raises(InputError, match=r"n.csv, column 'sum', row 2.*--decimal-comma"):
        read_tables("n.csv", encoding="cp1252")
    graph = read_tables("n.csv", encoding="cp1252", decimal_comma=True).graph
    assert column(graph, "sum").tolist() == [1.5, 1200.25]
    assert graph.categories["town"] == ("Bonn", "Köln")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("id,x|a,1|b,2|a,3", {}, "n.csv, column 'id', row 4: the id 'a' is repeated from row 2"),
        ("id,x|a,1|b,2|Total,3", {}, "row 4: 'Total' looks like a row of totals"),
        ("id,x|a,1|,2", {}, "column 'id', row 3"),
        ("id,x|a,1|b,inf", {}, "column 'x', row 3: 'inf' is infinite"),
        ("id,x|a,1.5|b,2|c,oops", {}, "column 'x', row 4: 'oops' is not a number"),
        ("id,x|a,1|b,2,3|c,4", {}, "row 3: expected 2 cells"),
        ("id,d|a,01/02/2024|b,03/04/2024", {}, "day or the month first"),
        ("name,code,x|a,b,1|c,d,2", {}, "--id"),
        ("id,x", {}, "no rows"),
        ("id|a|b", {}, "no features"),
        ("id,x,y|a,1,+1|b,2,-1", {"label": "y"}, "row 3: '-1'.*--positive"),
        ("id,x,y|a,1,bad|b,2,ok", {"label": "y", "positive": "fraud"}, "--positive fraud is not in"),
        ("id,x,y|a,1,1|b,2,0", {"label": "yy"}, "Did you mean 'y'"),
        ("id,x|a,1|b,2", {"ignore": ["z"]}, "--ignore"),
        ("id,x|a,1|b,2", {"weight": "x"}, "--weight"),
        ("id,x|a,1|b,2", {"directed": True}, "--directed"),
        ("id,x|a,1|b,2", {"positive": 1}, "--label"),
    ],
)
def test_bad_input_is_named(write, text, options, message):
    with pytest.raises(InputError, match=message):
        read_tables(write("n.csv", text), **options)


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        (["Yes", "no", ""], {}, [1, 0, -1]),
        (["TRUE", "0.0", "NA"], {}, [1, 0, -1]),
        (["+1", "-1", ""], {"positive": -1}, [0, 1, -1]),
        (["bad", "ok", "open"], {"positive": "bad"}, [1, 0, 0]),
        (["bad", "ok", "open"], {"positive": "bad", "negative": "ok"}, [1, 0, -1]),
        (["1", "", ""], {"unlabelled_as_normal": True}, [1, 0, 0]),
    ],
)
def test_label_codings(write, values, options, expected):
    write("n.csv", "id,x,state|a,1,{}|b,2,{}|c,3,{}".format(*values))
    assert read_tables("n.csv", label="state", **options).graph.y.tolist() == expected


def test_a_table_of_labels_aligns_by_id(write):
    write("n.csv", "id,x|a,1|b,2|c,3")
    tables = read_tables("n.csv", labels=write("l.csv", "verdict,id|0,c|1,a|1,a|1,gone"))
    assert (tables.graph.y.tolist(), tables.summary.unmatched_label_ids) == ([1, -1, 0], 1)
    assert read_tables("n.csv", labels=write("l.csv", "c,1|a,0")).graph.y.tolist() == [0, -1, 1]
    assert read_tables("n.csv", labels=write("l.csv", "c|b"), unlabelled_as_normal=True).graph.y.tolist() == [0, 1, 1]
    with pytest.raises(InputError, match=r"row 3.*opposite label"):
        read_tables("n.csv", labels=write("l.csv", "id,label|a,1|a,0"))
    with pytest.raises(InputError, match="Most ids do not match"):
        read_tables("n.csv", labels=write("l.csv", "id,label|A,1|B,0"))


def test_a_label_column_is_never_a_feature(write):
    write("n.csv", "id,x,is_fraud|a,1,1|b,2,0")
    with pytest.warns(TableWarning, match="'is_fraud'.*--label"):
        assert read_tables("n.csv").graph.feature_names == ("x",)
    graph = read_tables("n.csv", write("e.csv", "src,dst,isFraud|a,b,1"), labels=write("l.csv", "a,1|b,0")).graph
    assert graph.feature_names == ("x", "neighbours")


def test_leaks_are_named_by_value_category_and_gaps(write):
    noise = np.random.default_rng(0).random(300)
    rows = [
        f"{row},{value},{bad + value / 2},{'shut' if bad else 'open'},{value if bad else ''},{bad}"
        for row, value in enumerate(noise)
        for bad in [int(row % 10 == 0)]
    ]
    tables = read_tables(write("n.csv", "|".join(["id,fine,risk,state,refund,fraud", *rows])), label="fraud")
    assert tables.summary.leaks == ["risk", "state", "refund"]
    assert "leak" in str(tables.summary)


def test_many_different_values_stay_out_of_the_model(write):
    rows = [f"{row},name {row},z{row % 500},d{row // 2 if row > 1 else ''}" for row in range(2000)]
    tables = read_tables(write("n.csv", "|".join(["id,name,zip,device", *rows]).replace(",d|", ",|")), link_by="device")
    assert "left out as unique text: name" in str(tables.summary)
    assert {name: len(values) for name, values in tables.graph.categories.items()} == {"zip": 128}
    assert "name 1" not in str(tables.graph.spec) and len(str(tables.graph.spec)) < 2000
    assert tables.graph.relations["device"].degree.tolist() == [0, 0] + [1] * 1998


def test_edge_tables_give_features_per_node(write):
    write("e.csv", "sender,receiver,amount,time|a,b,1,2024-01-01|a,b,3,2024-01-04|c,a,,2024-01-05|a,z,8,2024-01-02")
    tables = read_tables(write("n.csv", "id,x|a,1|b,2|c,3|d,4"), "e.csv")
    assert (tables.graph.ids.tolist(), tables.summary.unmatched_edge_ids) == (["a", "b", "c", "d", "z"], 1)
    expected = {
        "x": [1, 2, 3, 4, NAN],
        "neighbours": [3, 1, 1, 0, 1],
        "edges out": [3, 0, 1, 0, 0],
        "neighbours out": [2, 0, 1, 0, 0],
        "edges in": [1, 2, 0, 0, 1],
        "total amount out": [12, 0, 0, 0, 0],
        "mean amount in": [NAN, 2, NAN, NAN, 8],
        "spread of amount in": [NAN, 1, NAN, NAN, 0],
        "lowest amount in": [NAN, 1, NAN, NAN, 8],
        "highest amount out": [8, NAN, NAN, NAN, NAN],
        "first time out (days ago)": [4, NAN, 0, NAN, NAN],
        "last time in (days ago)": [0, 1, NAN, NAN, 3],
        "span of time out (days)": [3, NAN, 0, NAN, NAN],
    }
    for name, values in expected.items():
        np.testing.assert_array_equal(column(tables.graph, name), values, name)
    assert not tables.graph.relations["edges"].directed


def test_duplicate_and_one_way_pairs_change_nothing(write):
    once, repeated = (read_tables(edges=write("e.csv", text)).graph for text in ("1 2|2 3", "2,1|3,2|1,2|2,1|3,3"))
    assert once.ids.tolist() == repeated.ids.tolist() == ["1", "2", "3"]
    assert torch.equal(once.x, repeated.x)
    assert torch.equal(once.relations["edges"].edge_index, repeated.relations["edges"].edge_index)


def test_a_first_row_that_may_be_an_edge_is_pointed_out(write):
    with pytest.warns(TableWarning, match="'ann', 'bob'.*header"):
        read_tables(edges=write("e.csv", "ann,bob|cy,dee"))


def test_relation_weight_and_direction_have_their_effect(write):
    write("e.csv", "kind,to,from,w|pays,b,a,2|pays,b,a,3|calls,a,c,1")
    relations = read_tables(edges="e.csv", relation="kind", weight="w", directed=True).graph.relations
    assert relations["pays"].incoming.degree.tolist() == [0, 5, 0]
    assert relations["calls"].outgoing.degree.tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("src,dst|A,B|B,C|a,b", {}, "e.csv, column 'src', row 2: 'A' differs.*by case"),
        ("src,dst|a,b.0|b,a.0", {}, "e.csv, column 'dst', row 2: 'b.0' differs"),
        ("src,dst|p,q|q,r|a,r", {}, "e.csv, column 'src', row 2: 'p' is not in n.csv.*2 of 3"),
        ("src,dst|a,NULL|b,", {}, "e.csv, column 'dst', row 2.*no edge is left"),
        ("one,two,sum|a,b,1", {}, "--source and --target"),
        ("src,dst,w|a,b,0|b,a,-1", {"weight": "w"}, "column 'w', row 2: '0' is not positive"),
        ("src,dst,bad|a,b,1", {"label": "bad"}, "labels are per node.*--link-by"),
    ],
)
def test_bad_edges_are_named(write, text, options, message):
    with pytest.raises(InputError, match=message):
        read_tables(write("n.csv", "id,x|a,1|b,2"), write("e.csv", text), **options)


@pytest.mark.parametrize("dtype", [str, np.dtypes.StringDType()])
def test_ids_never_become_formulas(dtype):
    formulas, plain = ["=1+1", "@a", "-2+3", "\t=x", "+x"], ["-12", "+4.5", "-1e5", "a=b"]
    assert spreadsheet_safe(np.array(formulas + plain, dtype)).tolist() == [f"'{text}" for text in formulas] + plain
    assert spreadsheet_safe(np.array(["a"], dtype)).tolist() == ["a"]


@pytest.mark.parametrize(
    ("text", "decimal_comma", "expected"),
    [
        ("id;x|a;287|b;1.477", None, None),
        ('id,x|a,287|b,"1,477"', None, None),
        ("id;x|a;287|b;1.477", True, [287, 1477]),
        ("id;x|a;287|b;1.477", False, [287, 1.477]),
        ('id,x|a,287|b,"1,477"|c,"1,477.03"', False, [287, 1477, 1477.03]),
        ("id;x|a;287|b;1.477|c;0.125", None, [287, 1.477, 0.125]),
        ("id,x|a,287|b,1.477", None, [287, 1.477]),
    ],
)
def test_thousands_separators(write, text, decimal_comma, expected):
    if expected is None:
        with pytest.raises(InputError, match=r"column 'x', row 3.*--decimal-comma.*--no-decimal-comma"):
            read_tables(write("n.csv", text))
    else:
        graph = read_tables(write("n.csv", text), decimal_comma=decimal_comma).graph
        assert column(graph, "x").tolist() == pytest.approx(expected)


@pytest.mark.parametrize("row", ["a{},{},1.5", "a{},1.5,{}"])
@pytest.mark.parametrize("others", [{}, {40: '27"'}, {40: '"q'}, {40: '"Doe, J"'}])
def test_a_stray_quote_is_named(write, row, others):
    rows = [row.format(at, ({30: '"stray'} | others).get(at, "p")) for at in range(60)]
    with pytest.raises(InputError, match="row 32: the quote before 'stray"):
        read_tables(write("n.csv", "|".join(["id,u,v", *rows, ""])))


def test_a_missing_quote_among_quoted_cells_is_named(write):
    rows = [f'"a{at}","1.5","p{"" if at == 30 else chr(34)}' for at in range(60)]
    with pytest.raises(InputError, match="row 32: the quote before 'p'"):
        read_tables(write("n.csv", "|".join(['"id","u","v"', *rows, ""])))


def test_quoted_line_breaks_and_inches_are_text(write):
    graph = read_tables(write("n.csv", 'id,u,v|a,"1 Main St, Flat 2|Leeds",1|b,27" screen,2')).graph
    assert graph.categories["u"] == ("1 Main St, Flat 2\nLeeds", '27" screen')


def test_codes_can_be_categories(write):
    write("n.csv", "id,zip|" + "".join(f"a{row},0100{row % 2}|" for row in range(20)) + "b,SW1A")
    with pytest.raises(InputError, match=r"'SW1A'.*--category"):
        read_tables("n.csv")
    assert read_tables("n.csv", category="zip").graph.categories == {"zip": ("01000", "01001", "SW1A")}


def test_timedeltas_are_days_and_a_series_may_hold_labels():
    pd = pytest.importorskip("pandas")
    nodes = pd.DataFrame({"id": ["a", "b"], "wait": pd.to_timedelta([36, None], "h")})
    labels = pd.Series([1, 0], pd.Index(["b", "a"], name="id"))
    graph = read_tables(nodes, labels=labels).graph
    np.testing.assert_array_equal(graph.x, [[1.5], [NAN]])
    assert graph.y.tolist() == [0, 1]
    with pytest.raises(InputError, match="named index"):
        read_tables(nodes, labels=labels.reset_index(drop=True))


def test_a_list_of_frauds_with_reasons_names_its_option(write):
    options = {"labels": write("l.csv", "id,reason|b,mule"), "unlabelled_as_normal": True}
    with pytest.raises(InputError, match="--ignore"):
        read_tables(write("n.csv", "id,x|a,1|b,2"), **options)
    assert read_tables("n.csv", ignore="reason", **options).graph.y.tolist() == [0, 1]


@pytest.mark.parametrize("text", ["src,dst|a,m1|a,m2|a,m3|a,m4", "src,dst|a,p|p,q|q,r|r,b|s,r"])
def test_outside_merchants_and_a_full_ledger_are_counted(write, text):
    assert read_tables(write("n.csv", "id,x|a,1|b,2"), write("e.csv", text)).summary.unmatched_edge_ids == 4


def test_an_edge_without_an_end_is_left_out(write):
    write("e.csv", "src,dst,sum|a,NULL,1|a,NA,2|,a,4|NA,a,8")
    for nodes in (write("n.csv", "id,x|NA,1|a,2"), None):
        tables = read_tables(nodes, "e.csv")
        assert tables.graph.ids.tolist() == ["NA", "a"]
        assert column(tables.graph, "total sum out").tolist() == [8, 2]
        assert "column 'dst', row 2: 'NULL' is no id. 2 such edges were left out" in str(tables.summary)


def test_edge_tables_of_one_name_are_appended(write):
    files = [("pays", write("jan.csv", "src,dst,sum|a,b,1")), ("pays", write("feb.csv", "sum,dst,src|2,c,a"))]
    graph = read_tables(edges=files).graph
    assert (list(graph.relations), column(graph, "total sum in").tolist()) == (["pays"], [0, 1, 2])
    with pytest.raises(InputError, match="same columns"):
        read_tables(edges=[*files, ("pays", write("mar.csv", "src,dst|a,b"))])
