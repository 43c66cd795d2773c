"""Decides whether a CPU walks a relation in the tiles of csrc/cpu/tiles.h, and lays them out."""

import math
from typing import Any

import torch
from torch import Tensor

from gadkit.graph.adjacency import Adjacency
from gadkit.graph.handles import Structure
from gadkit.ops.backend import Bound, launch, runs_cpu_kernels
from gadkit.ops.memory import empty
from gadkit.ops.traversal import cached

# Values of fewer bytes stay in a core's own caches as they are.
TILED_FROM = 1 << 18
# Nodes per block: with 16 columns, the first fills a 32 KB cache and the last half of a 512 KB one.
BLOCKS = (512, 1024, 2048, 4096)
# Entries per segment, on average. A smaller block is taken while it has the first; under the second, tiles lose.
_LONG_SEGMENT, _SHORT_SEGMENT = 24, 8
_BAND_ROWS = 6000
_LEAST_WIDTH = 5


def tiles_for(structure: Structure, x: Tensor) -> Bound | None:
    """They bring the structure's own weights.

    The order of a sum depends on this choice, so neither the threads nor earlier calls have a part in it.
    """
    if x.nbytes < TILED_FROM or x.shape[1] < _LEAST_WIDTH or not runs_cpu_kernels(x):
        return None
    if not isinstance(structure, Adjacency) or structure.is_mapped:
        return None
    return cached(structure, "tiles", lambda: _lay_out(structure, len(x)))


def _lay_out(adjacency: Adjacency, sources: int) -> Bound | None:
    def segment_length(block: int) -> float:
        return adjacency.num_entries / (adjacency.num_nodes * math.ceil(sources / block) or 1)

    block = next((block for block in BLOCKS if segment_length(block) >= _LONG_SEGMENT), BLOCKS[-1])
    if segment_length(block) < _SHORT_SEGMENT:
        return None
    bands, blocks = _bands(adjacency), math.ceil(sources / block)
    layout: dict[str, Any] = {
        "offsets": adjacency.offsets,
        "bands": bands,
        "tallest_band": int(bands.diff().max()),
        "block": block,
        "segments": empty(adjacency.columns, adjacency.num_nodes * blocks),
        "nodes": empty(bands, adjacency.num_entries, dtype=torch.uint16),
    }
    unsorted = torch.zeros(len(bands), dtype=torch.uint8)
    weights = None if adjacency.weights is None else empty(adjacency.weights, adjacency.num_entries)
    entries = {"columns": adjacency.columns, "weights": adjacency.weights, "tiled_weights": weights}
    launch("tiles", adjacency.device, blocks=blocks, unsorted=unsorted, **entries, **layout)
    return None if unsorted.any() else Bound(adjacency.device, weights=weights, **layout)


def _bands(adjacency: Adjacency) -> Tensor:
    """Boundaries of equal work, an equal number per thread. Rows count too, which keeps a band under 2^16 of them."""
    threads, rows = torch.get_num_threads(), adjacency.num_nodes
    count = threads * max(2, math.ceil(rows / _BAND_ROWS / threads))
    work = adjacency.offsets.double() / adjacency.num_entries + torch.arange(rows + 1).double() / (4 * rows)
    starts = torch.searchsorted(work, work[-1] * torch.arange(count) / count)
    return torch.cat([starts, torch.tensor([rows])])
