"""Tables as typed columns: `open_sources`, then `infer` or `later_spec`, then `read_links` and `read_columns`."""

from gadkit.io.tables.inference import infer, later_spec, with_categories
from gadkit.io.tables.opening import Sources, open_sources
from gadkit.io.tables.records import Records, read_columns, read_links
from gadkit.io.tables.summary import Summary, TableWarning

__all__ = [
    "Records",
    "Sources",
    "Summary",
    "TableWarning",
    "infer",
    "later_spec",
    "open_sources",
    "read_columns",
    "read_links",
    "with_categories",
]
