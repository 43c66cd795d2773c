"""Text columns as categories and as shared keys. Case and outer white space change neither."""

from dataclasses import replace

import numpy as np

from gadkit.graph.mapped import runs
from gadkit.graph.table_spec import TEXT, ColumnSpec
from gadkit.io.tables.ids import ROUNDED
from gadkit.io.tables.numbers import GAPS
from gadkit.io.tables.summary import listed
from gadkit.io.tables.table import Column, Table, literals

MOST_CATEGORIES = 128
# Fewer different values than this are categories, even if none repeats.
_FEWEST_UNIQUE = 20
_WHITE_SPACE = " \t\r\n\u2007\u2009\u200b\u202f\u3000\ufeff"
_NEVER_A_KEY = (
    r"[(\[<]?(undefined|null|none|n/?a|unknown|empty|blank|missing|unspecified|redacted|no data"
    r"|not[ _](set|available|provided|applicable|specified|given|found|known))[)\]>]?|[-_.?*#:/]+|0+([-:.]0+){2,}"
    rf"|\[object object\]|\[\]|\{{\}}|#(value|ref|name|div/0|num)[!?]|02(:00){{5}}|0\.0\.0\.0/0|{ROUNDED}"
)
# These may be real keys, unless they have so many rows, and so many times more than any other key has.
_MAYBE_NO_KEY = (
    r"-1(\.0+)?|[-+0(). ]+|-?9{2,}|1{6,}|x+|f{8,}|0x0+|0?12345\d*|127\.0\.0\.1|::1|255\.255\.255\.255|localhost|nil|no"
    r"|false|test|default|other|dummy|guest|anonymous|tbd|(no|none|na|no-?e?mail|no-?reply|test|unknown|null|dummy)@.*"
    r"|[-+9(). ]{7,}|[-x* ]{4,}|n[./][ad]\.?|(no|unknown|missing|default)[-_ ][a-z]+|[a-z]+[-_ ](unknown|missing)"
)
_FEWEST_ROWS, _TIMES_COMMONER = 10, 4


def _spelling(text: str) -> str:
    """Some systems store an accent as a character of its own. Trimming is slow, so plain text is spared it."""
    tidy = f"nullif(trim(replace(nfc_normalize({text}), '\u00a0', ' '), '{_WHITE_SPACE}'), '')"
    return f"CASE WHEN regexp_full_match({text}, '[!-~]([ -~]*[!-~])?') THEN {text} ELSE {tidy} END"


def _key(text: str) -> str:
    return f"lower({_spelling(text)})"


def learn_categories(table: Table, column: ColumnSpec, past: np.ndarray) -> ColumnSpec | None:
    """Each in its commonest spelling. None if most values occur once, as names do."""
    rows, text = f"{table.sql} POSITIONAL JOIN {table.db.view({'past': past})}", table.text(column.name)
    spellings = table.db.store(
        f"SELECT {text} AS text, count(*) AS n FROM {rows} WHERE past AND text NOT NULL GROUP BY 1"
    )
    distinct, filled, single = table.db.rows(f"SELECT count(*), sum(n), count(*) FILTER (n = 1) FROM {spellings}")[0]
    if distinct > _FEWEST_UNIQUE and single > filled / 2:
        table.db.rows(f"DROP TABLE {spellings}")
        table.assign("left out as unique text", column.name)
        return None
    commonest = _commonest(table, spellings, MOST_CATEGORIES + 1)
    categories = tuple(sorted(name for name, _ in commonest[:MOST_CATEGORIES]))
    merged = any(several for _, several in commonest)
    return replace(column, categories=categories, cut=len(commonest) > MOST_CATEGORIES, merged=merged)


def commonest_values(table: Table, name: str, most: int) -> list[str]:
    """Each in its commonest spelling, in alphabetical order."""
    spellings = f"(SELECT {table.text(name)} AS text, count(*) AS n FROM {table.sql} GROUP BY 1)"
    return sorted(value for value, _ in _commonest(table, spellings, most))


