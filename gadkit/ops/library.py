"""What every op shares: registration with torch.library, and the checks on its arguments."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from gadkit.errors import InputError
from gadkit.graph import Relation
from gadkit.graph.transfer import borrowed

# `torch.library.custom_op` would import torch._dynamo, which takes about a second.
_library = torch.library.Library("gadkit", "DEF")
_USE_FLOAT64 = "In float64 the op runs in plain torch, which has derivatives of every order and mode."


def define(
    schema: str,
    kernel: Callable[..., Any],
    fake: Callable[..., Any],
    setup_context: Callable[..., None] | None = None,
    backward: Callable[..., Any] | None = None,
) -> Callable[..., Any]:
    """Register `torch.ops.gadkit.<name>`: its kernel, a fake one that gives the shapes, and its gradient if any."""
    name = _library.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    _library.impl(name, kernel, "CPU")
    _library.impl(name, lambda *arguments: kernel(*map(borrowed, arguments)), "CUDA")
    torch.library.register_fake(f"gadkit::{name}", fake, lib=_library)

    def refuse(*_: object) -> None:
        raise NotImplementedError(f"gadkit::{name} has no gradient. {_USE_FLOAT64}")

    torch.library.register_autograd(f"gadkit::{name}", backward or refuse, setup_context=setup_context, lib=_library)
    op = getattr(torch.ops.gadkit, name).default

    def call(*arguments: Any) -> Any:
        # Torch would silently give such an op a tangent of zero.
        if any(isinstance(value, Tensor) and unpack_dual(value).tangent is not None for value in arguments):
            raise NotImplementedError(f"gadkit::{name} has no forward-mode derivative. {_USE_FLOAT64}")
        return op(*arguments)

    return call


def check_node_values(relation: Relation, x: Tensor, name: str = "x") -> None:
    if not isinstance(relation, Relation):
        raise InputError(f"relation must be one of graph.relations, got {type(relation).__name__}.")
    if not isinstance(x, Tensor) or not x.is_floating_point():
        raise InputError(
            f"{name} must be a floating-point tensor, got {x.dtype if isinstance(x, Tensor) else type(x)}."
        )
    if x.dim() != 2 or x.shape[0] != relation.num_nodes:
        raise InputError(f"{name} must have shape ({relation.num_nodes}, width), a row per node; got {tuple(x.shape)}.")
    if x.device != relation.device:
        raise InputError(f"{name} is on {x.device} but the relation is on {relation.device}; use graph.to(device).")


def has_kernel(x: Tensor) -> bool:
    """Whether the compiled kernels serve x. Float64 and other devices take the plain-torch definitions."""
    return (x.is_cpu or x.is_cuda) and x.dtype != torch.float64


def for_kernel(x: Tensor) -> Tensor:
    """Float16 is computed in float32."""
    return x if x.dtype == torch.bfloat16 else x.float()
