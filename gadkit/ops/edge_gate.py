"""A two-layer perceptron on every entry, computed a bounded run of entries at a time and again for the gradient."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from gadkit.errors import InputError
from gadkit.graph import Relation
from gadkit.graph.adjacency import Adjacency
from gadkit.graph.handles import adjacency_of
from gadkit.graph.plan import Plan
from gadkit.ops.backend import launch
from gadkit.ops.dense import product_gradient, product_into
from gadkit.ops.library import check_node_values, define, has_kernel
from gadkit.ops.memory import empty, packed
from gadkit.ops.reference import edges as reference
from gadkit.ops.traversal import Rows, cached, traverse_rows
from gadkit.ops.weighted_sum import for_transpose

# Dropout draws this many masks per call, and each entry takes one by its two ends. A power of two.
DROPOUT_MASKS = 1024
# How many floats are staged at a time: what a processor's cache holds, or enough to fill a GPU.
STAGED_FLOATS = {"cpu": 1 << 20, "cuda": 1 << 26}


def edge_gate(
    relation: Relation,
    x: Tensor,
    weight: Tensor,
    targets: Tensor,
    sources: Tensor,
    readout: Tensor,
    dropout: float = 0.0,
) -> Tensor:
    """(entries,) in float32 or wider: <readout, dropout(ReLU(weight |x[v] - x[u]| + targets[v] + sources[u]))>.

    Entries u → v follow `edge_index`. x is (N, F), `weight` (M, F), `targets` and `sources` (N, M), and `readout` (M,).
    Whatever is linear in one end, such as a bias or a signed difference, goes in `targets` and `sources`; F may be 0.
    """
    for name, values in (("x", x), ("targets", targets), ("sources", sources)):
        check_node_values(relation, values, name)
    units, entries = targets.shape[1], relation.adjacency.num_entries
    expected = {"weight": (units, x.shape[1]), "sources": tuple(targets.shape), "readout": (units,)}
    for (name, shape), given in zip(expected.items(), (weight, sources, readout), strict=True):
        if given.shape != shape:
            raise InputError(f"{name} must have shape {shape} to fit x and targets; got {tuple(given.shape)}.")
    if not 0 <= dropout < 1:
        raise InputError(f"dropout must be from 0 to below 1, got {dropout}.")
    masks = torch.ones(1, units, device=x.device)
    if dropout:
        masks = (torch.rand(DROPOUT_MASKS, units, device=x.device) >= dropout) / (1 - dropout)
    if not has_kernel(x):
        return reference.edge_gate(relation, x, *(part.to(x) for part in (weight, targets, sources, readout, masks)))
    # Idle units round the layer up to a width that the lanes of every back end cover exactly.
    idle = -units % (16 if units <= 32 else 64)
    layer = (functional.pad(part.float(), (0, idle)) for part in (weight.T, targets, sources, readout, masks))
    return _gate(relation.handle, x.float(), *layer, entries)


class _Run(NamedTuple):
    entries: slice
    # The nodes that the entries belong to, and those nodes' rows cut to the run.
    nodes: slice
    rows: Rows


def _runs(adjacency: Adjacency, length: int) -> Iterator[_Run]:
    firsts, total = range(0, adjacency.num_entries, length), adjacency.num_entries
    # The nodes in whose rows the runs meet. A single run needs no answer from the device.
    cuts = []
    if len(firsts) > 1:
        later = torch.arange(length, total, length, device=adjacency.device)
        cuts = torch.searchsorted(adjacency.offsets[1:], later, right=True).tolist()
    for first, low, high in zip(firsts, [0, *cuts], [*cuts, adjacency.num_nodes - 1], strict=False):
        entries = slice(first, min(first + length, total))
        offsets = adjacency.offsets[low : high + 2].clamp(first, entries.stop)
        plan = Plan.cut(offsets[:-1], offsets[1:], entries=length) if cuts else adjacency.plan
        yield _Run(entries, slice(low, high + 1), (offsets[:-1], offsets[1:], adjacency.columns, plan))


def _staged(adjacency: Adjacency, x: Tensor, weight: Tensor) -> Iterator[tuple[_Run, Tensor, Tensor]]:
    """Each run with its |x[v] - x[u]| and their product with the weight, which last until the next is asked for."""
    length = max(1, min(adjacency.num_entries, STAGED_FLOATS[x.device.type] // sum(weight.shape)))
    staging = [empty(x, length, width) for width in weight.shape]
    for run in cached(adjacency, ("runs", length), lambda: list(_runs(adjacency, length))):
        ends = {"rows": adjacency.rows[run.entries], "columns": adjacency.columns[run.entries]}
        differences, shared = (each[: len(ends["rows"])] for each in staging)
        if x.shape[1]:
            launch("edge_difference", x.device, x=x, width=x.shape[1], out=differences, **ends)
        product_into(shared, differences, weight.T)
        yield run, differences, shared


def _gate_kernel(handle: Tensor, *arguments: Any) -> Tensor:
    adjacency, (x, weight, targets, sources, readout, masks) = adjacency_of(handle), map(packed, arguments[:-1])
    layer = {"rows": adjacency.rows, "targets": targets, "sources": sources, "masks": masks, "readout": readout}
    out = x.new_zeros(adjacency.num_entries)
    for run, _, shared in _staged(adjacency, x, weight):
        staged = {"first_entry": run.entries.start, "shared": shared}
        launch("edge_gate", x.device, columns=adjacency.columns, out=out, **staged, **layer)
    return out


def _directions(adjacency: Adjacency, gradient: Tensor) -> list[tuple[Adjacency, Tensor, Tensor]]:
    """Rows to walk, with the gradient of the edge into the row's node and of the edge out of it, per entry."""
    outward = for_transpose(adjacency, gradient)
    if adjacency.symmetric:
        return [(adjacency, gradient, outward)]
    absent = torch.zeros_like(gradient)
    return [(adjacency, gradient, absent), (adjacency.transposed, absent, outward)]


