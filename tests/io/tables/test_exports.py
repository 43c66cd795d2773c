"""What exports really hold: other spellings, leftovers in folders, and damage by spreadsheets."""

import gzip
from pathlib import Path

import pandas as pd
import pytest

import gadkit
from gadkit import InputError, read_tables

pytestmark = [pytest.mark.filterwarnings("ignore::gadkit.TableWarning"), pytest.mark.usefixtures("write")]

DAYS = pd.date_range("2024-01-13 18:00", periods=20, freq="D")
AGES, AS_OF = list(range(20, 0, -1)), "2024-02-02T18:00"
SECONDS = [int(day.timestamp()) for day in DAYS]
EDGES = "src,dst,amount|a,b,1|b,c,2"


def read(cells, name="x", **options):
    pd.DataFrame({"id": [f"a{row}" for row in range(len(cells))], name: cells}).to_csv("n.csv", index=False)
    return read_tables("n.csv", **options).graph


def trained_on(graph):
    return gadkit.detector("mlp", epochs=1).fit(graph.with_labels([row % 2 for row in range(graph.num_nodes)]))


@pytest.mark.parametrize(
    "form",
    [
        "%b %d %Y %I:%M%p",
        "%a %b %d %H:%M:%S UTC %Y",
        "%d/%b/%Y:19:00:00 +0100",
        "%Y%m%dT%H%M%SZ",
        "%Y%m%d%H%M",
        "%B %dth, %Y %H:%M",
        "%A, %d %B %Y %H:%M",
        "%Y-%m-%dT19:00:00+01:00[Europe/Paris]",
    ],
)
def test_times_as_logs_and_databases_write_them(form):
    assert read(DAYS.strftime(form), "opened", as_of=AS_OF).x[:, 0].tolist() == AGES


def test_times_in_another_unit_do_not_fall_into_1970():
    milliseconds = [1000 * each for each in SECONDS]
    model = trained_on(read(milliseconds, "last_active", as_of=AS_OF))
    for cells in (SECONDS, [20240113]):
        with pytest.raises(InputError, match=r"row 2.*1970.*--date-format last_active=seconds"):
            read(cells, "last_active", like=model, as_of=AS_OF)
    later = read(SECONDS, "last_active", like=model, as_of=AS_OF, date_format={"last_active": "seconds"})
    assert later.x[:, 0].tolist() == AGES
    with pytest.raises(InputError, match=r"row 22.*1970"):
        read(milliseconds + SECONDS[:10], "created")


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("kyc", SECONDS),
        ("onboarded", range(45000, 45020)),
        *(("created", DAYS.strftime(form)) for form in ("%y%m%d", "%d%m%Y", "%m%d%y", "%d.%m.%y")),
    ],
)
def test_digits_that_may_be_dates_are_asked_about(name, cells):
    with pytest.raises(InputError, match="--date-format"):
        read(cells, name)


def test_other_numbers_stay_numbers():
    for name, first in (("amount_received", 100_000), ("response_time", 120_000), ("account", 1_000_000_000)):
        assert read([first + 37 * row for row in range(40)], name).feature_names == (name,)


def test_nobody_is_born_in_2065():
    graph = read(["1/15/65", "1/15/05"], "dob", date_format={"dob": "%m/%d/%y"}, as_of="2005-01-15")
    assert graph.x[:, 0].tolist() == [40 * 365 + 10, 0]


@pytest.mark.parametrize("cells", [["35,-", "–7,-"], ["CHF 35.-", "CHF -7.-"], ["Rs.35/-", "Rs.-7"], ["35", "–7"]])
def test_amounts_without_cents_and_with_a_dash_for_minus(cells):
    assert read(cells).x[:, 0].tolist() == [35, -7]


def test_a_point_before_missing_cents_is_asked_about():
    with pytest.raises(InputError, match="--decimal-comma"):
        read(["1.200,-", "2.500,-"])
    assert read(["1.200,-"], decimal_comma=True).x.item() == 1200


