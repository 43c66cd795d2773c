"""How many neighbours a node has."""

from collections.abc import Sequence

from torch import Tensor

from gadkit.features.family import Family
from gadkit.graph import Relation
from gadkit.hooks import Filter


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
