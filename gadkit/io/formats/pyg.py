"""PyTorch Geometric's `Data` and `HeteroData`. In a saved file, inert stand-ins take the place of their classes."""

import pickle
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gadkit.errors import InputError
from gadkit.graph import Edges
from gadkit.graph.arrays import as_array
from gadkit.io.formats.fields import (
    NODE_FIELDS,
    Contents,
    relations_by_type,
    require,
    require_one_node_type,
    require_room,
    stored_labels,
)

_CLASSES = (
    *("data.Data", "data.DataEdgeAttr", "data.DataTensorAttr", "hetero_data.HeteroData"),
    *("storage.BaseStorage", "storage.GlobalStorage", "storage.NodeStorage", "storage.EdgeStorage"),
)
# PyGOD marks injected anomalies by bits: 1 contextual, 2 structural.
_INJECTED = (1, 2, 3)
_GLOBAL = "_global_store"
_USED = {*NODE_FIELDS, "edge_index", "edge_type", "edge_weight"}
_NAMES = ("ids", "feature_names", "categories")


def read(path: Path) -> Contents:
    return contents(_as_dict(_unpickle(path)))


def contents(attributes: Mapping[Any, Any], directed: bool = False) -> Contents:
    """From what `to_dict` gives for either class."""
    if _GLOBAL in attributes:
        edge_stores = {key[1]: _arrays(store) for key, store in attributes.items() if isinstance(key, tuple)}
        node_types = [key for key in attributes if isinstance(key, str) and key != _GLOBAL]
        ends = [end for key in attributes if isinstance(key, tuple) for end in key[::2]]
        require_one_node_type(list(dict.fromkeys([*node_types, *ends])))
        attributes = {**attributes[_GLOBAL], **attributes.get(next(iter(node_types), None), {})}
        relations = {name: _edges(store, directed) for name, store in edge_stores.items()}
        fields = _arrays(attributes)
    else:
        fields = _arrays(attributes)
        relations = relations_by_type(
            _edges(fields, directed), fields.get("edge_type"), attributes.get("relation_names")
        )
    labels = stored_labels(fields)
    # Where most nodes carry such values they are classes, or mean "unknown", and Graph refuses them.
    if labels is not None and np.isin(labels, _INJECTED).mean() < 0.5:
        if count := int(np.isin(labels, _INJECTED[1:]).sum()):
            message = f"The labels 2 and 3 of {count:,} nodes are read as anomalies, as in PyGOD's injected sets."
            warnings.warn(f"{message} If they mean unknown, set them to -1.", stacklevel=2)
        labels = np.where(np.isin(labels, _INJECTED), 1, labels)
    names = {name: attributes[name] for name in _NAMES if name in attributes}
    if not isinstance(names.get("categories", {}), Mapping):
        del names["categories"]  # someone else's attribute of that name
    return Contents(fields, relations, labels, names)


def _arrays(store: Mapping[str, Any]) -> dict[str, Any]:
    """With the attributes that are read as NumPy arrays. Others may be large, such as a sparse adjacency matrix."""
    used = {name: value for name, value in store.items() if name in _USED and value is not None}
    for name, value in used.items():
        if isinstance(value, torch.Tensor) and not _is_stored_in_full(value):
            require_room(name, value.shape)
    return {name: as_array(value, name) if name in used else value for name, value in store.items()}


def _is_stored_in_full(tensor: torch.Tensor) -> bool:
    return tensor.layout == torch.strided and tensor.nbytes <= tensor.untyped_storage().nbytes()


def _edges(fields: Mapping[str, np.ndarray], directed: bool) -> Edges:
    weights = fields.get("edge_weight")
    return Edges(require(fields, ("edge_index",), "edges"), None if weights is None else weights.ravel(), directed)


def _unpickle(path: Path) -> Any:
    stand_ins: list[Any] = [(type("StandIn", (), {}), f"torch_geometric.data.{name}") for name in _CLASSES]
    try:
        with torch.serialization.safe_globals(stand_ins), path.open("rb") as file:
            return torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(
            "It is damaged, or holds more than PyG data made of tensors; other pickled objects are never loaded. "
            "Turn NumPy arrays into tensors, and save with torch's default pickle protocol."
        ) from error


def _as_dict(saved: Any) -> dict[Any, Any]:
    """What `to_dict` would give. A plain dictionary, and the `Data` of PyG 1, have that form already."""
    state = saved if isinstance(saved, dict) else getattr(saved, "__dict__", None)
    if not state:
        raise InputError(
            f"It holds a {type(saved).__name__}, not a PyG Data. Save one graph: torch.save(dataset[0], path)."
        )
    if "_node_store_dict" in state:
        stores = {_GLOBAL: state[_GLOBAL], **state["_node_store_dict"], **state["_edge_store_dict"]}
        return {key: store._mapping for key, store in stores.items()}
    return state["_store"]._mapping if "_store" in state else state
