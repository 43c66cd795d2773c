"""Cells as times. A kind of time is stored in model files, so its meaning must not change.

The kinds are `date` (year first, or with the month's name), those of `NUMERIC_ORDERS` and `AS_NUMBERS`, `yyyymmdd`,
`steps` of no known length, and format 1's `month name`.
"""

import re
from functools import reduce

import numpy as np

from gadkit.errors import InputError
from gadkit.graph.mapped import runs
from gadkit.graph.table_spec import STEPS, ColumnSpec, Options, TableSpec
from gadkit.io.tables.numbers import gap_sql, number_sql
from gadkit.io.tables.table import Table, folded, literals

DATE, COMPACT, EXCEL = "date", "yyyymmdd", "excel"
_DAY = 86_400
# Per way to write a time as a number: what a day adds to it, and the day from which it counts.
AS_NUMBERS = {"seconds": (_DAY, 0), "milliseconds": (_DAY * 10**3, 0), "microseconds": (_DAY * 10**6, 0)}
AS_NUMBERS |= {"nanoseconds": (_DAY * 10**9, 0), EXCEL: (1, -25_569)}
NUMERIC_ORDERS = {"day first": ("%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y"), "month first": ("%m/%d/%Y", "%m-%d-%Y")}
_YEAR_FIRST = "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"
_MONTH_NAMED: tuple[str, ...] = "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d%b%Y", "%b %d, %Y", "%B %d, %Y"
_MONTH_NAMED += "%b %d %Y", "%B %d %Y", "%a, %d %b %Y", "%a %b %d %Y", "%A, %B %d, %Y"
_MONTH_NAMED += "%A, %d %B %Y", "%d/%b/%Y", "%d. %B %Y"
# Times that `_PARTS` cannot take apart, and how it can: 20240131T0930, Wed Jan 31 09:30:00 UTC 2024, January 31st.
_RESPELLINGS = (
    (r"^(\d{4})(\d\d)(\d\d)[T ](\d\d):?(\d\d):?(\d\d)", r"\1-\2-\3 \4:\5:\6"),
    (r"^(\d{4})(\d\d)(\d\d)[T ]?(\d\d):?(\d\d)(Z|$)", r"\1-\2-\3 \4:\5"),
    (r"^(\w+ \w+) +(\d\d?) (\d\d:.*) (\d{4})$", r"\1 \2 \4 \3"),
    (r"(\d)(st|nd|rd|th)\b|\[[\w/]+\]$", r"\1"),
)
_PARTS = r"^(.*?)(?:[T\s,_:]+(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?)[\s\pZ]*([AaPp]\.?[Mm]\b\.?)?\s*(.*))?$"
# Hours east of Greenwich. CST, IST and others name several zones.
_ZONES = {"": 0, "Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3}
_ZONES |= {"MSK": 3, "HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
_ZONES |= {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "AKST": -9, "AKDT": -8}
_OFFSET = r"(?:UTC|GMT)?([-+])(\d\d?):?(\d\d)?(?: \(?[\w ]+\)?)?"
# What systems write for "no date".
_UNSET = "0", "-1", "00000000", "99999999", "0000-00-00", "0000-00-00 00:00:00"
# The year 10,000.
_TOO_LATE = 2_932_897
# The year 2030, and the hundred years before it.
_UNBORN, _CENTURY = 21_915, 36_525
NAMED_AS_BIRTH = re.compile(r"birth|born|(?<![a-z])dob(?![a-z])", re.IGNORECASE)


def format_of(name: str, options: Options) -> str | None:
    return next((form for column, form in options.date_format if folded(column) == folded(name)), None)


def read_days(table: Table, column: ColumnSpec, spec: TableSpec) -> np.ndarray:
    """(rows,) float64 days since 1970 in UTC, or steps, with NaN for missing values."""
    import duckdb

    name, form = column.name, None if column.kind == STEPS else format_of(column.name, spec.options)
    text, values = table.text(name), table.db.space.empty(np.float64, table.num_rows)
    respelled = reduce(lambda cell, rule: f"regexp_replace({cell}, {literals(rule)})", _RESPELLINGS, text)
    whole = _whole_cell(table, column, form, spec)
    try:
        row = table.fill(values, whole)
        for cell in (text, respelled):
            if row is None or column.kind == STEPS:
                break
            parts = f"regexp_extract({cell}, {literals([_PARTS])}, ['day', 'clock', 'half', 'zone'])"
            source = f"(SELECT rowid, {whole} AS whole, {parts} AS part FROM {table.sql})"
            row = table.fill(values, f"coalesce(whole, {_from_parts(column.kind, form)} / {_DAY})", source)
    except duckdb.InvalidInputException as error:
        raise InputError(f"--date-format {name}={form} is no format such as %d/%m/%Y. ({error})") from error
    if row is not None:
        raise table.error(name, row, _why_unread(table.cell(name, row)[1] or "", name, form))
    first, bound = 0, np.finfo(np.float32).max if column.kind == STEPS or spec.format_1 else _TOO_LATE
    for (some,) in runs(values):
        table.refuse(name, np.abs(some) > bound, f"is too large for a time in {form or column.kind}.", first)
        if form is None and column.kind in AS_NUMBERS:
            table.refuse(name, (some > 0) & (some < 365), _in_another_unit(column), first)
        if form and "%y" in form and NAMED_AS_BIRTH.search(name):
            some[some >= _UNBORN] -= _CENTURY
        first += len(some)
    return values


def order_of(table: Table, name: str) -> str:
    """The kind of a column of dates, which a date such as 31/01/2024 must show."""
    text, like = table.text(name), r"^\d\d?[-/.]\d\d?[-/.]\d{4}"
    if not table.anywhere(f"{text} NOT LIKE '____-%' AND regexp_matches({text}, ?)", like):
        return DATE
    days = table.distinct(f"nullif(regexp_extract({text}, '{like}'), '')")
    misfits = {
        kind: table.db.rows(f"SELECT count(*) FROM {days} WHERE try_strptime(key, [{literals(forms)}]) IS NULL")[0][0]
        for kind, forms in NUMERIC_ORDERS.items()
    }
    if not any(misfits.values()):
        row = table.db.rows(f"SELECT min(rowid) FROM {table.sql} WHERE regexp_matches({text}, ?)", like)[0][0]
        options = f"--date-format '{name}=%d/%m/%Y' or '{name}=%m/%d/%Y'"
        raise table.error(
            name, row, f"may have the day or the month first, and no other row tells which. Give {options}."
        )
    return min(misfits, key=misfits.__getitem__)


def _whole_cell(table: Table, column: ColumnSpec, form: str | None, spec: TableSpec) -> str:
    """SQL for the days of the cells that need not be taken apart, and NULL for the others."""
    cells, text, kind = table.column(column.name), table.text(column.name), form or column.kind
    if cells.type.startswith(("DATE", "TIMESTAMP")) and kind != STEPS:
        return f"coalesce(epoch({cells.sql}) / {_DAY}, 'nan'::DOUBLE)"
    number = number_sql(table, column.name, spec.options.decimal_comma)
    if kind == STEPS:
        return number
    unset = f"CASE WHEN {text} IN ({literals(_UNSET)}) THEN 'nan'::DOUBLE END"
    ways = []
    if kind in AS_NUMBERS:
        ways = [unset] * (not spec.format_1) + [f"{number} / {AS_NUMBERS[kind][0]} + {AS_NUMBERS[kind][1]}"]
    elif kind == COMPACT:
        forms = literals(["%Y%m%d", "%Y%m%d%H%M%S"])
        ways = [f"CASE WHEN length({text}) IN (8, 14) THEN epoch(try_strptime({text}, [{forms}])) / {_DAY} END"]
    elif form and "%Z" not in form:
        ways = [f"{_by_formats(text, [form])} / {_DAY}"]
    if not (form or "").startswith("%Y"):
        # DuckDB would take 01-02-24 for a day in the year 1, and drops an offset unless it is asked for the slower
        # type, to which BST is Bangladesh's time.
        zoned = r"^\d{4}[-/]" if spec.format_1 else r"^\d{4}[-/][-/\d]+([T ][\d:.]+(Z|[-+][\d:]+)?)?$"
        ways.append(
            f"CASE WHEN {text} LIKE '____-__-__' OR {text} LIKE '____-__-_____:__:__' "
            f"THEN epoch(TRY_CAST({text} AS TIMESTAMP)) "
            f"WHEN regexp_matches({text}, '{zoned}') THEN epoch(TRY_CAST({text} AS TIMESTAMPTZ)) END / {_DAY}"
        )
    return f"coalesce({', '.join([*ways, gap_sql(text), unset])})"


def _by_formats(text: str, forms: list[str]) -> str:
    # To %Y, 24 is a year of antiquity.
    has_year = f"regexp_matches({text}, '\\d{{4}}')" if "%Y" in forms[0] else "true"
    return f"CASE WHEN {has_year} THEN epoch(try_strptime({text}, [{literals(forms)}])) END"


def _from_parts(kind: str, form: str | None) -> str:
    """SQL for the seconds since 1970, from a cell's day, clock, AM or PM, and zone."""
    if form and "%" in form:
        forms = [re.sub(r"[T\s,_:]+%-?[HI].*", "", form)]
    else:
        forms = [*NUMERIC_ORDERS.get(kind, ()), *_MONTH_NAMED]
    day = _by_formats("part.day", forms)
    if not (form or "").startswith("%Y"):
        day = f"if(regexp_matches(part.day, '^\\d{{4}}[-/.]'), {_by_formats('part.day', [*_YEAR_FIRST])}, {day})"
    clock = "if(part.clock = '', 0, epoch(TRY_CAST(replace(part.clock, ',', '.') AS TIME)))"
    local = f"({day} + if(part.half = '', {clock}, {clock} % 43200 + 43200 * (part.half ILIKE 'p%')::INT))"
    sign, hours, minutes = (f"regexp_extract(part.zone, '^{_OFFSET}$', {group})" for group in (1, 2, 3))
    offset = f"({sign} || '1')::INT * ({hours}::INT * 3600 + ('0' || {minutes})::INT * 60)"
    named = " ".join(f"WHEN '{zone}' THEN {hours * 3600}" for zone, hours in _ZONES.items())
    by_place = f"epoch(TRY_CAST(make_timestamp(({local} * 1e6)::BIGINT) || ' ' || part.zone AS TIMESTAMPTZ))"
    return (
        f"CASE WHEN regexp_full_match(part.zone, '{_OFFSET}') THEN {local} - {offset} "
        f"WHEN contains(part.zone, '/') THEN {by_place} ELSE {local} - CASE upper(part.zone) {named} END END"
    )


def _in_another_unit(column: ColumnSpec) -> str:
    return (
        f"falls in 1970 if it is in {column.kind}, as this column's times have been. Write them alike, give --missing "
        f"for it, or say how they are written, as in --date-format {column.name}=seconds or {column.name}=%Y%m%d."
    )


def _why_unread(cell: str, name: str, form: str | None) -> str:
    zone = re.search(r":\d\d\S*\s+(?:[AP]M\s+)?(?![AP]M$)([A-Za-z/_]+)$", cell)
    if zone and zone[1].upper() not in _ZONES:
        return (
            f"has the time zone {zone[1]}, which is unknown or stands for several. Write an offset such as +05:30, or "
            f"put {zone[1]} into --date-format to take the times as they are written."
        )
    if form:
        return f"does not fit --date-format {form}."
    if re.match(r"\d\d?[-/. ]?(\d\d?|[A-Za-z]{3})[-/. ]\d\d(?!\d)", cell) and not re.search(r"^\S*\d{4}", cell):
        return f"has no four-digit year to tell its order. Give it with --date-format, such as '{name}=%m/%d/%y'."
    return f"is no date like the others. Mend it, give --missing for it, or --date-format such as '{name}=%d/%m/%Y'."
