"""Each node's most similar neighbours."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gadkit.errors import InputError
from gadkit.graph import Relation
from gadkit.graph.adjacency import Adjacency, offsets_of
from gadkit.graph.handles import adjacency_of
from gadkit.graph.plan import Plan
from gadkit.graph.transfer import borrowed, distinct, on_both, on_host
from gadkit.ops.backend import launch
from gadkit.ops.library import check_node_values, define, for_kernel, has_kernel
from gadkit.ops.memory import empty, packed
from gadkit.ops.reference import selection as reference

# The pieces of a longer row are read from memory once per bit of the cut, while a whole row stays in the cache.
SELECTION_PIECE = 2048


def select_nearest(relation: Relation, values: Tensor, fraction: float, nodes: Tensor | None = None) -> Relation:
    """The relation in which each node keeps the `fraction` of its neighbours whose `values` are nearest to its own.

    `values` is (N,) or (N, F), under the L1 distance. Of n candidates, the node itself included, k = ceil(fraction n)
    stay, or all if n <= k + 1. The node takes the first place but is not listed, so ask the next op for self-loops.
    Other ties go to the earlier entry, which in a graph's relations is the lower index. Weights stay with their
    entries. If `nodes` is given, only their rows are read and all others are empty. No gradient passes.
    """
    values = values[:, None] if isinstance(values, Tensor) and values.dim() == 1 else values
    check_node_values(relation, values, "values")
    if not values.shape[1]:
        raise InputError("values must have at least one column.")
    if not 0 <= fraction <= 1:
        raise InputError(f"fraction must lie between 0 and 1, got {fraction}.")
    adjacency, values, nodes = relation.adjacency, values.detach(), _distinct(nodes, relation)
    if not has_kernel(values):
        return reference.select_nearest(relation, values, fraction, nodes)
    sizes = None
    if values.is_cuda and not torch.compiler.is_compiling():
        counts = adjacency.lengths_on_host(nodes)
        sizes = int(counts.sum()), int(reference.kept_counts(counts, fraction).sum())
    offsets, entries = _select(relation.handle, for_kernel(values), fraction, nodes, sizes)
    weights = None if adjacency.weights is None else adjacency.weights.index_select(0, entries)
    return Relation(Adjacency(offsets, adjacency.columns.index_select(0, entries), weights))


def _distinct(nodes: Tensor | None, relation: Relation) -> Tensor:
    if nodes is None:
        return on_both(lambda ends: torch.arange(len(ends) - 1, device=ends.device), relation.adjacency.offsets)
    nodes = torch.as_tensor(nodes, device=relation.device)
    if nodes.dim() != 1 or nodes.dtype not in (torch.int32, torch.int64):
        raise InputError(f"nodes must be a list of indices, got {tuple(nodes.shape)} {nodes.dtype}.")
    nodes = distinct(borrowed(nodes.long()))
    if len(rising := on_host(nodes)) and (rising[0] < 0 or rising[-1] >= relation.num_nodes):
        raise InputError(f"nodes must lie between 0 and {relation.num_nodes - 1}, got {rising[0]} to {rising[-1]}.")
    return nodes


def _entries(
    handle: Tensor, values: Tensor, fraction: float, nodes: Tensor, sizes: Sequence[int] | None
) -> tuple[Tensor, Tensor]:
    """The new offsets, and the position of each kept entry. `nodes` rise; `sizes` count their entries, and the kept."""
    adjacency = adjacency_of(handle)
    counts = adjacency.counts.index_select(0, nodes)
    wanted = reference.kept_counts(counts, fraction)
    starts, kept = offsets_of(counts), offsets_of(wanted)
    candidates, total = sizes or torch.stack([starts[-1], kept[-1]]).tolist()
    plan, entries = Plan.cut(starts[:-1], starts[1:], SELECTION_PIECE, candidates), empty(kept, total)
    launch(
        "select_nearest",
        values.device,
        values=packed(values),
        width=values.shape[1],
        offsets=adjacency.offsets,
        columns=adjacency.columns,
        nodes=packed(nodes),
        starts=starts,
        candidates=candidates,
        kept=kept,
        entries=entries,
        **plan._asdict(),
    )
    return offsets_of(torch.zeros_like(adjacency.counts).index_copy_(0, nodes, wanted)), entries


def _fake(
    handle: Tensor, values: Tensor, fraction: float, nodes: Tensor, sizes: Sequence[int] | None
) -> tuple[Tensor, Tensor]:
    total = sizes[1] if sizes else torch.library.get_ctx().new_dynamic_size()
    return nodes.new_empty(values.shape[0] + 1), nodes.new_empty(total)


_select = define(
    "select_nearest(Tensor relation, Tensor values, float fraction, Tensor nodes, SymInt[]? sizes) -> (Tensor, Tensor)",
    _entries,
    _fake,
)