def _gradient_kernel(handle: Tensor, gradient: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    (x, weight, targets, sources, readout, masks), x_needs_gradient = map(packed, arguments[:-1]), arguments[-1]
    sums = {name: torch.zeros_like(targets) for name in ("to_targets", "to_sources", "to_readout")}
    to_x, to_weight, read_out = torch.zeros_like(x), torch.zeros_like(weight), packed((weight * readout).T)
    for adjacency, inward, outward in _directions(adjacency_of(handle), packed(gradient)):
        layer = {"targets": targets, "sources": sources, "masks": masks, "inward": inward, "outward": outward}
        for (entries, nodes, rows), differences, shared in _staged(adjacency, x, weight):
            run: dict[str, Any] = {"rows": adjacency.rows, "first_entry": entries.start}
            into = {name: total[nodes] for name, total in sums.items()}
            traverse_rows("edge_gate_gradient", *rows, targets, shared=shared, **run, **into, **layer)
            to_weight += product_gradient(shared, differences, read_out, differences if x_needs_gradient else None).T
            if x_needs_gradient:
                traverse_rows("edge_difference_gradient", *rows, x, gradient=differences, out=to_x[nodes], **run)
    to_targets, to_sources, to_readout = sums.values()
    # Each edge was met from both of its ends.
    return to_x, to_weight * readout / 2, to_targets.mul_(readout), to_sources.mul_(readout), to_readout.sum(0)


def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:-1])


def _gradient(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    handle, *layer = ctx.saved_tensors
    return None, *_backward(handle, gradient, *layer, ctx.needs_input_grad[1]), None, None


_LAYER = "Tensor x, Tensor weight, Tensor targets, Tensor sources, Tensor readout, Tensor masks"
_backward = define(
    f"edge_gate_backward(Tensor relation, Tensor gradient, {_LAYER}, bool x_needs_gradient) "
    "-> (Tensor, Tensor, Tensor, Tensor, Tensor)",
    _gradient_kernel,
    lambda handle, gradient, *layer: tuple(part.new_empty(part.shape) for part in layer[:5]),
)
_gate = define(
    f"edge_gate(Tensor relation, {_LAYER}, SymInt entries) -> Tensor",
    _gate_kernel,
    lambda handle, x, *others: x.new_empty(others[-1]),
    _setup_context,
    _gradient,
)
