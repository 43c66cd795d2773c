"""From the tables' arrays to a graph. Model files rely on the features' names, so their meaning must not change."""

from dataclasses import replace

import numpy as np
import torch

from gadkit.errors import InputError
from gadkit.features import Ages, Degrees, EdgeSummaries
from gadkit.features.reference_day import measured, with_days
from gadkit.graph import Edges, Graph, Relation, SharedKey
from gadkit.graph.building import build_relation
from gadkit.graph.mapped import release, spans
from gadkit.graph.table_spec import STEPS, TEXT, ColumnSpec, EdgeSpec, TableSpec
from gadkit.io.tables import Records
from gadkit.io.tables.database import Database
from gadkit.io.tables.edges import EdgeRecords
from gadkit.tables.drift import with_statistics
from gadkit.tables.labelling import of_types, type_codes
from gadkit.tables.sorting import sorted_relation

_LARGEST = float(np.finfo(np.float32).max)
_SIDES, _TYPE = ("out", "in"), "node type"


def assemble(records: Records, spec: TableSpec, trained: TableSpec | None, db: Database) -> Graph:
    """For training, or for the model that was `trained`."""
    spec = with_days(_with_ages(with_statistics(spec, records), records), trained)
    parts = _Parts(len(records.ids), spec, db)
    for column in spec.columns:
        if column.is_time:
            parts.add_age(_ages(column)[0], torch.from_numpy(records.columns[column.name]))
        else:
            parts.add(column.name, records.columns[column.name])
    categories = {column.name: column.categories for column in spec.columns if column.kind == TEXT}
    types = type_codes(records.ids, spec)
    if len(spec.types) > 1:
        parts.add(_TYPE, types)
        categories[_TYPE] = spec.types
    for name, keys in records.keys.items():
        padded = np.pad(keys, (0, parts.num_nodes - len(keys)), constant_values=-1)
        parts.link(name, relation := build_relation(name, SharedKey(padded), parts.num_nodes))
        parts.add_neighbours(f"others with the same {name}", relation)
    for own in spec.edges:
        _add_relations(parts, own, records.edges[own.name], spec)
        _add_summaries(parts, own, records.edges[own.name], _prefix(own, spec))
    if not parts.features:
        raise InputError("The tables hold no features. Give --edges, --link-by, or a node table with more columns.")
    x = db.space.empty(np.float32, parts.num_nodes, len(parts.features))
    for run in spans(len(x), x[0].nbytes):
        x[run] = np.stack([column[run] for column in parts.features.values()]).T
    context = (np.arange(len(x)) >= records.num_listed) & of_types(types, spec, spec.listed_types)
    records.ids.flags.writeable = False
    return Graph.unchecked(
        torch.from_numpy(x),
        parts.relations,
        None if records.labels is None else torch.from_numpy(records.labels).long(),
        records.ids,
        tuple(parts.features),
        categories,
        (),
        spec,
        torch.from_numpy(context) if records.num_listed and context.any() else None,
        torch.from_numpy(types) if spec.types else None,
        spec.types,
    )


def _prefix(edges: EdgeSpec, spec: TableSpec) -> str:
    return f"{edges.name}: " if len(spec.edges) > 1 else ""


def _ages(column: ColumnSpec, prefix: str | None = None) -> list[str]:
    """The names of a column's ages. That of an edge table has a `prefix`."""
    ends = [f"{prefix}{end} {column.name} {side}" for side in _SIDES for end in ("first", "last")]
    return Ages(steps=column.kind == STEPS).columns([column.name] if prefix is None else ends)


def _with_ages(spec: TableSpec, records: Records) -> TableSpec:
    ages = [measured(_ages(own)[0], records.columns[own.name], False) for own in spec.columns if own.is_time]
    for edges in spec.edges:
        for column in (own for own in edges.columns if own.is_time):
            names = _ages(column, _prefix(edges, spec))
            age = measured(names[0], records.edges[edges.name].columns[column.name], True)
            ages += [replace(age, name=name) for name in names]
    return replace(spec, ages=tuple(ages))


