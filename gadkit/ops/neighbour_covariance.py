"""The mean and full covariance of listed nodes' neighbourhoods."""

from collections.abc import Iterator
from operator import getitem, itemgetter
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gadkit.errors import InputError
from gadkit.graph import Relation
from gadkit.graph.adjacency import Adjacency, entries_in, offsets_by
from gadkit.graph.cliques import Cliques
from gadkit.graph.handles import Structure, structure_of
from gadkit.graph.plan import Plan
from gadkit.graph.transfer import borrowed, distinct, on_both, on_host
from gadkit.ops.library import check_node_values, define, for_kernel, has_kernel
from gadkit.ops.memory import empty, packed
from gadkit.ops.reference import covariance as reference
from gadkit.ops.spmm import spmm
from gadkit.ops.traversal import traverse, traverse_rows


def neighbour_covariance(relation: Relation, x: Tensor, nodes: Tensor) -> tuple[Tensor, Tensor]:
    """(n, F) means and (n, F, F) covariances of x over each of `nodes` together with its neighbours.

    The node itself weighs 1. The covariance's divisor is the total weight less 1, floored at 1. A shared key is
    reduced once per call, however many of its members are listed.
    """
    _check(relation, x, nodes)
    if not has_kernel(x):
        _check_range(borrowed(nodes), len(x))
        return reference.neighbour_covariance(relation, x, nodes)
    mean, covariance = _moments(relation.handle, for_kernel(x), nodes)
    return mean.to(x.dtype), covariance.to(x.dtype)


def covariance_runs(
    relation: Relation, x: Tensor, nodes: Tensor, length: int
) -> tuple[Tensor, Iterator[tuple[Tensor, Tensor]]]:
    """An `order`, and `neighbour_covariance` for each of `nodes[order].split(length)`, computed when it is asked for.

    The order follows the shared keys, so that a key is reduced at most twice even if its members fill many runs.
    """
    _check(relation, x, nodes)
    _check_range(nodes := borrowed(nodes), len(x))
    if length < 1:
        raise InputError(f"length must be at least 1, got {length}.")
    leaders, places = _distinct(relation.structure, nodes)
    order, places = places.argsort(stable=True), on_both(lambda some: some.sort().values, places)

    def runs() -> Iterator[tuple[Tensor, Tensor]]:
        first = end = 0
        for start in range(0, len(places), length):
            run = places[start : start + length]
            low, high = int(on_host(places)[start]), int(on_host(places)[start + len(run) - 1]) + 1
            if high > end:
                first, end = low, high
                mean, covariance = neighbour_covariance(relation, x, on_both(itemgetter(slice(first, end)), leaders))
            if high - low == len(run) == len(mean):
                yield mean, covariance
            else:
                yield mean[run - first], covariance[run - first]

    return order, runs()


def _check(relation: Relation, x: Tensor, nodes: Tensor) -> None:
    check_node_values(relation, x)
    if not isinstance(nodes, Tensor) or nodes.dim() != 1 or nodes.dtype != torch.int64 or nodes.device != x.device:
        raise InputError(f"nodes must be a one-dimensional int64 tensor of row numbers on {x.device}.")


def _check_range(nodes: Tensor, num_nodes: int) -> None:
    if ((on_host(nodes) < 0) | (on_host(nodes) >= num_nodes)).any():
        raise InputError(f"nodes are out of range for {num_nodes} nodes.")


def _distinct(structure: Structure, nodes: Tensor) -> tuple[Tensor, Tensor]:
    """One node for each neighbourhood that must be reduced, and the place of each of `nodes` among those."""
    if not isinstance(structure, Cliques):
        return nodes, on_both(lambda some: torch.arange(len(some), device=some.device), nodes)
    kinds = distinct(cliques := on_both(getitem, structure.clique, nodes))
    firsts = on_both(
        lambda columns, at: columns[at].long(), structure.columns, on_both(getitem, structure.offsets, kinds)
    )
    return firsts, on_both(torch.searchsorted, kinds, cliques)


class _Rows(NamedTuple):
    """Where neighbourhoods lie in a structure's columns."""

    begins: Tensor
    ends: Tensor
    centres: Tensor | None  # the nodes themselves, which a clique lists already
    entries: int

    @classmethod
    def of(cls, structure: Structure, nodes: Tensor) -> "_Rows":
        shared = isinstance(structure, Cliques)
        rows = on_both(getitem, structure.clique, nodes) if isinstance(structure, Cliques) else nodes
        begins = on_both(getitem, structure.offsets, rows)
        ends = on_both(lambda offsets, at: offsets[at + 1], structure.offsets, rows)
        return cls(begins, ends, None if shared else packed(nodes), int((on_host(ends) - on_host(begins)).sum()))


