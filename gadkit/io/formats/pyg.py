"""PyTorch Geometric's `Data`, saved by `torch.save`. Inert stand-ins take the place of its classes."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gadkit.errors import InputError
from gadkit.graph.arrays import as_array
from gadkit.io.formats.fields import Contents, relations_by_type, require, stored_labels

_CLASSES = ("data.Data", "data.DataEdgeAttr", "data.DataTensorAttr", "storage.GlobalStorage")
# PyGOD marks injected anomalies by bits: 1 contextual, 2 structural.
_INJECTED = (1, 2, 3)


def read(path: Path) -> Contents:
    attributes = _attributes(_unpickle(path))
    fields = {name: as_array(value, name) for name, value in attributes.items() if isinstance(value, torch.Tensor)}
    index = require(fields, ("edge_index",), "edges")
    labels = stored_labels(fields)
    # Where most nodes carry such values they are classes, or mean "unknown", and Graph refuses them.
    if labels is not None and np.isin(labels, _INJECTED).mean() < 0.5:
        labels = np.where(np.isin(labels, _INJECTED), 1, labels)
    return Contents(fields, relations_by_type(index, fields.get("edge_type")), labels)


def _unpickle(path: Path) -> Any:
    stand_ins: list[Any] = [(type("StandIn", (), {}), f"torch_geometric.data.{name}") for name in _CLASSES]
    try:
        with torch.serialization.safe_globals(stand_ins), path.open("rb") as file:
            return torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(
            "It is damaged, or holds more than a PyG Data of tensors; other pickled objects are never loaded."
        ) from error


def _attributes(saved: Any) -> dict[str, Any]:
    """A plain dictionary, the attributes of a PyG 1 `Data`, or the store of a later one."""
    state = saved if isinstance(saved, dict) else getattr(saved, "__dict__", None)
    if not state:
        raise InputError(f"It holds a {type(saved).__name__}, not a PyG Data.")
    return vars(state["_store"])["_mapping"] if "_store" in state else state