class _Parts:
    def __init__(self, num_nodes: int, spec: TableSpec, db: Database) -> None:
        self.num_nodes, self.days, self.db = num_nodes, {age.name: age.day for age in spec.ages}, db
        self.features: dict[str, np.ndarray] = {}
        self.relations: dict[str, Relation] = {}

    def add(self, name: str, values: np.ndarray) -> None:
        if name in self.features:
            raise InputError(f"The column {name!r} has the name of a feature that is computed. Rename it.")
        self.features[name] = column = self.db.space.empty(np.float32, self.num_nodes)
        column[: len(values)] = values if values.dtype.kind != "f" else values.clip(-_LARGEST, _LARGEST)
        column[len(values) :] = np.nan
        release()

    def add_age(self, name: str, times: torch.Tensor) -> None:
        self.add(name, Ages(self.days[name])(times).numpy())

    def add_neighbours(self, name: str, relation: Relation) -> None:
        self.add(name, Degrees(weighted=False)(relation)[:, 0].numpy())

    def link(self, name: str, relation: Relation) -> None:
        if self.relations.setdefault(name, relation) is not relation:
            raise InputError(f"Two relations are called {name!r}. Rename the column or the edge table.")


def _add_relations(parts: _Parts, own: EdgeSpec, edges: EdgeRecords, spec: TableSpec) -> None:
    prefix, directed = _prefix(own, spec), spec.options.directed
    # In a bare list of undirected pairs, repeats and the order within a pair mean nothing.
    by_direction = bool(directed or own.columns or own.weight)
    for code, name in enumerate([prefix + value for value in own.relations] if own.relation else [own.name]):
        built = _relation(parts, name, edges, code, by_direction)
        parts.link(name, built if directed else Relation(built.structure))
        title = f"{name}: " if own.relation else prefix
        parts.add_neighbours(f"{title}neighbours", built)
        if by_direction:
            counts = np.zeros((2, parts.num_nodes), np.int64)
            for index, _ in edges.of_relation(code, parts.num_nodes):
                counts += [np.bincount(nodes, minlength=parts.num_nodes) for nodes in index]
            for side, count, relation in zip(_SIDES, counts, (built.outgoing, built.incoming), strict=True):
                parts.add(f"{title}edges {side}", count)
                parts.add_neighbours(f"{title}neighbours {side}", relation)


def _add_summaries(parts: _Parts, own: EdgeSpec, edges: EdgeRecords, prefix: str) -> None:
    family = EdgeSummaries()
    for column in own.columns:
        values, ages = torch.from_numpy(edges.columns[column.name]), iter(_ages(column, prefix))
        for side, nodes in zip(_SIDES, torch.from_numpy(edges.index), strict=True):
            if column.is_time:
                first, last = family.extremes(nodes, values, parts.num_nodes)
                parts.add_age(next(ages), first)
                parts.add_age(next(ages), last)
                unit = "steps" if column.kind == STEPS else "days"
                parts.add(f"{prefix}span of {column.name} {side} ({unit})", (last - first).numpy())
                continue
            summaries = family.over_rows(nodes, values, parts.num_nodes)
            for name, summary in zip(family.columns([column.name], side), summaries, strict=True):
                parts.add(prefix + name, summary.numpy())


def _relation(parts: _Parts, name: str, edges: EdgeRecords, code: int, directed: bool) -> Relation:
    if parts.db.on_disk:
        weighted = edges.weight is not None
        return sorted_relation(parts.db, name, edges.links(code), parts.num_nodes, weighted, directed)
    index, weight = next(edges.links(code, edges.index.shape[1]), (edges.index, edges.weight))
    return build_relation(name, Edges(index, weight, directed), parts.num_nodes)
