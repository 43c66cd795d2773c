"""Launches the kernels that are built on csrc/traversal.h."""

from typing import Any

from torch import Tensor

from gadkit.graph.adjacency import Adjacency, Plan
from gadkit.graph.handles import Structure
from gadkit.ops.backend import cpu_backend, launch

# What `traverse_rows` walks: begins, ends, columns and plan.
Rows = tuple[Tensor, Tensor, Tensor, Plan]

# Rows of like length keep a warp's threads in step, which pays while the gathered values fit in a GPU's L2 cache.
_SORT_ROWS_BELOW = 32 << 20  # bytes


def traverse(kernel: str, structure: Structure, x: Tensor, **arguments: Any) -> None:
    if not isinstance(structure, Adjacency):
        arguments["shared_key"] = True
    elif (x.is_cuda or cpu_backend() == "cuda_on_host") and x.nbytes < _SORT_ROWS_BELOW:
        arguments["order"] = structure.longest_first
    traverse_rows(
        kernel, structure.offsets[:-1], structure.offsets[1:], structure.columns, structure.plan, x, **arguments
    )


def traverse_rows(
    kernel: str, begins: Tensor, ends: Tensor, columns: Tensor, plan: Plan, x: Tensor, /, **arguments: Any
) -> None:
    arguments = {"order": None, "shared_key": False, **plan._asdict(), **arguments}
    if x.shape[1]:
        launch(kernel, x.device, begins=begins, ends=ends, columns=columns, x=x, width=x.shape[1], **arguments)
