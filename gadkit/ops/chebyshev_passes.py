"""The passes over the edges that apply a bank of Chebyshev polynomials in S = D^-1/2 A D^-1/2, and its adjoint."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gadkit.graph.adjacency import Adjacency
from gadkit.graph.arrays import ArrayLike
from gadkit.graph.cliques import Cliques
from gadkit.graph.handles import linear_structure_of
from gadkit.ops.memory import empty, packed
from gadkit.ops.spmm import degree_power, scaled_spmm, spmm, unit_diagonal
from gadkit.ops.wanted_rows import WantedRows


def recurrence(handle: Tensor, x: Tensor, coefficients: Tensor, self_loops: bool, nodes: Tensor | None) -> Tensor:
    """T_1 = S x and T_j = 2 S T_j-1 - T_j-2. The last pass writes the filters' outputs instead of T_C."""
    bank, shift, terms = coefficients.cpu().numpy(), _Shift(handle, self_loops, nodes), [packed(x)]
    order, wanted = bank.shape[1] - 1, shift.wanted
    for _ in range(order - 1):
        terms.append(shift(terms[-1], [[2, -1] if len(terms) > 1 else [1]], terms[-2:-1]))
    out = empty(x, wanted.count if wanted else len(x), len(bank), x.shape[1])
    selection: dict[str, Any] = {"positions": shift.positions, "selected_terms": 0}
    if order == 0:
        shift.mix_only(bank, terms, out=out, **selection)
    else:
        mix = np.concatenate([bank[:, -1:], bank[:, :-1]], 1)
        if order > 1:
            mix[:, 0] *= 2
            mix[:, order - 1] -= bank[:, order]
        shift(terms[-1], mix, terms, wanted.rows if wanted else None, out=out, **selection)
    return out if wanted is None or wanted.inverse is None else out.index_select(0, wanted.inverse)


def clenshaw(handle: Tensor, gradient: Tensor, coefficients: Tensor, self_loops: bool, nodes: Tensor | None) -> Tensor:
    """The adjoint, sum_j T_j(S) g_j with g_j = sum_k c[k, j] gradient[:, k], by b_j = g_j + 2 S b_j+1 - b_j+2."""
    bank, shift = coefficients.cpu().numpy(), _Shift(handle, self_loops, nodes, adjoint=True)
    wanted = shift.wanted
    if wanted and wanted.inverse is not None:
        # Each sums repeats in a fixed order on its own kind of device, and with atomics on the other.
        distinct = gradient.new_zeros(wanted.count, *gradient.shape[1:])
        if gradient.is_cpu:
            gradient = distinct.index_add_(0, wanted.inverse, gradient)
        else:
            gradient = distinct.index_put_((wanted.inverse,), gradient, accumulate=True)
    slices = packed(gradient).unbind(1)
    if bank.shape == (1, 2) and not wanted:
        return shift(slices[0], bank[:, ::-1], slices)
    selection: dict[str, Any] = {"positions": shift.positions, "selected_terms": len(bank)}
    latest, earlier = empty(gradient, shift.structure.num_nodes, gradient.shape[2]), None
    shift.mix_only(bank[:, -1:].T, slices, out=latest, **selection)
    for j in reversed(range(bank.shape[1] - 1)):
        mix = [2 if j else 1, *bank[:, j]]
        if earlier is None:
            # b_C is zero outside the wanted nodes.
            following = shift(latest, [mix], slices, wanted.columns if wanted else None, **selection)
        else:
            following = shift(latest, [[*mix, -1]], (*slices, earlier), out=earlier, **selection)
        latest, earlier = following, latest
    return latest


class _Shift:
    """One pass of S."""

    def __init__(self, handle: Tensor, self_loops: bool, nodes: Tensor | None, adjoint: bool = False) -> None:
        self.structure, self.self_loops = linear_structure_of(handle).symmetrised, self_loops
        self.scale = degree_power(self.structure, -0.5, self_loops)
        self.wanted = None if nodes is None else WantedRows.of(self.structure, nodes)
        self.positions = self.wanted.positions if self.wanted else None
        self.adjoint = adjoint

    def __call__(
        self, x: Tensor, mix: ArrayLike, terms: Sequence[Tensor], part: Adjacency | None = None, **step: Any
    ) -> Tensor:
        """`part` holds the entries that matter, if not all do."""
        # In a subgraph, a symmetric relation's boundary nodes have no lists.
        structure = part or (self.structure.transposed if self.adjoint else self.structure)
        step.update(mix=_factors(mix, x.device), terms=terms)
        if not isinstance(structure, Cliques):
            return scaled_spmm(structure, x, self.scale, self.scale, self.self_loops, **step)
        # The members of a clique share one degree.
        scale, ones = degree_power(structure, -1, self.self_loops), unit_diagonal(structure, self.self_loops)
        return spmm(structure, x, None, scale, ones, **step)

    def mix_only(self, mix: np.ndarray, terms: Sequence[Tensor], **step: Any) -> None:
        """The kernel's epilogue alone, on rows without entries."""
        cache, like = self.structure.cache, terms[0]
        if "edgeless" not in cache:
            offsets = like.new_zeros(self.structure.num_nodes + 1, dtype=torch.int64)
            cache["edgeless"] = Adjacency(offsets, like.new_zeros(0, dtype=torch.int32))
        factors = _factors(np.concatenate([np.zeros((len(mix), 1)), mix], 1), like.device)
        spmm(cache["edgeless"], like, None, mix=factors, terms=terms, **step)


def _factors(mix: ArrayLike, device: torch.device) -> Tensor:
    return _on_device(np.asarray(mix, np.float32).tobytes(), len(mix), device)


@lru_cache(maxsize=1024)
def _on_device(factors: bytes, outputs: int, device: torch.device) -> Tensor:
    """Copying to a GPU makes the host wait and cannot be captured in a CUDA graph, so it happens once."""
    return torch.frombuffer(bytearray(factors), dtype=torch.float32).view(outputs, -1).to(device)