def test_no_row_of_a_folder_counts_twice(write):
    Path("pay").mkdir()
    for name in ("may.csv", "may.csv.bak", "may.csv.md5", "~$may.csv"):
        write(f"pay/{name}", EDGES)
    write("pay/_SUCCESS", "")
    for edges in ("pay", "pay/*"):
        assert list(read_tables(edges=edges).summary.rows.values()) == [2]
    with pytest.raises(InputError, match="count twice"):
        read_tables(edges=["pay/may.csv", "pay/../pay/may.csv"])
    Path("pay/may.csv.gz").write_bytes(gzip.compress(Path("pay/may.csv").read_bytes()))
    with pytest.raises(InputError, match=r"may\.csv and pay/may\.csv\.gz.*count twice"):
        read_tables(edges="pay")
    Path("pay/_delta_log").mkdir()
    with pytest.raises(InputError, match="table with versions"):
        read_tables(edges="pay")


def test_alike_files_in_folders_of_other_names_are_asked_about(write):
    for folder in ("logins", "pays", "2024-01", "2024-02"):
        Path(folder).mkdir()
        write(f"{folder}/data.csv", EDGES)
    with pytest.raises(InputError, match="one relation or several"):
        read_tables(edges=["logins/data.csv", "pays/data.csv"])
    for edges in (["2024-01/data.csv", "2024-02/data.csv"], [("edges", "logins/data.csv"), ("edges", "pays")]):
        assert list(read_tables(edges=edges).graph.relations) == ["edges"]


def test_a_title_that_names_a_period_is_no_header(write):
    edges = write("e.csv", f"Report,Payments|From,2024-01-01|{EDGES}")
    assert read_tables(edges=edges).graph.ids.tolist() == ["a", "b", "c"]


def test_a_later_amount_alone_is_read_as_in_training():
    assert read(["1,300"], like=trained_on(read(["1,200.50", "7"] * 5))).x.item() == 1300


@pytest.mark.parametrize(
    "placeholder", ["999-99-9999", "02:00:00:00:00:00", "UNKNOWN_DEVICE", "n.a.", "#VALUE!", "4.11111E+15"]
)
def test_further_placeholders_link_nobody(placeholder):
    assert read([placeholder] * 20 + ["d1", "d1"], link_by="x").x[:, 0].tolist() == [0] * 20 + [1, 1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("src,dst|a,m1|4.11111E+15,m2", "'src', row 3.*rounded"),
        ("src,dst|a,\tb|b,\tc", "'dst', row 2.*tabs or quotes"),
        ('src,dst|"a",  "b"|"b",  "c"', "'dst', row 2.*tabs or quotes"),
    ],
)
def test_damaged_ids_are_refused(write, text, cause):
    with pytest.raises(InputError, match=cause):
        read_tables(edges=write("e.csv", text))


def test_json_keeps_long_ids_and_needs_rows(write):
    ids = [str(10**20 + step) for step in range(2)]
    assert read_tables(edges=write("e.jsonl", '{{"src":{},"dst":{}}}'.format(*ids))).graph.ids.tolist() == ids
    for text in ('{"src":["a","b"],"dst":["b","c"]}', '{"src":{"0":"a"},"dst":{"0":"b"}}'):
        with pytest.raises(InputError, match="one flat object per row"):
            read_tables(edges=write("e.json", text))


def test_parts_whose_numbers_differ_in_type():
    pd.DataFrame({"id": [2**60 + 1], "x": [287]}).to_parquet("n1.parquet")
    pd.DataFrame({"id": [7.0], "x": [1.477]}).to_parquet("n2.parquet")
    graph = read_tables("n*.parquet", decimal_comma=True).graph
    assert (graph.ids.tolist(), graph.x[:, 0].tolist()) == ([str(2**60 + 1), "7"], pytest.approx([287, 1.477]))


@pytest.mark.parametrize(
    ("text", "quoting", "cell"),
    [('id,x|a,"\\"Hi\\", Al"|b,c', "backslash", '"Hi", Al'), ('id\tx|a\t"Hi" Al|b\tc', "none", '"Hi" Al')],
)
def test_other_ways_to_quote_are_asked_about(write, text, quoting, cell):
    with pytest.raises(InputError, match=f"row 2.*--quoting {quoting}"):
        read_tables(write("n.csv", text))
    assert read_tables("n.csv", quoting=quoting).graph.categories == {"x": (cell, "c")}


def test_the_expiry_of_cards_does_not_tell_the_day(write):
    edges = write("e.csv", "src,dst,at,card_exp_date|a,b,2024-01-31,2028-01-31")
    assert "Ages count from 2024-01-31" in str(read_tables(edges=edges).summary)
