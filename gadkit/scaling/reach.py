"""Measures how far a part looks, since too few `hops` would give a few nodes other scores than the whole graph does."""

import math
from functools import cache

import torch
from torch import Tensor

from gadkit.graph import Graph
from gadkit.hooks import Encoder, Filter, Part, State
from gadkit.hooks.state import is_node_value
from gadkit.scaling.subgraph import ReceptiveField

# A part that looks further than this, and does not say how far, is taken to read the whole graph.
_MOST_HOPS = 5
_NODES = 2 * _MOST_HOPS + 8


def measured_hops(part: Part, like: State) -> float:
    """The fewest hops, from the part's own on, within which a subgraph gives its targets what the whole graph does.

    `like` is a state on the host that the part could run on. Only its names and shapes are used.
    """
    if not isinstance(part, Encoder | Filter) or part.hops > _MOST_HOPS or not all(map(is_node_value, part.reads)):
        return part.hops
    random, relations = torch.Generator().manual_seed(0), tuple(like.relations)
    values = {
        name: torch.randn(_NODES, *value.shape[1:], generator=random, dtype=value.dtype)
        for name, value in like.values.items()
        if is_node_value(name) and isinstance(value, Tensor) and value.is_floating_point()
    }

    def outputs(hops: int) -> list[Tensor]:
        field = _around(relations, hops)
        state = State.of(field.graph, like.category_counts, like.seed)
        state.values = {name: value[field.nodes] for name, value in values.items()}
        part.eval().run(state)
        return [state[name][field.targets].double() for name in part.writes if is_node_value(name)]

    with torch.no_grad(), torch.random.fork_rng([]):
        try:
            before, whole = torch.get_rng_state(), outputs(_NODES)
            # What is drawn at random differs on any subgraph, which says nothing of the reach.
            if not torch.equal(before, torch.get_rng_state()):
                return part.hops
            # A filter that adds no hop may still read a node's own list.
            least = int(max(part.hops, isinstance(part, Filter)))
            for hops in range(least, _MOST_HOPS + 1):
                if all(map(_close, outputs(hops), whole)):
                    return hops if hops > least else part.hops
        except Exception:
            # Made-up values do not suit every part. One that is faulty fails on the real graph too.
            return part.hops
    return math.inf


def _close(one: Tensor, other: Tensor) -> bool:
    return torch.allclose(one, other, rtol=1e-3, atol=1e-4, equal_nan=True)


@cache
def _around(relations: tuple[str, ...], hops: int) -> ReceptiveField:
    """The surroundings of one end of a strip of triangles, in which a step passes at most two nodes."""
    nodes = torch.arange(_NODES)
    edges = torch.cat([torch.stack([nodes[:-step], nodes[step:]]) for step in (1, 2)], 1)
    graph = Graph(torch.zeros(_NODES, 1), dict.fromkeys(relations, edges), nodes % 3 - 1)
    return ReceptiveField(graph, nodes[:3], hops)
