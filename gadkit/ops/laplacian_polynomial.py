"""Banks of polynomials in the normalised Laplacian, computed in the Chebyshev basis of S = I - L."""

from collections.abc import Sequence
from functools import lru_cache
from math import comb
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gadkit.errors import InputError
from gadkit.graph import Relation
from gadkit.graph.adjacency import Adjacency
from gadkit.graph.arrays import ArrayLike
from gadkit.graph.handles import structure_of
from gadkit.ops.backend import empty, packed
from gadkit.ops.combine import MAX_TERMS, cached, combine, degree_power, scale_rows, unit_diagonal
from gadkit.ops.library import check_node_values, define, for_kernel, has_kernel
from gadkit.ops.reference import propagation as reference

MAX_ORDER = MAX_TERMS

# Row j is L^j in the Chebyshev basis: with S = cos t it is 2^j sin^2j(t / 2), whose cosine series is known.
_TO_CHEBYSHEV = torch.tensor(
    [
        [(2 if i else 1) * (-1) ** i * comb(2 * j, j - i) / 2**j if i <= j else 0 for i in range(MAX_ORDER + 1)]
        for j in range(MAX_ORDER + 1)
    ],
    dtype=torch.float64,
)


def laplacian_polynomial(relation: Relation, x: Tensor, coefficients: ArrayLike, self_loops: bool = False) -> Tensor:
    """(N, K, F): row k of `coefficients` (K, C + 1) gives sum_j c[k, j] L^j x, with L = I - D^-1/2 A D^-1/2.

    The whole bank takes C passes over the edges. Give the coefficients in float64 at high orders, where they cancel.
    """
    powers = _checked_coefficients(coefficients)
    size = powers.shape[1]
    return chebyshev_polynomial(relation, x, powers @ _TO_CHEBYSHEV[:size, :size].to(powers.device), self_loops)


def chebyshev_polynomial(relation: Relation, x: Tensor, coefficients: ArrayLike, self_loops: bool = False) -> Tensor:
    """(N, K, F): row k of `coefficients` (K, C + 1) gives sum_j c[k, j] T_j(I - L) x."""
    check_node_values(relation, x)
    bank = _checked_coefficients(coefficients)
    if not has_kernel(x):
        return reference.chebyshev_polynomial(relation, x, bank, self_loops)
    # The backward pass reads every filter's gradient as a term, beside one of its own.
    banks = [_bank(relation.handle, for_kernel(x), part, self_loops) for part in bank.split(MAX_TERMS - 1)]
    return (banks[0] if len(banks) == 1 else torch.cat(banks, 1)).to(x.dtype)


def _checked_coefficients(coefficients: ArrayLike) -> Tensor:
    if (
        isinstance(coefficients, list | tuple)
        and len({len(row) for row in coefficients if hasattr(row, "__len__")}) > 1
    ):
        raise InputError("The rows of coefficients differ in length; pad the shorter ones with zeros.")
    bank = torch.as_tensor(coefficients, dtype=torch.float64)
    if bank.dim() != 2 or bank.numel() == 0:
        raise InputError(f"coefficients must have shape (filters, order + 1), got {tuple(bank.shape)}.")
    if bank.shape[1] - 1 > MAX_ORDER:
        raise InputError(f"The order of a polynomial is at most {MAX_ORDER}, got {bank.shape[1] - 1}.")
    return bank


class _Shift:
    """One pass of S = D^-1/2 A D^-1/2, with the columns' factor applied in whichever way moves fewer bytes."""

    def __init__(self, handle: Tensor, self_loops: bool) -> None:
        self.structure = structure_of(handle).symmetrised
        self.self_loops = self_loops
        self.scale = degree_power(self.structure, -0.5, self_loops)
        self.scaled: Tensor | None = None

    def __call__(self, x: Tensor, mix: np.ndarray, terms: Sequence[Tensor], out: Tensor | None = None) -> Tensor:
        structure, scale = self.structure, self.scale
        step: dict[str, Any] = {"mix": _on_device(mix.astype(np.float32).tobytes(), len(mix), x.device)}
        step.update(terms=terms, out=out)
        if not isinstance(structure, Adjacency):
            # The members of a clique share one degree.
            inverse = degree_power(structure, -1, self.self_loops)
            return combine(structure, x, None, inverse, unit_diagonal(structure, self.self_loops), **step)
        if structure.weights is None and structure.columns.nbytes > 2 * x.nbytes:
            self.scaled = scale_rows(x, scale, self.scaled)
            return combine(structure, self.scaled, None, scale, unit_diagonal(structure, self.self_loops), **step)

        def scaled_weights() -> Tensor:
            factors = scale.index_select(0, structure.columns)
            return factors if structure.weights is None else factors * structure.weights

        weights = cached(structure, ("scaled weights", self.self_loops), scaled_weights)
        return combine(structure, x, weights, scale, scale if self.self_loops else None, **step)


