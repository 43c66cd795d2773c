"""How many neighbours a node has."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gadkit.features.family import Family
from gadkit.graph import Relation
from gadkit.hooks import Filter, State


class Degrees(Family, Filter):
    """The total weight of a node's links or, if not `weighted`, the number of its neighbours: (N, 1). It ignores h."""

    hops = 0

    def __init__(self, weighted: bool = True) -> None:
        super().__init__()
        self.weighted = weighted

    def columns(self, inputs: Sequence[str], relation: str) -> list[str]:
        return [f"{relation} degree" if self.weighted else f"{relation} neighbours"]

    def forward(self, relation: Relation, h: Tensor | None = None) -> Tensor:
        plain = self.weighted or relation.weights is None
        return (relation.degree if plain else relation.adjacency.full_counts.float())[:, None]


class AppendDegrees(Filter):
    """Appends to h each relation's standardised ln(1 + degree), which means and attention cannot see."""

    hops = 0

    centre: Tensor
    unit: Tensor

    def build(self, state: State) -> None:
        self.register_buffer("centre", torch.zeros(len(state.relations)))
        self.register_buffer("unit", torch.ones(len(state.relations)))

    def start(self, state: State) -> None:
        spread, centre = torch.std_mean(self._logarithms(state), 0, correction=0)
        self.centre.copy_(centre)
        # Nearly equal degrees would otherwise blow up those of another graph.
        self.unit.copy_(spread.clamp(min=0.5))

    def run(self, state: State) -> None:
        state["h"] = torch.cat([state["h"].flatten(1), (self._logarithms(state) - self.centre) / self.unit], 1)

    @staticmethod
    def _logarithms(state: State) -> Tensor:
        return torch.cat([Degrees()(relation) for relation in state.relations.values()], 1).log1p()
