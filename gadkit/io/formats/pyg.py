"""PyTorch Geometric's `Data` and `HeteroData`. In a saved file, inert stand-ins take the place of their classes."""

import pickle
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gadkit.errors import InputError
from gadkit.graph import Edges, SparseRows
from gadkit.graph.arrays import as_array, as_sparse
from gadkit.io.formats.fields import (
    FEATURES,
    NODE_FIELDS,
    Contents,
    degree_features,
    find,
    relations_by_type,
    require,
    require_room,
    require_room_for_sparse,
    stored_labels,
    warn_of_unused,
)
from gadkit.io.formats.typed import Nodes, joined

_CLASSES = (
    *("data.Data", "data.DataEdgeAttr", "data.DataTensorAttr", "hetero_data.HeteroData"),
    *("feature_store.TensorAttr", "graph_store.EdgeAttr"),
    *("storage.BaseStorage", "storage.GlobalStorage", "storage.NodeStorage", "storage.EdgeStorage"),
)
# PyGOD marks injected anomalies by bits: 1 contextual, 2 structural.
_INJECTED = (1, 2, 3)
_GLOBAL = "_global_store"
_USED = {*NODE_FIELDS, "edge_index", "edge_type", "edge_weight"}
_LINKS = ("edge_index", "edge_weight", "adj_t")
_NAMES = ("ids", "feature_names", "categories")
_WRITTEN = ("type_names", "relation_names", "feature_names", "categories")


def read(path: Path) -> Contents:
    return contents(_as_dict(_unpickle(path)))


def contents(attributes: Mapping[Any, Any], directed: bool = False) -> Contents:
    """From what `to_dict` gives for either class."""
    if _GLOBAL in attributes:
        ends = [end for key in attributes if isinstance(key, tuple) for end in key[::2]]
        node_types = list(
            dict.fromkeys([*(key for key in attributes if isinstance(key, str) and key != _GLOBAL), *ends])
        )
        if len(node_types) > 1 or "type_names" in attributes[_GLOBAL]:
            return _typed_contents(attributes, node_types, directed)
        edge_stores = {key[1]: _arrays(store) for key, store in attributes.items() if isinstance(key, tuple)}
        attributes = {**attributes[_GLOBAL], **attributes.get(next(iter(node_types), None), {})}
        relations = {name: _edges(store, directed) for name, store in edge_stores.items()}
        fields = _arrays(attributes)
        fields |= {f"{name}.{key}": () for name, store in edge_stores.items() for key in store if key not in _LINKS}
        used = []
    else:
        fields = _arrays(attributes)
        relations = relations_by_type(
            _edges(fields, directed), fields.get("edge_type"), attributes.get("relation_names")
        )
        used = [*_LINKS, "edge_type", "relation_names"]
    names = {name: attributes[name] for name in _NAMES if name in attributes}
    if "type_names" in attributes:
        names |= {name: attributes.get(name) for name in ("node_type", "type_names")}
    if not isinstance(names.get("categories", {}), Mapping):
        del names["categories"]  # someone else's attribute of that name
    if find(fields, FEATURES) is None:
        indices = [edges.index for edges in relations.values()]
        fields["x"], names["feature_names"] = degree_features(relations, _num_nodes(fields, indices))
    return Contents(fields, relations, _labels(fields), names, (*used, *names, "num_nodes", "__num_nodes__"))


def _typed_contents(attributes: Mapping[Any, Any], node_types: list[str], directed: bool) -> Contents:
    stores = {key: _arrays(store) for key, store in attributes.items() if isinstance(key, tuple)}
    links, nodes = {key: _edges(store, directed) for key, store in stores.items()}, {}
    for name in node_types:
        fields = _arrays(attributes.get(name, {}))
        fields |= {key: value.to_scipy() for key, value in fields.items() if isinstance(value, SparseRows)}
        ends = [edges.index[side] for key, edges in links.items() for side in (0, 1) if key[2 * side] == name]
        nodes[name] = Nodes(_num_nodes(fields, ends), fields, _labels(fields))
    whole = attributes[_GLOBAL]
    written = {key: whole[key] for key in _WRITTEN if key in whole} if "type_names" in whole else {}
    unused = [f"{key[1]}.{name}" for key, store in stores.items() for name in store if name not in _LINKS]
    return joined(nodes, links, written, [*unused, *(f"{key} of the whole graph" for key in whole.keys() - written)])


