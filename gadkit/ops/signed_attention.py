"""Multi-head graph attention whose messages carry a sign, fused so that no value per entry and head is stored."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gadkit.errors import InputError
from gadkit.graph import Relation
from gadkit.graph.adjacency import Adjacency
from gadkit.graph.handles import adjacency_of
from gadkit.ops.library import check_node_values, define, for_kernel, has_kernel
from gadkit.ops.memory import empty, packed
from gadkit.ops.reference import edges as reference
from gadkit.ops.traversal import cached, traverse
from gadkit.ops.weighted_sum import for_transpose


def signed_attention(
    relation: Relation,
    values: Tensor,
    source_scores: Tensor,
    target_scores: Tensor,
    signs: Tensor | None = None,
    slope: float = 0.01,
) -> Tensor:
    """(N, K × d): per head k, sum_e α[e, k] signs[e] values[u, k] over the entries e = u → v of each node v.

    `values` is (N, K × d), head by head, and both scores are (N, K). α is the softmax over a node's entries of
    LeakyReLU(signs[e] source_scores[u, k] + target_scores[v, k]), in which an entry counts as often as its weight says.
    `signs` follow `edge_index`, are +1 if absent and get no gradient. A node without entries gets zeros.
    """
    check_node_values(relation, values, "values")
    check_node_values(relation, source_scores, "source_scores")
    check_node_values(relation, target_scores, "target_scores")
    heads, entries = source_scores.shape[1], relation.adjacency.num_entries
    if target_scores.shape[1] != heads or not 0 < heads <= values.shape[1] or values.shape[1] % heads:
        raise InputError(
            "Both scores need one column per head, and values a whole number of columns per head; "
            f"got {heads}, {target_scores.shape[1]} and {values.shape[1]} columns."
        )
    signs = values.new_ones(entries) if signs is None else signs.detach()
    if signs.shape != (entries,):
        raise InputError(f"signs must have shape ({entries},), as relation.edge_index; got {tuple(signs.shape)}.")
    if not 0 <= slope <= 1:
        raise InputError(f"slope must lie between 0 and 1, got {slope}.")
    if not has_kernel(values):
        by_head = values.unflatten(1, (heads, -1))
        return reference.signed_attention(relation, by_head, source_scores, target_scores, signs, slope).flatten(1)
    floats = source_scores.float(), target_scores.float(), signs.float()
    return _attention(relation.handle, for_kernel(values), *floats, slope)[0].to(values.dtype)


def _walk(
    kernel: str, adjacency: Adjacency, x: Tensor, source_scores: Tensor, signs: Tensor, slope: float, **others: Tensor
) -> None:
    log_weights = None if adjacency.weights is None else cached(adjacency, "log weights", adjacency.weights.log)
    logits = {"source_scores": packed(source_scores), "signs": packed(signs), "log_weights": log_weights}
    heads = source_scores.shape[1]
    traverse(kernel, adjacency, packed(x), rows=adjacency.rows, heads=heads, slope=float(slope), **logits, **others)


def _outputs(values: Tensor, source_scores: Tensor, make: Callable[..., Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """The result; its part from entries below the LeakyReLU's bend; and per head the peak, total and that part's α."""
    shapes = values.shape, values.shape, (*source_scores.shape, 3)
    out, bent_out, statistics = (make(values, *shape, dtype=torch.float32) for shape in shapes)
    return out, bent_out, statistics


def _attend(
    handle: Tensor, values: Tensor, source_scores: Tensor, target_scores: Tensor, signs: Tensor, slope: float
) -> tuple[Tensor, Tensor, Tensor]:
    out, bent_out, statistics = _outputs(values, source_scores, empty)
    others = {"target_scores": packed(target_scores), "out": out, "bent_out": bent_out, "statistics": statistics}
    _walk("signed_attention", adjacency_of(handle), values, source_scores, signs, slope, **others)
    return out, bent_out, statistics


def _gather_from_readers(
    handle: Tensor, gradient: Tensor, source_scores: Tensor, readers: Tensor, signs: Tensor, slope: float
) -> tuple[Tensor, Tensor, Tensor]:
    adjacency = adjacency_of(handle)
    to_values, pull, push = (empty(like, *like.shape) for like in (gradient, gradient, source_scores))
    others = {"readers": packed(readers), "to_values": to_values, "pull": pull, "push": push}
    signs = for_transpose(adjacency, signs)
    _walk("signed_attention_gradient", adjacency.transposed, gradient, source_scores, signs, slope, **others)
    return to_values, pull, push


def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.save_for_backward(*inputs[:-1], *output)
    ctx.mark_non_differentiable(*output[1:])
    ctx.slope = inputs[-1]


def _gradient(ctx: Any, gradient: Tensor, *unused: Tensor) -> tuple[Tensor | None, ...]:
    handle, values, source_scores, target_scores, signs, out, bent_out, statistics = ctx.saved_tensors
    peak, total, bent_share = statistics.unbind(2)

    def by_head(x: Tensor) -> Tensor:
        return x.unflatten(1, (source_scores.shape[1], -1))

    alignment = by_head(out * gradient).sum(2)
    # A shift of all of a row's logits changes nothing, so a target's score acts only through the bend.
    to_targets = (ctx.slope - 1) * (by_head(bent_out * gradient).sum(2) - alignment * bent_share)
    scaled = (by_head(gradient) / total[..., None]).flatten(1)
    readers = torch.stack([target_scores, peak, alignment / total], 2)
    to_values, pull, push = _backward(handle, scaled, source_scores, readers, signs, ctx.slope)
    return None, to_values.to(values.dtype), by_head(pull * values).sum(2) - push, to_targets, None, None


_backward = define(
    "signed_attention_backward(Tensor relation, Tensor gradient, Tensor source_scores, Tensor readers, Tensor signs, "
    "float slope) -> (Tensor, Tensor, Tensor)",
    _gather_from_readers,
    lambda handle, gradient, scores, *others: tuple(
        like.new_empty(like.shape) for like in (gradient, gradient, scores)
    ),
)
_attention = define(
    "signed_attention(Tensor relation, Tensor values, Tensor source_scores, Tensor target_scores, Tensor signs, "
    "float slope) -> (Tensor, Tensor, Tensor)",
    _attend,
    lambda handle, values, source_scores, *others: _outputs(values, source_scores, Tensor.new_empty),
    _setup_context,
    _gradient,
)
