"""Several types of node, each with its own numbering and arrays, become the contents of one graph."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from gadkit.errors import InputError
from gadkit.graph import Edges
from gadkit.graph.arrays import as_integers, as_numbers, require_length, require_nodes
from gadkit.io.formats.fields import (
    FEATURES,
    LABELS,
    MASKS,
    Contents,
    degree_features,
    find,
    require_room,
    spelling_in,
    stored_labels,
    stored_splits,
)

TYPE_FEATURE = "node type"
# Source type, name and target type.
EdgeType = tuple[str, str, str]

_NAMES = ("ids", "feature_names", "categories", "feature_columns", "num_nodes")


class Nodes(NamedTuple):
    """Of one type: how many there are, their arrays by stored name, and their labels as 1, 0 and -1."""

    size: int
    fields: Mapping[str, Any]
    labels: np.ndarray | None


def joined(
    nodes: Mapping[str, Nodes], links: Mapping[EdgeType, Edges], written: Mapping[str, Any], unused: Collection[str]
) -> Contents:
    """The types' nodes one after another. `written` has the names that `to_pyg` gives the whole graph, if it did."""
    sizes = [each.size for each in nodes.values()]
    require_room("num_nodes", [sum(sizes)])
    rows = {name: slice(end - nodes[name].size, end) for name, end in zip(nodes, accumulate(sizes), strict=True)}
    relations, node_type = _relations(links, rows, written.get("relation_names")), np.arange(len(nodes)).repeat(sizes)
    x, names = _features(nodes, rows, relations, node_type, written)
    names |= {"node_type": node_type, "type_names": list(nodes)}
    ids = {name: each.fields.get("ids") for name, each in nodes.items()}
    if any(each is not None for each in ids.values()):
        own = {name: range(nodes[name].size) if each is None else each for name, each in ids.items()}
        texts = {name: np.asarray(each, object).astype(np.dtypes.StringDType()) for name, each in own.items()}
        names["ids"] = _stacked(nodes, texts, "ids")
    stored = _stacked(nodes, {name: stored_labels(each.fields) for name, each in nodes.items()}, "labels")
    fields = {"x": x, "y": stored, **_masks(nodes, rows), **dict.fromkeys(unused, ())}
    for name, each in nodes.items():
        spellings = FEATURES, LABELS, *(MASKS if find(each.fields, MASKS[0]) is not None else ())
        used = {*_NAMES, *(spelling_in(each.fields, some) for some in spellings)}
        fields |= {f"{name}.{key}": value for key, value in each.fields.items() if key not in used}
    return Contents(
        fields, relations, _stacked(nodes, {name: each.labels for name, each in nodes.items()}, "labels"), names
    )


def _stacked(nodes: Mapping[str, Nodes], values: Mapping[str, np.ndarray | None], what: str) -> np.ndarray | None:
    """With -1 for the types that have none."""
    if all(each is None for each in values.values()):
        return None
    parts = {name: np.full(nodes[name].size, -1) if each is None else each for name, each in values.items()}
    for name, part in parts.items():
        require_length(part, nodes[name].size, f"The {what} of {name!r}", "node")
    return np.concatenate(list(parts.values()))


def _relations(links: Mapping[EdgeType, Edges], rows: Mapping[str, slice], names: Any) -> dict[str, Edges]:
    """Both directions between two types are one relation if they share a name, or one is PyG's `rev_` of the other."""
    groups: dict[tuple[str, ...], list[Edges]] = defaultdict(list, {(name,): [] for name in names or ()})
    for (source, name, target), edges in links.items():
        what = f"The edge index of {(source, name, target)}"
        index = as_integers(edges.index, what)
        if index.ndim != 2 or len(index) != 2:
            raise InputError(f"{what} must have shape (2, E), got {index.shape}.")
        for ends, kind in zip(index, (source, target), strict=True):
            require_nodes(ends, rows[kind].stop - rows[kind].start, f"{what}, among the nodes of {kind!r},")
        weight = None if edges.weight is None else as_numbers(edges.weight, "edge_weight")
        if weight is not None:
            require_length(weight, index.shape[1], f"The weights of {(source, name, target)}", "edge")
        if names is None and not edges.directed and (target, name.removeprefix("rev_"), source) in links:
            name = name.removeprefix("rev_")
        key = (name,) if (name,) in groups else (name, *sorted((source, target)))
        index = index.astype(np.int64) + np.array([[rows[source].start], [rows[target].start]])
        groups[key].append(Edges(index, weight, edges.directed))
    uses, relations = Counter(key[0] for key in groups), {}
    for (name, *ends), parts in groups.items():
        weights = [np.ones(part.index.shape[1]) if part.weight is None else part.weight for part in parts]
        relations[name if uses[name] == 1 else f" {name} ".join(ends)] = Edges(
            np.concatenate([np.empty((2, 0), np.int64), *(part.index for part in parts)], 1),
            np.concatenate(weights) if any(part.weight is not None for part in parts) else None,
            any(edges.directed for edges in links.values()),
        )
    return relations


