"""Edge tables as arrays."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gadkit.errors import InputError
from gadkit.graph.mapped import ROW_BYTES, runs, spans
from gadkit.graph.table_spec import NUMBER, ColumnSpec, EdgeSpec, Options, TableSpec
from gadkit.io.tables.columns import describe, read_values
from gadkit.io.tables.ids import Ids, mismatch
from gadkit.io.tables.keys import codes_of
from gadkit.io.tables.numbers import GAPS
from gadkit.io.tables.summary import listed
from gadkit.io.tables.table import Table, literals

# Without a node table to tell, these are taken for ids.
_LIKE_NAMES = ("na", "nan", "nat")


@dataclass(frozen=True)
class EdgeRecords:
    # (2, E) sources and targets.
    index: np.ndarray
    # Each row's place among the spec's relations, if the table has a relation column.
    relation: np.ndarray | None
    weight: np.ndarray | None
    columns: dict[str, np.ndarray]

    def of_relation(self, code: int, least: int = 1) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
        """The index and weights of one relation's edges, from runs of at least `least` rows."""
        for run in spans(self.index.shape[1], ROW_BYTES, least):
            rows = slice(None) if self.relation is None else self.relation[run] == code
            yield self.index[:, run][:, rows], None if self.weight is None else self.weight[run][rows]

    def links(self, code: int, least: int = 1) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
        """`of_relation`, without the rows whose weight is zero, negative or missing."""
        for index, weight in self.of_relation(code, least):
            linking = slice(None) if weight is None or (weight > 0).all() else weight > 0
            yield index[:, linking], None if weight is None else weight[linking]

    def keep(self, rows: np.ndarray, renumbered: np.ndarray) -> "EdgeRecords":
        relation, weight = (None if values is None else values[rows] for values in (self.relation, self.weight))
        columns = {name: values[rows] for name, values in self.columns.items()}
        return EdgeRecords(renumbered[self.index[:, rows]], relation, weight, columns)


def read_edges(tables: dict[str, Table], spec: TableSpec, ids: Ids) -> dict[str, EdgeRecords]:
    """Records for each of the spec's edge tables. Ids that the node table lacks become nodes.

    Rows that are no edges are dropped from `tables`.
    """
    summary, given = ids.db.summary, [own for own in spec.edges if own.name in tables]
    ends = {own.name: _ends(tables[own.name], own, spec.options) for own in given}

    def id_columns(own: EdgeSpec) -> list[tuple[Table, str]]:
        return [(tables[own.name].typed(end, kind), end) for end, kind in zip(ends[own.name], own.types, strict=True)]

    def indices() -> dict[str, np.ndarray]:
        found = {name: ids.db.space.empty(np.int32, 2, table.num_rows) for name, table in tables.items()}
        for own in given:
            for (table, end), nodes in zip(id_columns(own), found[own.name], strict=True):
                ids.rows_of(table, end, nodes)
        return found

    for own in given:
        tables[own.name] = _without_new_relations(tables[own.name], own, spec.format_1)
    index = indices() if ids.num_listed else {}
    if tables and (not index or any(some.min() < 0 for nodes in index.values() for (some,) in runs(nodes))):
        for name, table in tables.items():
            tables[name] = _without_gaps(table, ends[name], index.get(name), spec.options)
        ids.extend([column for own in given for column in id_columns(own)])
        index = indices()
        if not spec.format_1 and (damaged := ids.damaged()):
            for name, nodes in index.items():
                for end, own_nodes in zip(ends[name], nodes, strict=True):
                    tables[name].refuse(end, own_nodes == damaged[0], damaged[1])
    if ids.num_listed and (unlisted := ids.count_unlisted(spec.listed_types)):
        near = ids.near_misses()
        for own in given:
            if not spec.types or set(own.types) & set(spec.listed_types):
                _require_matched(tables[own.name], ends[own.name], index[own.name], ids, near)
        summary.unmatched_edge_ids = unlisted
        summary.warnings.append(
            f"{summary.unmatched_edge_ids:,} unmatched ids in the edges are not in the node table. "
            "They became nodes with missing features."
        )
    return {
        own.name: _records(tables[own.name], own, spec, index[own.name]) if own in given else _absent(own)
        for own in spec.edges
    }


def _ends(table: Table, own: EdgeSpec, options: Options) -> list[str]:
    ends = []
    for role, given, known in (("source", options.source, own.source), ("target", options.target, own.target)):
        ends.append(table.find(given) or table.column(known, f"Name the {role} column with --{role}.").name)
        table.assign(role, ends[-1])
    return ends


