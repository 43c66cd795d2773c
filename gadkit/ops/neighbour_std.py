"""The standard deviation among neighbours."""

from functools import cache
from typing import Any

import torch
from torch import Tensor

from gadkit.graph import Relation
from gadkit.graph.handles import Structure, structure_of
from gadkit.ops.library import check_node_values, define, for_kernel, has_kernel
from gadkit.ops.memory import empty, packed
from gadkit.ops.reference import propagation as reference
from gadkit.ops.spmm import degree_power, spmm
from gadkit.ops.traversal import traverse

_CENTRE_ROWS = 128


def neighbour_std(relation: Relation, x: Tensor) -> Tensor:
    """(N, F): the root of the neighbours' weighted squared deviations over the degree, which is floored at 1.

    Where it is zero, so is its gradient.
    """
    check_node_values(relation, x)
    if not has_kernel(x):
        return reference.neighbour_std(relation, x)
    return _std(relation.handle, for_kernel(x)).to(x.dtype)


def _run(structure: Structure, x: Tensor, **for_gradient: Any) -> Tensor:
    out, scale = empty(x, *x.shape, dtype=torch.float32), degree_power(structure, -1, False)
    factors = {"weights": structure.weights, "scale": scale}
    traverse("neighbour_std", structure, packed(x), deviation=out, **factors, **for_gradient)
    return out


def _gradient_kernel(handle: Tensor, x: Tensor, gradient: Tensor) -> Tensor:
    """d std[v] / d x[u] = w (x[u] - mean[v]) / (degree[v] std[v])."""
    structure, means = structure_of(handle), empty(x, *x.shape, dtype=torch.float32)
    # The two sums below cancel unless the values are centred first.
    centre = x[:: 1 + len(x) // _CENTRE_ROWS].float().nanmedian(0).values.nan_to_num_(0, 0, 0)
    slopes, readers = _run(structure, x, gradient=packed(gradient), centre=centre, mean=means), structure.transposed
    total = spmm(readers, slopes, readers.weights).mul_(torch.sub(x, centre, out=slopes))
    return spmm(readers, means, readers.weights, mix=_difference(x.device), terms=[total], out=total).to(x.dtype)


@cache
def _difference(device: torch.device) -> Tensor:
    """[[-1, 1]], made on the device, since a copy to it would make the host wait."""
    return torch.arange(-1, 2, 2, dtype=torch.float32, device=device)[None]


def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


_backward = define(
    "neighbour_std_backward(Tensor relation, Tensor x, Tensor gradient) -> Tensor",
    _gradient_kernel,
    lambda handle, x, gradient: x.new_empty(x.shape),
)
_std = define(
    "neighbour_std(Tensor relation, Tensor x) -> Tensor",
    lambda handle, x: _run(structure_of(handle), x).to(x.dtype),
    lambda handle, x: x.new_empty(x.shape),
    _setup_context,
    lambda ctx, gradient: (None, _backward(*ctx.saved_tensors, gradient)),
)
