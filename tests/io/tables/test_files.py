"""Files as people have them: in other formats, in parts, or broken."""

import gzip
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import duckdb
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from graphs import assert_same_graph
from typer.testing import CliRunner

import gadkit
from gadkit import InputError, read_tables
from gadkit.cli import app
from gadkit.io.tables.database import database, limit_memory

pytestmark = [pytest.mark.filterwarnings("ignore::gadkit.TableWarning"), pytest.mark.usefixtures("write")]

EDGES = pd.DataFrame(
    {
        "source": ["007", "b", "c", "c"],
        "target": [7, 8, 7, 9],
        "amount": [1.5, 2, None, 1e-12],
        "time": pd.to_datetime(["2024-01-01 10:00", "2024-01-01 11:00", "2024-01-02 00:00", "2024-01-02 09:30"]),
    }
)


def assert_are_the_edges(edges, **options):
    assert_same_graph(read_tables(edges=edges, **options).graph, read_tables(edges=EDGES).graph)


@pytest.mark.parametrize("name", ["e.xlsx", "e.feather", "e.jsonl", "e.ndjson", "e.jsonl.gz", "e.json", "e.csv.zst"])
def test_other_formats(name):
    if "json" in name:
        EDGES.to_json(name, orient="records", lines=name != "e.json", date_format="iso", double_precision=15)
    elif "zst" in name:
        with pa.output_stream(name) as file:
            file.write(EDGES.to_csv(index=False).encode())
    else:
        EDGES.to_feather(name) if "feather" in name else EDGES.to_excel(name, index=False)
    assert_are_the_edges(name)
    Path(name).write_bytes(Path(name).read_bytes()[:-25])
    with pytest.raises(InputError, match=f"Cannot read {name}"):
        read_tables(edges=name)


def test_a_workbook_with_a_title_and_several_sheets():
    book = openpyxl.Workbook()
    for row in (["Accounts"], [], ["id", "x", "opened"], [7, 1.234, datetime(2024, 1, 1)], ["b", "NA", "2024-01-03"]):
        book.active.append(row)
    book.create_sheet("Notes").append(["Made by hand"])
    book.save("n.xlsx")
    with pytest.raises(InputError, match=r"Sheet, Notes.*n\.xlsx#NAME"):
        read_tables("n.xlsx")
    graph = read_tables("n.xlsx#Sheet", decimal_comma=True).graph
    assert (graph.ids.tolist(), graph.x[0].tolist()) == (["7", "b"], pytest.approx([1.234, 2]))


def test_folders_patterns_and_daily_files_are_one_table():
    Path("parts").mkdir()
    for day, rows in ((1, EDGES[:2]), (2, EDGES[2:])):
        rows.to_parquet(f"parts/part-{day}.parquet")
        rows.iloc[:, :: 3 - 2 * day].to_csv(f"pay_2024-01-0{day}.csv", index=False)
    for other in ("_SUCCESS", ".part-1.parquet.crc", "README.txt"):
        Path("parts", other).write_text("no table")
    days = ["pay_2024-01-01.csv", "pay_2024-01-02.csv"]
    for edges in ("parts", "parts/*.parquet", "pay_*.csv", days):
        assert_are_the_edges(edges)
    assert list(read_tables(edges=[*days, "parts"]).graph.relations) == ["parts", "pay"]
    with pytest.raises(InputError, match="no file at"):
        read_tables(edges="calls_*.csv")
    Path(days[1]).write_text(Path(days[1]).read_text().replace("1e-12", "oops"))
    with pytest.raises(InputError, match=f"^{days[1]}, column 'amount', row 3"):
        read_tables(edges="pay_*.csv")


def test_numbered_relations_stay_apart(write):
    names = [f"type_{number}" for number in (1, 10, 11)]
    assert list(read_tables(edges=[write(f"{name}.csv", "src,dst|a,b") for name in names]).graph.relations) == names


def test_the_folders_of_a_partitioned_export_are_a_column():
    EDGES.assign(kind=["pay", "pay", "re fund", "pay"]).to_parquet("export", partition_cols=["kind"])
    relations = read_tables(edges="export", relation="kind").graph.relations
    assert {name: relation.num_edges for name, relation in relations.items()} == {"pay": 3, "re fund": 1}


def test_many_files_are_named_in_a_short_line(write):
    files = [("pays", write(f"wallet_{at:040d}.csv", f"src,dst|a,b{at}")) for at in range(8)]
    assert max(map(len, str(read_tables(edges=files).summary).splitlines())) < 120


