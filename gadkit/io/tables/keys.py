"""Text columns as categories and as shared keys. Case and outer white space change neither."""

from dataclasses import replace

import numpy as np

from gadkit.graph.table_spec import TEXT, ColumnSpec
from gadkit.io.tables.numbers import GAPS
from gadkit.io.tables.summary import listed
from gadkit.io.tables.table import Table, literals

MOST_CATEGORIES = 128
# Fewer different values than this are categories, even if none repeats.
_FEWEST_UNIQUE = 20
_WHITE_SPACE = " \t\r\n\u00a0\u2007\u2009\u200b\u202f\u3000\ufeff"
_NEVER_A_KEY = (
    r"[(\[<]?(undefined|null|none|n/?a|unknown|empty|blank|missing|unspecified|redacted|no data"
    r"|not[ _](set|available|provided|applicable|specified|given|found|known))[)\]>]?|[-_.?*#:/]+|0+([-:.]0+){2,}"
)
# These may be real keys, unless they have so many rows, and so many times more than any other key has.
_MAYBE_NO_KEY = (
    r"-1(\.0+)?|[-+0(). ]+|-?9{2,}|1{6,}|x+|f{8,}|0x0+|0?12345\d*|127\.0\.0\.1|::1|255\.255\.255\.255|localhost|nil|no"
    r"|false|test|default|other|dummy|guest|anonymous|tbd|(no|none|na|no-?e?mail|no-?reply|test|unknown|null|dummy)@.*"
)
_FEWEST_ROWS, _TIMES_COMMONER = 10, 4


def _spelling(text: str) -> str:
    """Some systems store an accent as a character of its own."""
    return f"nullif(trim(nfc_normalize({text}), '{_WHITE_SPACE}'), '')"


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
        return table.assign("left out as unique text", column.name)
    commonest = table.db.rows(
        f"SELECT first({_spelling('text')} ORDER BY n DESC, text) AS name, count(*) > 1 FROM {spellings} "
        f"WHERE {_spelling('text')} NOT NULL GROUP BY {_key('text')} ORDER BY sum(n) DESC, name "
        f"LIMIT {MOST_CATEGORIES + 1}"
    )
    categories = tuple(sorted(name for name, _ in commonest[:MOST_CATEGORIES]))
    merged = any(several for _, several in commonest)
    return replace(column, categories=categories, cut=len(commonest) > MOST_CATEGORIES, merged=merged)


def read_categories(table: Table, column: ColumnSpec, format_1: bool) -> np.ndarray:
    """(rows,) float64 codes, with NaN for a missing or unknown value."""
    key = "nfc_normalize({})".format if format_1 else _key
    lookup = table.db.store(f"SELECT {key('key')} AS key FROM {table.db.lookup(column.categories)}")
    codes = table.positions(key(table.text(column.name)), lookup)
    numbers = table.db.space.empty(np.float64, len(codes))
    numbers[:] = np.where(codes < 0, np.nan, codes)
    return numbers


def learn_key(table: Table, name: str) -> ColumnSpec:
    text, placeholders = table.text(name), _placeholders(table, name)
    merged = table.anywhere(f"{_key(text)} != {text}")
    merged = merged and table.values(f"count(DISTINCT {_key(text)}) < count(DISTINCT {text})")[0]
    return ColumnSpec(name, TEXT, missing=placeholders, merged=bool(merged or placeholders))


def read_keys(table: Table, column: ColumnSpec, format_1: bool) -> np.ndarray:
    """One number per distinct value, and -1 where it is missing. A placeholder may also be new since training."""
    text = table.text(column.name)
    key, placeholders = (text, ()) if format_1 else (_key(text), _placeholders(table, column.name))
    if placeholders:
        shown = listed(list(map(repr, placeholders)), 5)
        table.warn(f"placeholders in the column {column.name!r} of {table.title} link nothing: {shown}.")
    missing = literals((*GAPS, *column.missing, *placeholders))
    return table.positions(key, table.distinct(f"CASE WHEN lower({key}) NOT IN ({missing}) THEN {key} END"))


def _placeholders(table: Table, name: str) -> tuple[str, ...]:
    keys = f"(SELECT {_key(table.text(name))} AS key FROM {table.sql}) WHERE key NOT IN ({literals(GAPS)})"
    like = f"regexp_full_match(key, '{_NEVER_A_KEY}|{_MAYBE_NO_KEY}')"
    found = table.db.rows(
        f"SELECT key, count(*) AS n, regexp_full_match(key, '{_NEVER_A_KEY}') AS never FROM {keys} AND {like} "
        f"GROUP BY key HAVING never OR n >= {_FEWEST_ROWS} ORDER BY n DESC, key LIMIT {MOST_CATEGORIES}"
    )
    usual = 0
    if not all(never for _, _, never in found):
        usual = table.db.rows(f"SELECT max(n) FROM (SELECT count(*) AS n FROM {keys} AND NOT {like} GROUP BY key)")[0][
            0
        ]
    return tuple(key for key, count, never in found if never or count >= _TIMES_COMMONER * (usual or 0))
