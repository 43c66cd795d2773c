"""Banks of polynomials in the normalised Laplacian, computed in the Chebyshev basis of S = I - L."""

from math import comb
from typing import Any

import torch
from torch import Tensor

from gadkit.errors import InputError
from gadkit.graph import Relation
from gadkit.graph.arrays import ArrayLike
from gadkit.ops.chebyshev_passes import clenshaw, recurrence
from gadkit.ops.library import check_node_values, define, for_kernel, has_kernel
from gadkit.ops.reference import propagation as reference
from gadkit.ops.spmm import MAX_TERMS

MAX_ORDER = MAX_TERMS

# Row j is L^j in the Chebyshev basis: with S = cos t it is 2^j sin^2j(t / 2), whose cosine series is known.
_POWERS = torch.tensor(
    [
        [(2 if i else 1) * (-1) ** i * comb(2 * j, j - i) / 2**j if i <= j else 0 for i in range(MAX_ORDER + 1)]
        for j in range(MAX_ORDER + 1)
    ],
    dtype=torch.float64,
    device="cpu",
)
# By the number of coefficients.
_TO_CHEBYSHEV = [_POWERS[:size, :size].contiguous() for size in range(MAX_ORDER + 2)]


def laplacian_polynomial(
    relation: Relation, x: Tensor, coefficients: ArrayLike, self_loops: bool = False, nodes: Tensor | None = None
) -> Tensor:
    """(N, K, F): row k of `coefficients` (K, C + 1) gives sum_j c[k, j] L^j x, with L = I - D^-1/2 A D^-1/2.

    The whole bank takes C passes over the edges. Give the coefficients in float64 at high orders, where they cancel.
    With `nodes`, only their rows are computed, which shortens one pass forward and one backward.
    """
    powers = _checked_coefficients(coefficients)
    return _apply(relation, x, powers.mm(_TO_CHEBYSHEV[powers.shape[1]].to(powers.device)), self_loops, nodes)


def chebyshev_polynomial(
    relation: Relation, x: Tensor, coefficients: ArrayLike, self_loops: bool = False, nodes: Tensor | None = None
) -> Tensor:
    """As `laplacian_polynomial`, where row k of `coefficients` gives sum_j c[k, j] T_j(I - L) x."""
    return _apply(relation, x, _checked_coefficients(coefficients), self_loops, nodes)


def _apply(relation: Relation, x: Tensor, bank: Tensor, self_loops: bool, nodes: Tensor | None) -> Tensor:
    check_node_values(relation, x)
    if nodes is not None:
        nodes = torch.as_tensor(nodes, device=x.device)
        nodes = nodes if nodes.numel() else nodes.long()
        if nodes.dim() != 1 or nodes.dtype != torch.int64:
            raise InputError(f"nodes must be a list of int64 row numbers, got {tuple(nodes.shape)} {nodes.dtype}.")
    if not has_kernel(x):
        whole = reference.chebyshev_polynomial(relation, x, bank, self_loops)
        return whole if nodes is None else whole[nodes]
    return _in_passes(relation.handle, for_kernel(x), bank, self_loops, nodes).to(x.dtype)


def _checked_coefficients(coefficients: ArrayLike) -> Tensor:
    rows = coefficients if isinstance(coefficients, (list, tuple)) else ()
    if len({len(row) for row in rows if hasattr(row, "__len__")}) > 1:
        raise InputError("The rows of coefficients differ in length; pad the shorter ones with zeros.")
    bank = torch.as_tensor(coefficients, dtype=torch.float64)
    if bank.dim() != 2 or bank.numel() == 0:
        raise InputError(f"coefficients must have shape (filters, order + 1), got {tuple(bank.shape)}.")
    if bank.shape[1] - 1 > MAX_ORDER:
        raise InputError(f"The order of a polynomial is at most {MAX_ORDER}, got {bank.shape[1] - 1}.")
    return bank


def _in_passes(handle: Tensor, x: Tensor, bank: Tensor, self_loops: bool, nodes: Tensor | None) -> Tensor:
    # The backward pass reads every filter's gradient as a term, beside one of its own.
    if bank.shape[0] < MAX_TERMS:
        return _bank(handle, x, bank, self_loops, nodes)
    return torch.cat([_bank(handle, x, part, self_loops, nodes) for part in bank.split(MAX_TERMS - 1)], 1)


def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    handle, values, coefficients, ctx.self_loops, nodes = inputs[:5]
    ctx.num_nodes = values.shape[0]
    ctx.save_for_backward(handle, values if coefficients.requires_grad else None, coefficients, nodes)


def _coefficient_gradient(ctx: Any, per_node: Tensor, per_filter: Tensor) -> Tensor | None:
    handle, _, coefficients, nodes = ctx.saved_tensors
    if not ctx.needs_input_grad[2]:
        return None
    basis = _in_passes(handle, per_node, torch.eye(coefficients.shape[1], dtype=torch.float64), ctx.self_loops, nodes)
    return (per_filter.float() @ basis.float().mT).sum(0, dtype=torch.float64).to(coefficients)


def _bank_gradient(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    (handle, x, coefficients, nodes), to_x = ctx.saved_tensors, None
    if ctx.needs_input_grad[1]:
        to_x = _adjoint(handle, gradient, coefficients, ctx.self_loops, nodes, ctx.num_nodes)
    return None, to_x, _coefficient_gradient(ctx, x, gradient), None, None


def _adjoint_gradient(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    handle, per_filter, coefficients, nodes = ctx.saved_tensors
    to_input = _bank(handle, gradient, coefficients, ctx.self_loops, nodes)
    return None, to_input, _coefficient_gradient(ctx, gradient, per_filter), None, None, None


def _bank_shape(handle: Tensor, x: Tensor, coefficients: Tensor, self_loops: bool, nodes: Tensor | None) -> Tensor:
    return x.new_empty((x if nodes is None else nodes).shape[0], coefficients.shape[0], x.shape[1])


_bank = define(
    "chebyshev_bank(Tensor relation, Tensor x, Tensor coefficients, bool self_loops, Tensor? nodes) -> Tensor",
    recurrence,
    _bank_shape,
    _setup_context,
    _bank_gradient,
)
_adjoint = define(
    "chebyshev_adjoint(Tensor relation, Tensor gradient, Tensor coefficients, bool self_loops, Tensor? nodes,"
    " SymInt num_nodes) -> Tensor",
    lambda *arguments: clenshaw(*arguments[:-1]),
    lambda handle, gradient, *rest: gradient.new_empty(rest[-1], gradient.shape[2]),
    _setup_context,
    _adjoint_gradient,
)
