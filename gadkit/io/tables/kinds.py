"""What a column holds, and its cells as numbers. A kind is stored in model files, so its meaning must not change.

The kinds are `number`, `text`, `empty`, and those of times: `date` (year first), a key of `_DATE_FORMATS`, `seconds` or
`milliseconds` since 1970, and `steps` of no known length.
"""

import re

import numpy as np

from gadkit.errors import InputError
from gadkit.graph.mapped import runs
from gadkit.graph.table_spec import EMPTY, NUMBER, STEPS, TEXT, ColumnSpec, Options, TableSpec
from gadkit.io.tables.table import Table, literals

# Gaps among numbers, dates, labels and keys. Among ids and categories they are ordinary text.
GAPS = ("na", "n/a", "#n/a", "nan", "nat", "<na>", "null", "\\n", "none", "unknown", "missing", "-", "?")
YES, NO = ("true", "yes"), ("false", "no")

_SAMPLE_ROWS = 5000
_LARGEST = np.finfo(np.float32).max
_DAY = 86_400
_PER_DAY = {"seconds": _DAY, "milliseconds": 1000 * _DAY, STEPS: 1}
# Days since 1970 that a number must amount to, to pass for a time: 1995 to 2060.
_PLAUSIBLE_DAYS = 9131, 32872
_DATE_FORMATS = {
    "day first": ("%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y"),
    "month first": ("%m/%d/%Y", "%m-%d-%Y"),
    "month name": ("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d%b%Y", "%b %d, %Y", "%B %d, %Y"),
}
_CLOCKS = ("", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p")
_LIKE_A_DATE = re.compile(
    r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(\d\d)?|\d\d?\.\d\d?\.\d{4}"
    r"|\d\d?[ -][^\W\d]{3,9}[ -]\d{4}|[^\W\d]{3,9} \d\d?, \d{4}"
    r"|\d\d?[ -]?(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[ -]?\d\d(\d\d)?)([ T].*)?"
)
_CURRENCY_CODES = (
    "USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|NZD|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|HUF|RUB|TRY|ZAR|KRW|SGD|HKD|BTC|ETH"
)
_CURRENCY = f"([A-Z]{{0,2}}[$¢£¥\u20a0-\u20bf]|(?i:{_CURRENCY_CODES}))"
# Also with a currency, as a length of time, or with decimals and any unit.
_LIKE_A_NUMBER = re.compile(
    rf"[-+\u2212(]?{_CURRENCY}?\s?[-\u2212]?(\d{{1,3}}([\s,.\u2019']\d{{2,3}})+|\d+)([.,\uff0e]\d+)?"
    rf"([eE][-+]?\d+)?\s?([%)-]|{_CURRENCY})?|-?\d+ days?(,? \+?\d+:[\d:.]+)?"
    r"|-?[\d,.]*\d[.,]\d+ [^\W\d]{1,3}|[A-Z]{3} -?[\d,.]*\d[.,]\d\d"
)
_WITH_THOUSANDS_COMMAS = r"[-+]?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d+)?"
_WHOLE_OR_THOUSANDS = r"[-+]?(\d{1,3}|[1-9]\d{0,2}\.\d{3})"
_BOTH_OPTIONS = "Give --decimal-comma if numbers are written like 1.200,5, or --no-decimal-comma if like 1,200.5."
_WITH_DECIMAL_COMMA = r"[-+]?(\d{1,3}([\pZ.]\d{3})+|\d*)(,\d+)?([eE][-+]?\d+)?"
_NAMED_AS_ID = re.compile(r"(^|[\W_])(?i:id)$|[a-z]I[dD]$")
_NAMED_AS_TIME = re.compile(r"time|date|created|opened|_at$|^ts$|^t$|^column\d+$", re.IGNORECASE)
_NAMED_AS_STEP = re.compile(r"(^|[\W_])(time|timestamp|ts|t|date|step|day|week|month|year)$", re.IGNORECASE)
# A few digits among codes do not make them numbers.
_FEW_CODES = 12


def named_as_id(name: str) -> bool:
    return bool(_NAMED_AS_ID.search(name))


def named_as_time(name: str) -> bool:
    return bool(_NAMED_AS_STEP.search(name))


def infer_column(table: Table, name: str, options: Options, as_time: bool = False) -> ColumnSpec:
    """Judged from a sample; reading the column then checks every cell."""
    return ColumnSpec(name, _kind(table, name, options.decimal_comma, as_time))


def _kind(table: Table, name: str, decimal_comma: bool | None, as_time: bool) -> str:
    filled = table.db.rows(f"SELECT count({table.column(name).sql}) FROM {table.sql}")[0][0]
    if not filled:
        return EMPTY
    # A column of mostly "NA" may have no value in the sample.
    sample = _sample(table, name, decimal_comma, 1 + filled // _SAMPLE_ROWS) or _sample(table, name, decimal_comma, 1)
    if not sample:
        return TEXT
    numbers = np.array([number for _, number in sample if number is not None])
    strays = [cell for cell, number in sample if number is None]
    if sum(map(bool, map(_LIKE_A_DATE.fullmatch, strays))) > len(sample) / 2:
        return _date_kind(table, name)
    if named_as_id(name) and not as_time:
        return TEXT
    if not strays and (as_time or _NAMED_AS_TIME.search(name)):
        for kind in ("seconds", "milliseconds"):
            if (
                _PLAUSIBLE_DAYS[0]
                < numbers.min() / _PER_DAY[kind]
                <= numbers.max() / _PER_DAY[kind]
                < _PLAUSIBLE_DAYS[1]
            ):
                return kind
    if as_time:
        return STEPS if len(numbers) else TEXT
    if not strays:
        return NUMBER
    words = sum(cell.lower() in YES + NO for cell, _ in sample)
    other_numbers = sum(map(bool, map(_LIKE_A_NUMBER.fullmatch, strays)))
    repeated_codes = len(set(sample)) <= _FEW_CODES and len(strays) >= max(2, len(sample) / 10)
    are_codes = (numbers == numbers.round()).all() and not other_numbers
    are_codes = are_codes and (len(set(strays)) > _FEW_CODES or repeated_codes)
    return NUMBER if len(numbers) - words + other_numbers > len(sample) / 2 and not are_codes else TEXT


def _sample(table: Table, name: str, decimal_comma: bool | None, one_in: int) -> list[tuple[str, float | None]]:
    """Cells that are no gaps, each with the number that it spells."""
    text = table.text(name)
    return table.db.rows(
        f"SELECT {text}, {_number_sql(table, name, decimal_comma)} FROM {table.sql} "
        f"WHERE hash(rowid) % {one_in} = 0 AND lower({text}) NOT IN ({literals(GAPS)}) LIMIT {2 * _SAMPLE_ROWS}"
    )


def read_numbers(table: Table, column: ColumnSpec, spec: TableSpec) -> np.ndarray:
    """(rows,) float64 with NaN for gaps. Times are days since 1970, or steps."""
    name, kind, decimal_comma = column.name, column.kind, spec.options.decimal_comma
    if kind == NUMBER or kind in _PER_DAY:
        expression = _number_sql(table, name, decimal_comma)
        problem = (
            f"is not a number, as this column's cells must be. {_BOTH_OPTIONS} Write numbers without a currency or "
            "unit. If the column holds codes, give it to `fit` with --category; or leave it out with --ignore."
        )
    else:
        expression = _days_sql(table, name, kind)
        problem = "cannot be read as a date. Write all alike and with a four-digit year, best as 2024-01-31."
    values = table.db.space.empty(np.float64, table.num_rows)
    for run, read in table.db.in_runs(table.sql, expression):
        table.refuse(name, np.ma.getmaskarray(read), problem, run.start)
        too_large = np.abs(np.divide(np.ma.getdata(read), _PER_DAY.get(kind, 1), out=values[run])) > _LARGEST
        table.refuse(
            name, too_large, "is infinite or too large. Leave the cell empty if the value is missing.", run.start
        )
    if kind == NUMBER and decimal_comma is None and table.separator != "," and table.column(name).type == "VARCHAR":
        _refuse_possible_thousands(table, name, values)
    return values


def _refuse_possible_thousands(table: Table, name: str, values: np.ndarray) -> None:
    """Beside 287, the cell 1.477 may well be a whole number."""
    seen = np.array(
        [[(abs(some) >= 1000).any(), (some % 1 == 0).any(), (some % 1 > 0).any()] for (some,) in runs(values)]
    )
    if seen.reshape(-1, 3).any(0).tolist() != [False, True, True]:
        return
    text, filled = table.text(name), f"NOT isnan({_number_sql(table, name, None)})"
    misfit = table.anywhere(f"{filled} AND NOT regexp_full_match({text}, ?)", _WHOLE_OR_THOUSANDS)
    if not misfit and table.anywhere(f"{filled} AND NOT contains({text}, '.')"):
        for run, pointed in table.db.in_runs(table.sql, f"coalesce(contains({text}, '.'), false)"):
            table.refuse(
                name, pointed, f"may have a decimal point or a thousands separator. {_BOTH_OPTIONS}", run.start
            )


def _number_sql(table: Table, name: str, decimal_comma: bool | None) -> str:
    """NaN for a gap, and NULL for a cell that is no number."""
    column, text = table.column(name), table.text(name)
    parsed = f"TRY_CAST({column.sql} AS DOUBLE)"
    if column.type != "VARCHAR" and not column.type.startswith(("DATE", "TIMESTAMP")):
        return f"coalesce({parsed}, 'nan'::DOUBLE)"
    if decimal_comma and column.type == "VARCHAR":
        plain = f"replace(regexp_replace({text}, '[\\pZ.]', '', 'g'), ',', '.')"
        parsed = f"CASE WHEN regexp_full_match({text}, '{_WITH_DECIMAL_COMMA}') THEN TRY_CAST({plain} AS DOUBLE) END"
    elif decimal_comma is not None and column.type == "VARCHAR":
        plain = f"CASE WHEN regexp_full_match({text}, '{_WITH_THOUSANDS_COMMAS}') THEN replace({text}, ',', '') END"
        parsed += f", TRY_CAST({plain} AS DOUBLE)"
    words = f"CASE WHEN lower({text}) IN ({literals(YES)}) THEN 1 WHEN lower({text}) IN ({literals(NO)}) THEN 0 END"
    return f"coalesce({parsed}, {_gap_sql(text)}, {words})"


def _days_sql(table: Table, name: str, kind: str) -> str:
    column, text = table.column(name), table.text(name)
    if column.type.startswith(("DATE", "TIMESTAMP")):
        return f"coalesce(epoch({column.sql}) / {_DAY}, 'nan'::DOUBLE)"
    # DuckDB would take 01-02-24 for a day in the year 1, and drops an offset unless it is asked for the slower type.
    seconds = (
        f"CASE WHEN {text} LIKE '____-__-__' OR {text} LIKE '____-__-_____:__:__' "
        f"THEN epoch(TRY_CAST({text} AS TIMESTAMP)) "
        f"WHEN regexp_matches({text}, '^\\d{{4}}[-/]') THEN epoch(TRY_CAST({text} AS TIMESTAMPTZ))"
    )
    if kind in _DATE_FORMATS:
        formats = literals(day + clock for day in _DATE_FORMATS[kind] for clock in _CLOCKS)
        seconds += f" WHEN regexp_matches({text}, '\\d{{4}}') THEN epoch(try_strptime({text}, [{formats}]))"
    return f"coalesce({seconds} END / {_DAY}, {_gap_sql(text)})"


def _gap_sql(text: str) -> str:
    return f"CASE WHEN {text} IS NULL OR lower({text}) IN ({literals(GAPS)}) THEN 'nan'::DOUBLE END"


def _date_kind(table: Table, name: str) -> str:
    def misfits(kind: str, limit: int) -> int:
        return table.db.rows(
            f"SELECT count(*) FROM (FROM {table.sql} WHERE {_days_sql(table, name, kind)} IS NULL LIMIT {limit})"
        )[0][0]

    query = f"FROM {table.sql} WHERE NOT regexp_matches({table.text(name)}, '^\\d{{4}}[-/]|^\\D*$') LIMIT 1"
    if not table.db.rows(f"SELECT 1 {query}"):
        return "date"
    counts = {kind: misfits(kind, _SAMPLE_ROWS) for kind in _DATE_FORMATS}
    if counts["day first"] == counts["month first"] == 0:
        line, cell = table.db.rows(f"SELECT {table.line}, {table.text(name)} {query}")[0]
        raise InputError(
            f"{table.title}, column {name!r}, row {line}: {cell!r} may have the day or the month first, and no other "
            "row tells which. Write the dates like 2024-01-31, or leave the column out with --ignore."
        )
    return min(counts, key=counts.__getitem__)
