"""One Laplacian step, and the Beta wavelet bank of order 2."""

import torch
from torch import Tensor

from gadkit import ops
from gadkit.bench import peers
from gadkit.bench.case import OURS, Case, Forms
from gadkit.bench.cusparse import ALGORITHMS, tuned_cusparse
from gadkit.bench.grid import WIDTHS
from gadkit.graph import Relation

_STEP = torch.tensor([[0, 1]], dtype=torch.float64)
BETA_BANK = torch.tensor([[3, -3, 0.75], [0, 3, -1.5], [0, 0, 0.75]], dtype=torch.float64)


def torch_steps(relation: Relation, x: Tensor) -> dict[str, peers.Function]:
    """v → L v, with the normalisation cached. L is its own transpose."""
    matrix = peers.csr(relation, peers.normalised_weights(relation).to(x.dtype))
    steps: dict[str, peers.Function] = {"torch: addmm": lambda v: torch.addmm(v, matrix, v, alpha=-1)}
    if x.is_cpu:
        steps["torch: reduce"] = lambda v: v - torch.sparse.mm(matrix, v, "sum")
    return {name: peers.linear(step, step) for name, step in steps.items()}


def _step(relation: Relation, x: Tensor) -> Forms:
    forms = {OURS: lambda v: ops.laplacian_polynomial(relation, v, _STEP).squeeze(1), **torch_steps(relation, x)}
    if peers.messages_fit(relation, x):
        (sources, targets), weights = relation.edge_index, peers.normalised_weights(relation).to(x.dtype)[:, None]

        def by_scatter(v: Tensor) -> Tensor:
            return v - peers.scatter_sum(v.index_select(0, sources).mul_(weights), targets, len(v))

        forms[peers.scatter_name()] = peers.linear(by_scatter, by_scatter)
    return forms


def _product(relation: Relation, x: Tensor) -> Forms:
    """cuSPARSE is timed for the product alone, so ours leaves out the subtraction too."""
    if not x.is_cuda or x.dtype != torch.float32:
        return {}
    matrix = peers.csr(relation, peers.normalised_weights(relation))
    tuned = {f"tuned cuSPARSE: {name}": tuned_cusparse(matrix, x, name) for name in ALGORITHMS}
    return {OURS: lambda v: ops.chebyshev_polynomial(relation, v, _STEP).squeeze(1), **tuned}


def _bank(relation: Relation, x: Tensor) -> Forms:
    mix = BETA_BANK.to(x)

    def with_shared_powers(step: peers.Function) -> peers.Function:
        def bank(v: Tensor) -> Tensor:
            once = step(v)
            return (mix @ torch.stack([v, once, step(once)]).flatten(1)).view(3, *v.shape).transpose(0, 1)

        return bank

    def by_hand(step: peers.Function) -> peers.Function:
        """Nothing is stacked, and the gradient takes Horner's rule."""

        def bank(v: Tensor) -> Tensor:
            once, out = step(v), v.new_empty(3, *v.shape)
            torch.mul(step(once), 0.75, out=out[2])
            torch.add(out[2], torch.sub(v, once, out=out[0]), alpha=3, out=out[0])
            torch.mul(once, 3, out=out[1]).sub_(out[2], alpha=2)
            return out.transpose(0, 1)

        def adjoint(gradient: Tensor) -> Tensor:
            low, middle, high = gradient.unbind(1)
            inner = step(torch.add(low, middle, alpha=-2).add_(high).mul_(0.75))
            return step(inner.add_(middle, alpha=3).sub_(low, alpha=3)).add_(low, alpha=3)

        return peers.linear(bank, adjoint)

    steps = torch_steps(relation, x)
    forms = {name: with_shared_powers(step) for name, step in steps.items()}
    forms |= {f"{name}, by hand": by_hand(step) for name, step in steps.items()}
    return {OURS: lambda v: ops.laplacian_polynomial(relation, v, BETA_BANK), **forms}


CASES = [
    Case("laplacian-step", _step, WIDTHS),
    Case("normalised-product", _product, WIDTHS, differentiable=False),
    Case("beta-bank", _bank, WIDTHS, passes=2),
]
