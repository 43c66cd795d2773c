"""What a column holds: numbers, text, times or nothing. A sample tells; reading the column then checks every cell."""

import re
from statistics import mode

import numpy as np

from gadkit.errors import InputError
from gadkit.graph.table_spec import EMPTY, NUMBER, STEPS, TEXT, ColumnSpec, Options
from gadkit.io.tables.numbers import (
    CURRENCY_CODES,
    GAPS,
    NO,
    NO_CENTS,
    YES,
    is_currency,
    is_plainly_grouped,
    number_sql,
    unit_of,
)
from gadkit.io.tables.table import Table, literals
from gadkit.io.tables.times import AS_NUMBERS, COMPACT, DATE, EXCEL, NAMED_AS_BIRTH, format_of, order_of

_SAMPLE_ROWS = 5000
# A few digits among codes do not make them numbers.
_FEW_CODES = 12
# Days since 1970 that a number must amount to, to pass for a time: 1995 to 2060, or for a birth, 1910 to 2100.
_RECENT, _LIVING = (9131, 32872), (-21915, 47482)
# Whatever their name, numbers that all amount to 2010 to 2035 are seldom anything else.
_PRESENT = 14610, 23741
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_LIKE_A_DATE = re.compile(
    r"([A-Z][a-z]{2,8}, )?(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(\d\d)?|\d\d?\.\d\d?\.\d{4}"
    r"|(19|20)\d\d\.\d\d\.\d\d|\d\d?[ -][^\W\d]{3,9}[ -]\d{4}|[^\W\d]{3,9} \d\d?, \d{4}"
    rf"|\d\d?[ -]?(?i:{_MONTHS})[ -]?\d\d(\d\d)?|[0-3]\d\.[01]\d\.\d\d"
    rf"|(19|20)\d\d[01]\d[0-3]\d(?=T\d{{4}}| \d\d:)|\d\d?/(?i:{_MONTHS})/\d{{4}}"
    rf"|\d\d?(\.|st|nd|rd|th) (?i:{_MONTHS})[a-z]* \d{{4}}"
    rf"|([A-Z][a-z]{{2}} )?(?i:{_MONTHS})[a-z]* +\d\d?(st|nd|rd|th)?,?( \d\d:.*)? \d{{4}})([ T,:].*)?"
)
# Also with thousands, in brackets, with a currency's code, or as a length of time.
_LIKE_A_NUMBER = re.compile(
    rf"[-+−–(]?({CURRENCY_CODES})?\s?[-−–]?(\d{{1,3}}([\s,.’']\d{{2,3}})+|\d+)([.,．]\d+)?"
    rf"(e[-+]?\d+|{NO_CENTS})?\s?([)-]|{CURRENCY_CODES})?|-?\d+ days?(,? \+?\d+:[\d:.]+)?"
    r"|(?-i:[A-Z]{3}) -?[\d,.]*\d[.,]\d\d",
    re.IGNORECASE,
)
_NAMED_AS_ID = re.compile(r"(^|[\W_])(?i:id)$|[a-z]I[dD]$")
_NAMED_AS_STEP = re.compile(r"(^|[\W_])(time|timestamp|ts|t|date|step|day|week|month|year)$", re.IGNORECASE)
# These two see a name's words, separated by spaces.
_NAMED_AS_DATE = re.compile(r"(?<!\bto )\b(date|datetime|dt|dob|birthdate|birthday)$|^date\b|\w(ed) on$")
_NAMED_AS_TIME = re.compile(
    r"time|date|created|opened| at$|^t$|^column\d+$|\b(ts|dt|day|seen|login|signup|joined|registered|closed|since"
    r"|modified|epoch|when|start|end|expiry|expires)\b|\w\w(?<!e)ed$|^(first|last) |datum|fecha"
)


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def named_as_id(name: str) -> bool:
    return bool(_NAMED_AS_ID.search(name))


def named_as_time(name: str) -> bool:
    return bool(_NAMED_AS_STEP.search(name))


