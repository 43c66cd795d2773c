"""From tables to a graph or a store: `gadkit.io` parses them, and `gadkit.features` turns their values into columns."""

from gadkit.tables.preparing import prepare
from gadkit.tables.reading import Tables, read_tables

__all__ = ["Tables", "prepare", "read_tables"]
