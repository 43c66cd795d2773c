"""What the formats share: named arrays, under the spellings that data sets use, become a `Graph`."""

import math
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gadkit.errors import InputError
from gadkit.graph import Edges, Graph, Split
from gadkit.graph.arrays import as_array, as_integers, require_length
from gadkit.graph.building import build_relation

FEATURES = ("x", "X", "features", "feature", "feat", "node_features", "Attributes")
LABELS = ("y", "label", "labels", "node_labels", "Label", "gnd")
UNNAMED_RELATION = "edges"
UNION = "homo"
MAX_EDGE_TYPES = 256
MASKS = tuple(
    tuple(form.format(part) for part in parts for form in ("{}_masks", "{}_mask", "{}_idx", "idx_{}", "{}_index"))
    for parts in (("train",), ("val", "valid"), ("test",))
)
NODE_FIELDS = {*FEATURES, *LABELS, *(name for spellings in MASKS for name in spellings)}
MAX_UNSTORED_VALUES, MAX_SPARSE_SIDE = 2**30, 2**28
# Amazon's first users have no labels, yet are stored as normal.
_AMAZON_RELATIONS = {"net_upu", "net_usu", "net_uvu"}
_AMAZON_NODES = 11_944
_AMAZON_UNLABELLED = 3_305


@dataclass(frozen=True)
class Contents:
    """A file's arrays by their stored names, its links by relation, and its labels as 1, 0 and -1."""

    fields: Mapping[str, Any]
    relations: Mapping[str, Any]
    labels: np.ndarray | None
    names: Mapping[str, Any] = field(default_factory=dict)  # further arguments of Graph, such as ids
    used: Collection[str] = ()  # the fields that the relations, labels and names were made of

    def graph(self) -> Graph:
        x = require(self.fields, FEATURES, "features")
        x = x.reshape(-1, 1) if x.ndim < 2 else x
        # The union of the others would count each edge twice.
        relations = {name: links for name, links in self.relations.items() if name != UNION} or self.relations
        labels = self.labels
        if labels is not None and labels.shape == (_AMAZON_NODES,) and set(relations) == _AMAZON_RELATIONS:
            labels = np.where(np.arange(_AMAZON_NODES) < _AMAZON_UNLABELLED, -1.0, labels)
        graph = Graph(x, relations, labels, splits=stored_splits(self.fields, x.shape[0]), **self.names)
        spellings = FEATURES, LABELS, *(MASKS if find(self.fields, MASKS[0]) is not None else ())
        used = {*self.used, *(spelling_in(self.fields, each) for each in spellings)}
        warn_of_unused(name for name, value in self.fields.items() if value is not None and name not in used)
        return graph


def warn_of_unused(names: Iterable[str], remedy: str = "") -> None:
    if unused := sorted(map(str, names)):
        remedy = remedy or "To use amounts or times of edges, give the edges as a table."
        shown = ", ".join(map(repr, unused[:20])) + (f" and {len(unused) - 20:,} more" if len(unused) > 20 else "")
        warnings.warn(f"The graph leaves out {shown}. {remedy}", stacklevel=2)


def spelling_in(fields: Mapping[str, Any], spellings: tuple[str, ...]) -> str:
    """The first that is there; empty if none is."""
    return next((name for name in spellings if fields.get(name) is not None), "")


def find(fields: Mapping[str, Any], spellings: tuple[str, ...]) -> Any:
    return fields.get(spelling_in(fields, spellings))


def require(fields: Mapping[str, Any], spellings: tuple[str, ...], what: str) -> Any:
    found = find(fields, spellings)
    if found is None:
        held = ", ".join(list(fields)[:20]) or "nothing"
        raise InputError(f"It has no {what}: expected one of {', '.join(spellings)}, but it holds {held}.")
    return found


