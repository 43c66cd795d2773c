"""Sums with a learned weight per entry, and dot products along entries. Each is the other's gradient."""

from typing import Any

import torch
from torch import Tensor

from gadkit.errors import InputError
from gadkit.graph import Relation
from gadkit.graph.adjacency import Adjacency
from gadkit.graph.handles import adjacency_of
from gadkit.ops.backend import launch
from gadkit.ops.library import check_node_values, define, for_kernel, has_kernel
from gadkit.ops.memory import empty, packed
from gadkit.ops.reference import propagation as reference
from gadkit.ops.spmm import spmm


def weighted_sum(relation: Relation, x: Tensor, weights: Tensor) -> Tensor:
    """(N, F): for each node, sum_e weights[e] x[source of e] over its entries, in the order of `edge_index`.

    These weights replace the relation's own, may have any sign, and get gradients.
    """
    check_node_values(relation, x)
    entries = relation.adjacency.num_entries
    if weights.shape != (entries,):
        raise InputError(f"weights must have shape ({entries},), as relation.edge_index; got {tuple(weights.shape)}.")
    if not has_kernel(x):
        return reference.weighted_sum(relation, x, weights)
    return _weighted_sum(relation.handle, for_kernel(x), weights.float(), False).to(x.dtype)


def edge_dot(relation: Relation, targets: Tensor, sources: Tensor) -> Tensor:
    """(entries,) in float32 or wider: <targets[v], sources[u]> for each entry u → v, in the order of `edge_index`."""
    check_node_values(relation, targets, "targets")
    if (sources.shape, sources.dtype) != (targets.shape, targets.dtype):
        raise InputError(
            f"sources must match targets, {tuple(targets.shape)} {targets.dtype}; "
            f"got {tuple(sources.shape)} {sources.dtype}."
        )
    if not has_kernel(targets):
        return reference.edge_dot(relation, targets, sources)
    return _edge_dot(relation.handle, for_kernel(targets), for_kernel(sources), relation.adjacency.num_entries)


def for_transpose(adjacency: Adjacency, values: Tensor) -> Tensor:
    """Float32 values per entry, in the order of the transpose."""
    out = empty(values, *values.shape)
    launch("take", out.device, values=packed(values), order=adjacency.transposed_order, out=out)
    return out


def _sum_kernel(handle: Tensor, x: Tensor, weights: Tensor, transposed: bool) -> Tensor:
    adjacency = adjacency_of(handle)
    if transposed:
        adjacency, weights = adjacency.transposed, for_transpose(adjacency, weights)
    return spmm(adjacency, packed(x), packed(weights))


def _dot_kernel(handle: Tensor, targets: Tensor, sources: Tensor, entries: int) -> Tensor:
    adjacency, out = adjacency_of(handle), empty(targets, entries, dtype=torch.float32)
    sides = {"left": packed(targets), "right": packed(sources), "rows": adjacency.rows, "columns": adjacency.columns}
    launch("edge_dot", out.device, out=out, width=targets.shape[1], **sides)
    return out


def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:3])
    ctx.last_input = inputs[3]


def _sum_gradient(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    (handle, x, weights), transposed = ctx.saved_tensors, ctx.last_input
    to_x = _weighted_sum(handle, gradient, weights, not transposed) if ctx.needs_input_grad[1] else None
    sides = (x, gradient) if transposed else (gradient, x)
    return None, to_x, _edge_dot(handle, *sides, weights.shape[0]) if ctx.needs_input_grad[2] else None, None


def _dot_gradient(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    handle, targets, sources = ctx.saved_tensors
    to_targets = _weighted_sum(handle, sources, gradient, False) if ctx.needs_input_grad[1] else None
    return None, to_targets, _weighted_sum(handle, targets, gradient, True) if ctx.needs_input_grad[2] else None, None


_weighted_sum = define(
    "weighted_sum(Tensor relation, Tensor x, Tensor weights, bool transposed) -> Tensor",
    _sum_kernel,
    lambda handle, x, weights, transposed: x.new_empty(x.shape),
    _setup_context,
    _sum_gradient,
)
_edge_dot = define(
    "edge_dot(Tensor relation, Tensor targets, Tensor sources, SymInt entries) -> Tensor",
    _dot_kernel,
    lambda handle, targets, sources, entries: targets.new_empty(entries, dtype=torch.float32),
    _setup_context,
    _dot_gradient,
)