def infer_column(table: Table, name: str, options: Options, as_time: bool = False) -> ColumnSpec:
    """`as_time` is for a column that is known to hold times."""
    table, form = table.blanked(name, options.missing), format_of(name, options)
    if form not in (None, NUMBER):
        return ColumnSpec(name, form if form in AS_NUMBERS else DATE)
    filled = table.db.rows(f"SELECT count({table.column(name).sql}) FROM {table.sql}")[0][0]
    if not filled:
        return ColumnSpec(name, EMPTY)
    # A column of mostly "NA" may have no value in the sample.
    sample = _sample(table, name, options, 1 + filled // _SAMPLE_ROWS) or _sample(table, name, options, 1)
    numbers = np.array([number for _, number in sample if number is not None])
    strays = [cell for cell, number in sample if number is None]
    if sum(map(bool, map(_LIKE_A_DATE.fullmatch, strays))) > len(sample) / 2:
        return ColumnSpec(name, order_of(table, name))
    if not sample or (named_as_id(name) and not as_time):
        return ColumnSpec(name, TEXT)
    if form is None and len(strays) <= len(sample) / 10 and (kind := _kind_of_time(table, name, numbers, as_time)):
        return ColumnSpec(name, kind)
    if as_time:
        return ColumnSpec(name, STEPS if len(numbers) else TEXT)
    units = {cell: unit_of(cell) for cell in set(strays)}
    one_unit = len(set(units.values())) == 1 and len(units) > _FEW_CODES
    is_amount = {cell: _is_amount(cell, unit, one_unit) for cell, unit in units.items()}
    amounts = [cell for cell in strays if is_amount[cell]]
    words = sum(cell.lower() in YES + NO for cell, _ in sample)
    repeated_codes = len(set(sample)) <= _FEW_CODES and len(strays) >= max(2, len(sample) / 10)
    are_codes = (numbers == numbers.round()).all() and not amounts and (len(set(strays)) > _FEW_CODES or repeated_codes)
    if strays and (are_codes or len(numbers) - words + len(amounts) <= len(sample) / 2):
        return ColumnSpec(name, TEXT)
    usual = mode([unit for cell in amounts if (unit := units[cell])] or [""])
    return ColumnSpec(name, NUMBER, usual, grouped=any(map(is_plainly_grouped, amounts)))


def _sample(table: Table, name: str, options: Options, one_in: int) -> list[tuple[str, float | None]]:
    """Cells that are not missing, each with the bare number that it spells."""
    text = table.text(name)
    return table.db.rows(
        f"SELECT {text}, {number_sql(table, name, options.decimal_comma)} FROM {table.sql} WHERE CASE "
        f"WHEN hash(rowid) % {one_in} = 0 THEN lower({text}) NOT IN ({literals(GAPS)}) END LIMIT {2 * _SAMPLE_ROWS}"
    )


def _is_amount(cell: str, unit: str | None, one_unit: bool) -> bool:
    """Unlike the codes R2, iOS 17.2 and 5G."""
    if (like_a_number := bool(_LIKE_A_NUMBER.fullmatch(cell))) or not unit:
        return like_a_number
    if unit.endswith("%") or is_currency(unit):
        return not unit.isalpha() or bool(re.search(r"[\s.,]", cell)) or (one_unit and cell[0].isdigit())
    return bool(re.fullmatch(r"[-(]?[\d,.]*\d([.,]\d+\)? \w{1,3}" + r"| \w+|[.,]\d+\w+" * one_unit + ")", cell))


def _kind_of_time(table: Table, name: str, numbers: np.ndarray, as_time: bool) -> str | None:
    """None if the numbers are just numbers."""
    words, numbers = (
        " ".join(words_of(name.rpartition(": ")[2])),
        numbers[np.isfinite(numbers) & (numbers != 0) & (numbers != -1)],
    )
    is_date = bool(_NAMED_AS_DATE.search(words))
    is_time = is_date or as_time or bool(_NAMED_AS_TIME.search(words))
    if not len(numbers):
        return None

    def share(kind: str, bounds: tuple[int, int]) -> float:
        days = numbers / AS_NUMBERS[kind][0] + AS_NUMBERS[kind][1]
        return ((bounds[0] < days) & (days < bounds[1])).mean()

    def within(kind: str, bounds: tuple[int, int]) -> bool:
        return share(kind, bounds) >= 0.9

    days = np.select([numbers > 1e13, is_time & (numbers > 1e11)], [numbers // 10**6, numbers // 10**4], numbers)
    year, varied = days // 10**4, len(np.unique(days)) > _FEW_CODES
    compact = np.isin(year, range(1900, 2101)) & _are_days(days // 100 % 100, days % 100)
    if (compact | (year == 9999)).mean() >= 0.98 and (is_time or varied):
        return COMPACT
    # Where units are mixed, reading names a cell in the rarer one.
    shares = {kind: share(kind, _RECENT) for kind in AS_NUMBERS if is_date or kind != EXCEL}
    if is_time and sum(shares.values()) >= 0.9:
        return max(shares, key=shares.__getitem__)
    if is_date and NAMED_AS_BIRTH.search(words) and within(EXCEL, _LIVING):
        return EXCEL
    may_be_serial = is_time and not as_time and table.has_header and within(EXCEL, _RECENT)
    may_be_digits = is_time and varied and not as_time and _spell_days(numbers)
    may_be_unix = varied and any(share(kind, _PRESENT) == 1 for kind in AS_NUMBERS if kind != EXCEL)
    if may_be_serial or may_be_digits or may_be_unix or (is_date and not as_time and np.median(numbers) >= 10_000):
        raise InputError(
            f"{table.title}, column {name!r}: are numbers such as {numbers[0]:.15g} dates? If so, say how they are "
            f"written, as in --date-format {name}=excel, {name}=seconds or {name}=%y%m%d. If not, give --date-format "
            f"{name}=number."
        )
    return None


def _are_days(month: np.ndarray, day: np.ndarray) -> np.ndarray:
    return np.isin(month, range(1, 13)) & np.isin(day, range(1, 32))


def _spell_days(numbers: np.ndarray) -> bool:
    """As 240131, 310124 and 01312024 do."""
    rest = np.where(numbers >= 10**6, numbers // 10**4, numbers // 100)
    orders = (numbers // 100 % 100, numbers % 100), divmod(rest, 100), divmod(rest, 100)[::-1]
    return numbers.min() > 10**4 and numbers.max() < 10**8 and any(_are_days(*each).all() for each in orders)
