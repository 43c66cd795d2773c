"""The columns and relations that a model was trained on, and how another graph is lined up with them."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gadkit.errors import InputError
from gadkit.features.reference_day import with_days
from gadkit.graph import FeatureStore, Graph, Relation
from gadkit.graph.table_spec import TableSpec

READ_ALIKE = " Read the tables with like=model, or `gadkit prepare --like`."
_NO_RELATION = "none"


@dataclass(frozen=True)
class Schema:
    num_features: int
    # In alphabetical order. A graph without relations counts as having one, without edges.
    relations: list[str]
    directed: list[str] = field(default_factory=list)
    feature_names: list[str] | None = None
    categories: dict[str, list[str]] = field(default_factory=dict)
    # How the training graph was read, so that later tables can be read alike.
    spec: TableSpec | None = None
    # Whether nodes that only edges name are suspects too. They are if training had labels for such nodes.
    ranks_context: bool = True
    # Of a graph with types, those whose nodes are suspects.
    ranked_types: list[str] | None = None

    @classmethod
    def of(cls, graph: Graph) -> "Schema":
        return cls(
            graph.num_features,
            sorted(graph.relations) or [_NO_RELATION],
            sorted(name for name, relation in graph.relations.items() if relation.directed),
            None if graph.feature_names is None else list(graph.feature_names),
            {name: list(values) for name, values in graph.categories.items()},
            graph.spec,
            graph.context is not None and bool((graph.labels.cpu()[graph.context] >= 0).any()),
            _ranked_types(graph),
        )

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Schema":
        """From what `dataclasses.asdict` gave, in any format of model file."""
        plain = {key: value for key, value in stored.items() if key not in ("origin", "spec")}
        return cls(**plain, spec=TableSpec.stored_in(stored))

    def ranked(self, graph: Graph) -> Tensor:
        """(N,) bool on the CPU: the nodes that may be flagged or listed. The others are context, and only scored."""
        ranked = graph.of_types(self.ranked_types or graph.type_names)
        return ranked if self.ranks_context or graph.context is None else ranked & ~graph.context

    @cached_property
    def category_counts(self) -> tuple[int, ...]:
        """Per column, its number of categories, or 0 for a number."""
        return tuple(len(self.categories.get(name, ())) for name in self.feature_names or [""] * self.num_features)

    def with_own_relations(self, graph: Graph) -> Graph:
        if not isinstance(graph, Graph):
            raise InputError(f"Expected a gadkit.Graph, got {type(graph).__name__}.")
        if self.ranked_types and not set(self.ranked_types) & set(graph.type_names):
            raise self._mismatch(graph, f"The model ranks the node types {self.ranked_types}, which this graph lacks.")
        return graph.with_relations(self._relations(graph))

    def align(self, graph: Graph) -> Graph:
        """The graph with this schema's columns, category codes and relations. An unseen category becomes missing."""
        aligned = self.with_own_relations(graph)
        if self.feature_names is None or graph.feature_names is None:
            if graph.num_features != self.num_features:
                raise InputError(
                    f"The model takes {self.num_features} features, but the graph has {graph.num_features}."
                )
            return aligned
        spec, shifts = self.spec, {}
        if spec and graph.spec and spec.format_1 and not graph.spec.format_1:
            for name in (each.name for each in (*graph.spec.columns, *graph.spec.keys) if each.merged):
                raise self._mismatch(graph, f"The model tells apart values of {name!r} that this graph has merged.")
        if spec and graph.spec and spec.ages:
            ages, before = with_days(graph.spec, spec).ages, {age.name: age.day for age in graph.spec.ages}
            shifts = {age.name: age.day - before[age.name] for age in ages if age.day != before[age.name]}
            # With this spec, aligning again changes nothing, and each age still leads back to its date.
            spec = replace(spec, ages=ages, options=replace(spec.options, as_of=graph.spec.options.as_of))
        categories = {name: list(values) for name, values in graph.categories.items()}
        if shifts or list(graph.feature_names) != self.feature_names or categories != self.categories:
            convert = partial(self._features, names=self.feature_names, shifts=shifts)
            aligned = aligned.with_converted_features(convert, self.feature_names, self.categories)
        return aligned.with_spec(spec)

    def _mismatch(self, graph: Graph, message: str) -> InputError:
        return InputError(message + (READ_ALIKE if graph.spec and self.spec else ""))

    def _features(self, graph: Graph, names: list[str], shifts: dict[str, float]) -> Tensor:
        columns = {name: column for column, name in enumerate(graph.feature_names or ())}
        if missing := [name for name in names if name not in columns]:
            raise self._mismatch(
                graph, f"The graph lacks features that the model was trained on: {', '.join(missing[:20])}."
            )
        cut = {column.name for column in graph.spec.columns if column.cut} if graph.spec else set()
        spelling = str.lower if self.spec and not self.spec.format_1 else str
        store, special = FeatureStore(graph.x), {*self.categories, *graph.categories, *shifts}
        changed = {place: name for place, name in enumerate(names) if name in special}
        x = store.columns([columns[name] for name in changed.values()])
        for column, name in enumerate(changed.values()):
            if (name in self.categories) != (name in graph.categories) and not x[:, column].isnan().all():
                was, now = ("categorical", "numeric") if name in self.categories else ("numeric", "categorical")
                raise self._mismatch(graph, f"The feature {name!r} was {was} in training, but is {now} in this graph.")
            if name in self.categories and name in graph.categories:
                known = {spelling(value): code for code, value in enumerate(self.categories[name])}
                given = list(map(spelling, graph.categories[name]))
                if name in cut and known.keys() - given:
                    raise self._mismatch(graph, f"The feature {name!r} kept other commonest values in training.")
                codes = x.new_tensor([known.get(value, torch.nan) for value in given] + [torch.nan])
                x[:, column] = codes[x[:, column].nan_to_num(-1).long()]
            if name in shifts:
                x[:, column] += shifts[name]
        return store.rearranged([columns[name] for name in names], list(changed), x)

    def _relations(self, graph: Graph) -> dict[str, Relation | np.ndarray]:
        given = dict(graph.relations)
        if not given:
            return dict.fromkeys(self.relations, np.empty((2, 0), int))
        if len(given) == len(self.relations) == 1 and self.relations != [_NO_RELATION]:
            given = {self.relations[0]: given.popitem()[1]}
        if sorted(given) != self.relations:
            raise self._mismatch(
                graph,
                f"The model was trained on the relations {self.relations}, but the graph has {sorted(given)}. "
                "A relation without edges can be given as an empty list.",
            )
        for name in self.directed:
            if not given[name].directed and given[name].degree.any():
                raise InputError(f"The relation {name!r} was directed in training, but is not in this graph.")
        return {name: given[name] for name in self.relations}


def _ranked_types(graph: Graph) -> list[str] | None:
    """Those with labels. Without any, those with a node table, or else all."""
    if graph.node_type is None:
        return None
    labelled = [graph.type_names[code] for code in graph.node_type[graph.labels.cpu() >= 0].unique().tolist()]
    return labelled or list((graph.spec and graph.spec.listed_types) or graph.type_names)
