"""Amounts, times, keys and missing values as people write them."""

import csv
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

import gadkit
from gadkit import InputError, read_tables

pytestmark = pytest.mark.filterwarnings("ignore::gadkit.TableWarning")

NAN = np.nan


@pytest.fixture
def read(tmp_path):
    """Reads a CSV file whose one column has these cells."""

    def read(cells, name="x", **options):
        with (tmp_path / "n.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("id", name), *((f"a{row}", cell) for row, cell in enumerate(cells))])
        return read_tables(tmp_path / "n.csv", **options)

    return read


def trained_on(tables):
    return gadkit.detector("mlp", epochs=1).fit(tables.graph.with_labels(np.arange(tables.graph.num_nodes) % 2))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (
            ["$1,200.50", "$1,200", "-$7.25", "$-.50", "($35.00)", "$ (2.00)", "4", ""],
            [1200.5, 1200, -7.25, -0.5, -35, -2, 4, NAN],
        ),
        (["1,200.50", "(35.00)", "7.25-", "−3", "2,000", "1'000.5"], [1200.5, -35, -7.25, -3, 2000, 1000.5]),
        (["12%", "-3.5 %", "0", "NA"], [0.12, -0.035, 0, NAN]),
        (["Rs. 35.00", "Rs.1,20,000", "rs 2"], [35, 120_000, 2]),
        (["35 kr", "1\u00a0200 kr"], [35, 1200]),
        (["$950", "$1.2K", "$2M"], [950, 1200, 2e6]),
        (["R 35.00", "R 2.50"], [35, 2.5]),
        (["28.75 EUR", "EUR 1"], [28.75, 1]),
        ([f"{count} kg" for count in range(20)], range(20)),
    ],
)
def test_amounts_in_one_unit_are_numbers(read, cells, expected):
    np.testing.assert_allclose(read(cells).graph.x[:, 0], expected, rtol=1e-6)


def test_amounts_with_a_decimal_comma(read):
    assert read(["1.200,50 €", "(3 €)", "1.200 €"], decimal_comma=True).graph.x[:, 0].tolist() == [1200.5, -3, 1200]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["$5", "$6", "€7"], "row 4: '€7' is not in '\\$'"),
        (["5%", "6%", "7"], "row 4: '7' is not in '%'"),
        (["35.00 CR", "2.00 CR", "3.50"], "row 4"),
        (["3,50 €", "4 €"], "row 2.*--decimal-comma"),
        (["1.200 kr", "2.500 kr"], "row 2.*thousands"),
        (["1 days 00:00:00", "2 days 00:00:00"], "row 2.*unit"),
    ],
)
def test_amounts_that_could_mean_several_things_are_refused(read, cells, message):
    with pytest.raises(InputError, match=message):
        read(cells)


def test_later_amounts_keep_their_unit(read):
    for trained, fits, misfit in (("${}", "3", "£3"), ("{}", "$3", "3%"), ("{}%", "300%", "3")):
        model = trained_on(read([trained.format(row) for row in range(10)]))
        assert read([fits], like=model).graph.x.item() == 3
        with pytest.raises(InputError, match="unit"):
            read([misfit], like=model)


@pytest.mark.parametrize(
    "cells", [["1_12", "11_2"], ["R1", "R2"], ["iOS 17.2", "iOS 16.1"], ["4G", "5G"], ["1.2.3", "10.0.1"]]
)
def test_codes_stay_text(read, cells):
    assert read(cells * 3).graph.categories == {"x": tuple(sorted(cells))}


def hours_before_noon(read, cells, name="x", **options):
    return (24 * read(cells, name, as_of=datetime(2024, 7, 15, 12, tzinfo=UTC), **options).graph.x[:, 0]).tolist()


def test_every_way_to_write_noon(read):
    clocks = ["12:00:00Z", "13:00:00 BST", "08:00 EDT", "07:00:00 -0500", "17:30:00+05:30", "12:00:00 PM", "12:00 UTC"]
    clocks += ["5:00:00 am PDT", "14:00:00 Europe/Berlin", "14:00:00 GMT+2", "12:00:00.000000001", "2:00 PM CEST"]
    for day in ("2024-07-15", "15/07/2024", "7/15/2024", "15 Jul 2024", "July 15, 2024", "Mon, 15 Jul 2024"):
        assert hours_before_noon(read, [f"{day} {clock}" for clock in clocks]) == pytest.approx([0] * 12, abs=1e-6)
    cells = ["15.07.2024 12:30:00 AM", "15.07.2024 11:59:56,4", "15.07.2024", "0000-00-00"]
    assert hours_before_noon(read, cells) == pytest.approx([11.5, 0.001, 12, NAN], rel=1e-4, nan_ok=True)


@pytest.mark.parametrize(
    ("cell", "cause", "form"),
    [
        ("7/15/24 11:00 AM", "four-digit year.*--date-format", "%m/%d/%y"),
        ("15-JUL-24 07:00:00.0 EDT", "four-digit year", "%d-%b-%y %H:%M:%S %Z"),
        ("2024-07-15 11:00 IST", "time zone IST", "%Y-%m-%d %H:%M IST"),
    ],
)
def test_a_time_is_refused_for_its_true_cause_and_read_by_its_format(read, cell, cause, form):
    with pytest.raises(InputError, match=f"column 'x', row 2.*{cause}"):
        read([cell])
    assert hours_before_noon(read, [cell], date_format={"X": form}) == pytest.approx([1])


