"""The distinct nodes within each distance, listed for a bounded run of nodes at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from gadkit.graph.adjacency import Adjacency, offsets_of
from gadkit.graph.handles import Structure
from gadkit.graph.plan import Plan
from gadkit.ops.backend import launch
from gadkit.ops.memory import empty
from gadkit.ops.traversal import Rows

CHUNK_ENTRIES = 1 << 24


class Ball(NamedTuple):
    """For each of `nodes`, the others within distance `hop` + 1, as the rows that `traverse_rows` takes."""

    nodes: slice
    hop: int
    rows: Rows


def balls(adjacency: Adjacency, hops: int) -> Iterator[Ball]:
    """Each ball is valid until the next is asked for."""
    room = offsets_of(_largest_sizes(adjacency, hops))
    chunk_of_node = room[:-1] // CHUNK_ENTRIES
    boundaries = offsets_of(chunk_of_node.unique_consecutive(return_counts=True)[1])
    # Prefetching reads ahead into unused room, so that must hold valid nodes.
    members = empty(adjacency.columns, int(room[boundaries].diff().max())).zero_()
    for first, last in boundaries.unfold(0, 2, 1).tolist():
        starts, ends = room[first:last] - room[first], room.new_empty(hops, last - first)
        edges = {"offsets": adjacency.offsets, "columns": adjacency.columns}
        launch("expand", adjacency.device, first_node=first, starts=starts, balls=members, ends=ends, **edges)
        for hop in range(hops):
            yield Ball(slice(first, last), hop, (starts, ends[hop], members, Plan.cut(starts, ends[hop])))


def needs_expansion(structure: Structure, hops: int) -> bool:
    """Beyond one hop a clique reaches nobody new."""
    return hops > 1 and isinstance(structure, Adjacency)


def _largest_sizes(adjacency: Adjacency, hops: int) -> Tensor:
    """An upper bound on each ball: the number of walks, or of other nodes."""
    sizes = adjacency.counts
    for _ in range(hops - 1):
        walks = offsets_of(sizes.index_select(0, adjacency.columns))[adjacency.offsets].diff()
        sizes = torch.clamp(adjacency.counts + walks, max=adjacency.num_nodes - 1)
    return sizes
