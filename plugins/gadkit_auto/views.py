"""The ways in which a node looks at its neighbours: each relation, and each side of a directed one."""

from typing import Literal, NamedTuple

from gadkit import Graph, Relation
from gadkit.training import Schema


class View(NamedTuple):
    relation: str
    side: Literal["both", "incoming", "outgoing"] = "both"

    def of(self, graph: Graph) -> Relation:
        relation = graph.relations[self.relation]
        return relation if self.side == "both" else getattr(relation, self.side)

    def __str__(self) -> str:
        return self.relation if self.side == "both" else f"{self.side} {self.relation}"


def views_of(schema: Schema) -> list[View]:
    sides = [View(name, side) for name in schema.directed for side in ("incoming", "outgoing")]
    return [*map(View, schema.relations), *sides]
