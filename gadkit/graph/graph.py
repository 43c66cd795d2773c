"""Nodes with features, labels and named relations."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, wraps
from types import MappingProxyType
from typing import Any, NoReturn, ParamSpec, TypeVar

import numpy as np
import torch
from torch import Tensor

import gadkit
from gadkit.errors import InputError
from gadkit.graph.arrays import ArrayLike, as_array, as_numbers, as_sparse, require_length
from gadkit.graph.building import build_relation
from gadkit.graph.mapped import is_mapped, spans, spilled, take
from gadkit.graph.node_types import checked_types, numbers_within_types, own_ids, typed_ids
from gadkit.graph.relation import Relation
from gadkit.graph.sparse_rows import MOST_DENSE, SparseRows
from gadkit.graph.split import Split
from gadkit.graph.stored_ids import StoredIds
from gadkit.graph.table_spec import TableSpec
from gadkit.torch_state import default_modes

MAX_NODES = 2**31 - 1
# About what an id takes while it is handled.
ID_BYTES = 256
# A sparse matrix of up to this many values is made dense, as is a larger one that fits and has this share stored.
_SMALL, _DENSE_SHARE = 1 << 24, 0.05

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _builds(method: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Runs it under torch's default modes, and outside of what `torch.compile` traces."""
    plain = default_modes()(method)

    @wraps(method)
    def build(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return (torch.compiler.disable(plain) if torch.compiler.is_compiling() else plain)(*args, **kwargs)

    return build


class Graph:
    """An immutable graph. It copies the caller's arrays.

    Args:
        x: (N, F) features. NaN means missing. A large sparse matrix stays sparse, as `SparseRows`.
        relations: names mapped to a (2, E) edge index, `Edges`, `SharedKey` or a built `Relation`.
        y: (N,) labels: 1 for an anomaly, 0 for normal, -1 for unknown.
        ids: N distinct names, kept as text. Without them a node is known by its row number.
        feature_names: F distinct names, by which a model finds its columns.
        categories: for each categorical feature, by name, the values that its codes 0, 1, ... stand for.
        splits: splits that came with the data.
        node_type, type_names: for several kinds of node, (N,) places in the list of their names. Ids then need to be
            distinct only within a type, and the graph writes them like "user:7".
    """

    x: Tensor
    y: Tensor | None
    feature_names: tuple[str, ...] | None
    splits: tuple[Split, ...]
    # (N,) int64 places in `type_names`, on the CPU. None for a graph with one kind of node.
    node_type: Tensor | None
    type_names: tuple[str, ...]
    # (N,) bool on the CPU: the nodes that only edges name, beside those of a node table. None if there are none.
    context: Tensor | None
    # How it was read from tables. A model keeps this, to read later tables alike.
    spec: TableSpec | None
    _ids: np.ndarray | StoredIds | None
    _relations: dict[str, Relation]
    _categories: dict[str, tuple[str, ...]]

    @_builds
    def __init__(
        self,
        x: ArrayLike,
        relations: Mapping[str, Any] | None = None,
        y: ArrayLike | None = None,
        *,
        ids: ArrayLike | None = None,
        feature_names: Sequence[str] | None = None,
        categories: Mapping[str, Sequence[str]] | None = None,
        splits: Sequence[Split] = (),
        node_type: ArrayLike | None = None,
        type_names: Sequence[str] = (),
    ) -> None:
        relations = {} if relations is None else relations
        if not isinstance(relations, Mapping) or not all(isinstance(name, str) for name in relations):
            raise InputError('relations must map names to links, as in {"pays": edge_index}.')
        device = x.device if isinstance(x, Tensor) else torch.device("cpu")
        features, names = _checked_features(x, feature_names)
        num_nodes = len(features)
        for split in splits:
            split.check(num_nodes)
        types = checked_types(node_type, type_names, num_nodes) if node_type is not None or len(type_names) else None
        vars(self).update(
            x=features.to(device),
            y=None if y is None else _checked_labels(y, num_nodes).to(device),
            _ids=None if ids is None else _checked_ids(ids, num_nodes, types, type_names),
            node_type=types,
            type_names=tuple(type_names),
            feature_names=names,
            splits=tuple(splits),
            context=None,
            _relations={name: build_relation(name, links, num_nodes).to(device) for name, links in relations.items()},
            _categories=_checked_categories(categories or {}, features, names or ()),
            spec=None,
        )

    @staticmethod
    def unchecked(
        x: Tensor,
        relations: dict[str, Relation],
        y: Tensor | None,
        ids: np.ndarray | StoredIds | None,
        feature_names: tuple[str, ...] | None,
        categories: dict[str, tuple[str, ...]],
        splits: tuple[Split, ...],
        spec: TableSpec | None,
        context: Tensor | None,
        node_type: Tensor | None = None,
        type_names: tuple[str, ...] = (),
    ) -> "Graph":
        """For readers that have checked their arrays, which may lie in files. Nothing is copied."""
        named: dict[str, Any] = {"_ids": ids, "feature_names": feature_names, "_categories": categories, "spec": spec}
        named |= {"node_type": node_type, "type_names": type_names}
        return object.__new__(Graph)._replace(x=x, _relations=relations, y=y, splits=splits, context=context, **named)

    # The readers and conversions build on Graph. These are short for the public calls, which the top package binds.

    @staticmethod
    def from_tables(nodes: Any = None, edges: Any = None, **options: Any) -> "Graph":
        """A graph from table files or data frames. `gadkit.read_tables` describes the options."""
        if options.get("time") is not None:
            raise InputError("A graph cannot hold a split by time; use gadkit.read_tables(..., time=...).fit(model).")
        return gadkit.read_tables(nodes, edges, **options).graph

    @staticmethod
    def from_pyg(data: Any, directed: bool = False) -> "Graph":
        """From a PyG `Data`, or a `HeteroData` with one node type."""
        return gadkit.io.from_pyg(data, directed)

    @staticmethod
    def from_scipy(adjacency: Any, x: ArrayLike, y: ArrayLike | None = None, **options: Any) -> "Graph":
        """From one sparse matrix, or several by name. See `gadkit.io.from_scipy`."""
        return gadkit.io.from_scipy(adjacency, x, y, **options)

    @staticmethod
    def from_networkx(network: Any, **options: Any) -> "Graph":
        """See `gadkit.io.from_networkx`."""
        return gadkit.io.from_networkx(network, **options)

    def to_pyg(self, hetero: bool = False) -> Any:
        return gadkit.io.to_pyg(self, hetero)

    def to_scipy(self) -> Any:
        return gadkit.io.to_scipy(self)

    def to_networkx(self) -> Any:
        return gadkit.io.to_networkx(self)

    @cached_property
    def ids(self) -> np.ndarray | None:
        """For a stored graph this reads them all; `ids_of` reads a few."""
        if not isinstance(self._ids, StoredIds):
            return self._ids
        text = np.concatenate([self._ids[np.arange(run.start, run.stop)] for run in spans(self.num_nodes, ID_BYTES)])
        text.flags.writeable = False
        return text

    @property
    def has_ids(self) -> bool:
        return self._ids is not None

    @property
    def relations(self) -> Mapping[str, Relation]:
        return MappingProxyType(self._relations)

    @property
    def categories(self) -> Mapping[str, tuple[str, ...]]:
        return MappingProxyType(self._categories)

    @property
    def num_nodes(self) -> int:
        return len(self.x)

    @property
    def num_features(self) -> int:
        return self.x.shape[1]

    @property
    def device(self) -> torch.device:
        return self.x.device

    @property
    def labels(self) -> Tensor:
        """`y`, or all unknown if the graph has none."""
        return torch.full((self.num_nodes,), -1, device=self.device) if self.y is None else self.y

    def ids_of(self, nodes: Tensor) -> np.ndarray:
        """The ids of the given rows, as text. With types they look like "user:7"."""
        rows = nodes.cpu().numpy()
        if self._ids is not None:
            return self._ids[rows]
        if self.node_type is None:
            return rows.astype(np.dtypes.StringDType())
        return typed_ids(self._numbers[rows], take(self.node_type, nodes).numpy(), self.type_names)

    def own_ids_of(self, nodes: Tensor) -> np.ndarray:
        """`ids_of` without the types."""
        ids = self.ids_of(nodes)
        return ids if self.node_type is None else own_ids(ids, take(self.node_type, nodes).numpy(), self.type_names)

    def id_columns(self, nodes: Tensor) -> dict[str, np.ndarray]:
        """What names these rows in a table of results: `id`, and with types also `type`."""
        columns, names = {"id": self.own_ids_of(nodes)}, np.array(self.type_names, np.dtypes.StringDType())
        return columns if self.node_type is None else columns | {"type": names[take(self.node_type, nodes).numpy()]}

    def of_types(self, names: Collection[str]) -> Tensor:
        """(N,) bool on the CPU: the nodes of these types. In a graph without types, all."""
        if self.node_type is None:
            return torch.ones(self.num_nodes, dtype=torch.bool, device="cpu")
        return torch.tensor([name in names for name in self.type_names], device="cpu")[self.node_type]

    @cached_property
    def _numbers(self) -> np.ndarray:
        return numbers_within_types(np.asarray(self.node_type))

    def row_of(self, node_id: str | int) -> int:
        return int(self.rows_of([node_id])[0])

    def rows_of(self, node_ids: Sequence[str | int]) -> Tensor:
        """The rows of the given ids, in one pass over all. An id needs its type only if several types have it."""
        meanings = {name: [name, *(f"{kind}:{name}" for kind in self.type_names)] for name in map(str, node_ids)}
        wanted, row_of = {each for own in meanings.values() for each in own}, dict[str, int]()
        for run in spans(self.num_nodes, ID_BYTES):
            ids = self.ids_of(torch.arange(run.start, run.stop, device="cpu")).tolist()
            if not wanted.isdisjoint(ids):
                row_of |= {name: row for row, name in enumerate(ids, run.start) if name in wanted}
        for name in [name for name in meanings if name not in row_of]:
            if len(found := [each for each in meanings[name] if each in row_of]) > 1:
                raise InputError(f"Several types have the id {name!r}. Say which you mean: {' or '.join(found)}.")
            if not found:
                example = self.ids_of(torch.tensor([0], device="cpu"))[0]
                raise InputError(f"No node has the id {name!r}. This graph's ids look like {example!r}.")
            row_of[name] = row_of[found[0]]
        return torch.tensor([row_of[str(name)] for name in node_ids], dtype=torch.int64, device="cpu")

    @_builds
    def with_features(
        self, x: ArrayLike, names: Sequence[str] | None = None, categories: Mapping[str, Sequence[str]] | None = None
    ) -> "Graph":
        features, names = _checked_features(x, names)
        require_length(np.broadcast_to(0, len(features)), self.num_nodes, "Each column of x", "node")
        codes = _checked_categories(categories or {}, features, names or ())
        return self._replace(x=features.to(self.device), feature_names=names, _categories=codes)

    def with_converted_features(
        self, convert: Callable[["Graph"], Tensor], names: Sequence[str], categories: Mapping[str, Sequence[str]]
    ) -> "Graph":
        """`convert` works row by row. Features that lie in a file go to a temporary one, a window at a time."""
        if not is_mapped(self.x):
            return self.with_features(convert(self), names, categories)
        parts = (convert(self.at_rows(run, {})) for run in spans(self.num_nodes, self.x[0].nbytes))
        x, codes = spilled(parts, torch.float32), {name: tuple(values) for name, values in categories.items()}
        return self._replace(x=x.view(self.num_nodes, -1), feature_names=tuple(names), _categories=codes)

    def with_spec(self, spec: TableSpec | None) -> "Graph":
        return self._replace(spec=spec)

    @_builds
    def with_labels(self, y: ArrayLike | None) -> "Graph":
        return self._replace(y=None if y is None else _checked_labels(y, self.num_nodes).to(self.device))

    @_builds
    def with_relations(self, relations: Mapping[str, Any]) -> "Graph":
        built = {name: build_relation(name, links, self.num_nodes).to(self.device) for name, links in relations.items()}
        return self._replace(_relations=built)

    @_builds
    def subgraph(self, nodes: Tensor) -> "Graph":
        """The graph induced by distinct rows, renumbered in the order given. Nodes keep their ids and splits."""
        nodes = nodes.to(self.device)
        nodes = nodes.nonzero()[:, 0] if nodes.dtype == torch.bool else nodes
        relations = {name: relation.subgraph(nodes) for name, relation in self.relations.items()}
        splits = tuple(Split(*(torch.isin(nodes.cpu(), part) for part in each.parts.values())) for each in self.splits)
        return self.at_rows(nodes, relations)._replace(_ids=self.ids_of(nodes) if self.has_ids else None, splits=splits)

    def at_rows(self, nodes: Tensor | slice, relations: dict[str, Relation]) -> "Graph":
        """These rows' features and labels, without ids, under relations that are built for them."""

        def rows(values: Tensor) -> Tensor:
            if isinstance(nodes, slice) and isinstance(values, SparseRows):
                return take(values, torch.arange(*nodes.indices(len(values)), device=self.device))
            return values[nodes] if isinstance(nodes, slice) else take(values, nodes)

        per_node = {
            name: rows(own) for name in ("x", "y", "context", "node_type") if (own := vars(self)[name]) is not None
        }
        return self._replace(**per_node, _ids=None, splits=(), _relations=relations)

    @_builds
    def to(self, device: torch.device | str) -> "Graph":
        return self._replace(
            x=self.x.to(device),
            y=None if self.y is None else self.y.to(device),
            _relations={name: relation.to(device) for name, relation in self.relations.items()},
        )

    def _replace(self, **checked: Any) -> "Graph":
        other = object.__new__(Graph)
        vars(other).update(vars(self), **checked)
        for derived in ("ids", "_numbers"):
            vars(other).pop(derived, None)
        return other

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(
            "A Graph is not an array; its features are graph.x. GridSearchCV and cross-validation split rows, which "
            "would cut edges: loop over ParameterGrid with clone(model).set_params(**point).fit(graph)."
        )

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A Graph is immutable. To change {name}, build another; it can reuse graph.relations.")

    def __repr__(self) -> str:
        edges = ", ".join(f"{name}: {relation.num_edges:,}" for name, relation in self.relations.items())
        counts = [] if self.node_type is None else self.node_type.bincount(minlength=len(self.type_names)).tolist()
        types = ", ".join(f"{name}: {count:,}" for name, count in zip(self.type_names, counts, strict=True))
        return (
            f"Graph({self.num_nodes:,} nodes{types and f' {{{types}}}'}, {self.num_features:,} features, "
            f"edges {{{edges}}}, {int((self.labels >= 0).sum()):,} labelled, "
            f"{int((self.labels == 1).sum()):,} anomalies)"
        )


def _as_features(x: ArrayLike) -> Tensor:
    """A float32 copy. Values too large for that become infinite."""
    if isinstance(x, SparseRows) and x.rest is None:
        return x
    if (matrix := as_sparse(x, "The features x")) is not None and matrix.dtype.kind in "biuf":
        size = math.prod(matrix.shape)
        if size > MOST_DENSE or (size > _SMALL and matrix.nnz <= _DENSE_SHARE * size):
            return SparseRows.from_scipy(matrix)
    return torch.from_numpy(as_numbers(x if matrix is None else matrix, "The features x", np.float32))


def _checked_features(x: ArrayLike, given_names: Sequence[str] | None) -> tuple[Tensor, tuple[str, ...] | None]:
    features = _as_features(x)
    if features.ndim != 2 or not features.numel():
        shape = tuple(features.shape)
        raise InputError(f"The features x must have shape (nodes, features), neither zero; got {shape}.")
    if len(features) > MAX_NODES:
        raise InputError(f"A graph holds at most {MAX_NODES:,} nodes, got {len(features):,}.")
    # A data frame's own column names keep a later frame's swapped columns from going unnoticed.
    given_names = getattr(x, "columns", None) if given_names is None and not isinstance(x, Tensor) else given_names
    names = None if given_names is None else tuple(map(str, given_names))
    if names is not None:
        require_length(np.array(names), features.shape[1], "feature_names", "column of x")
        _require_distinct(names, "feature name")
    values = features.stored.cpu() if isinstance(features, SparseRows) else features
    if (infinite := np.isinf(values.numpy())).any():
        first = np.argwhere(infinite)[0]
        row, column = (
            (int(each[first[0]]) for each in (features.rows, features.columns))
            if isinstance(features, SparseRows)
            else first
        )
        raise InputError(
            f"The feature in row {row}, column {repr(names[column]) if names else column} is infinite "
            "or too large for float32. Use NaN for a missing value."
        )
    return features, names


def _checked_labels(y: ArrayLike, num_nodes: int) -> Tensor:
    labels = as_numbers(y, "The labels y")
    labels = labels[:, 0] if labels.shape == (num_nodes, 1) else labels
    require_length(labels, num_nodes, "The labels y", "node")
    labels[np.isnan(labels)] = -1
    faulty = np.flatnonzero(~np.isin(labels, (-1, 0, 1)))
    if len(faulty):
        raise InputError(
            f"Labels must be 1 (anomaly), 0 (normal) or -1 (unknown); row {faulty[0]} has {labels[faulty[0]]:g}."
        )
    return torch.from_numpy(labels).long()


def _checked_ids(ids: ArrayLike, num_nodes: int, types: Tensor | None, type_names: Sequence[str]) -> np.ndarray:
    given = np.array(ids, dtype=object) if isinstance(ids, list | tuple) else as_array(ids, "ids")
    text = given.astype(np.dtypes.StringDType())
    require_length(text, num_nodes, "ids", "node")
    text = text if types is None else typed_ids(text, types.numpy(), type_names)
    _require_distinct(text.tolist(), "id")
    text.flags.writeable = False
    return text


def _checked_categories(
    categories: Mapping[str, Sequence[str]], features: Tensor, names: tuple[str, ...]
) -> dict[str, tuple[str, ...]]:
    for name, values in categories.items():
        if name not in names:
            raise InputError(f"categories names {name!r}, which is not in feature_names.")
        codes = features[:, names.index(name)].cpu().numpy()
        if not np.isin(codes[~np.isnan(codes)], np.arange(len(values))).all():
            raise InputError(f"The categorical feature {name!r} must hold codes from 0 to {len(values) - 1}, or NaN.")
    return {name: tuple(map(str, values)) for name, values in categories.items()}


def _require_distinct(values: Sequence[str], what: str) -> None:
    if len(set(values)) < len(values):
        value, count = Counter(values).most_common(1)[0]
        raise InputError(f"The {what} {value!r} is repeated: it occurs {count} times.")
