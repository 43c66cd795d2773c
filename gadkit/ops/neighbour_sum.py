"""Sums and means over neighbours."""

from typing import Any

from torch import Tensor

from gadkit.graph import Relation
from gadkit.graph.handles import linear_structure_of
from gadkit.ops.library import check_node_values, define, for_kernel, has_kernel
from gadkit.ops.memory import packed
from gadkit.ops.reference import propagation as reference
from gadkit.ops.spmm import degree_power, scaled_spmm, spmm, unit_diagonal


def neighbour_sum(relation: Relation, x: Tensor, self_loops: bool = False) -> Tensor:
    """(N, F): A x, with the relation's weights if it has any."""
    check_node_values(relation, x)
    if not has_kernel(x):
        return reference.neighbour_sum(relation, x, self_loops)
    return _neighbour_sum(relation.handle, for_kernel(x), False, self_loops, False).to(x.dtype)


def neighbour_mean(relation: Relation, x: Tensor, self_loops: bool = False) -> Tensor:
    """(N, F): D^-1 A x, with degrees floored at 1."""
    check_node_values(relation, x)
    if not has_kernel(x):
        return reference.neighbour_mean(relation, x, self_loops)
    return _neighbour_sum(relation.handle, for_kernel(x), True, self_loops, False).to(x.dtype)


def _sum(handle: Tensor, x: Tensor, mean: bool, self_loops: bool, transposed: bool) -> Tensor:
    structure = linear_structure_of(handle)
    scale = degree_power(structure, -1, self_loops) if mean else None
    structure = structure.transposed if transposed else structure
    if transposed and scale is not None:
        return scaled_spmm(structure, x, scale, None, self_loops)
    return spmm(structure, packed(x), structure.weights, scale, unit_diagonal(structure, self_loops))


def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    handle, _, ctx.mean, ctx.self_loops, ctx.transposed = inputs
    ctx.save_for_backward(handle)


def _gradient(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    (handle,) = ctx.saved_tensors
    return None, _neighbour_sum(handle, gradient, ctx.mean, ctx.self_loops, not ctx.transposed), None, None, None


_neighbour_sum = define(
    "neighbour_sum(Tensor relation, Tensor x, bool mean, bool self_loops, bool transposed) -> Tensor",
    _sum,
    lambda handle, x, *flags: x.new_empty(x.shape),
    _setup_context,
    _gradient,
)