def _moments_kernel(handle: Tensor, x: Tensor, nodes: Tensor) -> tuple[Tensor, Tensor]:
    _check_range(nodes, len(x))
    structure, width = structure_of(handle), x.shape[1]
    leaders, places = _distinct(structure, nodes)
    (begins, ends, centres, entries), degree = _Rows.of(structure, leaders), structure.degree[leaders]
    plan, mean = Plan.cut(begins, ends, entries=entries), empty(x, len(leaders), width, dtype=torch.float32)
    rows = begins, ends, structure.columns, plan, packed(x)
    traverse_rows("neighbour_std", *rows, weights=structure.weights, mean=mean)
    if centres is not None:
        mean.lerp_(x[centres].float(), 1 / (degree[:, None] + 1))
    covariance = empty(mean, len(leaders), width, width)
    traverse_rows(
        "neighbour_covariance",
        *rows,
        weights=structure.weights,
        mean=mean,
        scales=1 / degree.clamp(min=1),
        centres=centres,
        covariance=covariance,
    )
    return (mean[places], covariance[places]) if isinstance(structure, Cliques) else (mean, covariance)


def _holders(structure: Structure, leaders: Tensor) -> Adjacency:
    """For each node, the places in `leaders` of the neighbourhoods that hold it, and its weights there."""
    begins, ends, centres, total = _Rows.of(structure, leaders)
    holders, entries = (
        torch.repeat_interleave(ends - begins, output_size=total),
        entries_in(begins, ends - begins, total)[1],
    )
    members = structure.columns[entries].long()
    weights = torch.ones_like(entries, dtype=torch.float32) if structure.weights is None else structure.weights[entries]
    if centres is not None:
        holders = torch.cat([holders, torch.arange(len(centres), device=centres.device)])
        members, weights = torch.cat([members, centres]), torch.cat([weights, weights.new_ones(len(centres))])
    return _grouped(members, structure.num_nodes, holders, weights)


def _grouped(rows: Tensor, num_rows: int, columns: Tensor, weights: Tensor | None = None) -> Adjacency:
    order, offsets = rows.argsort(stable=True), offsets_by(rows, num_rows)
    return Adjacency(offsets, columns[order].int(), None if weights is None else weights[order])


def _gradient_kernel(handle: Tensor, x: Tensor, nodes: Tensor, mean: Tensor, to_mean: Tensor, to_cov: Tensor) -> Tensor:
    """A member u of weight w gets w (to_mean / total + (to_cov + to_covᵀ) (x[u] - mean) / divisor)."""
    structure = structure_of(handle)
    if not (len(nodes) and x.numel()):
        return x.new_zeros(x.shape)
    leaders, places = _distinct(structure, nodes)
    # Nodes that share a neighbourhood add their gradients first, in a fixed order.
    sharers = _grouped(places, len(leaders), torch.arange(len(nodes), device=x.device))
    to_mean, slopes = (
        spmm(sharers, packed(gradient), None, out=empty(gradient, len(leaders), gradient.shape[1]))
        for gradient in (to_mean, (to_cov + to_cov.mT).flatten(1))
    )
    degree, holders = structure.degree[leaders, None], _holders(structure, leaders)
    out = empty(mean, *x.shape)
    traverse(
        "neighbour_covariance_gradient",
        holders,
        to_mean.div_(degree + 1),
        slopes=slopes.div_(degree.clamp(min=1)),
        values=packed(x.float()),
        mean=mean[sharers.columns[sharers.offsets[:-1]]],
        weights=holders.weights,
        members=holders.rows,
        out=out,
    )
    return out.to(x.dtype)


def _fake(handle: Tensor, x: Tensor, nodes: Tensor) -> tuple[Tensor, Tensor]:
    mean = x.new_empty(nodes.shape[0], x.shape[1], dtype=torch.float32)
    return mean, mean.new_empty(*mean.shape, x.shape[1])


def _setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs, output[0])


_backward = define(
    "neighbour_covariance_backward(Tensor relation, Tensor x, Tensor nodes, Tensor mean, Tensor to_mean, Tensor to_cov)"
    " -> Tensor",
    _gradient_kernel,
    lambda handle, x, *others: x.new_empty(x.shape),
)
_moments = define(
    "neighbour_covariance(Tensor relation, Tensor x, Tensor nodes) -> (Tensor, Tensor)",
    _moments_kernel,
    _fake,
    _setup_context,
    lambda ctx, *gradients: (None, _backward(*ctx.saved_tensors, *gradients), None),
)
