"""Several types of node over one index. A typed id, such as `user:7`, is unique where a node's own id is not."""

import re
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from gadkit.errors import InputError
from gadkit.graph.arrays import ArrayLike, as_integers, require_length

_TEXT = np.dtypes.StringDType()


def require_type_name(name: object) -> None:
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w .-]*", name)):
        raise InputError(f"A type of node is named with letters, digits and spaces, such as user; got {name!r}.")


def checked_types(node_type: ArrayLike | None, names: Sequence[str], num_nodes: int) -> Tensor:
    if node_type is None or isinstance(names, str) or not 0 < len(set(names)) == len(names):
        raise InputError("node_type and type_names go together: a number per node, and a distinct name per number.")
    for name in names:
        require_type_name(name)
    codes = as_integers(node_type, "node_type")
    require_length(codes, num_nodes, "node_type", "node")
    if codes.min() < 0 or codes.max() >= len(names):
        raise InputError(f"node_type must lie between 0 and {len(names) - 1}, as there are {len(names)} type_names.")
    return torch.from_numpy(codes.astype(np.int64))


def typed_ids(own_ids: np.ndarray, codes: np.ndarray, names: Sequence[str]) -> np.ndarray:
    return np.strings.add(np.array([f"{name}:" for name in names], _TEXT)[codes], own_ids.astype(_TEXT))


def own_ids(typed: np.ndarray, codes: np.ndarray, names: Sequence[str]) -> np.ndarray:
    return np.strings.replace(typed, np.array([f"{name}:" for name in names], _TEXT)[codes], "", 1)


def numbers_within_types(codes: np.ndarray) -> np.ndarray:
    """(N,) each node's place among those of its type."""
    order, counts = codes.argsort(kind="stable"), np.bincount(codes)
    numbers = np.empty_like(order)
    numbers[order] = np.arange(len(codes)) - (counts.cumsum() - counts)[codes[order]]
    return numbers
