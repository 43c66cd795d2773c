"""Edge tables as arrays."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gadkit.errors import InputError
from gadkit.graph.mapped import spans
from gadkit.io.tables.columns import Values, choose_kinds, describe, read_values
from gadkit.io.tables.edge_summaries import count
from gadkit.io.tables.ids import Ids
from gadkit.io.tables.kinds import EMPTY, GAPS, NUMBER, TEXT
from gadkit.io.tables.layout import EdgeLayout, Reading
from gadkit.io.tables.roles import find_ends, named_as_source
from gadkit.io.tables.summary import listed
from gadkit.io.tables.table import ROW_BYTES, Table, literals, runs

MOST_RELATIONS = 64
# Without a node table to tell, these are taken for ids.
_LIKE_NAMES = ("na", "nan", "nat")


@dataclass(frozen=True)
class EdgeRecords:
    # (2, E) sources and targets.
    index: np.ndarray
    # Each row's place among the layout's relations, if the table has a relation column.
    relation: np.ndarray | None
    weight: np.ndarray | None
    columns: dict[str, Values]

    def of_relation(self, code: int, least: int = 1) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
        """The index and weights of one relation's edges, from runs of at least `least` rows."""
        for run in spans(self.index.shape[1], ROW_BYTES, least):
            rows = slice(None) if self.relation is None else self.relation[run] == code
            yield self.index[:, run][:, rows], None if self.weight is None else self.weight[run][rows]

    def keep(self, rows: np.ndarray, renumbered: np.ndarray) -> "EdgeRecords":
        relation, weight = (None if values is None else values[rows] for values in (self.relation, self.weight))
        columns = {name: Values(values.kind, values.numbers[rows]) for name, values in self.columns.items()}
        return EdgeRecords(renumbered[self.index[:, rows]], relation, weight, columns)


def read_edges(reading: Reading, tables: dict[str, Table], ids: Ids) -> dict[str, EdgeRecords]:
    """Records for each of the layout's edge tables. Ids that the node table lacks become nodes.

    Rows that are no edges are dropped from `tables`.
    """
    layout, summary = reading.layout, reading.summary
    if reading.learning:
        layout.edges = {name: _learn_layout(reading, table) for name, table in tables.items()}
    ends = {name: _ends(reading, table, layout.edges[name]) for name, table in tables.items()}

    def indices() -> dict[str, np.ndarray]:
        found = {name: reading.db.space.empty(np.int32, 2, table.num_rows) for name, table in tables.items()}
        for name, table in tables.items():
            for end, nodes in zip(ends[name], found[name], strict=True):
                ids.rows_of(table, end, nodes)
        return found

    for name, own in layout.edges.items():
        if name in tables and own.relation and not reading.learning:
            tables[name] = _without_new_relations(reading, tables[name], own.relation, own.relations)
    index = indices() if ids.num_listed else {}
    if tables and (not index or any(some.min() < 0 for nodes in index.values() for (some,) in runs(nodes))):
        for name, table in tables.items():
            tables[name] = _without_gaps(reading, table, ends[name], index.get(name))
        ids.extend([(tables[name], end) for name in tables for end in ends[name]])
        index = indices()
    if ids.num_listed and len(ids) > ids.num_listed:
        near = ids.near_misses()
        for name, table in tables.items():
            _require_matched(table, ends[name], index[name], ids, near)
        summary.unmatched_edge_ids = len(ids) - ids.num_listed
        summary.warnings.append(
            f"{summary.unmatched_edge_ids:,} unmatched ids in the edges are not in the node table. "
            "They became nodes with missing features."
        )
    return {
        name: _records(reading, tables[name], own, index[name]) if name in tables else _absent(own)
        for name, own in layout.edges.items()
    }


def _learn_layout(reading: Reading, table: Table) -> EdgeLayout:
    layout = reading.layout
    relation, weight = table.find(layout.relation), table.find(layout.weight)
    taken = [relation, weight, *layout.time, *layout.ignore]
    source, target = find_ends(table, table.find(layout.source), table.find(layout.target), taken)
    if table.has_header and not (layout.source or layout.target or layout.id or named_as_source(source)):
        reading.summary.warnings.append(
            f"the first row of {table.title} ({source!r}, {target!r}) was taken for its header. If it is an edge, put "
            "the row source,target above it."
        )
    kinds = choose_kinds(reading, table, [source, target, relation], may_hold_label=True)
    for name in [name for name, kind in kinds.items() if kind in (TEXT, EMPTY)]:
        reading.summary.assign(table, f"left out as {kinds.pop(name)}", name)
    relations = []
    if relation:
        lookup = table.distinct(table.text(relation))
        relations = [value for (value,) in table.db.rows(f"FROM {lookup} LIMIT {MOST_RELATIONS + 1}")]
    if len(relations) > MOST_RELATIONS:
        raise InputError(f"{table.title}, column {relation!r} names more than {MOST_RELATIONS} relations.")
    return EdgeLayout(source, target, relation, weight, kinds, relations)