def _commonest(table: Table, spellings: str, most: int) -> list[tuple[str, bool]]:
    """From a table of each `text` with its count `n`: the commonest values, and whether each has several spellings."""
    return table.db.rows(
        f"SELECT first({_spelling('text')} ORDER BY n DESC, text) AS name, count(*) > 1 FROM {spellings} "
        f"WHERE {_spelling('text')} NOT NULL GROUP BY {_key('text')} ORDER BY sum(n) DESC, name LIMIT {most}"
    )


def codes_of(table: Table, name: str, values: tuple[str, ...], format_1: bool) -> np.ndarray:
    """(rows,) int32: each cell's place among `values`, or -1."""
    key = "nfc_normalize({})".format if format_1 else _key
    lookup = table.db.store(f"SELECT {key('key')} AS key FROM {table.db.lookup(values)}")
    # Millions of edges may have a handful of spellings, so each is looked at once.
    spellings = Table(table.db, table.distinct(table.text(name)), table.title, (Column(name, "key"),))
    places = np.append(spellings.positions(key("t.key"), lookup), np.int32(-1))
    codes = table.positions(table.text(name), spellings.sql)
    for (some,) in runs(codes):
        some[:] = places[some]
    return codes


def read_categories(table: Table, column: ColumnSpec, format_1: bool) -> np.ndarray:
    """(rows,) float64 codes, with NaN for a missing or unknown value."""
    codes = codes_of(table, column.name, column.categories, format_1)
    numbers = table.db.space.empty(np.float64, len(codes))
    numbers[:] = np.where(codes < 0, np.nan, codes)
    return numbers


def learn_key(table: Table, name: str) -> ColumnSpec:
    keys = _keys(table, name, _key(table.text(name)))
    placeholders = _placeholders(keys)
    merged = keys.anywhere("c0 != written") and keys.values("count(DISTINCT c0) < count(DISTINCT written)")[0]
    table.db.rows(f"DROP TABLE {keys.sql}")
    return ColumnSpec(name, TEXT, missing=placeholders, merged=bool(merged or placeholders))


def read_keys(table: Table, column: ColumnSpec, format_1: bool) -> np.ndarray:
    """One number per distinct value, and -1 where it is missing. A placeholder may also be new since training."""
    text = table.text(column.name)
    keys = _keys(table, column.name, text if format_1 else _key(text))
    if placeholders := () if format_1 else _placeholders(keys):
        shown = listed(list(map(repr, placeholders)), 5)
        table.warn(f"placeholders in the column {column.name!r} of {table.title} link nothing: {shown}.")
    missing = literals((*GAPS, *column.missing, *placeholders))
    return keys.positions("c0", keys.distinct(f"CASE WHEN lower(c0) NOT IN ({missing}) THEN c0 END"))


def _keys(table: Table, name: str, key: str) -> Table:
    stored = table.db.store(f"SELECT {key} AS c0, {table.text(name)} AS written FROM {table.sql}")
    return Table(table.db, stored, table.title, (Column(name, "c0"),))


def _placeholders(keys: Table) -> tuple[str, ...]:
    like, real = f"regexp_full_match(c0, '{_NEVER_A_KEY}|{_MAYBE_NO_KEY}')", f"c0 NOT IN ({literals(GAPS)})"
    found = keys.db.rows(
        f"SELECT c0, count(*) AS n, regexp_full_match(c0, '{_NEVER_A_KEY}') AS never FROM {keys.sql} WHERE {like} "
        f"GROUP BY c0 HAVING {real} AND (never OR n >= {_FEWEST_ROWS}) ORDER BY n DESC, c0 LIMIT {MOST_CATEGORIES}"
    )
    counts = f"SELECT count(*) AS n FROM {keys.sql} WHERE {real} AND NOT {like} GROUP BY c0"
    usual = 0 if all(never for *_, never in found) else keys.db.rows(f"SELECT max(n) FROM ({counts})")[0][0] or 0
    return tuple(key for key, count, never in found if never or count >= _TIMES_COMMONER * usual)