def test_a_format_settles_the_order_and_is_remembered(read):
    with pytest.raises(InputError, match=r"day or the month first.*--date-format"):
        read(["01/07/2024"])
    model = trained_on(read(["01/07/2024"] * 10, date_format="x=%d/%m/%Y", as_of="2024-07-15"))
    assert read(["05/07/2024", "2024-07-13"], like=model, as_of="2024-07-15").graph.x[:, 0].tolist() == [10, 2]
    with pytest.raises(InputError, match="held dates"):
        read([3], like=model, date_format="x=number")
    for form, cause in (
        ("x=%d/%m/%Y", "does not fit"),
        ("x=%Q", "no format"),
        ("x=iso", "COL=FORMAT"),
        ("y=%d", "'y'"),
    ):
        with pytest.raises(InputError, match=cause):
            read(["07/15/2024"], date_format=form)


@pytest.mark.parametrize(
    ("name", "day_before"),
    [
        ("opened", 20240714),
        ("seen", 20240714000000),
        ("OpenedDate", 45487),
        *(("last_login", 1720915200 * 1000**power) for power in range(4)),
    ],
)
def test_dates_as_numbers_are_dates(read, name, day_before):
    cells = [day_before, 0, day_before]
    frame = pd.DataFrame({"id": list("abc"), name: cells})
    for tables in (read(cells, name, as_of="2024-07-15"), read_tables(frame, as_of="2024-07-15")):
        assert tables.graph.feature_names == (f"{name} (days ago)",)
        np.testing.assert_array_equal(tables.graph.x[:, 0], [1, NAN, 1])


def test_numbers_that_may_be_dates_are_asked_about(read):
    for name, cell, form in (("opened", 45487, "excel"), ("date", 240714, "%y%m%d")):
        with pytest.raises(InputError, match=f"--date-format {name}=number"):
            read([cell], name)
        assert read([cell], name, date_format={name: "number"}).graph.x.item() == cell
        assert read([cell], name, date_format={name: form}, as_of="2024-07-15").graph.x.item() == 1
    for name in ("salary", "sales_to_date"):
        assert read([45487, 20240714], name).graph.feature_names == (name,)


def test_case_and_white_space_change_no_key_or_category(read):
    graph = read(["a@x.com", "A@X.com\u00a0", "\ta@x.com", "b@x.com"], link_by="x").graph
    assert graph.x[:, 0].tolist() == [2, 2, 2, 0]
    tables = read(["US", "us", "US\t", "US", "de"] * 2)
    assert (tables.graph.categories["x"], tables.graph.x[:5, 0].tolist()) == (("US", "de"), [0, 0, 0, 0, 1])
    model = trained_on(tables)
    for later in (read(["DE", "uS"], like=model), read(["DE", "uS"])):
        assert model.prepare(later.graph).x[:, 0].tolist() == [1, 0]


@pytest.mark.parametrize("placeholder", ["0", "-1", "0.0.0.0", "Undefined", "(not set)", "--", "none@none.com"])
def test_a_placeholder_links_nobody(read, placeholder):
    tables = read([placeholder] * 20 + ["d1", "d1", "d2"], link_by="x")
    assert tables.graph.x[:, 0].tolist() == [0] * 20 + [1, 1, 0]
    assert repr(placeholder.lower()) in tables.summary.warnings[0]
    assert read([placeholder] * 2, like=trained_on(tables)).graph.x[:, 0].tolist() == [0, 0]


def test_an_ordinary_zero_and_a_crowded_key_do_link(read):
    assert read(["0"] * 12 + ["7"] * 90, link_by="x").graph.x[[0, -1], 0].tolist() == [11, 89]


def test_missing_names_further_values(write):
    write("n.csv", "id,x,y,key,town,fraud|a,-999.0,0,it's,TBC,1|b,0,-999,it's,Rome,open|0,1,1,k,Rome,0")
    missing = [-999, "y=0", "IT'S", "tbc", "open"]
    graph = read_tables(
        "n.csv", write("e.csv", "src,dst|a,tbc|a,0"), label="fraud", link_by="key", missing=missing
    ).graph
    np.testing.assert_array_equal(graph.x, [[NAN, NAN, NAN, 0, 1], [0, NAN, 0, 0, 0], [1, 1, 0, 0, 1]])
    assert graph.y.tolist() == [1, -1, 0]


def test_labels_as_letters(write):
    for values in ("YN", "tf"):
        assert read_tables(write("n.csv", "id,x,y|a,1,{}|b,2,{}".format(*values)), label="y").graph.y.tolist() == [1, 0]
    with pytest.raises(InputError, match="--positive"):
        read_tables(write("n.csv", "id,x,y|a,1,F|b,2,N"), label="y")
    assert read_tables("n.csv", label="y", positive="F").graph.y.tolist() == [1, 0]


def test_a_row_without_a_positive_weight_links_nothing_but_counts(write, tmp_path):
    options = {"edges": write("e.csv", "src,dst,sum|a,b,5|a,b,-2|b,c,0|c,a,"), "weight": "sum"}
    for tables in (read_tables(**options), gadkit.prepare(out=tmp_path / "store", **options)):
        graph = tables.graph
        assert graph.relations["edges"].degree.tolist() == [5, 5, 0]
        assert graph.x[:, graph.feature_names.index("total sum out")].tolist() == [3, 0, 0]
        assert "3 rows of e.csv have no positive weight" in str(tables.summary)


def test_the_case_of_a_relation_changes_nothing(write):
    graph = read_tables(edges=write("e.csv", "src,dst,kind|a,b,pay|b,c,Pay|c,d,pay|a,d,CALL"), relation="kind").graph
    assert {name: relation.num_edges for name, relation in graph.relations.items()} == {"CALL": 1, "pay": 3}