def _without_new_relations(table: Table, own: EdgeSpec, format_1: bool) -> Table:
    if own.relation is None:
        return table
    table.column(own.relation, "The model was trained with it.")
    codes = codes_of(table, own.relation, own.relations, format_1)
    if all(some.min() >= 0 for (some,) in runs(codes)):
        return table
    return _without(table, own.relation, codes < 0, f"is none of the relations {listed(own.relations)}.")


def _without_gaps(table: Table, ends: list[str], index: np.ndarray | None, options: Options) -> Table:
    """NULL and the like would become hubs, unless the node table has them as ids."""
    words = [word for word in GAPS if index is not None or word not in _LIKE_NAMES]
    missing = (literals([*words, *table.missing_in(end, options.missing)]) for end in ends)
    conditions = [
        f"coalesce(lower({table.text(end)}) IN ({own}), true)" for end, own in zip(ends, missing, strict=True)
    ]
    if not table.anywhere(" OR ".join(conditions)):
        return table
    gaps = np.stack([table.values(condition) for condition in conditions])
    if index is not None:
        for some, nodes in runs(gaps, index):
            some &= nodes < 0
    rows = gaps[0] | gaps[1]
    return _without(table, ends[gaps[:, rows.argmax()].argmax()], rows, "is no id.") if rows.any() else table


def _without(table: Table, column: str, rows: np.ndarray, problem: str) -> Table:
    if not rows.any():
        return table
    error = table.error(column, int(rows.argmax()), problem)
    if rows.all():
        raise InputError(f"{error} Without such rows, no edge is left.")
    table.warn(f"{error} {rows.sum():,} such edges were left out.")
    return table.without(rows)


def named_at_ends(index: np.ndarray, num_nodes: int) -> np.ndarray:
    """(2, N) whether each node is a source, and whether it is a target."""
    named = np.zeros((2, num_nodes), bool)
    for (some,) in runs(index):
        named[0, some[0]] = named[1, some[1]] = True
    return named


def _require_matched(table: Table, ends: list[str], index: np.ndarray, ids: Ids, near: np.ndarray) -> None:
    """One end may be outsiders, such as merchants, and the nodes may be a few of those in the edges."""
    named = named_at_ends(index, len(near))
    totals, failed = named.sum(1), named[:, ids.num_listed :].sum(1)
    for side, missed in enumerate((named & near).sum(1)):
        if missed > min(failed[side] / 2, totals[side] / 10):
            raise table.error(
                ends[side],
                int(near[index[side]].argmax()),
                f"differs from an id of the node table only by case, white space or a final .0, as {missed:,} of this "
                f"column's {totals[side]:,} ids do. Write the ids alike in both tables.",
            )
    if (failed > totals / 2).all() and named[:, : ids.num_listed].any(0).mean() <= 0.5:
        unmatched = index[0] >= ids.num_listed
        raise mismatch(table, ends[0], unmatched, int(failed[0]), int(totals[0]), ids.nodes, ids.text()[0])


def _records(table: Table, own: EdgeSpec, spec: TableSpec, index: np.ndarray) -> EdgeRecords:
    relation = weight = None
    if own.relation:
        table.assign("relation", own.relation)
        relation = codes_of(table, own.relation, own.relations, spec.format_1)
    columns = {column.name: read_values(table, column, spec) for column in own.columns}
    for column in own.columns:
        table.assign(f"{describe(column)}, summarised per node", column.name)
    if own.weight:
        table.assign("weight", own.weight)
        is_read = any((column.name, column.kind) == (own.weight, NUMBER) for column in own.columns)
        weight = columns[own.weight] if is_read else read_values(table, ColumnSpec(own.weight, NUMBER), spec)
        weightless = sum(int((~(some > 0)).sum()) for (some,) in runs(weight))
        if weightless and weightless == len(weight):
            raise table.error(own.weight, 0, "is not positive, and neither is any other weight.")
        if weightless:
            table.warn(
                f"{weightless:,} rows of {table.title} have no positive weight in {own.weight!r}. They link nothing, "
                "but count in the summaries of edges."
            )
    return EdgeRecords(index, relation, weight, columns)


def _absent(own: EdgeSpec) -> EdgeRecords:
    nothing = np.empty(0)
    columns = {column.name: nothing for column in own.columns}
    return EdgeRecords(np.empty((2, 0), np.int32), nothing if own.relation else None, None, columns)
