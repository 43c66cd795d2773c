"""The columns that become features or shared keys."""

from dataclasses import replace

import numpy as np

from gadkit.graph.table_spec import EMPTY, NUMBER, STEPS, TEXT, ColumnSpec, TableSpec
from gadkit.io.tables.kinds import GAPS, read_numbers
from gadkit.io.tables.table import Table, literals

MOST_CATEGORIES = 128
# Fewer different values than this are categories, even if none repeats.
_FEWEST_UNIQUE = 20


def read_values(table: Table, column: ColumnSpec, spec: TableSpec) -> np.ndarray:
    """(rows,) float64, with NaN where a value is missing. Text becomes codes, and times become days or steps."""
    if column.kind == EMPTY:
        return np.broadcast_to(np.nan, table.num_rows)
    table.column(column.name, "The model was trained with it.")
    if column.kind != TEXT:
        return read_numbers(table, column, spec)
    codes = table.positions(_category(table, column.name), table.db.lookup(column.categories))
    numbers = table.db.space.empty(np.float64, len(codes))
    numbers[:] = np.where(codes < 0, np.nan, codes)
    return numbers


def describe(column: ColumnSpec) -> str:
    text = f"categories (the {MOST_CATEGORIES} commonest; try --link-by)" if column.cut else "categories"
    return {NUMBER: "numbers", STEPS: "steps of time", TEXT: text, EMPTY: "empty"}.get(column.kind, "dates")


def read_keys(table: Table, name: str) -> np.ndarray:
    """One number per distinct value, and -1 where it is missing."""
    text = table.text(name)
    key = f"CASE WHEN lower({text}) NOT IN ({literals(GAPS)}) THEN {text} END"
    return table.positions(text, table.distinct(key))


def learn_categories(table: Table, column: ColumnSpec, past: np.ndarray) -> ColumnSpec | None:
    """None if most values occur once, as names do."""
    rows, key = f"{table.sql} POSITIONAL JOIN {table.db.view({'past': past})}", _category(table, column.name)
    counted = table.db.store(f"SELECT {key} AS key, count(*) AS n FROM {rows} WHERE past AND key NOT NULL GROUP BY key")
    distinct, filled, single = table.db.rows(f"SELECT count(*), sum(n), count(*) FILTER (n = 1) FROM {counted}")[0]
    if distinct > _FEWEST_UNIQUE and single > filled / 2:
        return table.assign("left out as unique text", column.name)
    commonest = table.db.rows(f"SELECT key FROM {counted} ORDER BY n DESC, key LIMIT {MOST_CATEGORIES}")
    return replace(column, categories=tuple(sorted(key for (key,) in commonest)), cut=distinct > MOST_CATEGORIES)


def _category(table: Table, name: str) -> str:
    """Some systems store an accent as a character of its own."""
    return f"nfc_normalize({table.text(name)})"