def test_repeated_tables_are_appended_or_joined(write):
    write("north.csv", "id,x|a,1|b,2")
    write("south.csv", "X,ID|3,c")
    write("more.csv", "account,z|c,30|a,10|d,40")
    labels = [write("l1.csv", "id,label|a,1"), write("l2.csv", "id,label|c,0")]
    graph = read_tables(["north.csv", "more.csv", "south.csv"], labels=labels).graph
    assert (graph.ids.tolist(), graph.y.tolist()) == (list("abcd"), [1, -1, 0, -1])
    assert graph.x.nan_to_num(-1).tolist() == [[1, 10], [2, -1], [3, 30], [-1, 40]]
    for text, cause in (
        ("id,x|b,5", "other.csv, column 'id', row 2: the id 'b' is repeated from north.csv, row 3"),
        ("id,x,z|c,5,6", "both have x"),
        ("id,z|p,5|q,6", "only 0 of their ids"),
        ("id,z|b,5|a,inf", "other.csv, column 'z', row 3"),
    ):
        with pytest.raises(InputError, match=cause):
            read_tables(["north.csv", write("other.csv", text)])


def test_the_command_line_takes_them_and_overwrites_none(write):
    write("north.csv", "id;x;opened|a;1;1/15/24")
    write("south.csv", "id;x;opened|b;-9;1/16/24")
    command = "prepare --nodes north.csv --nodes south.csv --separator ; --missing -9 --date-format opened=%m/%d/%y"
    assert CliRunner().invoke(app, f"{command} --out store").exit_code == 0
    assert gadkit.load("store").x.nan_to_num(-1).tolist() == [[1, 1], [-1, 0]]
    result = CliRunner().invoke(app, "score model --nodes *th.csv --out south.csv")
    assert "overwrite" in str(result.exception)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("source\ttarget\tmeta\n", 'a{0}\tb{0}\t{{"a":1,"b":2,"c":3,"d":{0}}}\n'),
        ("", "a{0}\tb{0}\tx, y, z, w\n"),
        ("source;target;memo\n", "a{0};b{0};rent, May, flat 2, paid\n"),
        ("Payments, May; final\nsource,target,tags\n", "a{0},b{0},p;q;r;s|t\n"),
        ("source,target\r\n  \n,,,\n", "a{0},b{0}\n"),
        ("source,target\n", "a{0},b{0},\n"),
        ("source|target|\n", "a{0}|b{0}\n"),
    ],
)
def test_the_separator_is_that_of_the_first_row(header, row):
    Path("e.txt").write_bytes((header + "".join(map(row.format, range(3)))).encode())
    graph = read_tables(edges="e.txt").graph
    assert (graph.ids.tolist(), graph.feature_names) == (["a0", "a1", "a2", "b0", "b1", "b2"], ("neighbours",))


def test_a_separator_can_be_given(write):
    with pytest.raises(InputError, match="--separator"):
        read_tables(edges=write("e.csv", "a1,b1,x;y|a2,b2,x;z"))
    assert read_tables(edges="e.csv", separator=",").graph.ids.tolist() == ["a1", "a2", "b1", "b2"]
    assert read_tables(edges=write("e.csv", "src:dst|a,1:b"), separator=":").graph.ids.tolist() == ["a,1", "b"]


def test_broken_text_is_refused(write):
    with pytest.raises(InputError, match="row 3: expected 4 cells"):
        read_tables(write("n.csv", "id,balance,alerts,fraud|a,1,1,0|b,1,234,1,|c,2,0,"))
    with pytest.raises(InputError, match=r"\.jsonl"):
        read_tables(write("n.txt", '{"id":"a","x":1}'))
    packed = bytearray(gzip.compress(b"id,x\na,1\n"))
    packed[-8] ^= 1
    Path("n.csv.gz").write_bytes(packed)
    with pytest.raises(InputError, match=r"damaged.*CRC"):
        read_tables("n.csv.gz")


def test_duckdbs_own_limit_is_never_raised():
    for asked in (0, 8000):
        with duckdb.connect(config={"memory_limit": "512MiB", "threads": 16}) as connection:
            assert limit_memory(connection, asked) == 536


def test_the_next_reading_clears_what_a_killed_one_left(tmp_path, monkeypatch):
    killed = "import os\nfrom gadkit.io.tables.database import database\nwith database(): os._exit(9)"
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    assert subprocess.run([sys.executable, "-c", killed]).returncode == 9
    assert list(folder.iterdir())
    with database():
        pass
    assert not list(folder.iterdir())
