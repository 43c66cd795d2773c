"""Softmax attention within very many short sequences, such as a few tokens per node."""

from typing import Any

import torch
from torch import Tensor

from gadkit.errors import InputError
from gadkit.ops.backend import launch, runs_cpu_kernels
from gadkit.ops.library import define
from gadkit.ops.memory import empty, packed
from gadkit.ops.reference import dense as reference


def sequence_attention(
    queries: Tensor, keys: Tensor, values: Tensor, heads: int = 1, factors: Tensor | None = None
) -> Tensor:
    """(Q, N, W) from queries (Q, N, W) and keys and values (T, N, W): scaled dot-product attention per head.

    `factors` (heads, Q, T, N), such as a dropout mask, multiply the weights after the softmax and get no gradient.
    The kernel serves float32 on a CPU; everything else takes torch's batched products.
    """
    given = queries, keys, values
    if not queries.is_floating_point() or len({(each.dtype, each.device) for each in given}) > 1:
        raise InputError("queries, keys and values must share a floating-point dtype and a device.")
    if queries.dim() != 3 or keys.shape != values.shape or keys.shape[1:] != queries.shape[1:] or not keys.shape[0]:
        shapes = ", ".join(str(tuple(each.shape)) for each in given)
        raise InputError(f"The shapes must be (Q, N, W), (T, N, W) and (T, N, W) with T above 0, got {shapes}.")
    if heads < 1 or queries.shape[2] % heads:
        raise InputError(f"The width, {queries.shape[2]}, must be a multiple of the {heads} heads.")
    if factors is not None and factors.shape != (expected := (heads, queries.shape[0], *keys.shape[:2])):
        raise InputError(f"factors must have shape {expected}, got {tuple(factors.shape)}.")
    factors = None if factors is None else factors.detach().to(queries)
    if queries.dtype != torch.float32 or not (
        queries.is_cpu if torch.compiler.is_compiling() else runs_cpu_kernels(queries)
    ):
        return reference.sequence_attention(queries, keys, values, heads, factors)
    return _attention(queries, keys, values, heads, factors)


def _run(queries: Tensor, keys: Tensor, values: Tensor, heads: int, factors: Tensor | None, **others: Tensor) -> Tensor:
    out, (_, sequences, width) = empty(queries, *queries.shape), queries.shape
    tokens = {"queries": queries, "keys": keys, "values": values, **others}
    tokens = {name: each if each.stride(2) == 1 else each.contiguous() for name, each in tokens.items()}
    sizes = {"sequences": sequences, "heads": heads, "depth": width // heads}
    factors = None if factors is None else packed(factors)
    if out.numel():
        launch("sequence_attention", out.device, factors=factors, out=out, **tokens, **sizes)
    return out


def _gradients(gradient: Tensor, queries: Tensor, keys: Tensor, *others: Any) -> tuple[Tensor, Tensor, Tensor]:
    to_keys, to_values = (empty(keys, *keys.shape) if queries.numel() else keys.new_zeros(keys.shape) for _ in range(2))
    return _run(queries, keys, *others, gradient=gradient, to_keys=to_keys, to_values=to_values), to_keys, to_values


def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    *tokens, ctx.heads, factors = inputs
    ctx.save_for_backward(*tokens, factors)


def _gradient(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    *tokens, factors = ctx.saved_tensors
    return *_backward(gradient, *tokens, ctx.heads, factors), None, None


_ARGUMENTS = "Tensor queries, Tensor keys, Tensor values, int heads, Tensor? factors"
_backward = define(
    f"sequence_attention_backward(Tensor gradient, {_ARGUMENTS}) -> (Tensor, Tensor, Tensor)",
    _gradients,
    lambda gradient, *given: tuple(each.new_empty(each.shape) for each in given[:3]),
)
_attention = define(
    f"sequence_attention({_ARGUMENTS}) -> Tensor",
    _run,
    lambda queries, *others: queries.new_empty(queries.shape),
    _setup_context,
    _gradient,
)
