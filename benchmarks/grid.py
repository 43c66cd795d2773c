"""The standard grid: synthetic graphs with the sizes and degree laws of the public fraud benchmarks."""

from functools import lru_cache
from typing import NamedTuple

import torch

import gadkit

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
WIDTHS = [16, 32, 64, 128]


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
NAMES = [name for name, shape in SHAPES.items() if DEVICE == "cuda" or shape.cpu_share]


@lru_cache(maxsize=1)
def relation_of(name, share=1.0):
    shape = SHAPES[name]
    share *= shape.cpu_share if DEVICE == "cpu" else 1
    nodes, random = int(shape.nodes * share), torch.Generator().manual_seed(0)
    shuffled = torch.randperm(nodes, generator=random, dtype=torch.int32)
    draws = torch.rand(2, int(shape.edges * share), generator=random, dtype=torch.float64)
    index = shuffled[draws.pow_(1 / (1 - shape.exponent)).mul_(nodes).int().clamp_(max=nodes - 1)]
    return gadkit.Graph(torch.zeros(nodes, 1), {name: index}).relations[name].to(DEVICE)


def csr(relation, values=None):
    """The relation as torch's fastest sparse tensor, with int32 indices."""
    rows = relation.adjacency
    values = torch.ones(rows.num_entries, device=DEVICE) if values is None else values
    return torch.sparse_csr_tensor(
        rows.offsets.int(), rows.columns, values, (rows.num_nodes,) * 2, check_invariants=False
    )


def normalised_weights(relation):
    scale = relation.degree.clamp(min=1) ** -0.5
    return scale[relation.adjacency.rows] * scale[relation.adjacency.columns]
