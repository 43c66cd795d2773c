"""Graphs from and to PyTorch Geometric, SciPy and NetworkX. PyG and NetworkX are needed only to build their objects."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from gadkit.errors import InputError, unknown_name
from gadkit.graph import Edges, FeatureStore, Graph, Relation, SparseRows
from gadkit.graph.arrays import ArrayLike, as_numbers
from gadkit.io.formats import pyg
from gadkit.io.formats.fields import (
    FEATURES,
    LABELS,
    MASKS,
    UNNAMED_RELATION,
    find,
    relations_by_type,
    stored_splits,
    warn_of_unused,
)
from gadkit.io.formats.typed import TYPE_FEATURE
from gadkit.torch_state import default_modes

MAX_IMPLIED_EDGES = 20_000_000


@default_modes()
def from_pyg(data: Any, directed: bool = False) -> Graph:
    """From `Data`, whose `edge_type` gives relations, or `HeteroData`. Masks become splits."""
    if not hasattr(data, "node_stores"):
        raise InputError(f"Expected a PyG Data or HeteroData, got {type(data).__name__}.")
    try:
        graph = pyg.contents(data.to_dict(), directed).graph()
    except InputError as error:
        raise InputError(f"Cannot convert the {type(data).__name__}. {error}") from error
    placed = (find(store, (*FEATURES, *LABELS, "edge_index", "adj_t")) for store in data.stores)
    return graph.to(next((each.device for each in placed if isinstance(each, Tensor)), "cpu"))


@default_modes()
def to_pyg(graph: Graph, hetero: bool = False) -> Any:
    """`Data`, with `edge_type` for several relations, or `HeteroData`. An undirected edge is listed both ways."""
    from torch_geometric.data import Data, HeteroData

    everyone, relations = torch.arange(graph.num_nodes, device=graph.device), _single_edges(graph)
    names = _names(graph) | ({"ids": graph.own_ids_of(everyone).tolist()} if graph.has_ids else {})
    nodes = {"y": None if graph.y is None else graph.y.clone(), **_masks(graph)}
    if hetero:
        if graph.node_type is None:
            stores = {("node", name, "node"): _edge_store(graph, [relation]) for name, relation in relations.items()}
            data = HeteroData(stores, node={"x": _features(graph.x), **nodes})
        else:
            data, names = HeteroData(), _names(graph) | {"relation_names": list(relations)}
            _add_types(data, graph, graph.node_type.to(graph.device), nodes, relations)
        # The constructor would take a dictionary, such as the categories, for a node type.
        for name, value in names.items():
            setattr(data, name, value)
        return data
    nodes |= {"x": _features(graph.x)}
    if graph.node_type is not None:
        nodes["node_type"] = graph.node_type.to(graph.device).clone()
    data = Data(**nodes, **_edge_store(graph, list(relations.values())), relation_names=list(relations), **names)
    if len(relations) != 1:
        sizes = torch.tensor([relation.num_entries for relation in relations.values()], dtype=torch.int64)
        data.edge_type = torch.repeat_interleave(sizes).to(graph.device)
    return data


@default_modes()
def from_scipy(
    adjacency: Any,
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    weighted: bool = False,
    directed: bool = False,
    **options: Any,
) -> Graph:
    """From one square matrix, or relation names mapped to such. Entry (i, j) is an edge from i to j.

    Further options, such as `ids`, go to `Graph`.
    """
    nodes, relations = Graph(x, None, y, **options), {}
    for name, matrix in (adjacency if isinstance(adjacency, Mapping) else {UNNAMED_RELATION: adjacency}).items():
        if np.shape(matrix) != (nodes.num_nodes,) * 2:
            raise InputError(f"The matrix of {name!r} has shape {np.shape(matrix)}, but x has {nodes.num_nodes} rows.")
        sources, targets, values = sp.find(matrix)
        if not weighted and (values != 1).any():
            warn_of_unused([f"the values of {name}"], "Give weighted=True to use them.")
        relations[name] = Edges(np.stack([sources, targets]), values if weighted else None, directed)
    return nodes.with_relations(relations)


@default_modes()
def to_scipy(graph: Graph) -> dict[str, sp.csr_array]:
    """Each relation as a float32 matrix of weights, or of ones. Entry (i, j) is an edge from i to j."""
    incoming = {name: relation.adjacency.to_scipy() for name, relation in _single_edges(graph).items()}
    return {name: matrix.T.tocsr(copy=True).astype(np.float32) for name, matrix in incoming.items()}


@default_modes()
def from_networkx(
    network: Any,
    features: str | Sequence[str] = "features",
    label: str | None = None,
    relation: str | None = None,
    weight: str | None = None,
) -> Graph:
    """From any NetworkX graph; its nodes become the ids, and its direction is kept.

    Args:
        features: the node attribute that holds a vector, or a list of those that hold one number each.
        label: the node attribute with 1, 0 or -1; by default "label", if any node has it.
        relation: the edge attribute that names the relation; by default "relation", if any edge has it.
        weight: the edge attribute with the weight. Without it, edges are unweighted.
    """
    nodes, edges = dict(network.nodes(data=True)), list(network.edges(data=True))
    on_nodes, on_edges = list(nodes.values()), [attributes for _, _, attributes in edges]
    if isinstance(features, str):
        vectors = _values(on_nodes, features, "node", None)
        missing = np.full(np.shape(next(vector for vector in vectors if vector is not None)), np.nan)
        x = as_numbers([missing if vector is None else vector for vector in vectors], features).reshape(len(nodes), -1)
        names = {key: network.graph.get(key) for key in ("feature_names", "categories") if features == "features"}
    else:
        x = as_numbers([_values(on_nodes, name, "node", np.nan) for name in features], "The features").T
        names = {"feature_names": features}
    label, relation = label or _if_present(on_nodes, "label"), relation or _if_present(on_edges, "relation")

    row_of = {node: row for row, node in enumerate(nodes)}
    index = np.array([(row_of[source], row_of[target]) for source, target, _ in edges], np.int64).reshape(-1, 2).T
    weights = None if weight is None else as_numbers(_values(on_edges, weight, "edge", 1.0), weight)
    kinds = _values(on_edges, relation, "edge", UNNAMED_RELATION) if relation else [UNNAMED_RELATION] * len(edges)
    relation_names, types = np.unique([str(kind) for kind in kinds], return_inverse=True)
    relations = relations_by_type(Edges(index, weights, network.is_directed()), types, relation_names.tolist())
    y = _values(on_nodes, label, "node", -1) if label else None
    on_any_node = {key for attributes in on_nodes for key in attributes}
    mask_names = on_any_node & {name for spellings in MASKS for name in spellings if "mask" in name}
    masks = {name: np.array(_values(on_nodes, name, "node", False)) for name in mask_names}
    splits = stored_splits(masks, len(nodes))
    unused = on_any_node - {label, *(masks if splits else ()), *([features] if isinstance(features, str) else features)}
    unused |= {key for attributes in on_edges for key in attributes} - {relation, weight}
    ids = [str(node) for node in nodes]
    if type_names := network.graph.get("type_names"):
        node_type, unused = _values(on_nodes, "node_type", "node", -1), unused - {"node_type"}
        prefixes = {code: f"{name}:" for code, name in enumerate(type_names)}
        ids = [name.removeprefix(prefixes.get(code, "")) for name, code in zip(ids, node_type, strict=True)]
        names |= {"node_type": node_type, "type_names": type_names}
    warn_of_unused(unused, "Name the attributes to use with features=, label=, relation= and weight=.")
    return Graph(x, relations, y, ids=ids, splits=splits, **names)


@default_modes()
def to_networkx(graph: Graph) -> Any:
    """A multigraph if there are several relations, and directed if any of them is."""
    import networkx as nx

    directed = any(relation.directed for relation in graph.relations.values())
    classes = (nx.MultiGraph, nx.MultiDiGraph) if len(graph.relations) > 1 else (nx.Graph, nx.DiGraph)
    network = classes[directed](**_names(graph))
    everyone = torch.arange(graph.num_nodes)
    ids = graph.ids_of(everyone) if graph.has_ids or graph.type_names else everyone.numpy()
    network.add_nodes_from((node, {"features": row}) for node, row in zip(ids.tolist(), graph.x.tolist(), strict=True))
    for name, values in (_masks(graph) | {"label": graph.y, "node_type": graph.node_type}).items():
        if values is not None:
            nx.set_node_attributes(network, dict(zip(ids.tolist(), values.tolist(), strict=True)), name)
    for name, matrix in to_scipy(graph).items():
        entries = (matrix if directed else sp.triu(matrix)).tocoo()
        ends = ids[entries.row].tolist(), ids[entries.col].tolist()
        if graph.relations[name].weights is None:
            network.add_edges_from(zip(*ends, strict=True), relation=name)
        else:
            network.add_weighted_edges_from(zip(*ends, entries.data.tolist(), strict=True), relation=name)
    return network


def _add_types(
    data: Any, graph: Graph, node_type: Tensor, nodes: Mapping[str, Tensor | None], relations: Mapping[str, Relation]
) -> None:
    """Fills a `HeteroData`. A type gets labels and masks if it has any, and the columns that are not another type's."""
    numbers, features, types = torch.empty_like(node_type), FeatureStore(graph.x), graph.type_names
    names = graph.feature_names or [""] * graph.num_features
    derived = graph.categories.get(TYPE_FEATURE) == types and graph.x[:, names.index(TYPE_FEATURE)].equal(
        node_type.float()
    )
    for code, kind in enumerate(types):
        rows, store = (node_type == code).nonzero()[:, 0], data[kind]
        numbers[rows], store.num_nodes = torch.arange(len(rows), device=rows.device), len(rows)
        others = tuple(f"{other}: " for other in types if other != kind)
        absent = ((features.missing(rows) == len(rows)) & (not features.is_sparse)).tolist()
        columns = [
            column
            for column, name in enumerate(names)
            if not ((absent[column] and name.startswith(others)) or (derived and name == TYPE_FEATURE))
        ]
        if columns:
            x = features.subset(rows)
            x = x.at_columns(rows.new_tensor(columns)) if isinstance(x, SparseRows) else x[:, columns]
            store.x, store.feature_columns = _features(x), columns
        if graph.has_ids:
            store.ids = graph.own_ids_of(rows).tolist()
        own = {name: values[rows] for name, values in nodes.items() if values is not None}
        if (y := own.pop("y", None)) is not None and (y >= 0).any():
            store.y = y
        if any(mask.any() for mask in own.values()):
            store.update(own)
    for name, relation in relations.items():
        whole = _edge_store(graph, [relation])
        sources, targets = node_type[whole["edge_index"]]
        whole["edge_index"], pairs = numbers[whole["edge_index"]], sources * len(types) + targets
        for pair in pairs.unique().tolist():
            store = data[types[pair // len(types)], name, types[pair % len(types)]]
            store.update({key: values[..., pairs == pair] for key, values in whole.items()})


def _features(x: Tensor) -> Tensor:
    if not isinstance(x, SparseRows):
        return x.clone()
    places = torch.stack([x.rows, x.columns])
    return torch.sparse_coo_tensor(places, x.stored.clone(), x.shape, check_invariants=False).coalesce()


def _single_edges(graph: Graph) -> dict[str, Relation]:
    """Every relation as one entry per source and target; a shared key as all the pairs that it implies."""
    for name, relation in graph.relations.items():
        if relation.shared_key and relation.num_edges > MAX_IMPLIED_EDGES:
            raise InputError(
                f"The shared key {name!r} implies {relation.num_edges:,} edges, over {MAX_IMPLIED_EDGES:,}. "
                "Replace it with a sample first: graph.with_relations and relation.explicit(limit)."
            )
    return {name: relation.incoming.explicit(graph.num_nodes) for name, relation in graph.relations.items()}


def _edge_store(graph: Graph, relations: Sequence[Relation]) -> dict[str, Tensor]:
    no_edges = torch.empty(2, 0, dtype=torch.int64, device=graph.device)
    store = {"edge_index": torch.cat([no_edges, *(relation.edge_index for relation in relations)], 1)}
    if any(relation.weights is not None for relation in relations):
        weights = [graph.x.new_ones(part.num_entries) if part.weights is None else part.weights for part in relations]
        store["edge_weight"] = torch.cat(weights)
    return store


def _masks(graph: Graph) -> dict[str, Tensor]:
    """(N,) for one split, and (N, splits) for several."""
    masks: dict[str, Tensor] = {}
    for column, split in enumerate(graph.splits):
        for name, nodes in split.parts.items():
            empty = torch.zeros(graph.num_nodes, len(graph.splits), dtype=torch.bool)
            masks.setdefault(f"{name}_mask", empty)[nodes, column] = True
    return {name: mask.squeeze(1).to(graph.device) for name, mask in masks.items()}


def _names(graph: Graph) -> dict[str, Any]:
    categories = {name: list(values) for name, values in graph.categories.items()}
    names = {
        "feature_names": list(graph.feature_names or ()),
        "categories": categories,
        "type_names": list(graph.type_names),
    }
    return {key: value for key, value in names.items() if value}


def _values(items: Sequence[Mapping[str, Any]], attribute: str, owner: str, default: Any) -> list[Any]:
    if not _if_present(items, attribute):
        raise unknown_name(f"{owner} attribute", attribute, {str(key) for item in items for key in item})
    return [default if item.get(attribute) is None else item[attribute] for item in items]


def _if_present(items: Sequence[Mapping[str, Any]], attribute: str) -> str | None:
    return attribute if any(item.get(attribute) is not None for item in items) else None
