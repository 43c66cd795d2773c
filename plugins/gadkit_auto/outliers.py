"""The model without labels: how rare a node's features, its contrast with its neighbours and its ties are."""

import math
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gadkit import Graph, ops
from gadkit.features import scaler
from gadkit.graph import FeatureStore
from gadkit.parts import Scale
from gadkit.progress import progress_bar
from gadkit.training import Schema
from gadkit_auto.rows import sample
from gadkit_auto.triangles import hub_degree, shared_neighbours

_REFERENCE_NODES, _KNOTS = 50_000, 256
# Keeps squares finite for any input.
_MOST_DEVIATIONS = 1e6
# Columns are scaled and averaged a block at a time.
_FEWEST_COLUMNS, _MOST_COLUMNS, _VALUES_AT_ONCE = 16, 4096, 1 << 25


@dataclass(frozen=True)
class Outliers:
    scale: Scale
    hub_degrees: list[int]
    # Per type of node and measure, rising values and the inverse of the share of its training nodes that reach
    # each: (2, knots). Otherwise every node of a small type would be rare. Without types, the one name is empty.
    tails: dict[str, list[Tensor]]

    reads_labels = False
    # Whether a neighbour is a hub depends on its own neighbours.
    hops = 2

    @classmethod
    def learn(cls, graph: Graph, schema: Schema) -> "Outliers":
        members = {name: graph.of_types([name]).nonzero()[:, 0] for name in graph.type_names or ("",)}
        drawn = torch.cat([own[sample(len(own), _REFERENCE_NODES)] for own in members.values()]).sort().values
        nodes = drawn.to(graph.device)
        scale = scaler(list(schema.category_counts), FeatureStore(graph.x).subset(nodes), "standard")
        model = cls(scale, [hub_degree(relation) for relation in graph.relations.values()], {})
        measures = np.stack(model._measures(graph, nodes, False))
        tails = {name: list(map(_tail, measures[:, graph.of_types([name])[drawn].numpy()])) for name in members}
        return cls(scale, model.hub_degrees, tails)

    def scores(self, graph: Graph, nodes: Tensor, progress: bool) -> Tensor:
        """Minus the log of the harmonic mean of the tail shares, so one rare measure is enough for a high score."""
        measures, rarity = np.stack(self._measures(graph, nodes, progress)), np.ones(len(nodes))
        for name, tails in self.tails.items():
            rows = graph.of_types([name] if name else graph.type_names)[nodes.cpu()].numpy()
            own, *linked = map(_rarity, measures[:, rows], tails)
            rarity[rows] = (own + np.sum(linked, 0) / len(graph.relations)) / 3
        return torch.from_numpy(np.log(rarity)).to(graph.device)

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        tails = {f"tail.{number}": tail for number, tail in enumerate(chain.from_iterable(self.tails.values()))}
        return {"hub_degrees": self.hub_degrees, "types": list(self.tails)}, dict(self.scale.state_dict()) | tails

    @classmethod
    def restore(
        cls, schema: Schema, description: dict[str, Any], tensors: dict[str, Tensor], device: torch.device
    ) -> "Outliers":
        count, types = 1 + 2 * len(schema.relations), description.get("types", [""])
        tails = {
            name: [tensors.pop(f"tail.{at * count + number}") for number in range(count)]
            for at, name in enumerate(types)
        }
        scale = scaler(list(schema.category_counts), method="standard")
        scale.load_state_dict(tensors)
        return cls(scale.to(device), description["hub_degrees"], tails)

    def _measures(self, graph: Graph, nodes: Tensor, progress: bool) -> list[np.ndarray]:
        """The distance from the average node, then two measures per relation, which are NaN without neighbours."""
        lengths, sums = (
            nodes.new_zeros(len(nodes)).float(),
            nodes.new_zeros(len(graph.relations), 2, len(nodes)).float(),
        )
        width = len(self.scale.numeric) + len(self.scale.indicator_columns)
        step = max(_FEWEST_COLUMNS, min(_MOST_COLUMNS, _VALUES_AT_ONCE // graph.num_nodes))
        with progress_bar("Scoring", math.ceil(width / step) + len(graph.relations), progress) as advance:
            for first in range(0, width, step):
                block = self.scale.columns(graph.x, first, first + step)
                own = block.clamp_(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)[nodes]
                lengths += own.square().sum(1)
                for relation, (product, squares) in zip(graph.relations.values(), sums, strict=True):
                    mean = ops.neighbour_mean(relation, block)[nodes]
                    product += (own * mean).sum(1)
                    squares += mean.square().sum(1)
                advance("features")
            measures = [lengths.sqrt_()]
            for (name, relation), limit, (product, squares) in zip(
                graph.relations.items(), self.hub_degrees, sums, strict=True
            ):
                contrast = 1 - product / (lengths * squares.sqrt()).clamp(min=1e-12)
                linked = relation.degree[nodes] > 0
                measures += [
                    each.where(linked, torch.nan) for each in (contrast, shared_neighbours(relation, nodes, limit))
                ]
                advance(name)
        # Rounded, so that float noise is not taken for a difference.
        return [measure.double().cpu().numpy().round(4) for measure in measures]


def _tail(values: np.ndarray) -> Tensor:
    ordered = np.sort(values[~np.isnan(values)]) if not np.isnan(values).all() else np.zeros(1)
    # The knots crowd towards the largest values, where the ranking matters.
    knots = np.unique(ordered[len(ordered) - np.geomspace(1, len(ordered), _KNOTS).round().astype(int)])
    return torch.from_numpy(np.stack([knots, len(ordered) / (len(ordered) - np.searchsorted(ordered, knots))]))


def _rarity(values: np.ndarray, tail: Tensor) -> np.ndarray:
    """One over the share of training nodes with at least this value. It keeps growing beyond the largest of them."""
    knots, rarities = tail.numpy()
    beyond = np.maximum(values - knots[-1], 0) / (knots[-1] - knots[0] or 1)
    return np.nan_to_num(np.interp(values, knots, rarities) * (1 + beyond), nan=1)
