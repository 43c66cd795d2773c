"""From the tables' arrays to a graph. Model files rely on the features' names, so their meaning must not change."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace

import numpy as np

from gadkit.errors import InputError
from gadkit.graph import Edges, Graph, Relation, SharedKey
from gadkit.graph.building import build_relation
from gadkit.io.tables.ages import Ages
from gadkit.io.tables.columns import Values
from gadkit.io.tables.drift import gap_shares, time_spans
from gadkit.io.tables.edges import EdgeRecords
from gadkit.io.tables.kinds import STEPS, TEXT, is_time
from gadkit.io.tables.layout import Layout

_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Records:
    """Columns and keys end with the node table's last row; the nodes after it have gaps."""

    ids: np.ndarray
    labels: np.ndarray | None
    columns: dict[str, Values]
    keys: dict[str, np.ndarray]
    edges: dict[str, EdgeRecords]

    def keep(self, nodes: np.ndarray, edges: dict[str, np.ndarray]) -> "Records":
        """By masks, which keep no edge without its ends."""
        renumbered = nodes.cumsum(dtype=np.int32) - 1
        return Records(
            self.ids[nodes],
            None if self.labels is None else self.labels[nodes],
            {name: replace(own, numbers=own.numbers[nodes[: len(own.numbers)]]) for name, own in self.columns.items()},
            {name: keys[nodes[: len(keys)]] for name, keys in self.keys.items()},
            {name: own.keep(edges[name], renumbered) for name, own in self.edges.items()},
        )


def assemble(records: Records, layout: Layout, ages: Ages) -> Graph:
    parts = _Parts(len(records.ids), ages)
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
    gaps, spans = gap_shares(records.columns, records.edges), time_spans(records.edges)
    return Graph(
        np.stack(list(parts.features.values())).T,
        parts.relations,
        records.labels,
        ids=records.ids,
        feature_names=list(parts.features),
        categories={name: values.categories for name, values in records.columns.items() if values.kind == TEXT},
        origin=asdict(replace(layout, ages=ages.days, dated=ages.dated, gaps=gaps, spans=spans)),
    )


class _Parts:
    def __init__(self, num_nodes: int, ages: Ages) -> None:
        self.num_nodes, self.ages = num_nodes, ages
        self.features: dict[str, np.ndarray] = {}
        self.relations: dict[str, Relation] = {}

    def add(self, name: str, values: np.ndarray) -> None:
        if name in self.features:
            raise InputError(f"The column {name!r} has the name of a feature that is computed. Rename it.")
        self.features[name] = np.full(self.num_nodes, np.nan, np.float32)
        self.features[name][: len(values)] = values if values.dtype.kind != "f" else values.clip(-_LARGEST, _LARGEST)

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
        rows = slice(None) if edges.relation is None else edges.relation == code
        index, weight = edges.index[:, rows], None if edges.weight is None else edges.weight[rows]
        built = build_relation(name, Edges(index, weight, by_direction), parts.num_nodes)
        parts.link(name, built if layout.directed else Relation(built.structure))
        title = f"{name}: " if own.relation else prefix
        parts.add(f"{title}neighbours", built.adjacency.offsets.diff().numpy())
        if by_direction:
            for side, nodes, relation in (("out", index[0], built.outgoing), ("in", index[1], built.incoming)):
                parts.add(f"{title}edges {side}", np.bincount(nodes, minlength=parts.num_nodes))
                parts.add(f"{title}neighbours {side}", relation.adjacency.offsets.diff().numpy())
    for name, values in edges.columns.items():
        gaps = np.isnan(values.numbers)
        rows = ~gaps if gaps.any() else slice(None)
        numbers = values.numbers[rows]
        ends = [f"{prefix}{end} {name} {side}" for side in ("out", "in") for end in ("first", "last")]
        ages = iter(parts.ages.choose(ends, numbers, values.kind) if is_time(values.kind) else ())
        for side, nodes in zip(("out", "in"), edges.index[:, rows], strict=True):
            nodes = nodes.astype(np.intp)
            low, high = (_extreme(pick, nodes, numbers, parts.num_nodes) for pick in (np.minimum, np.maximum))
            if is_time(values.kind):
                parts.add_age(next(ages), low)
                parts.add_age(next(ages), high)
                parts.add(f"{prefix}span of {name} {side} ({_unit(values.kind)})", high - low)
                continue
            for summary, result in (*_moments(nodes, numbers, parts.num_nodes), ("lowest", low), ("highest", high)):
                parts.add(f"{prefix}{summary} {name} {side}", result)


def _extreme(pick: np.ufunc, nodes: np.ndarray, numbers: np.ndarray, num_nodes: int) -> np.ndarray:
    extreme = np.full(num_nodes, np.inf if pick is np.minimum else -np.inf)
    pick.at(extreme, nodes, numbers)
    return np.where(np.isinf(extreme), np.nan, extreme)


def _moments(nodes: np.ndarray, numbers: np.ndarray, num_nodes: int) -> Iterator[tuple[str, np.ndarray]]:
    counts = np.bincount(nodes, minlength=num_nodes)
    counts, total = np.where(counts, counts, np.nan), np.bincount(nodes, numbers, num_nodes)
    mean = total / counts
    yield "total", total
    yield "mean", mean
    yield "spread of", np.sqrt(np.bincount(nodes, (numbers - mean[nodes]) ** 2, num_nodes) / counts)


def _unit(kind: str) -> str:
    return "steps" if kind == STEPS else "days"