def _features(
    nodes: Mapping[str, Nodes],
    rows: Mapping[str, slice],
    relations: Mapping[str, Edges],
    node_type: np.ndarray,
    written: Mapping[str, Any],
) -> tuple[Any, dict[str, Any]]:
    """The matrix, and its `feature_names` and `categories`."""
    blocks, names, categories = list[tuple[slice, Any, Any]](), list[str](), {TYPE_FEATURE: list(nodes)}
    for name, (size, fields, _) in nodes.items():
        if (x := find(fields, FEATURES)) is None:
            continue
        x = x.reshape(-1, 1) if x.ndim < 2 else x
        if x.ndim != 2 or x.shape[0] != size:
            raise InputError(f"The features of {name!r} must have shape ({size}, features), got {x.shape}.")
        own = fields.get("feature_names") or [f"feature {column}" for column in range(x.shape[1])]
        columns = fields.get("feature_columns", ()) if written else range(len(names), len(names) + len(own))
        require_length(np.array(columns), x.shape[1], f"The names or feature_columns of {name!r}", "column of x")
        blocks.append((rows[name], as_integers(columns, "feature_columns"), x))
        names += [f"{name}: {each}" for each in own]
        categories |= {f"{name}: {key}": values for key, values in fields.get("categories", {}).items()}
    everyone = slice(0, len(node_type))
    if written:
        names, categories = list(written.get("feature_names", ())), written.get("categories", {})
    else:
        if not blocks:
            degrees, names = degree_features(relations, len(node_type))
            blocks.append((everyone, np.arange(len(names)), degrees))
        names.append(TYPE_FEATURE)
    if TYPE_FEATURE in names and not any(names.index(TYPE_FEATURE) in columns for _, columns, _ in blocks):
        blocks.append((everyone, np.array([names.index(TYPE_FEATURE)]), node_type[:, None]))
    width = len(names) or 1 + max((int(columns.max(initial=-1)) for _, columns, _ in blocks), default=-1)
    return _placed(blocks, (len(node_type), width)), {"feature_names": names or None, "categories": categories}


def _placed(blocks: list[tuple[slice, np.ndarray, Any]], shape: tuple[int, int]) -> Any:
    """Outside the blocks, the columns of dense ones are missing, and those of sparse ones are 0."""
    for _, columns, _ in blocks:
        if len(columns) and not 0 <= columns.min() <= columns.max() < shape[1]:
            raise InputError(f"feature_columns must lie between 0 and {shape[1] - 1}.")
    dense = [block for block in blocks if not sp.issparse(block[2])]
    full = np.unique(np.concatenate([np.empty(0, int), *(columns for _, columns, _ in dense)]))
    require_room(
        "The features that are missing for other types", [shape[0] * len(full) - sum(x.size for *_, x in dense)]
    )
    values = np.full((shape[0], len(full)), np.nan, np.float32)
    for rows, columns, x in dense:
        values[rows, full.searchsorted(columns)] = as_numbers(x, "The features", np.float32)
    if len(full) == shape[1]:
        return values
    parts = [(rows.start, columns, x.tocoo()) for rows, columns, x in blocks if sp.issparse(x)]
    parts.append((0, full, sp.coo_array(values)))
    return sum(sp.csr_array((x.data, (x.row + first, columns[x.col])), shape) for first, columns, x in parts)


def _masks(nodes: Mapping[str, Nodes], rows: Mapping[str, slice]) -> dict[str, np.ndarray]:
    """Each (splits, N). A type with one split has it in all."""
    splits = {name: found for name, each in nodes.items() if (found := stored_splits(each.fields, each.size))}
    count = max(map(len, splits.values()), default=0)
    if any(len(found) not in (1, count) for found in splits.values()):
        warnings.warn("The stored splits were left out, since the types have different numbers of them.", stacklevel=2)
        return {}
    masks: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((count, sum(n.size for n in nodes.values())), bool))
    for name, found in splits.items():
        for number, split in enumerate(found * (count // len(found))):
            for part, members in split.parts.items():
                masks[f"{part}_mask"][number, rows[name].start + members.numpy()] = True
    return masks
