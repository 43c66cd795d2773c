"""All the tables of one reading, opened and named."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from gadkit.errors import InputError, unknown_name
from gadkit.graph.table_spec import Options, TableSpec
from gadkit.io.tables.combining import combined
from gadkit.io.tables.database import Database
from gadkit.io.tables.edge_names import Named, edge_tables
from gadkit.io.tables.roles import USUAL_NAMES, find_id
from gadkit.io.tables.sources import open_table
from gadkit.io.tables.table import Table, folded
from gadkit.io.tables.text import Hints

_SEPARATORS = "\t", ";", ",", "|"
_ROLES = "id", "label", "source", "target", "relation", "weight"
_NAMING_COLUMNS = *_ROLES, "time", "ignore", "category", "link_by", "date_format"


@dataclass(frozen=True)
class Sources:
    db: Database
    nodes: Table | None
    # The node table's column of ids.
    id: str
    edges: dict[str, Table]
    labels: Table | None


def open_sources(
    db: Database,
    nodes: list[Any],
    edges: list[Named],
    labels: list[Any],
    options: Options,
    trained: TableSpec | None,
    advance: Callable[[str], None],
) -> Sources:
    """With a spec that a model was `trained` with, the edge tables get the names that they had then."""
    known = trained or TableSpec(Options())
    names = [*USUAL_NAMES, *(name for option in _NAMING_COLUMNS for name in _named(options, option))]
    names += [column.name for column in known.columns] + [
        end for own in known.edges for end in (own.source, own.target)
    ]
    separators = (options.separator,) if options.separator else (known.options.separator or "\t", *_SEPARATORS)
    holding_ids: list[tuple[Table, str]] = []

    def is_node(cell: str) -> bool:
        return any(table.anywhere(f"{table.text(name)} = ?", cell) for table, name in holding_ids)

    def opened(source: Any, role: str) -> Table:
        advance(f"reading the {role}s")
        hints = Hints(set(map(folded, names)), 2 if role == "edge" else 1, is_node, separators)
        return open_table(db, source, role, hints, options, known.options.encoding)

    def as_one(given: list[Any], role: str) -> Table | None:
        tables, taken = [opened(source, role) for source in given], [options.label, *options.link_by, *options.ignore]
        return combined(tables, lambda each: each.find(options.id) or find_id(each, taken)).counted() if given else None

    node_table, id_column = as_one(nodes, "node"), ""
    if node_table:
        name = options.id or find_id(node_table, [options.label, *options.link_by, *options.ignore])
        id_column = node_table.column(name, "Name the column of ids with --id.").name
        holding_ids.append((node_table, id_column))
    elif known.columns or options.link_by:
        raise InputError(f"{'The model' if trained else '--link-by'} needs a node table. Give it with --nodes.")
    by_name = edge_tables(edges, [opened(source, "edge") for _, source in edges], trained and trained.edges)
    holding_ids += [(table, name) for table in by_name.values() for name in table.names[:2]]
    sources = Sources(db, node_table, id_column, by_name, as_one(labels, "label"))
    _require_columns(sources, options, known.options)
    return sources


def _named(options: Options, option: str) -> list[str]:
    names = getattr(options, option) or ()
    return [names] if isinstance(names, str) else [each if isinstance(each, str) else each[0] for each in names]


def _require_columns(sources: Sources, options: Options, trained: Options) -> None:
    """A column that an option names must exist, unless it only repeats training, as an absent label does."""
    nodes, edges, labels = sources.nodes, list(sources.edges.values()), sources.labels
    homes: dict[str, Sequence[Table | None]] = {"id": [nodes or labels], "label": [labels or nodes]}
    homes |= dict.fromkeys(("source", "target", "relation", "weight"), edges) | {"category": [nodes]}
    for option in _NAMING_COLUMNS:
        tables = [table for table in homes.get(option, [nodes, *edges, labels]) if table]
        for name in _named(options, option):
            if folded(name) in map(folded, _named(trained, option)):
                continue
            flag = f"--{option.replace('_', '-')}"
            if (
                option == "label"
                and not any(each.find(name) for each in tables)
                and any(each.find(name) for each in edges)
            ):
                raise InputError(
                    f"{name!r} is a column of the edges, but labels are per node. To score those rows, give their "
                    "table as --nodes, with an id, and --link-by for each of the two ends."
                )
            if not tables:
                raise InputError(f"{flag} {name} names a column of a table that was not given.")
            if not any(table.find(name) for table in tables):
                where = f"{flag} column of {' or '.join(table.title for table in tables)}:"
                raise unknown_name(where, name, {name for table in tables for name in table.names})
