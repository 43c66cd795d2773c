"""Launches the kernels that are built on csrc/traversal.h."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor

from gadkit.graph.adjacency import Adjacency, require_columns, runs_of
from gadkit.graph.handles import Structure
from gadkit.graph.partition import Partitioned
from gadkit.graph.plan import Plan
from gadkit.ops.backend import Bound, launch, runs_cpu_kernels

T = TypeVar("T")
# What `traverse_rows` walks: begins, ends, columns and plan.
Rows = tuple[Tensor, Tensor, Tensor, Plan]

# Rows of like length keep a warp's threads in step, which pays while the gathered values fit in a GPU's L2 cache.
_SORT_ROWS_BELOW = 32 << 20  # bytes


def cached(structure: Structure | Partitioned, key: object, compute: Callable[[], T]) -> T:
    if key not in structure.cache:
        structure.cache[key] = compute()
    return structure.cache[key]


def traverse(kernel: str, structure: Structure, x: Tensor, tiles: Bound | None = None, /, **arguments: Any) -> None:
    if not x.shape[1]:
        return
    if isinstance(structure, Adjacency) and structure.is_mapped:
        _stream(kernel, structure, x, arguments)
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


def _stream(kernel: str, adjacency: Adjacency, x: Tensor, arguments: dict[str, Any]) -> None:
    """Edges that lie in a file are walked a window at a time."""
    for run in runs_of(adjacency.offsets):
        begins, ends = adjacency.offsets[run], adjacency.offsets[run.start + 1 : run.stop + 1]
        owners = torch.arange(run.start, run.stop, dtype=torch.int32)
        plan = cached(adjacency, ("plan", run.start, run.stop), partial(_checked_plan, adjacency, begins, ends, len(x)))
        traverse_rows(kernel, begins, ends, adjacency.columns, plan, x, owners=owners, **arguments)


def _checked_plan(adjacency: Adjacency, begins: Tensor, ends: Tensor, sources: int) -> Plan:
    require_columns(adjacency.columns[int(begins[0]) : int(ends[-1])], sources)
    return Plan.cut(begins, ends)


def _bound(begins: Tensor, ends: Tensor, columns: Tensor, plan: Plan, shared_key: bool) -> Bound:
    return Bound(begins.device, begins=begins, ends=ends, columns=columns, shared_key=shared_key, **plan._asdict())