def _labels(fields: Mapping[str, Any]) -> np.ndarray | None:
    labels = stored_labels(fields)
    # Where most nodes carry such values they are classes, or mean "unknown", and Graph refuses them.
    if labels is not None and labels.size and np.isin(labels, _INJECTED).mean() < 0.5:
        if count := int(np.isin(labels, _INJECTED[1:]).sum()):
            message = f"The labels 2 and 3 of {count:,} nodes are read as anomalies, as in PyGOD's injected sets."
            warnings.warn(f"{message} If they mean unknown, set them to -1.", stacklevel=2)
        labels = np.where(np.isin(labels, _INJECTED), 1, labels)
    return labels


def _num_nodes(fields: Mapping[str, Any], ends: Sequence[np.ndarray]) -> int:
    if (stated := find(fields, ("num_nodes", "__num_nodes__"))) is not None:
        return int(stated)
    for values in (find(fields, FEATURES), stored_labels(fields), fields.get("ids")):
        if values is not None:
            return np.shape(values)[0]
    if "adj_t" in fields:
        return int(fields["adj_t"].size(0))
    return 1 + max((int(each.max(initial=-1)) for each in ends), default=-1)


def _arrays(store: Mapping[str, Any]) -> dict[str, Any]:
    """With the attributes that are read as NumPy arrays. Others may be large, such as a sparse adjacency matrix."""
    return {name: value if name not in _USED or value is None else _array(name, value) for name, value in store.items()}


def _array(name: str, value: Any) -> Any:
    if name in FEATURES and isinstance(value, SparseRows):
        return value
    if name in FEATURES and (matrix := as_sparse(value, name)) is not None:
        require_room_for_sparse(name, matrix.shape)
        return matrix
    if isinstance(value, torch.Tensor) and not _is_stored_in_full(value):
        require_room(name, value.shape)
    return as_array(value, name)


def _is_stored_in_full(tensor: torch.Tensor) -> bool:
    return tensor.layout == torch.strided and tensor.nbytes <= tensor.untyped_storage().nbytes()


def _edges(fields: Mapping[str, Any], directed: bool) -> Edges:
    links, weights = require(fields, ("edge_index", "adj_t"), "edges"), fields.get("edge_weight")
    if fields.get("edge_index") is None:
        links, weights = _entries(links)
    return Edges(links, None if weights is None else weights.ravel(), directed)


def _entries(adj_t: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """The edge index and weights of a transposed adjacency matrix: a tensor, or torch_sparse's `SparseTensor`."""
    matrix = (
        adj_t.to_sparse_coo() if isinstance(adj_t, torch.Tensor) else adj_t.to_torch_sparse_coo_tensor()
    ).coalesce()
    index, values = as_array(matrix.indices().flip(0), "adj_t"), as_array(matrix.values(), "adj_t")
    if values.ndim > 1:
        warn_of_unused(["the vectors in adj_t"])
        return index, None
    index, values = index[:, values != 0], values[values != 0]
    return index, None if (values == 1).all() else values


def _unpickle(path: Path) -> Any:
    stand_ins: list[Any] = [(type("StandIn", (), {}), f"torch_geometric.data.{name}") for name in _CLASSES]
    # In these a store remembers which of its attributes have a value per node.
    stand_ins += [
        (lambda *_: {}, "collections.defaultdict"),
        (lambda kind: kind, "torch_geometric.data.storage.AttrType"),
    ]
    # Importing PyG has torch trust the real defaultdict, which its loader then cannot fill.
    trusted = torch.serialization.get_safe_globals()
    try:
        _trust([*(each for each in trusted if each is not defaultdict), *stand_ins])
        with path.open("rb") as file:
            return torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(
            "It is damaged, or holds more than PyG data made of tensors; other pickled objects are never loaded. "
            "Turn NumPy arrays into tensors, and save with torch's default pickle protocol."
        ) from error
    finally:
        _trust(trusted)


def _trust(classes: list[Any]) -> None:
    torch.serialization.clear_safe_globals()
    torch.serialization.add_safe_globals(classes)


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
