"""The columns that become features."""

import numpy as np

from gadkit.graph.table_spec import EMPTY, NUMBER, STEPS, TEXT, ColumnSpec, TableSpec
from gadkit.io.tables.keys import MOST_CATEGORIES, read_categories
from gadkit.io.tables.numbers import read_numbers
from gadkit.io.tables.table import Table
from gadkit.io.tables.times import read_days


def read_values(table: Table, column: ColumnSpec, spec: TableSpec) -> np.ndarray:
    """(rows,) float64, with NaN where a value is missing. Text becomes codes, and times become days or steps."""
    if column.kind == EMPTY:
        return np.broadcast_to(np.nan, table.num_rows)
    table.column(column.name, "The model was trained with it.")
    table = table.blanked(column.name, spec.options.missing)
    if column.kind == TEXT:
        return read_categories(table, column, spec.format_1)
    return read_days(table, column, spec) if column.is_time else read_numbers(table, column, spec)


def describe(column: ColumnSpec) -> str:
    text = f"categories (the {MOST_CATEGORIES} commonest; try --link-by)" if column.cut else "categories"
    numbers = f"numbers in {column.unit}" if column.unit else "numbers"
    return {NUMBER: numbers, STEPS: "steps of time", TEXT: text, EMPTY: "empty"}.get(column.kind, "dates")
