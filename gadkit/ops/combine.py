"""The linear kernel behind sums, means and polynomials, and the degree factors that they use."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from gadkit.graph.handles import Structure
from gadkit.ops.backend import empty
from gadkit.ops.traversal import traverse

MAX_TERMS = 32
# The kernel's optional arguments, all left out.
PLAIN_SUM: dict[str, Any] = {
    **dict.fromkeys(("weights", "row_scale", "diagonal", "mix", "terms", "positions")),
    "selected_terms": 0,
}


def combine(
    structure: Structure,
    x: Tensor,
    weights: Tensor | None,
    row_scale: Tensor | None = None,
    diagonal: Tensor | None = None,
    mix: Tensor | None = None,
    terms: Sequence[Tensor] = (),
    out: Tensor | None = None,
    **selection: Any,
) -> Tensor:
    """(N, outputs × F): the formula at the top of csrc/kernels/combine.cpp."""
    if out is None:
        out = empty(x, len(x), (1 if mix is None else len(mix)) * x.shape[1])
    given = {"weights": weights, "row_scale": row_scale, "diagonal": diagonal, "mix": mix, "terms": terms, **selection}
    traverse("combine", structure, x, out=out, **PLAIN_SUM | given)
    return out


def cached(structure: Structure, key: object, compute: Callable[[], Tensor]) -> Tensor:
    if key not in structure.cache:
        structure.cache[key] = compute()
    return structure.cache[key]


def degree_power(structure: Structure, power: float, self_loops: bool) -> Tensor:
    """(N,) degrees, floored at 1, to the given power."""
    return cached(structure, (power, self_loops), lambda: (structure.degree + self_loops).clamp(min=1) ** power)


def unit_diagonal(structure: Structure, self_loops: bool) -> Tensor | None:
    return degree_power(structure, 0, False) if self_loops else None


def scale_rows(x: Tensor, factors: Tensor, out: Tensor | None = None) -> Tensor:
    return torch.mul(x, factors[:, None], out=empty(x, *x.shape) if out is None else out)
