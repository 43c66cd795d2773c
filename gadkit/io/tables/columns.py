"""The columns that become features or shared keys."""

import re
from dataclasses import dataclass

import numpy as np

from gadkit.io.tables.kinds import EMPTY, GAPS, TEXT, infer_kind, read_numbers
from gadkit.io.tables.layout import Reading
from gadkit.io.tables.roles import looks_like_label, others, present
from gadkit.io.tables.table import Table, literals

MOST_CATEGORIES = 128
# Fewer different values than this are categories, even if none repeats.
_FEWEST_UNIQUE = 20
_FRAME_INDEX = re.compile(r"Unnamed: 0|__index_level_0__")
_NEEDED = "The model was trained with it."


@dataclass(frozen=True)
class Values:
    kind: str
    # NaN for gaps. Text is held as codes, and times as days or steps.
    numbers: np.ndarray
    categories: tuple[str, ...] = ()


def choose_kinds(reading: Reading, table: Table, taken: list[str | None], may_hold_label: bool) -> dict[str, str]:
    """The kind of each column that has no other role and is not left out."""
    layout, summary, kinds = reading.layout, reading.summary, {}
    for name in present(table, layout.ignore):
        summary.assign(table, "ignored", name)
    for name in others(table, [*taken, *layout.ignore]):
        if _FRAME_INDEX.fullmatch(name):
            summary.assign(table, "left out as row numbers", name)
        elif name == table.find(layout.label) or (may_hold_label and looks_like_label(table, name)):
            summary.assign(table, "left out as a label", name)
            summary.warnings.append(
                f"the column {name!r} of {table.title} looks like a label, so it is no feature. Labels of nodes are "
                "named with --label. If it is a feature, rename it."
            )
        elif name in present(table, layout.category):
            kinds[name] = TEXT
        else:
            kinds[name] = infer_kind(table, name, layout.decimal_comma, name in present(table, layout.time))
    return kinds


def read_values(reading: Reading, table: Table, name: str, kind: str) -> Values:
    """A column of numbers or times."""
    if kind == EMPTY:
        return Values(kind, np.broadcast_to(np.nan, table.num_rows))
    table.column(name, _NEEDED)
    return Values(kind, read_numbers(table, name, kind, reading.layout.decimal_comma))


def read_features(reading: Reading, table: Table, past: np.ndarray) -> dict[str, Values]:
    """The node table's features. Categories are learned from the rows in `past` alone."""
    features = {}
    for name, kind in dict(reading.layout.kinds).items():
        values = _read_text(reading, table, name, past) if kind == TEXT else read_values(reading, table, name, kind)
        if values is None:
            del reading.layout.kinds[name]
            reading.summary.assign(table, "left out as unique text", name)
            continue
        features[name] = values
        reading.summary.assign(table, describe(kind, name in reading.layout.cut), name)
    return features


def describe(kind: str, cut: bool = False) -> str:
    text = f"categories (the {MOST_CATEGORIES} commonest; try --link-by)" if cut else "categories"
    return {"number": "numbers", "steps": "steps of time", TEXT: text, EMPTY: "empty"}.get(kind, "dates")


def read_keys(reading: Reading, table: Table, name: str) -> np.ndarray:
    """One number per distinct value, and -1 for a gap."""
    text = table.text(name)
    reading.summary.assign(table, "links by", name)
    key = f"CASE WHEN lower({text}) NOT IN ({literals(GAPS)}) THEN {text} END"
    return table.positions(text, table.distinct(key))


def _category(table: Table, name: str) -> str:
    """Some systems store an accent as a character of its own."""
    return f"nfc_normalize({table.text(name)})"


def _read_text(reading: Reading, table: Table, name: str, past: np.ndarray) -> Values | None:
    table.column(name, _NEEDED)
    categories = _learn_categories(reading, table, name, past) if reading.learning else reading.categories[name]
    if categories is None:
        return None
    codes = table.positions(_category(table, name), table.db.lookup(categories))
    numbers = table.db.space.empty(np.float64, len(codes))
    numbers[:] = np.where(codes < 0, np.nan, codes)
    return Values(TEXT, numbers, tuple(categories))


def _learn_categories(reading: Reading, table: Table, name: str, past: np.ndarray) -> list[str] | None:
    """None if most values occur once, as names do."""
    rows = f"{table.sql} POSITIONAL JOIN {table.db.view({'past': past})}"
    counts = (
        f"SELECT {_category(table, name)} AS key, count(*) AS n FROM {rows} WHERE past AND key NOT NULL GROUP BY key"
    )
    counted = table.db.store(counts)
    distinct, filled, single = table.db.rows(f"SELECT count(*), sum(n), count(*) FILTER (n = 1) FROM {counted}")[0]
    if distinct > _FEWEST_UNIQUE and single > filled / 2:
        return None
    if distinct > MOST_CATEGORIES:
        reading.layout.cut.append(name)
    return sorted(
        key for (key,) in table.db.rows(f"SELECT key FROM {counted} ORDER BY n DESC, key LIMIT {MOST_CATEGORIES}")
    )
