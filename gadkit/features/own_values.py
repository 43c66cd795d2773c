"""What is known of a node without reading another's values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from gadkit.features.degrees import Degrees
from gadkit.features.family import Family
from gadkit.features.schema import Schema
from gadkit.graph import FeatureStore, Graph, Relation


class View(NamedTuple):
    """A way in which a node looks at its neighbours: a relation, or one side of a directed one."""

    relation: str
    side: Literal["both", "incoming", "outgoing"] = "both"

    def of(self, graph: Graph) -> Relation:
        relation = graph.relations[self.relation]
        return relation if self.side == "both" else getattr(relation, self.side)

    def suits(self, family: Family) -> bool:
        return family.sides or self.side == "both"

    def __str__(self) -> str:
        return self.relation if self.side == "both" else f"{self.side} {self.relation}"


@dataclass(frozen=True)
class OwnValues:
    """A node's features, its degree in each view, and its number of missing values. Model files rely on that order."""

    schema: Schema
    # The features whose missing values count: those that had any in training.
    counted: list[int]
    # For others, the value that a missing one stands for.
    fills: dict[int, float] = field(default_factory=dict)

    @classmethod
    def of(cls, graph: Graph, schema: Schema) -> "OwnValues":
        return cls(schema, FeatureStore(graph.x).missing((graph.labels >= 0).nonzero()[:, 0]).nonzero()[:, 0].tolist())

    def filling(self, graph: Graph, nodes: Tensor, columns: Sequence[int]) -> "OwnValues":
        """With the median among `nodes`, or the commonest category, for the `columns` that were never missing."""
        complete = sorted({column for column in columns if column < graph.num_features} - set(self.counted))
        fills = {}
        for column, values in zip(complete, self.read(graph, nodes, complete).cpu().T, strict=True):
            if len(values := values[~values.isnan()]):
                fills[column] = float(values.long().bincount().argmax() if self.categories[column] else values.median())
        return replace(self, fills=fills)

    @cached_property
    def views(self) -> list[View]:
        sides = [View(name, side) for name in self.schema.directed for side in ("incoming", "outgoing")]
        return [*map(View, self.schema.relations), *sides]

    @cached_property
    def names(self) -> list[str]:
        features = self.schema.feature_names or [f"feature {column}" for column in range(self.schema.num_features)]
        return [*features, *(Degrees().columns([], str(view))[0] for view in self.views), "missing values"]

    @cached_property
    def categories(self) -> list[int]:
        """Per column, its number of categories, or 0 for a number."""
        return [*self.schema.category_counts, *[0] * (len(self.views) + 1)]

    def read(self, graph: Graph, nodes: Tensor, columns: Sequence[int]) -> Tensor:
        return torch.cat([values for _, values in self.chunks(graph, nodes, columns)])

    def chunks(self, graph: Graph, nodes: Tensor, columns: Sequence[int]) -> Iterator[tuple[slice, Tensor]]:
        """The rising `columns`, for a bounded run of `nodes` at a time."""
        features = [column for column in columns if column < graph.num_features]
        views = [
            self.views[column - graph.num_features] for column in columns[len(features) :] if self.is_degree(column)
        ]
        degrees, counts = [Degrees()(view.of(graph)) for view in views], len(features) + len(views) < len(columns)
        read = list(dict.fromkeys(features + self.counted * counts))
        fills = torch.tensor([self.fills.get(column, torch.nan) for column in features], device=graph.device)
        counted = torch.from_numpy(np.isin(read, self.counted)).to(graph.device)
        for run, x in FeatureStore(graph.x).chunks(nodes, read):
            own, missing = x[:, : len(features)], [(x.isnan() & counted).sum(1, keepdim=True).float()] * counts
            yield run, torch.cat([own.where(~own.isnan(), fills), *(each[nodes[run]] for each in degrees), *missing], 1)

    def matrix(self, graph: Graph, nodes: Tensor) -> Any:
        """Every column, on the host. It is a SciPy matrix if the features are sparse."""
        x = FeatureStore(graph.x).matrix(nodes)
        others = self.read(graph, nodes, range(graph.num_features, len(self.names))).cpu().numpy()
        return sp.hstack([x, others], "csr") if sp.issparse(x) else np.hstack([x, others])

    def is_degree(self, column: int) -> bool:
        return self.schema.num_features <= column < len(self.names) - 1
