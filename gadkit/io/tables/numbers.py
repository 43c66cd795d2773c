"""Cells as numbers, also where they are written as amounts: `$1,200.50`, `(35.00)`, `12%` or `35 kr`."""

import re
import unicodedata

import numpy as np

from gadkit.graph.mapped import runs
from gadkit.graph.table_spec import ColumnSpec, TableSpec
from gadkit.io.tables.table import Table, literals

# Missing values among numbers, dates, labels and keys. Among ids and categories they are ordinary text.
GAPS = ("na", "n/a", "#n/a", "nan", "nat", "<na>", "null", "\\n", "none", "unknown", "missing", "-", "?")
YES, NO = ("true", "yes"), ("false", "no")

CURRENCY_CODES = (
    "usd|eur|gbp|jpy|cny|chf|cad|aud|nzd|inr|brl|mxn|sek|nok|dkk|pln|czk|huf|rub|try|zar|krw|sgd|hkd|btc|eth"
)
_CURRENCY_WORDS = f"{CURRENCY_CODES}|aed|sar|idr|ngn|kes|php|thb|myr|rmb|r|rs|rp|rm|kr|fr|ft|kč|zł|lei|tl|ksh|руб|元|円"
_CURRENCY_WORDS += "|ars|bdt|bgn|clp|cop|egp|ghs|ils|kwd|mad|pkr|qar|ron|twd|uah|vnd|usdt|usdc|euros?|rupees|pesos"
# In amounts of these, a comma groups thousands.
_WITH_DECIMAL_POINT = ("$", "us$", "£", "¥", "₹", "rs")

# Python and DuckDB read these patterns alike. Unicode's own classes take DuckDB a long time to compile.
_LETTER, _SIGN, _BLANK = "A-Za-z\u00c0-\u1fff\u3040-\ud7ff", "$¢£¥\u20a0-\u20bf", " \t\u00a0\u2009\u202f"
_SPACE, _UNIT = f"[{_BLANK}]*", f"([A-Za-z]{{0,2}}[{_SIGN}]|%|[{_LETTER}]{{1,6}}[.]?)?"
_NO_UNIT = f"[^{_LETTER}{_SIGN}%]+"
# As in $1.2K.
_SCALED = f"([{_SIGN}])(k|m|bn?)$"
_DIGITS = f"([0-9]([0-9.,'’{_BLANK}]*[0-9])?|[.][0-9]+)"
# As in 35,- or Rs. 35/-.
NO_CENTS = "[.,:/][-–]"
_SIGNED = "[-+−–]?", _UNIT, "[-−–]?", f"{_DIGITS}({NO_CENTS})?", _UNIT, "-?"
_BRACKETED = _UNIT, "[(]", _UNIT, _DIGITS, _UNIT, "[)]", _UNIT
_AMOUNT = re.compile(f"(?:{_SPACE.join(_SIGNED)}|{_SPACE.join(_BRACKETED)}){_SPACE}")
_WITH_DECIMAL_COMMA = r"[-+]?(\d{1,3}([\pZ.]\d{3})+|\d*)(,\d+)?([eE][-+]?\d+)?"
_COMMA_GROUPS = r"[1-9]\d{0,2}(,\d{2,3})*,\d{3}"
# A comma cannot be the decimal mark if a point or another comma follows it.
_PLAINLY_GROUPED = rf"{_COMMA_GROUPS}\.\d+|[1-9]\d{{0,2}}(,\d{{2,3}})+,\d{{3}}"
_WITH_POINT = rf"\d*\.?\d+|{_PLAINLY_GROUPED}|\d{{1,3}}([\pZ'’]\d{{3}})+(\.\d+)?"
_BOTH_OPTIONS = "Give --decimal-comma if numbers are written like 1.200,5, or --no-decimal-comma if like 1,200.5."
_OTHER_ROLES = "If the column holds codes, give it to `fit` with --category; or leave it out with --ignore."


