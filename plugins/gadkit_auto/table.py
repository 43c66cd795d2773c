"""The table that the trees read: a node's own values, then neighbourhood features, then label features.

Model files refer to columns by number, so their order and meaning must never change.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gadkit import Graph
from gadkit.graph import is_mapped, release, take, temporary
from gadkit.parts import Scale
from gadkit.training import Schema
from gadkit_auto.effort import MOST_CELLS
from gadkit_auto.labels import LabelFeatures, label_feature_names
from gadkit_auto.neighbourhoods import Feature, fill_neighbourhoods
from gadkit_auto.scaling import scaler
from gadkit_auto.views import View, views_of

# Distances from labelled neighbours are measured in this many of the strongest signals.
_DISTANCE_SIGNALS = 4
_VALUES_AT_ONCE, _ROWS_AT_ONCE = 1 << 22, 1 << 16


class OwnValues:
    """A node's features, followed by its degree in each view and by how many of its features are missing."""

    def __init__(self, schema: Schema) -> None:
        self.views = views_of(schema)
        features = schema.feature_names or [f"feature {column}" for column in range(schema.num_features)]
        self.names = [*features, *(f"{view} degree" for view in self.views), "missing values"]
        self.category_counts = [*schema.category_counts, *[0] * (len(self.views) + 1)]

    def read(self, graph: Graph, columns: list[int], nodes: Tensor) -> Tensor:
        return torch.cat([*self.in_chunks(graph, columns, nodes)])

    def in_chunks(self, graph: Graph, columns: list[int], nodes: Tensor) -> Iterator[Tensor]:
        """`columns` are in rising order. Of features that lie in a file, only a chunk is in memory at a time."""
        features = [column for column in columns if column < graph.num_features]
        extras = [column - graph.num_features for column in columns[len(features) :]]
        for some in nodes.split(max(1, min(_VALUES_AT_ONCE // graph.num_features, _ROWS_AT_ONCE))):
            x = take(graph.x, some)
            derived = (
                self.views[at].of(graph).degree[some] if at < len(self.views) else x.isnan().sum(1) for at in extras
            )
            yield torch.cat([x[:, features], *(values[:, None].float() for values in derived)], 1)


class Table(NamedTuple):
    values: np.ndarray
    # Per row, how much of its surroundings is labelled.
    coverage: np.ndarray


@dataclass(frozen=True)
class Layout:
    """Which columns the table has. *Signals* are own values, scaled, with indicators in place of categories."""

    schema: Schema
    own_columns: list[int]
    signal_columns: list[int]
    scale: Scale
    # The outputs of `scale` that are used, from the strongest down.
    signals: list[int]
    features: list[Feature]
    # The views with label features.
    label_views: list[int]
    base_rate: float
    folds: int

    @property
    def views(self) -> list[View]:
        return views_of(self.schema)

    @property
    def blind_width(self) -> int:
        """The number of columns that need no labels."""
        return len(self.own_columns) + len(self.features)

    @property
    def width(self) -> int:
        return self.blind_width + len(label_feature_names(self._label_views))

    @property
    def categorical(self) -> set[int]:
        counts = OwnValues(self.schema).category_counts
        return {place for place, column in enumerate(self.own_columns) if counts[column]}

    @property
    def names(self) -> list[str]:
        own, views = OwnValues(self.schema).names, self.views
        sources = [own[column] for column in self.signal_columns]
        scaled = [sources[place] for place in self.scale.numeric.tolist()]
        for place, code in zip(self.scale.indicator_columns.tolist(), self.scale.indicator_codes.tolist(), strict=True):
            scaled.append(f"[{sources[place]} = {self.schema.categories[sources[place]][int(code)]}]")
        signals = [scaled[place] for place in self.signals]
        derived = [feature.name(views, signals) for feature in self.features]
        return [own[column] for column in self.own_columns] + derived + label_feature_names(self._label_views)

    def build(
        self, graph: Graph, nodes: Tensor, training_rows: int = 0, step: Callable[[str], None] = lambda status: None
    ) -> Table:
        """The first `training_rows` of `nodes` get out-of-fold label features. Calls `step` once per view."""
        table = torch.empty(len(nodes), self.width)
        own, derived = table.tensor_split([len(self.own_columns)], 1)
        _fill(own, OwnValues(self.schema).in_chunks(graph, self.own_columns, nodes))
        return Table(table.numpy(), self._fill_derived(derived, graph, nodes, training_rows, step))

    def in_chunks(self, graph: Graph, nodes: Tensor, step: Callable[[str], None]) -> Iterator[tuple[slice, Table]]:
        """The table for scoring, a run of `nodes` at a time. The edges are walked once for all runs."""
        derived, first = _columns(graph, len(nodes), self.width - len(self.own_columns)), 0
        coverage = self._fill_derived(derived, graph, nodes, 0, step)
        for own in OwnValues(self.schema).in_chunks(graph, self.own_columns, nodes):
            run = slice(first, first := first + len(own))
            yield run, Table(torch.cat([own.cpu(), derived[run]], 1).numpy(), coverage[run])
            release()

    def _fill_derived(
        self, table: Tensor, graph: Graph, nodes: Tensor, training_rows: int, step: Callable[[str], None]
    ) -> np.ndarray:
        """Returns the coverage."""
        blind, informed = table.tensor_split([len(self.features)], 1)
        everyone = torch.arange(graph.num_nodes, device=graph.device)
        chunks = OwnValues(self.schema).in_chunks(graph, self.signal_columns, everyone)
        signals = _columns(graph, graph.num_nodes, len(self.signals)).to(graph.device)
        _fill(signals, (self.scale(chunk)[:, self.signals] for chunk in chunks))
        fill_neighbourhoods(blind, graph, self.views, signals, self.features, nodes, step)
        coverage = torch.zeros(len(nodes))
        if self.label_views and (graph.labels >= 0).any():
            labels = LabelFeatures(graph, self._label_views, signals[:, :_DISTANCE_SIGNALS], self.base_rate)
            for fill, rows in (
                (labels.fill_out_of_fold, slice(training_rows)),
                (labels.fill, slice(training_rows, None)),
            ):
                if len(nodes[rows]):
                    coverage[rows] = fill(informed[rows], nodes[rows], self.folds)
        else:
            informed.fill_(torch.nan)
        return coverage.double().numpy()

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        description = {name: value for name, value in vars(self).items() if name not in ("schema", "scale")}
        return description, dict(self.scale.state_dict())

    @classmethod
    def restore(
        cls, schema: Schema, description: dict[str, Any], tensors: dict[str, Tensor], device: torch.device
    ) -> "Layout":
        counts = OwnValues(schema).category_counts
        scale = scaler([counts[column] for column in description["signal_columns"]])
        scale.load_state_dict(tensors)
        features = [Feature(*feature) for feature in description["features"]]
        fields: dict[str, Any] = {**description, "features": features, "scale": scale.to(device)}
        return cls(schema, **fields)

    @property
    def _label_views(self) -> list[View]:
        views = self.views
        return [views[index] for index in self.label_views]


def _columns(graph: Graph, rows: int, width: int) -> Tensor:
    """(rows, width), column by column. It lies in a file if it is large, or if the graph does and it is not small."""
    most = _VALUES_AT_ONCE if is_mapped(graph.x) else MOST_CELLS
    return (temporary if rows * width > most else torch.empty)(width, rows).T


def _fill(table: Tensor, chunks: Iterator[Tensor]) -> None:
    first = 0
    for chunk in chunks:
        table[first : (first := first + len(chunk))] = chunk
        release()
