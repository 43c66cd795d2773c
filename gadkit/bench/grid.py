"""The standard grid: synthetic graphs with the sizes and degree laws of the public fraud benchmarks."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from gadkit.graph import Graph, Relation

WIDTHS = (16, 32, 64, 128)


class Shape(NamedTuple):
    nodes: int
    edges: int
    exponent: float  # of the expected-degree law
    cpu_share: float


SHAPES = {
    "amazon": Shape(11_944, 4_398_392, 0.35, 1),
    "yelp": Shape(45_954, 3_846_979, 0.3, 1),
    "tfinance": Shape(39_357, 21_222_543, 0.45, 0),
    "dgraph": Shape(3_700_550, 4_300_999, 0.3, 0.5),
    "tsocial": Shape(5_781_065, 73_105_508, 0.5, 0.1),
}


class EdgeList(NamedTuple):
    num_nodes: int
    edge_index: Tensor

    def relation(self) -> Relation:
        return Graph(torch.zeros(self.num_nodes, 1), {"edges": self.edge_index}).relations["edges"]


def edges_of(relation: Relation) -> EdgeList:
    """Each linked pair once, without weights."""
    index = relation.explicit().edge_index
    return EdgeList(relation.num_nodes, index[:, index[0] < index[1]])


def synthetic_edges(name: str, share: float = 1.0) -> EdgeList:
    """With that share of the shape's nodes and edges."""
    shape, random = SHAPES[name], torch.Generator().manual_seed(0)
    nodes = int(shape.nodes * share)
    shuffled = torch.randperm(nodes, generator=random, dtype=torch.int32)
    ends = []
    for _ in range(2):
        draws = torch.rand(int(shape.edges * share), generator=random, dtype=torch.float64)
        ends.append(
            shuffled.index_select(0, draws.pow_(1 / (1 - shape.exponent)).mul_(nodes).int().clamp_(max=nodes - 1))
        )
    return EdgeList(nodes, torch.stack(ends))


def standard_grid(device: torch.device, share: float = 1.0) -> dict[str, Callable[[], EdgeList]]:
    """The graphs for a device, to be made one at a time. A CPU takes only part of the largest."""
    shares = {name: share * (shape.cpu_share if device.type == "cpu" else 1) for name, shape in SHAPES.items()}
    return {name: partial(synthetic_edges, name, part) for name, part in shares.items() if part}
