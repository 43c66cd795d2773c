"""All the tables of one reading, opened and named."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from gadkit.errors import InputError, unknown_name
from gadkit.graph.table_spec import Options, TableSpec
from gadkit.io.tables.combining import combined
from gadkit.io.tables.database import Database
from gadkit.io.tables.edge_names import Named, edge_tables
from gadkit.io.tables.node_types import id_column, only, stacked, type_of
from gadkit.io.tables.roles import USUAL_NAMES
from gadkit.io.tables.sources import open_table
from gadkit.io.tables.summary import listed
from gadkit.io.tables.table import Table, folded
from gadkit.io.tables.text import Hints

_SEPARATORS = "\t", ";", ",", "|"
_ROLES = "id", "label", "source", "target", "relation", "weight"
_NAMING_COLUMNS = *_ROLES, "time", "ignore", "category", "link_by", "date_format", "types"


@dataclass(frozen=True)
class Sources:
    db: Database
    nodes: Table | None
    # The node table's column of ids.
    id: str
    edges: dict[str, Table]
    labels: Table | None
    # Whether there are several types of node, and the column of ids in the node table of each that has one.
    typed: bool
    id_columns: dict[str, str]


def open_sources(
    db: Database,
    nodes: list[Named],
    edges: list[Named],
    labels: list[Any],
    options: Options,
    trained: TableSpec | None,
    advance: Callable[[str], None],
) -> Sources:
    """With a spec that a model was `trained` with, the edge tables get the names that they had then."""
    known = trained or TableSpec(Options())
    names = [*USUAL_NAMES, *(name for option in _NAMING_COLUMNS for name in _named(options, option))]
    names += [column.name for column in known.columns]
    names += [end for own in known.edges for end in (own.source, own.target)]
    separators = (options.separator,) if options.separator else (known.options.separator or "\t", *_SEPARATORS)
    holding_ids: list[tuple[Table, str]] = []

    def is_node(cell: str) -> bool:
        return any(table.anywhere(f"{table.text(name)} = ?", cell) for table, name in holding_ids)

    def opened(source: Any, role: str) -> Table:
        advance(f"reading the {role}s")
        hints = Hints(set(map(folded, names)), 2 if role == "edge" else 1, is_node, separators, options.quoting)
        return open_table(db, source, role, hints, options, known.options.encoding)

    node_table, ids, id_columns = None, "", dict[str, str]()
    typed = bool(known.types) if trained else _has_types(nodes, options)
    if nodes:
        tables = [(kind if typed else "", opened(source, "node")) for kind, source in nodes]
        whole = _by_type(tables, typed, options, known)
        features = {folded(column.name) for column in known.columns}
        node_table, ids = stacked(whole, _shared_columns(options), features) if typed else whole[""]
        node_table, id_columns = node_table.counted(), {kind: name for kind, (_, name) in whole.items() if typed}
        holding_ids.append((node_table, ids))
    elif known.columns or options.link_by:
        raise InputError(f"{'The model' if trained else '--link-by'} needs a node table. Give it with --nodes.")
    by_name = edge_tables(edges, [opened(source, "edge") for _, source in edges], known.edges if trained else None)
    holding_ids += [(table, name) for table in by_name.values() for name in table.names[:2]]
    listing = _as_one([opened(source, "label") for source in labels], "", options).counted() if labels else None
    sources = Sources(db, node_table, ids, by_name, listing, typed, id_columns)
    _require_columns(sources, options, known.options)
    return sources


def _as_one(tables: list[Table], kind: str, options: Options) -> Table:
    return combined(tables, lambda each: id_column(each, kind, options))


def _by_type(
    tables: list[tuple[str | None, Table]], typed: bool, options: Options, known: TableSpec
) -> dict[str, tuple[Table, str]]:
    """Each type's node table, with its column of ids. Without types, there is one, whose name is empty."""
    if options.id and len(tables) == 1:
        tables[0][1].column(options.id, "Name the column of ids with --id.")
    groups: dict[str, list[Table]] = {}
    for kind, table in tables:
        if typed and not kind:
            kind = type_of(table, id_column(table, "", options), options, {}, only(known.listed_types))
        groups.setdefault(kind or "", []).append(table)
    if known.types and sorted(groups) != sorted(known.listed_types):
        raise InputError(f"The model needs --nodes TYPE=FILE for these types: {listed(known.listed_types) or 'none'}.")
    whole = {kind: _as_one(own, kind, options) for kind, own in groups.items()}
    return {kind: (table, id_column(table, kind, options)) for kind, table in whole.items()}


def _shared_columns(options: Options) -> set[str]:
    """Those that an option names."""
    named = [name for option in _NAMING_COLUMNS for name in _named(options, option)]
    named += [each.partition("=")[0] for each in options.missing if "=" in each]
    return set(map(folded, named))


def _has_types(nodes: list[Named], options: Options) -> bool:
    """Not if the options only say that the ends of edges are of one type."""
    types = {*dict(options.types).values(), *(kind for kind, _ in nodes if kind)}
    return len(types) > 1 or (len(types) == 1 and len(options.types) < 2)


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
            if option in ("id", "types") and folded(name) in map(folded, sources.id_columns.values()):
                continue
            flag = f"--{option.replace('_', '-').removesuffix('s')}"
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
