"""Launches the kernels that are built on csrc/traversal.h."""

from collections.abc import Callable
from typing import Any, TypeVar

from torch import Tensor

from gadkit.graph.adjacency import Adjacency, Plan
from gadkit.graph.handles import Structure
from gadkit.ops.backend import Bound, launch, runs_cpu_kernels

T = TypeVar("T")
# What `traverse_rows` walks: begins, ends, columns and plan.
Rows = tuple[Tensor, Tensor, Tensor, Plan]

# Rows of like length keep a warp's threads in step, which pays while the gathered values fit in a GPU's L2 cache.
_SORT_ROWS_BELOW = 32 << 20  # bytes


def cached(structure: Structure, key: object, compute: Callable[[], T]) -> T:
    if key not in structure.cache:
        structure.cache[key] = compute()
    return structure.cache[key]


def traverse(kernel: str, structure: Structure, x: Tensor, tiles: Bound | None = None, /, **arguments: Any) -> None:
    if not x.shape[1]:
        return
    shared_key = not isinstance(structure, Adjacency)
    if isinstance(structure, Adjacency) and not runs_cpu_kernels(x) and x.nbytes < _SORT_ROWS_BELOW:
        arguments["order"] = structure.longest_first

    def rows() -> Bound:
        return _bound(structure.offsets[:-1], structure.offsets[1:], structure.columns, structure.plan, shared_key)

    launch(kernel, x.device, tiles or cached(structure, "rows", rows), x=x, width=x.shape[1], **arguments)


def traverse_rows(
    kernel: str, begins: Tensor, ends: Tensor, columns: Tensor, plan: Plan, x: Tensor, /, **arguments: Any
) -> None:
    if x.shape[1]:
        launch(kernel, x.device, _bound(begins, ends, columns, plan, False), x=x, width=x.shape[1], **arguments)


def _bound(begins: Tensor, ends: Tensor, columns: Tensor, plan: Plan, shared_key: bool) -> Bound:
    return Bound(begins.device, begins=begins, ends=ends, columns=columns, shared_key=shared_key, **plan._asdict())
