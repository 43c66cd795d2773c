"""Products of very many tiny matrices, as in attention over a few tokens per node."""

from typing import Any

from torch import Tensor

from gadkit.errors import InputError
from gadkit.ops.backend import empty, launch
from gadkit.ops.library import define, for_kernel, has_kernel
from gadkit.ops.reference import dense as reference


def small_matmul(left: Tensor, right: Tensor) -> Tensor:
    """(G, I, K, B) times (G, K, J, B) gives (G, I, J, B): a matrix product for each g and b.

    With the batch last, vectors are full however small the matrices are. Transposing the middle two costs no copy.
    """
    if not left.is_floating_point() or (left.dtype, left.device) != (right.dtype, right.device):
        raise InputError(
            f"left and right must share a floating-point dtype and a device, got {left.dtype} on {left.device} "
            f"and {right.dtype} on {right.device}."
        )
    if left.dim() != 4 or right.dim() != 4 or (left.shape[0], *left.shape[2:]) != (*right.shape[:2], right.shape[3]):
        raise InputError(
            f"The shapes must be (G, I, K, B) and (G, K, J, B), got {tuple(left.shape)} and {tuple(right.shape)}."
        )
    if not has_kernel(left):
        return reference.small_matmul(left, right)
    return _small_matmul(for_kernel(left), for_kernel(right)).to(left.dtype)


def _with_packed_rows(operand: Tensor) -> Tensor:
    """The last dimension must lie as in a `packed` tensor; the others may come in any order."""
    *outer, inner = operand.stride()
    usable = inner == 1 and operand.data_ptr() % 16 == 0 and not any(stride % operand.shape[3] for stride in outer)
    return operand if usable else empty(operand, *operand.shape).copy_(operand)


def _shape(left: Tensor, right: Tensor) -> tuple[int, ...]:
    return *left.shape[:2], *right.shape[2:]


def _product(left: Tensor, right: Tensor) -> Tensor:
    out = empty(left, *_shape(left, right))
    if out.numel():
        left, right = _with_packed_rows(left), _with_packed_rows(right)
        launch(
            "small_matmul",
            out.device,
            left=left,
            left_row=left.stride(1),
            left_column=left.stride(2),
            right=right,
            right_row=right.stride(1),
            right_column=right.stride(2),
            out=out,
            rows=out.shape[1],
            depth=left.shape[2],
            columns=out.shape[2],
            width=out.shape[3],
        )
    return out


def _remember(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _gradient(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
    left, right = (operand.transpose(1, 2) for operand in ctx.saved_tensors)
    to_left = _small_matmul(gradient, right) if ctx.needs_input_grad[0] else None
    return to_left, _small_matmul(left, gradient) if ctx.needs_input_grad[1] else None


_small_matmul = define(
    "small_matmul(Tensor left, Tensor right) -> Tensor",
    _product,
    lambda left, right: left.new_empty(_shape(left, right)),
    _remember,
    _gradient,
)