@lru_cache(maxsize=1024)
def _on_device(factors: bytes, outputs: int, device: torch.device) -> Tensor:
    """Copying to a GPU makes the host wait and cannot be captured in a CUDA graph, so it happens once."""
    return torch.frombuffer(bytearray(factors), dtype=torch.float32).view(outputs, -1).to(device)


def _recurrence(handle: Tensor, x: Tensor, coefficients: Tensor, self_loops: bool) -> Tensor:
    """T_1 = S x and T_j = 2 S T_j-1 - T_j-2. The last pass writes the filters' outputs instead of T_C."""
    bank, x = coefficients.cpu().numpy(), packed(x)
    order = bank.shape[1] - 1
    if order == 0:
        return (x[:, None] * coefficients.to(x.device, torch.float32)).to(x.dtype)
    shift, terms = _Shift(handle, self_loops), [x]
    for _ in range(order - 1):
        terms.append(shift(terms[-1], np.array([[2.0, -1.0] if len(terms) > 1 else [1.0]]), terms[-2:-1]))
    mix = np.roll(bank, 1, axis=1)
    if order > 1:
        mix[:, 0] *= 2
        mix[:, order - 1] -= bank[:, order]
    return shift(terms[-1], mix, terms).view(len(x), len(bank), x.shape[1])


def _clenshaw(handle: Tensor, gradient: Tensor, coefficients: Tensor, self_loops: bool) -> Tensor:
    """The adjoint, sum_j T_j(S) g_j with g_j = sum_k c[k, j] gradient[:, k], by b_j = g_j + 2 S b_j+1 - b_j+2."""
    bank, slices = coefficients.cpu().numpy(), packed(gradient).unbind(1)
    latest = torch.mul(slices[0], bank[0, -1], out=empty(gradient, *slices[0].shape))
    for values, factor in zip(slices[1:], bank[1:, -1], strict=True):
        latest.add_(values, alpha=factor)
    shift, earlier = _Shift(handle, self_loops), None
    for j in reversed(range(bank.shape[1] - 1)):
        mix, terms = [2.0 if j else 1.0, *bank[:, j]], slices
        if earlier is not None:
            mix, terms = [*mix, -1.0], (*slices, earlier)
        latest, earlier = shift(latest, np.array([mix]), terms, out=earlier), latest
    return latest


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    handle, values, coefficients, ctx.self_loops = inputs
    ctx.save_for_backward(handle, values if coefficients.requires_grad else None, coefficients)


def _coefficient_gradient(ctx: Any, per_node: Tensor, per_filter: Tensor) -> Tensor | None:
    handle, _, coefficients = ctx.saved_tensors
    if not ctx.needs_input_grad[2]:
        return None
    identity = torch.eye(coefficients.shape[1], dtype=torch.float64)
    basis = torch.cat([_bank(handle, per_node, rows, ctx.self_loops) for rows in identity.split(MAX_TERMS - 1)], 1)
    return (per_filter.float() @ basis.float().mT).sum(0, dtype=torch.float64).to(coefficients)


def _bank_gradient(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    handle, x, coefficients = ctx.saved_tensors
    to_x = _adjoint(handle, gradient, coefficients, ctx.self_loops) if ctx.needs_input_grad[1] else None
    return None, to_x, _coefficient_gradient(ctx, x, gradient), None


def _adjoint_gradient(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    handle, per_filter, coefficients = ctx.saved_tensors
    to_input = _bank(handle, gradient, coefficients, ctx.self_loops)
    return None, to_input, _coefficient_gradient(ctx, gradient, per_filter), None


_bank = define(
    "chebyshev_bank(Tensor relation, Tensor x, Tensor coefficients, bool self_loops) -> Tensor",
    _recurrence,
    lambda handle, x, coefficients, self_loops: x.new_empty(x.shape[0], coefficients.shape[0], x.shape[1]),
    _remember,
    _bank_gradient,
)
_adjoint = define(
    "chebyshev_adjoint(Tensor relation, Tensor gradient, Tensor coefficients, bool self_loops) -> Tensor",
    _clenshaw,
    lambda handle, gradient, coefficients, self_loops: gradient.new_empty(gradient.shape[0], gradient.shape[2]),
    _remember,
    _adjoint_gradient,
)