def stored_labels(fields: Mapping[str, Any]) -> np.ndarray | None:
    """One value per node, from a row, a column or two one-hot columns."""
    stored = find(fields, LABELS)
    if stored is None:
        return None
    labels = as_array(stored, "The labels")
    if labels.ndim == 2 and 1 in labels.shape:
        return labels.ravel()
    if labels.ndim == 2 and labels.shape[1] == 2 and np.isin(labels, (0, 1)).all() and labels.sum(1).max() <= 1:
        return np.where(labels.any(1), labels.argmax(1), -1)
    return labels


def require_room(name: str, shape: Sequence[int]) -> None:
    """For an array that is stored sparse or broadcast, so that the size of its file says nothing of its own."""
    if math.prod(shape) > MAX_UNSTORED_VALUES:
        raise InputError(f"{name} claims shape {tuple(shape)}; at most {MAX_UNSTORED_VALUES:,} values are made dense.")


def require_room_for_sparse(name: str, shape: Sequence[int]) -> None:
    """A matrix of features stays sparse, but each of its rows and columns takes memory."""
    if name not in FEATURES or len(shape) != 2:
        require_room(name, shape)
    elif max(shape) > MAX_SPARSE_SIDE:
        raise InputError(f"{name} claims shape {tuple(shape)}; a side may be at most {MAX_SPARSE_SIDE:,} long.")


def degree_features(relations: Mapping[str, Edges], num_nodes: int) -> tuple[np.ndarray, list[str]]:
    """(N, relations) numbers of neighbours, with names: the features of data that has none, as for a table of edges."""
    if not (relations and num_nodes):
        raise InputError("It has no features and no edges.")
    require_room("num_nodes", (num_nodes, len(relations)))
    counts = [build_relation(*named, num_nodes).adjacency.counts.numpy() for named in relations.items()]
    return np.stack(counts, 1), [f"{name}: neighbours" if len(relations) > 1 else "neighbours" for name in relations]


def relations_by_type(edges: Edges, edge_type: Any = None, names: Sequence[str] | None = None) -> dict[str, Edges]:
    """One relation, or one for each value of `edge_type`. With `names`, those values are positions among them."""
    if edge_type is None:
        return {names[0] if names else UNNAMED_RELATION: edges}
    types = as_integers(edge_type, "edge_type").ravel()
    require_length(types, edges.index.shape[-1], "edge_type", "edge")
    kinds = np.unique(types)
    if len(kinds) > MAX_EDGE_TYPES:
        raise InputError(f"edge_type has {len(kinds):,} distinct values; at most {MAX_EDGE_TYPES} become relations.")
    if names is not None and not np.isin(kinds, range(len(names))).all():
        raise InputError(
            f"edge_type must lie between 0 and {len(names) - 1}, as there are {len(names)} relation names."
        )
    relations = {}
    for kind, name in [(kind, f"type_{kind}") for kind in kinds] if names is None else enumerate(names):
        chosen = types == kind
        weight = None if edges.weight is None else edges.weight[chosen]
        relations[name] = replace(edges, index=edges.index[:, chosen], weight=weight)
    return relations


def stored_splits(fields: Mapping[str, Any], num_nodes: int) -> list[Split]:
    train, val, test = (_memberships(find(fields, spellings), num_nodes) for spellings in MASKS)
    if not train:
        return []
    # Several training sets may share one validation or test set.
    val, test = (part if len(part) > 1 else (part or [None]) * len(train) for part in (val, test))
    try:
        splits = [Split(*parts) for parts in zip(train, val, test, strict=True)]
        for split in splits:
            split.check(num_nodes)
    except ValueError as error:
        warnings.warn(f"The stored splits are unusable and were left out. {error}", stacklevel=2)
        return []
    return splits


def _memberships(stored: Any, num_nodes: int) -> list[Any]:
    """One mask or index array per split. Masks lie in rows or in columns, as booleans or as zeros and ones."""
    if stored is None:
        return []
    rows = np.atleast_2d(as_array(stored, "A split's mask"))
    rows = rows.T if rows.shape[1] != num_nodes and len(rows) == num_nodes else rows
    return list(rows.astype(bool) if rows.shape[1] == num_nodes and np.isin(rows, (0, 1)).all() else rows)
