"""Means over the neighbours in each group, at each distance."""

from typing import Any

import torch
from torch import Tensor

from gadkit.errors import InputError
from gadkit.graph import Relation
from gadkit.graph.adjacency import Adjacency
from gadkit.graph.arrays import ArrayLike
from gadkit.graph.handles import adjacency_of, structure_of
from gadkit.ops.backend import runs_cpu_kernels
from gadkit.ops.balls import balls, needs_expansion
from gadkit.ops.grouping import Grouping, checked_groups
from gadkit.ops.library import check_node_values, define, for_kernel, has_kernel
from gadkit.ops.memory import empty, packed
from gadkit.ops.reference import propagation as reference
from gadkit.ops.spmm import spmm
from gadkit.ops.traversal import traverse, traverse_rows

GROUPS_PER_PASS = 4
# Entries per row and group from which a CPU gains by sorting the rows by group first.
_SORTED_FROM = 6


def grouped_mean(
    relation: Relation, x: Tensor, groups: ArrayLike, num_groups: int, hops: int = 1, self_group: int | None = None
) -> Tensor:
    """(N, hops, num_groups, F): per group, the mean of x over the distinct nodes within each distance.

    `groups` gives each node's group, from 0. A node is left out of its own means, or counted in `self_group` whatever
    its own group is. Weights play no part, and an empty group gives zeros.
    """
    check_node_values(relation, x)
    groups = torch.as_tensor(groups, device=x.device)
    if groups.is_floating_point() or groups.shape != (x.shape[0],):
        raise InputError(
            f"groups must be {x.shape[0]} integers, one per node; got {tuple(groups.shape)} {groups.dtype}."
        )
    if num_groups < 1 or hops < 1:
        raise InputError(f"num_groups and hops must be at least 1, got {num_groups} and {hops}.")
    if self_group is not None and not 0 <= self_group < num_groups:
        raise InputError(f"self_group must lie between 0 and {num_groups - 1}, got {self_group}.")
    if not has_kernel(x):
        return reference.grouped_mean(relation, x, checked_groups(groups, num_groups), num_groups, hops, self_group)
    own = -1 if self_group is None else self_group
    return _grouped(relation.handle, for_kernel(x), groups.long(), num_groups, hops, own)[0].to(x.dtype)


def _means(
    handle: Tensor, x: Tensor, groups: Tensor, num_groups: int, hops: int, self_group: int
) -> tuple[Tensor, Tensor]:
    structure, x = structure_of(handle), packed(x)
    grouping = Grouping.of(structure, groups, num_groups, self_group)
    if hops == 1 and isinstance(structure, Adjacency) and runs_cpu_kernels(x):  # noqa: SIM102
        if not structure.is_mapped and structure.num_entries >= _SORTED_FROM * len(x) * num_groups:
            means, sizes = grouping.means(structure, x)
            return means.view(len(x), 1, num_groups, x.shape[1]), sizes.view(len(x), 1, num_groups)
    out = empty(x, len(x), hops, num_groups, x.shape[1])
    counts = empty(x, len(x), hops, num_groups, dtype=torch.int32)
    given = {"groups": grouping.groups, "num_groups": num_groups, "self_group": self_group}
    passes = [{"first_group": first, **given} for first in range(0, num_groups, GROUPS_PER_PASS)]
    if needs_expansion(structure, hops):
        for nodes, hop, rows in balls(adjacency_of(handle), hops):
            for some in passes:
                into = {"out": out[nodes, hop], "counts": counts[nodes, hop], "first_node": nodes.start}
                traverse_rows("grouped_mean", *rows, x, **into, **some)
        return out, counts
    for some in passes:
        traverse("grouped_mean", structure, x, out=out, counts=counts, first_node=0, **some)
    out[:, 1:], counts[:, 1:] = out[:, :1], counts[:, :1]
    return out, counts


def _means_gradient(handle: Tensor, gradient: Tensor, groups: Tensor, counts: Tensor, self_group: int) -> Tensor:
    """Each node collects its own group's share from everyone whose ball holds it."""
    structure, (num_nodes, hops, num_groups, width) = structure_of(handle), gradient.shape
    if hops == 1 and isinstance(structure, Adjacency) and num_nodes * num_groups < 2**31:
        grouping = Grouping.of(structure, groups, num_groups, self_group)
        result = grouping.collect(structure, gradient.flatten(0, 2), counts)
        if self_group >= 0:
            result.addcdiv_(gradient[:, 0, self_group], counts[:, 0, self_group, None].to(result))
        return result
    readers, shares = structure.transposed, gradient.float() / counts.clamp(min=1)[..., None]
    if needs_expansion(readers, hops):
        by_hop = [packed(part.flatten(1)) for part in shares.unbind(1)]
        collected = shares.new_zeros(num_nodes, num_groups * width)
        for nodes, hop, rows in balls(adjacency_of(handle).transposed, hops):
            part = torch.empty_like(collected[nodes])
            traverse_rows("spmm", *rows, by_hop[hop], out=part)
            collected[nodes] += part
    else:
        collected = spmm(readers, packed(shares.sum(1).flatten(1)), None)
    result = collected.view(num_nodes, num_groups, width)[torch.arange(num_nodes, device=groups.device), groups]
    if self_group >= 0:
        result += shares[:, :, self_group].sum(1)
    return result.to(gradient.dtype)


def _fake(handle: Tensor, x: Tensor, groups: Tensor, num_groups: int, hops: int, own: int) -> tuple[Tensor, Tensor]:
    leading = x.shape[0], hops, num_groups
    return x.new_empty(*leading, x.shape[1]), x.new_empty(leading, dtype=torch.int32)


def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    handle, _, groups, _, _, ctx.self_group = inputs
    ctx.save_for_backward(handle, groups, output[1])


def _gradient(ctx: Any, gradient: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    handle, groups, counts = ctx.saved_tensors
    return None, _backward(handle, gradient, groups, counts, ctx.self_group), None, None, None, None


_grouped = define(
    "grouped_mean(Tensor relation, Tensor x, Tensor groups, SymInt num_groups, SymInt hops, int self_group)"
    " -> (Tensor, Tensor)",
    _means,
    _fake,
    _setup_context,
    _gradient,
)
_backward = define(
    "grouped_mean_backward(Tensor relation, Tensor gradient, Tensor groups, Tensor counts, int self_group) -> Tensor",
    _means_gradient,
    lambda handle, gradient, *rest: gradient.new_empty(gradient.shape[0], gradient.shape[3]),
)
