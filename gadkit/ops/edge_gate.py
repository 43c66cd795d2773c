"""A two-layer perceptron on every entry, whose hidden layer lives in registers and is recomputed for the gradient."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from gadkit.errors import InputError
from gadkit.graph import Relation
from gadkit.graph.adjacency import Adjacency, Plan
from gadkit.graph.handles import adjacency_of
from gadkit.ops.backend import empty, launch, packed
from gadkit.ops.library import check_node_values, define, has_kernel
from gadkit.ops.reference import edges as reference
from gadkit.ops.traversal import Rows, traverse_rows

# Dropout draws this many masks per call, and each entry takes one by its two ends. A power of two.
DROPOUT_MASKS = 1024
# How many floats the gradient stages at a time: what a processor's cache holds, or enough to fill a GPU.
STAGED_FLOATS = {"cpu": 1 << 21, "cuda": 1 << 26}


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
    return _gate(relation.handle, x.float(), *layer, entries, units)


def _named(*layer: Tensor) -> dict[str, Tensor]:
    return dict(zip(("features", "weight", "targets", "sources", "readout", "masks"), map(packed, layer), strict=True))


def _gate_kernel(handle: Tensor, *arguments: Any) -> Tensor:
    adjacency, (*layer, entries, _) = adjacency_of(handle), arguments
    out = layer[0].new_zeros(entries)
    reverse = adjacency.transposed_order if adjacency.symmetric else None
    launch(
        "gate", out.device, rows=adjacency.rows, columns=adjacency.columns, reverse=reverse, out=out, **_named(*layer)
    )
    return out


def _directions(adjacency: Adjacency, gradient: Tensor) -> list[tuple[Adjacency, Tensor, Tensor]]:
    """Rows to walk, with the gradient of the edge into the row's node and of the edge out of it, per entry."""
    outward = gradient.index_select(0, adjacency.transposed_order)
    if adjacency.symmetric:
        return [(adjacency, gradient, outward)]
    absent = torch.zeros_like(gradient)
    return [(adjacency, gradient, absent), (adjacency.transposed, absent, outward)]


def _runs(adjacency: Adjacency, length: int) -> Iterator[tuple[range, slice, Rows]]:
    """Runs of at most `length` entries, the nodes that they belong to, and those nodes' rows cut to the run."""
    for first in range(0, adjacency.num_entries, length):
        entries = range(first, min(first + length, adjacency.num_entries))
        nodes = slice(int(adjacency.rows[first]), int(adjacency.rows[entries[-1]]) + 1)
        offsets = adjacency.offsets[nodes.start : nodes.stop + 1].clamp(first, entries.stop)
        yield entries, nodes, (offsets[:-1], offsets[1:], adjacency.columns, Plan.cut(offsets[:-1], offsets[1:]))


def _gradient_kernel(handle: Tensor, gradient: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    *tensors, units, x_needs_gradient = arguments
    layer = _named(*tensors)
    x, weight, targets, _, readout, _ = layer.values()
    length = max(1, min(len(gradient), STAGED_FLOATS[x.device.type] // sum(weight.shape)))
    gaps, slopes = empty(x, length, x.shape[1]), empty(x, length, len(readout))
    sums = {name: torch.zeros_like(targets) for name in ("to_targets", "to_sources", "to_readout")}
    to_x, to_weight, backwards = torch.zeros_like(x), torch.zeros_like(weight), packed((weight * readout).T[:units])
    for adjacency, inward, outward in _directions(adjacency_of(handle), packed(gradient)):
        for entries, nodes, rows in _runs(adjacency, length):
            run: dict[str, Any] = {"rows": adjacency.rows, "first_entry": entries.start, "slopes": slopes}
            into = {name: total[nodes] for name, total in sums.items()} | {"gaps": gaps}
            traverse_rows("gate_gradient", *rows, targets, inward=inward, outward=outward, **run, **into, **layer)
            to_weight.addmm_(gaps[: len(entries)].T, slopes[: len(entries)])
            if x_needs_gradient:
                traverse_rows("gap_gradient", *rows, x, weight=backwards, out=to_x[nodes], **run)
    to_targets, to_sources, to_readout = sums.values()
    # Each edge was met from both of its ends.
    return to_x, to_weight * readout / 2, to_targets.mul_(readout), to_sources.mul_(readout), to_readout.sum(0)


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:-2])
    ctx.units = inputs[-1]


def _gradient(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    handle, *layer = ctx.saved_tensors
    return None, *_backward(handle, gradient, *layer, ctx.units, ctx.needs_input_grad[1]), None, None, None


_LAYER = "Tensor x, Tensor weight, Tensor targets, Tensor sources, Tensor readout, Tensor masks"
_backward = define(
    f"edge_gate_backward(Tensor relation, Tensor gradient, {_LAYER}, SymInt units, bool x_needs_gradient) "
    "-> (Tensor, Tensor, Tensor, Tensor, Tensor)",
    _gradient_kernel,
    lambda handle, gradient, *layer: tuple(part.new_empty(part.shape) for part in layer[:5]),
)
_gate = define(
    f"edge_gate(Tensor relation, {_LAYER}, SymInt entries, SymInt units) -> Tensor",
    _gate_kernel,
    lambda handle, x, *others: x.new_empty(others[-2]),
    _remember,
    _gradient,
)
