"""The sparse-dense product (SpMM) behind sums, means and polynomials, and the degree factors that they use."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gadkit.graph.adjacency import Adjacency
from gadkit.graph.handles import Structure
from gadkit.graph.partition import Partitioned
from gadkit.ops.memory import empty, packed
from gadkit.ops.tiles import tiles_for
from gadkit.ops.traversal import cached, traverse

MAX_TERMS = 32
_LINE_FLOATS = 16


def spmm(
    structure: Structure | Partitioned,
    x: Tensor,
    weights: Tensor | None,
    row_scale: Tensor | None = None,
    diagonal: Tensor | None = None,
    mix: Tensor | None = None,
    terms: Sequence[Tensor] = (),
    out: Tensor | None = None,
    **others: Any,
) -> Tensor:
    """(N, outputs × F): the formula at the top of csrc/kernels/spmm.cpp."""
    if isinstance(structure, Partitioned):

        def locally(local: Structure, **step: Any) -> Tensor:
            return spmm(local, x, local.weights, row_scale, diagonal, **step)

        return _across_ranks(structure, x, None, row_scale, {"mix": mix, "terms": terms, "out": out, **others}, locally)
    if out is None:
        out = empty(x, structure.num_nodes, (1 if mix is None else mix.shape[0]) * x.shape[1])
    given = {"weights": weights, "row_scale": row_scale, "diagonal": diagonal, "mix": mix, "terms": terms, **others}
    # Putting other weights in the tiles' order would cost more than tiles gain.
    tiles = tiles_for(structure, x) if weights is structure.weights else None
    traverse("spmm", structure, x, tiles, out=out, **given)
    return out


def scaled_spmm(
    structure: Structure | Partitioned,
    x: Tensor,
    scale: Tensor,
    row_scale: Tensor | None,
    self_loops: bool,
    **step: Any,
) -> Tensor:
    """`spmm` of `scale` × x with the structure's weights, in whichever way moves the fewest bytes.

    `scale` must be a cached tensor, since what is derived from it is cached too.
    """
    if isinstance(structure, Partitioned):
        locally = partial(scaled_spmm, x=x, scale=scale, row_scale=row_scale, self_loops=self_loops)
        return _across_ranks(structure, x, scale, row_scale, step, locally)
    diagonal = scale if self_loops else None
    if tiles_for(structure, x):
        return spmm(structure, packed(x), structure.weights, row_scale, diagonal, source_scale=scale, **step)
    dense = structure.weights is None and structure.columns.nbytes > 2 * x.nbytes
    if dense or not isinstance(structure, Adjacency) or structure.is_mapped:
        # Padded, so that a row lies in as few cache lines as it can.
        width = x.shape[1]
        padded = 1 << (width - 1).bit_length() if width <= _LINE_FLOATS else width + -width % _LINE_FLOATS
        scaled = torch.mul(x, scale[:, None], out=empty(x, x.shape[0], padded if x.is_cpu else width)[:, :width])
        return spmm(structure, scaled, structure.weights, row_scale, unit_diagonal(structure, self_loops), **step)

    def scaled_weights() -> Tensor:
        factors = scale.index_select(0, structure.columns)
        return factors if structure.weights is None else factors.mul_(structure.weights)

    return spmm(structure, packed(x), cached(structure, scale, scaled_weights), row_scale, diagonal, **step)


def _across_ranks(
    structure: Partitioned,
    x: Tensor,
    scale: Tensor | None,
    row_scale: Tensor | None,
    step: dict[str, Any],
    on_local_links: Callable[..., Tensor],
) -> Tensor:
    """The step is linear in the sums, so those over other ranks are added to its output, or else are one more term."""
    exchange = cached(structure, "exchange", lambda: structure.partition.exchange(structure))
    mix, one = step.get("mix"), torch.ones((), device=x.device)
    if mix is None or (len(mix) == 1 and (step.get("positions") is None or step["selected_terms"])):
        out = on_local_links(exchange.local, **step)
        exchange.add_sums(out.flatten(1), one if mix is None else mix[0, 0], x, scale, row_scale)
        return out
    exchange.add_sums(others := empty(x, *x.shape).zero_(), one, x, scale, row_scale)
    extended = {"mix": torch.cat([mix, mix[:, :1]], 1), "terms": (*step["terms"], others)}
    return on_local_links(exchange.local, **step | extended)


def degree_power(structure: Structure | Partitioned, power: float, self_loops: bool) -> Tensor:
    """(N,) degrees, floored at 1, to the given power."""
    return cached(structure, (power, self_loops), lambda: (structure.degree + self_loops).clamp(min=1) ** power)


def unit_diagonal(structure: Structure | Partitioned, self_loops: bool) -> Tensor | None:
    return cached(structure, "ones", lambda: torch.ones_like(structure.degree)) if self_loops else None
