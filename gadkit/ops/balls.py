"""The distinct nodes within each distance, listed for a bounded run of nodes at a time."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from gadkit.graph.adjacency import Adjacency, offsets_of
from gadkit.graph.handles import Structure
from gadkit.graph.plan import Plan
from gadkit.graph.transfer import on_both, on_host
from gadkit.ops.backend import launch
from gadkit.ops.memory import empty
from gadkit.ops.traversal import Rows, cached

CHUNK_ENTRIES = 1 << 24


class Ball(NamedTuple):
    """For each of `nodes`, the others within distance `hop` + 1, as the rows that `traverse_rows` takes."""

    nodes: slice
    hop: int
    rows: Rows


def balls(adjacency: Adjacency, hops: int) -> Iterator[Ball]:
    """Each ball is valid until the next is asked for."""
    room, chunks = cached(adjacency, ("balls", hops, CHUNK_ENTRIES), lambda: _lay_out(adjacency, hops))
    # Prefetching reads ahead into unused room, so that must hold valid nodes.
    memory = empty(adjacency.columns, max(size for _, size in chunks)).zero_()
    edges = {"offsets": adjacency.offsets, "columns": adjacency.columns}
    for nodes, size in chunks:
        starts, members = room[nodes.start : nodes.stop + 1] - room[nodes.start], memory[:size]
        ends = room.new_empty(hops, nodes.stop - nodes.start)
        launch("balls", adjacency.device, first_node=nodes.start, starts=starts, balls=members, ends=ends, **edges)
        for hop in range(hops):
            yield Ball(nodes, hop, (starts[:-1], ends[hop], members, Plan.cut(starts[:-1], ends[hop], entries=size)))


def needs_expansion(structure: Structure, hops: int) -> bool:
    """Beyond one hop a clique reaches nobody new."""
    return hops > 1 and isinstance(structure, Adjacency)


def _lay_out(adjacency: Adjacency, hops: int) -> tuple[Tensor, list[tuple[slice, int]]]:
    """Where each node's room begins, and the runs of nodes with the room that each needs."""
    room = on_both(partial(_room, hops=hops), adjacency.offsets, adjacency.columns)
    starts = on_host(room)
    cuts = offsets_of((starts[:-1] // CHUNK_ENTRIES).unique_consecutive(return_counts=True)[1]).tolist()
    return room, [(slice(first, last), int(starts[last] - starts[first])) for first, last in pairwise(cuts)]


def _room(offsets: Tensor, columns: Tensor, hops: int) -> Tensor:
    """Offsets that leave each ball an upper bound on its size: the number of walks, or of other nodes."""
    sizes = counts = offsets.diff()
    for _ in range(hops - 1):
        walks = offsets_of(sizes.index_select(0, columns))[offsets].diff()
        sizes = torch.clamp(counts + walks, max=len(counts) - 1)
    return offsets_of(sizes)
