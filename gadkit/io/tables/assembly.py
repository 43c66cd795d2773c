"""From the tables' arrays to a graph. Model files rely on the features' names, so their meaning must not change."""

from dataclasses import asdict, dataclass, replace

import numpy as np
import torch

from gadkit.errors import InputError
from gadkit.graph import Edges, Graph, Relation, SharedKey
from gadkit.graph.building import build_relation
from gadkit.graph.mapped import release, spans
from gadkit.io.tables.ages import Ages
from gadkit.io.tables.columns import Values
from gadkit.io.tables.drift import gap_shares, time_spans
from gadkit.io.tables.edge_summaries import extremes, moments
from gadkit.io.tables.edges import EdgeRecords
from gadkit.io.tables.kinds import STEPS, TEXT, is_time
from gadkit.io.tables.layout import Layout
from gadkit.io.tables.sorting import sorted_relation
from gadkit.io.tables.table import Database

_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Records:
    """Columns and keys end with the node table's last row; the nodes after it have gaps."""

    ids: np.ndarray
    listed: np.ndarray
    labels: np.ndarray | None
    columns: dict[str, Values]
    keys: dict[str, np.ndarray]
    edges: dict[str, EdgeRecords]

    def keep(self, nodes: np.ndarray, edges: dict[str, np.ndarray]) -> "Records":
        """By masks, which keep no edge without its ends."""
        renumbered = nodes.cumsum(dtype=np.int32) - 1
        return Records(
            self.ids[nodes],
            self.listed[nodes],
            None if self.labels is None else self.labels[nodes],
            {name: replace(own, numbers=own.numbers[nodes[: len(own.numbers)]]) for name, own in self.columns.items()},
            {name: keys[nodes[: len(keys)]] for name, keys in self.keys.items()},
            {name: own.keep(edges[name], renumbered) for name, own in self.edges.items()},
        )


def assemble(records: Records, layout: Layout, ages: Ages, db: Database) -> Graph:
    parts = _Parts(len(records.ids), ages, db)
    for name, values in records.columns.items():
        if is_time(values.kind):
            parts.add_age(ages.choose([name], values.numbers, values.kind)[0], values.numbers)
        else:
            parts.add(name, values.numbers)
    for name, keys in records.keys.items():
        padded = np.pad(keys, (0, parts.num_nodes - len(keys)), constant_values=-1)
        relation = parts.link(name, build_relation(name, SharedKey(padded), parts.num_nodes))
        parts.add(f"others with the same {name}", relation.degree.numpy())
    for name, edges in records.edges.items():
        _add_edges(parts, name, edges, layout)
    if not parts.features:
        raise InputError("The tables hold no features. Give --edges, --link-by, or a node table with more columns.")
    gaps, periods = gap_shares(records.columns, records.edges), time_spans(records.edges)
    x = db.space.empty(np.float32, parts.num_nodes, len(parts.features))
    for run in spans(len(x), x[0].nbytes):
        x[run] = np.stack([column[run] for column in parts.features.values()]).T
    records.ids.flags.writeable = False
    return Graph.unchecked(
        torch.from_numpy(x),
        parts.relations,
        None if records.labels is None else torch.from_numpy(records.labels).long(),
        records.ids,
        tuple(parts.features),
        {name: values.categories for name, values in records.columns.items() if values.kind == TEXT},
        (),
        asdict(replace(layout, ages=ages.days, dated=ages.dated, gaps=gaps, spans=periods)),
        None if records.listed.all() or not records.listed.any() else torch.from_numpy(~records.listed),
    )


class _Parts:
    def __init__(self, num_nodes: int, ages: Ages, db: Database) -> None:
        self.num_nodes, self.ages, self.db = num_nodes, ages, db
        self.features: dict[str, np.ndarray] = {}
        self.relations: dict[str, Relation] = {}

    def add(self, name: str, values: np.ndarray) -> None:
        if name in self.features:
            raise InputError(f"The column {name!r} has the name of a feature that is computed. Rename it.")
        self.features[name] = column = self.db.space.empty(np.float32, self.num_nodes)
        column[: len(values)] = values if values.dtype.kind != "f" else values.clip(-_LARGEST, _LARGEST)
        column[len(values) :] = np.nan
        release()

    def add_age(self, name: str, times: np.ndarray) -> None:
        self.add(name, self.ages.days[name] - times)

    def link(self, name: str, relation: Relation) -> Relation:
        if self.relations.setdefault(name, relation) is not relation:
            raise InputError(f"Two relations are called {name!r}. Rename the column or the edge table.")
        return relation


def _add_edges(parts: _Parts, table: str, edges: EdgeRecords, layout: Layout) -> None:
    own, prefix = layout.edges[table], f"{table}: " if len(layout.edges) > 1 else ""
    # In a bare list of undirected pairs, repeats and the order within a pair mean nothing.
    by_direction = bool(layout.directed or own.kinds or own.weight)
    for code, name in enumerate([prefix + value for value in own.relations] if own.relation else [table]):
        built = _relation(parts, name, edges, code, by_direction)
        parts.link(name, built if layout.directed else Relation(built.structure))
        title = f"{name}: " if own.relation else prefix
        parts.add(f"{title}neighbours", built.adjacency.offsets.diff().numpy())
        if by_direction:
            counts = np.zeros((2, parts.num_nodes), np.int64)
            for index, _ in edges.of_relation(code, parts.num_nodes):
                counts += [np.bincount(nodes, minlength=parts.num_nodes) for nodes in index]
            for side, count, relation in zip(("out", "in"), counts, (built.outgoing, built.incoming), strict=True):
                parts.add(f"{title}edges {side}", count)
                parts.add(f"{title}neighbours {side}", relation.adjacency.offsets.diff().numpy())
    for name, values in edges.columns.items():
        ends = [f"{prefix}{end} {name} {side}" for side in ("out", "in") for end in ("first", "last")]
        ages = iter(parts.ages.choose(ends, values.numbers, values.kind) if is_time(values.kind) else ())
        for side, nodes in zip(("out", "in"), edges.index, strict=True):
            low, high = extremes(nodes, values.numbers, parts.num_nodes)
            if is_time(values.kind):
                parts.add_age(next(ages), low)
                parts.add_age(next(ages), high)
                parts.add(f"{prefix}span of {name} {side} ({_unit(values.kind)})", high - low)
                continue
            summaries = moments(nodes, values.numbers, parts.num_nodes)
            for summary, result in (*summaries, ("lowest", low), ("highest", high)):
                parts.add(f"{prefix}{summary} {name} {side}", result)


def _relation(parts: _Parts, name: str, edges: EdgeRecords, code: int, directed: bool) -> Relation:
    if parts.db.on_disk:
        weighted = edges.weight is not None
        return sorted_relation(parts.db, name, edges.of_relation(code), parts.num_nodes, weighted, directed)
    index, weight = next(edges.of_relation(code, edges.index.shape[1]), (edges.index, edges.weight))
    return build_relation(name, Edges(index, weight, directed), parts.num_nodes)


def _unit(kind: str) -> str:
    return "steps" if kind == STEPS else "days"
