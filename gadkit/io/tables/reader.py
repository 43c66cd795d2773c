"""One pass over all tables, from which only arrays remain."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gadkit.errors import InputError, unknown_name
from gadkit.io.tables.assembly import Records
from gadkit.io.tables.columns import choose_kinds, read_features, read_keys
from gadkit.io.tables.edge_names import append_namesakes, match_tables, name_tables
from gadkit.io.tables.edges import EdgeRecords, read_edges
from gadkit.io.tables.headers import HeaderHints
from gadkit.io.tables.ids import Ids
from gadkit.io.tables.kinds import infer_kind, is_time
from gadkit.io.tables.labels import decode_labels, match_labels
from gadkit.io.tables.layout import Reading
from gadkit.io.tables.roles import USUAL_NAMES, find_id, find_label, others
from gadkit.io.tables.sources import open_table
from gadkit.io.tables.table import Table, folded
from gadkit.io.tables.timeline import Clock, Timeline, split_by_time


class Reader:
    def __init__(self, reading: Reading, advance: Callable[[str], None]) -> None:
        self.reading, self.layout, self.summary, self.advance = reading, reading.layout, reading.summary, advance
        self.clock = Clock(reading) if reading.learning and self.layout.time else None

    def read(
        self, nodes: Any, edges: list[tuple[str | None, Any]], labels: Any, named: dict[str, list[str]]
    ) -> tuple[Records, Timeline | None]:
        """`named` has the columns that must exist, by option."""
        layout, learning = self.layout, self.reading.learning
        self.nodes = None if nodes is None else self._open(nodes, "node", 1, lambda cell: False)
        if self.nodes is None and (layout.kinds or layout.link_by):
            raise InputError(f"{'--link-by' if learning else 'The model'} needs a node table. Give it with --nodes.")
        self.ids = Ids(self.reading.db, self.nodes, self._node_id())
        opened = [self._open(source, "edge", 2, self.ids.__contains__) for _, source in edges]
        edges, opened = append_namesakes(edges, opened, self.summary)
        self.edges = name_tables(edges, opened) if learning else match_tables(edges, opened, layout.edges)
        self._require(named, ("source", "target", "relation", "weight"), opened)
        self.advance("matching ids")
        edge_records = read_edges(self.reading, self.edges, self.ids)
        if not len(self.ids):
            raise InputError(f"{opened[0].title} has no rows.")

        listing = None if labels is None else self._open(labels, "label", 1, self.ids.__contains__)
        self._require(named, ("id",), [self.nodes or listing])
        self._require(named, ("label",), [listing or self.nodes])
        self._require(named, ("category",), [self.nodes])
        self._require(named, ("time", "ignore"), [self.nodes, *opened, listing])
        y, verdicts = self._labels(listing)
        timeline = self._timeline(self.clock, edge_records, y, verdicts) if self.clock else None
        self.advance("encoding columns")
        listed = np.arange(len(self.ids)) < self.ids.num_listed
        if self.nodes is None:
            return Records(self.ids.text(), listed, y, {}, {}, edge_records), timeline
        if learning:
            layout.link_by = [self.nodes.column(name).name for name in layout.link_by]
            taken = [layout.id, *layout.link_by, *layout.time, None if listing else layout.label]
            layout.kinds = choose_kinds(self.reading, self.nodes, taken, may_hold_label=y is None or bool(listing))
        past = timeline.nodes[: self.ids.num_listed] if timeline else np.ones(self.ids.num_listed, bool)
        columns = read_features(self.reading, self.nodes, past)
        for name, values in columns.items():
            if timeline and is_time(values.kind) and (values.numbers[past] > timeline.end).any():
                self.summary.warnings.append(
                    f"past nodes have later dates in {name!r}. Unless they were known in advance, use --ignore."
                )
        keys = {name: read_keys(self.reading, self.nodes, name) for name in layout.link_by}
        return Records(self.ids.text(), listed, y, columns, keys, edge_records), timeline

    def _open(self, source: Any, role: str, id_columns: int, is_node: Callable[[str], bool]) -> Table:
        layout = self.layout
        names = [layout.id, layout.label, layout.source, layout.target, layout.relation, layout.weight, *USUAL_NAMES]
        names += [*layout.link_by, *layout.time, *layout.ignore, *layout.category, *layout.kinds]
        names += [name for own in layout.edges.values() for name in (own.source, own.target)]
        self.advance(f"reading the {role}s")
        hints = HeaderHints({folded(name) for name in names if name}, id_columns, is_node)
        table = open_table(self.reading.db, source, role, hints, layout.encoding, self.reading.trained_encoding)
        return self.summary.add(table)

    def _require(
        self, named: dict[str, list[str]], options: tuple[str, ...], given: list[Table | None] | list[Table]
    ) -> None:
        tables = [table for table in given if table]
        for option in options:
            for name in named.get(option, ()):
                if not tables:
                    raise InputError(f"--{option} {name} names a column of a table that was not given.")
                if not any(table.find(name) for table in tables):
                    where = f"--{option} column of {' or '.join(table.title for table in tables)}:"
                    raise unknown_name(where, name, {name for table in tables for name in table.names})

    def _node_id(self) -> str | None:
        if self.nodes is None:
            return None
        layout = self.layout
        name = layout.id or find_id(self.nodes, [layout.label, *layout.link_by, *layout.ignore])
        layout.id = self.nodes.column(name, "Name the column of ids with --id.").name
        self.summary.assign(self.nodes, "id", layout.id)
        return layout.id

    def _labels(self, listing: Table | None) -> tuple[np.ndarray | None, np.ndarray]:
        """The nodes' labels, and when each was given, or NaN."""
        layout, count = self.layout, len(self.ids)
        y, verdicts = np.full(count, -1, np.int8), np.full(count, np.nan)
        if listing is not None:
            self._from_listing(listing, y, verdicts)
        elif self.nodes and (column := self.nodes.find(layout.label)):
            y[: self.ids.num_listed] = decode_labels(self.reading, self.nodes, column)
        elif self.reading.learning and (layout.positive or layout.negative or layout.unlabelled_as_normal):
            raise InputError("--positive, --negative and --unlabelled-as-normal need --label or --labels.")
        else:
            return None, verdicts
        if self.reading.learning and (y < 0).all():
            raise InputError(f"No node has a label in {(listing or self.nodes).title}.")  # type: ignore[union-attr]
        return np.maximum(y, 0) if layout.unlabelled_as_normal else y, verdicts

    def _from_listing(self, table: Table, y: np.ndarray, verdicts: np.ndarray) -> None:
        layout = self.layout
        taken = [layout.label, *layout.time, *layout.ignore]
        id_column = table.find(layout.id) or find_id(table, taken)
        free = others(table, [id_column, *taken])
        dates = [name for name in free if is_time(infer_kind(table, name, layout.decimal_comma))]
        column = table.find(layout.label) or find_label(table, [id_column, *taken, *dates])
        if column is None and layout.positive is not None:
            raise InputError(f"{table.title} has no column of labels for --positive {layout.positive}.")
        if column is None:
            self.summary.facts.append(f"Every id in {table.title} is taken as an anomaly.")
        elif self.reading.learning and table.has_header:
            layout.label = column
        labels = decode_labels(self.reading, table, column) if column else np.ones(table.num_rows, np.int8)
        nodes = match_labels(self.reading, table, id_column, self.ids, labels)
        y[nodes[nodes >= 0]] = labels[nodes >= 0]
        if self.clock and (name := self.clock.column(table, dates)):
            np.fmin.at(verdicts, nodes[nodes >= 0], self.clock.read(table, name)[nodes >= 0])

    def _timeline(
        self, clock: Clock, edges: dict[str, EdgeRecords], y: np.ndarray | None, verdicts: np.ndarray
    ) -> Timeline:
        arrivals = np.full(len(self.ids), np.nan)
        if self.nodes and (name := clock.column(self.nodes, [])):
            arrivals[: self.ids.num_listed] = clock.read(self.nodes, name)
        timed = {name: (own.index, clock.of_edges(self.edges[name], own)) for name, own in edges.items()}
        return split_by_time(clock, arrivals, timed, y, verdicts)
