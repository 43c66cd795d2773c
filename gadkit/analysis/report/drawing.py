"""A suspect's closest neighbours on a circle, with the links among them."""

import math
from collections import defaultdict
from dataclasses import dataclass

import torch
from torch import Tensor

from gadkit.explain import Explanation
from gadkit.graph import Graph

_NEIGHBOURS = 12


@dataclass(frozen=True)
class Dot:
    id: str
    # On the unit circle; the suspect is at the origin.
    x: float
    y: float
    standing: str
    # How much it raises the suspect's score, as a share of the most that a neighbour does.
    strength: float


@dataclass(frozen=True)
class Drawing:
    dots: list[Dot]
    # The relations that link each pair of dots. Dot 0 is the suspect.
    links: dict[tuple[int, int], list[str]]
    neighbours: int


def draw(graph: Graph, row: int, explanation: Explanation, known: Tensor, flagged: Tensor) -> Drawing:
    """Shows the neighbours that raise the score most, then known anomalies, then flagged nodes."""
    lists = [relation.neighbours(row).cpu() for relation in graph.relations.values()]
    neighbours = torch.cat([known[:0], *lists]).unique()
    effects = {cause.row: cause.effect for cause in explanation.neighbours if cause.effect > 0}
    interest = 2 * (known[neighbours] == 1) + flagged[neighbours]
    notable = neighbours[interest.argsort(descending=True, stable=True)[:_NEIGHBOURS]].tolist()
    chosen = list(dict.fromkeys([*list(effects)[: _NEIGHBOURS // 2], *notable]))[:_NEIGHBOURS]
    # Neighbours in the same relations sit together.
    chosen.sort(key=lambda other: [other not in members for members in lists])
    nodes = torch.tensor([row, *chosen])

    dots = []
    for place, (node, node_id) in enumerate(zip(nodes.tolist(), graph.ids_of(nodes), strict=True)):
        angle, radius = 2 * math.pi * (place - 0.5) / max(2, len(chosen) + len(chosen) % 2), min(place, 1)
        standing = ("normal", "anomaly", "flagged" if flagged[node] else "unknown")[known[node]]
        strength = effects.get(node, 0) / max(effects.values(), default=1)
        dots.append(Dot(node_id, radius * math.sin(angle), -radius * math.cos(angle), standing, strength))
    links = defaultdict(list)
    for name, relation in graph.relations.items():
        for first, second in relation.subgraph(nodes.to(graph.device)).explicit().edge_index.T.tolist():
            if first < second:
                links[first, second].append(name)
    return Drawing(dots, dict(links), len(neighbours))