def _ends(reading: Reading, table: Table, own: EdgeLayout) -> list[str]:
    ends = []
    for role, given, known in (
        ("source", reading.layout.source, own.source),
        ("target", reading.layout.target, own.target),
    ):
        ends.append(table.find(given) or table.column(known, f"Name the {role} column with --{role}.").name)
        reading.summary.assign(table, role, ends[-1])
    return ends


def _without_new_relations(reading: Reading, table: Table, column: str, known: list[str]) -> Table:
    table.column(column, "The model was trained with it.")
    new = table.positions(table.text(column), table.db.lookup(known)) < 0
    problem = f"is none of the relations {listed(known)}."
    return _without(reading, table, column, new, problem)


def _without_gaps(reading: Reading, table: Table, ends: list[str], index: np.ndarray | None) -> Table:
    """NULL and the like would become hubs, unless the node table has them as ids."""
    words = literals(word for word in GAPS if index is not None or word not in _LIKE_NAMES)
    conditions = [f"coalesce(lower({table.text(end)}) IN ({words}), true)" for end in ends]
    if not table.anywhere(" OR ".join(conditions)):
        return table
    gaps = np.stack([table.values(condition) for condition in conditions])
    if index is not None:
        for some, nodes in runs(gaps, index):
            some &= nodes < 0
    rows = gaps[0] | gaps[1]
    return _without(reading, table, ends[gaps[:, rows.argmax()].argmax()], rows, "is no id.") if rows.any() else table


def _without(reading: Reading, table: Table, column: str, rows: np.ndarray, problem: str) -> Table:
    if not rows.any():
        return table
    error = table.error(column, int(rows.argmax()), problem)
    if rows.all():
        raise InputError(f"{error} Without such rows, no edge is left.")
    reading.summary.warnings.append(f"{error} {rows.sum():,} such edges were left out.")
    return table.without(rows)


def _require_matched(table: Table, ends: list[str], index: np.ndarray, ids: Ids, near: np.ndarray) -> None:
    """One end may be outsiders, such as merchants, and the nodes may be a few of those in the edges."""
    named = np.stack([count(nodes, len(near)) > 0 for nodes in index])
    totals, failed = named.sum(1), named[:, ids.num_listed :].sum(1)
    for side, missed in enumerate((named & near).sum(1)):
        if missed > min(failed[side] / 2, totals[side] / 10):
            raise table.error(
                ends[side],
                int(near[index[side]].argmax()),
                f"differs from an id of the node table only by case or a final .0, as {missed:,} of this column's "
                f"{totals[side]:,} ids do. Write the ids alike in both tables.",
            )
    if (failed > totals / 2).all() and named[:, : ids.num_listed].any(0).mean() <= 0.5:
        raise ids.mismatch(table, ends[0], index[0] >= ids.num_listed, int(failed[0]), int(totals[0]))


def _records(reading: Reading, table: Table, own: EdgeLayout, index: np.ndarray) -> EdgeRecords:
    relation = weight = None
    if own.relation:
        reading.summary.assign(table, "relation", own.relation)
        relation = table.positions(table.text(own.relation), table.db.lookup(own.relations))
        for run in spans(len(relation), ROW_BYTES):
            table.refuse(
                own.relation, relation[run] < 0, f"is none of the relations {listed(own.relations)}.", run.start
            )
    columns = {name: read_values(reading, table, name, kind) for name, kind in own.kinds.items()}
    for name, kind in own.kinds.items():
        reading.summary.assign(table, f"{describe(kind)}, summarised per node", name)
    if own.weight:
        reading.summary.assign(table, "weight", own.weight)
        is_read = own.kinds.get(own.weight) == NUMBER
        weight = (columns[own.weight] if is_read else read_values(reading, table, own.weight, NUMBER)).numbers
        for run in spans(len(weight), ROW_BYTES):
            table.refuse(own.weight, ~(weight[run] > 0), "is not positive, as a weight must be.", run.start)
    return EdgeRecords(index, relation, weight, columns)


def _absent(own: EdgeLayout) -> EdgeRecords:
    nothing = np.empty(0)
    columns = {column: Values(kind, nothing) for column, kind in own.kinds.items()}
    return EdgeRecords(np.empty((2, 0), np.int32), nothing if own.relation else None, None, columns)