def is_currency(unit: str) -> bool:
    return bool(re.fullmatch(_CURRENCY_WORDS, unit)) or any(unicodedata.category(mark) == "Sc" for mark in unit)


def gap_sql(text: str) -> str:
    return f"CASE WHEN {text} IS NULL OR lower({text}) IN ({literals(GAPS)}) THEN 'nan'::DOUBLE END"


def number_sql(table: Table, name: str, decimal_comma: bool | None, underscores: bool = False) -> str:
    """NaN for a missing value, and NULL for a cell that is no bare number."""
    column, text = table.column(name), table.text(name)
    parsed = f"TRY_CAST({column.sql} AS DOUBLE)"
    if re.fullmatch("DOUBLE|FLOAT|U?(TINYINT|SMALLINT|INTEGER|BIGINT)", column.type):
        # Spelling each number out would take far longer than reading it.
        return f"coalesce({parsed}, 'nan'::DOUBLE)"
    if column.type != "VARCHAR":
        return f"coalesce({parsed}, {gap_sql(text)})"
    if decimal_comma:
        parsed = _with_decimal_comma(text)
    elif not underscores:
        # DuckDB would read both 1_12 and 11_2 as 112.
        parsed = f"CASE WHEN NOT contains({text}, '_') THEN {parsed} END"
    words = f"CASE WHEN lower({text}) IN ({literals(YES)}) THEN 1 WHEN lower({text}) IN ({literals(NO)}) THEN 0 END"
    return f"coalesce({parsed}, {gap_sql(text)}, {words})"


def unit_of(cell: str) -> str | None:
    """The letters and signs around an amount, in lower case. None for a cell that is no amount."""
    return (
        re.sub(_SCALED, r"\1", re.sub(_NO_UNIT, "", cell).lower())
        if len(cell) < 50 and _AMOUNT.fullmatch(cell)
        else None
    )


def is_plainly_grouped(cell: str) -> bool:
    digits = re.search(r"\d[\d.,]*", cell)
    return bool(digits and re.fullmatch(_PLAINLY_GROUPED, digits[0]))


def read_numbers(table: Table, column: ColumnSpec, spec: TableSpec) -> np.ndarray:
    """(rows,) float64, with NaN for missing values. A percentage is a fraction of 1."""
    name, decimal_comma = column.name, spec.options.decimal_comma
    bare, values = (
        number_sql(table, name, decimal_comma, spec.format_1),
        table.db.space.empty(np.float64, table.num_rows),
    )
    if column.unit or table.fill(values, bare) is not None:
        _read_amounts(table, column, bare, decimal_comma, values)
    elif decimal_comma is None and table.separator != "," and table.column(name).type == "VARCHAR":
        seen = [[(abs(some) >= 1000).any(), (some % 1 == 0).any(), (some % 1 > 0).any()] for (some,) in runs(values)]
        if np.reshape(seen, (-1, 3)).any(0).tolist() == [False, True, True]:
            _refuse_possible_thousands(table, name, f"CASE WHEN NOT isnan({bare}) THEN {table.text(name)} END", False)
    first = 0
    for (some,) in runs(values):
        too_large = np.abs(some) > np.finfo(np.float32).max
        table.refuse(name, too_large, "is infinite or too large. Leave the cell empty if the value is missing.", first)
        first += len(some)
    return values


