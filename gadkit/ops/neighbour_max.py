"""The largest and smallest value among neighbours. Weights play no part, and tied neighbours share the gradient."""

from typing import Any

import torch
from torch import Tensor

from gadkit.graph import Relation
from gadkit.graph.handles import structure_of
from gadkit.ops.library import check_node_values, define, for_kernel, has_kernel
from gadkit.ops.memory import empty, packed
from gadkit.ops.reference import propagation as reference
from gadkit.ops.tiles import tiles_for
from gadkit.ops.traversal import traverse


def neighbour_max(relation: Relation, x: Tensor) -> Tensor:
    """(N, F): each column's largest value among a node's neighbours; zeros if it has none."""
    return _signed_extreme(relation, x, 1)


def neighbour_min(relation: Relation, x: Tensor) -> Tensor:
    """(N, F): each column's smallest value among a node's neighbours; zeros if it has none."""
    return _signed_extreme(relation, x, -1)


def _signed_extreme(relation: Relation, x: Tensor, sign: int) -> Tensor:
    check_node_values(relation, x)
    if not has_kernel(x):
        return reference.neighbour_extreme(relation, x, sign)
    return _extreme(relation.handle, for_kernel(x), sign).to(x.dtype)


def _kernel(handle: Tensor, x: Tensor, sign: int) -> Tensor:
    structure, out = structure_of(handle), empty(x, *x.shape)
    traverse("neighbour_max", structure, packed(x), tiles_for(structure, x), sign=sign, out=out)
    return out


def _share_gradient(handle: Tensor, x: Tensor, gradient: Tensor, sign: int) -> Tensor:
    structure, x = structure_of(handle), packed(x)
    maxima, shares, out = empty(x, *x.shape), empty(x, *x.shape, dtype=torch.float32), empty(x, *x.shape)
    traverse("neighbour_max_gradient", structure, x, sign=sign, own=packed(gradient), out=maxima, shares=shares)
    traverse("neighbour_max_gradient", structure.transposed, maxima, sign=-sign, payload=shares, own=x, out=out)
    return out


def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    handle, x, ctx.sign = inputs
    ctx.save_for_backward(handle, x)


_backward = define(
    "neighbour_max_backward(Tensor relation, Tensor x, Tensor gradient, int sign) -> Tensor",
    _share_gradient,
    lambda handle, x, gradient, sign: x.new_empty(x.shape),
)
_extreme = define(
    "neighbour_max(Tensor relation, Tensor x, int sign) -> Tensor",
    _kernel,
    lambda handle, x, sign: x.new_empty(x.shape),
    _setup_context,
    lambda ctx, gradient: (None, _backward(*ctx.saved_tensors, gradient, ctx.sign), None),
)
