"""Building blocks for the peers' forms, each as fast as its library allows."""

import re
import warnings
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from gadkit.errors import unknown_name
from gadkit.graph import Relation

Function = Callable[[Tensor], Tensor]

# Forms that hold entries × width tensors are left out where one would be larger than this.
_MESSAGE_BYTES = {"cpu": 2.2e9, "cuda": 10e9}

NAMES = "torch", "tuned cuSPARSE", "torch-scatter", "PyG", "gather and scatter", "our kernel on explicit edges"


def among(names: Sequence[str]) -> Callable[[str], bool]:
    """Whether a form belongs to one of these peers. Without any, every form does."""
    known, chosen = {name.lower() for name in NAMES}, {name.lower() for name in names}
    for name in chosen - known:
        raise unknown_name("peer", name, NAMES)
    return lambda form: not chosen or not chosen.isdisjoint(re.split("[:,] ", form.lower()))


def installed(name: str) -> Any:
    """The module, or None."""
    return find_spec(name.partition(".")[0]) and import_module(name)


def messages_fit(relation: Relation, x: Tensor) -> bool:
    return relation.num_entries * x[0].nbytes <= _MESSAGE_BYTES[x.device.type]


def sparse(offsets: Tensor, columns: Tensor, values: Tensor, num_columns: int) -> Tensor:
    """Torch's fastest sparse tensor: CSR with int32 indices."""
    with warnings.catch_warnings(action="ignore"):
        shape = len(offsets) - 1, num_columns
        return torch.sparse_csr_tensor(offsets.int(), columns.int(), values, shape, check_invariants=False)


def csr(relation: Relation, values: Tensor) -> Tensor:
    return sparse(relation.adjacency.offsets, relation.adjacency.columns, values, relation.num_nodes)


def normalised_weights(relation: Relation) -> Tensor:
    scale, rows = relation.degree.clamp(min=1) ** -0.5, relation.adjacency
    return scale.index_select(0, rows.rows) * scale.index_select(0, rows.columns)


def products(matrix: Tensor) -> dict[str, Function]:
    """v → A v by each of torch's kernels."""
    forms: dict[str, Function] = {"torch: mm": lambda v: matrix @ v}
    if matrix.is_cpu:
        forms["torch: reduce"] = lambda v: torch.sparse.mm(matrix, v, "sum")
    return forms


def linear(forward: Function, adjoint: Function) -> Function:
    """A linear map whose gradient uses a prepared transpose, instead of building one in each backward pass."""

    class Linear(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, v: Tensor) -> Tensor:
            return forward(v)

        @staticmethod
        def backward(ctx: Any, gradient: Tensor) -> Tensor:
            return adjoint(gradient.contiguous())

    return Linear.apply


def linear_products(matrix: Tensor, transposed: Tensor) -> dict[str, Function]:
    adjoints = products(transposed)
    return {name: linear(product, adjoints[name]) for name, product in products(matrix).items()}


def scatter_sum(messages: Tensor, slots: Tensor, count: int) -> Tensor:
    """By torch-scatter if it is installed, else by torch."""
    if torch_scatter := installed("torch_scatter"):
        return torch_scatter.scatter_sum(messages, slots, 0, dim_size=count)
    return messages.new_zeros(count, messages.shape[1]).index_add_(0, slots, messages)


def scatter_name() -> str:
    return "gather and scatter: " + ("torch-scatter" if installed("torch_scatter") else "index_add_")