def _read_amounts(table: Table, column: ColumnSpec, bare: str, decimal_comma: bool | None, out: np.ndarray) -> None:
    name, text = column.name, table.text(column.name)
    is_amount = f"bare IS NULL AND regexp_full_match({text}, {literals([_AMOUNT.pattern])})"
    marks = f"lower(regexp_replace({text}, '{_NO_UNIT}', '', 'g'))"
    digits = f"regexp_extract(regexp_replace({text}, '[{_LETTER}][.]', 'x'), {literals([_DIGITS])})"
    negative = f"regexp_matches({text}, '[-−–(]') AND NOT regexp_matches({text}, '^[^-−–(]*[0-9]{NO_CENTS}')"
    parts = table.db.store(
        f"SELECT {bare} AS bare, CASE WHEN {is_amount} THEN {marks} END AS marks, "
        f"regexp_replace(marks, '{_SCALED}', '\\1') AS unit, "
        f"CASE WHEN unit NOT NULL THEN {digits} END AS digits, {negative} AS negative FROM {table.sql}"
    )

    def first_row(condition: str, *parameters: str) -> int | None:
        return table.db.rows(f"SELECT min(rowid) FROM {parts} WHERE {condition}", *parameters)[0][0]

    found = table.db.rows(f"SELECT unit FROM {parts} WHERE unit != '' LIMIT 1")
    unit = column.unit or next((each for (each,) in found if is_currency(each)), "")
    # A bare number beside a currency is in that currency, but one beside 3% or 35.00 CR may mean anything.
    strict = unit == "%" or (found and unit and not is_currency(unit))
    without = " OR (bare != 0 AND NOT isnan(bare)) OR unit = ''" if strict else ""
    if (row := first_row(f"unit NOT IN ('', ?){without}", unit)) is not None:
        expected = f"is not in {unit!r}, the unit of this column" if unit else "is not a number without a unit"
        raise table.error(name, row, f"{expected}. Write all in one unit or currency. {_OTHER_ROLES}")
    if decimal_comma:
        size = _with_decimal_comma("digits")
    else:
        grouped = decimal_comma is False or column.grouped or unit in _WITH_DECIMAL_POINT
        grouped = grouped or first_row("regexp_full_match(digits, ?)", _PLAINLY_GROUPED) is not None
        forms = literals([_WITH_POINT + f"|{_COMMA_GROUPS}" * grouped])
        size = (
            f"CASE WHEN regexp_full_match(digits, {forms}) THEN regexp_replace(digits, '[^\\d.]', '', 'g')::DOUBLE END"
        )
        is_money = is_currency(unit) or (not unit and table.anywhere(f"{text} LIKE '%,-'"))
        if not grouped and (is_money or unit not in ("", "%")):
            _refuse_possible_thousands(table, name, f"nullif({digits}, '')", is_money)
    scale = "CASE WHEN marks = unit THEN 1 WHEN marks LIKE '%k' THEN 1e3 WHEN marks LIKE '%m' THEN 1e6 ELSE 1e9 END"
    amount = f"coalesce(bare, {size} * {scale} * if(negative, -1, 1) / {100 if unit == '%' else 1})"
    if (row := table.fill(out, amount, parts)) is not None:
        raise table.error(name, row, f"is not a number with at most one unit. {_BOTH_OPTIONS} {_OTHER_ROLES}")
    table.db.rows(f"DROP TABLE {parts}")


def _with_decimal_comma(text: str) -> str:
    plain = f"replace(regexp_replace({text}, '[\\pZ.]', '', 'g'), ',', '.')"
    return f"CASE WHEN regexp_full_match({text}, '{_WITH_DECIMAL_COMMA}') THEN TRY_CAST({plain} AS DOUBLE) END"


def _refuse_possible_thousands(table: Table, name: str, digits: str, is_money: bool) -> None:
    """Beside 287, or as money, the cell 1.477 may well be a whole number."""
    if table.anywhere(f"NOT regexp_full_match({digits}, ?)", r"[-+]?(\d{1,3}|[1-9]\d{0,2}\.\d{3})"):
        return
    if is_money or table.anywhere(f"NOT contains({digits}, '.')"):
        for run, pointed in table.db.in_runs(table.sql, f"coalesce(contains({digits}, '.'), false)"):
            table.refuse(
                name, pointed, f"may have a decimal point or a thousands separator. {_BOTH_OPTIONS}", run.start
            )
