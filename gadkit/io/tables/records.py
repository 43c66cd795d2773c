"""Tables as arrays, read by a spec."""

from dataclasses import dataclass, field, replace

import numpy as np

from gadkit.errors import InputError
from gadkit.graph.table_spec import TableSpec
from gadkit.io.tables.columns import describe, read_values
from gadkit.io.tables.edges import EdgeRecords, read_edges
from gadkit.io.tables.ids import Ids
from gadkit.io.tables.keys import read_keys
from gadkit.io.tables.labels import read_labels
from gadkit.io.tables.opening import Sources


@dataclass(frozen=True)
class Records:
    """The node table's rows come first. Columns and keys end with them, and the nodes after them have none."""

    ids: np.ndarray
    num_listed: int
    edges: dict[str, EdgeRecords]
    labels: np.ndarray | None
    # The node that each row of a table of labels labels, or -1.
    labelled: np.ndarray | None
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    keys: dict[str, np.ndarray] = field(default_factory=dict)

    def keep(self, nodes: np.ndarray, edges: dict[str, np.ndarray]) -> "Records":
        """By masks, which keep no edge without its ends."""
        renumbered, listed = nodes.cumsum(dtype=np.int32) - 1, nodes[: self.num_listed]
        return Records(
            self.ids[nodes],
            int(listed.sum()),
            {name: own.keep(edges[name], renumbered) for name, own in self.edges.items()},
            None if self.labels is None else self.labels[nodes],
            None,
            {name: values[listed] for name, values in self.columns.items()},
            {name: keys[listed] for name, keys in self.keys.items()},
        )


def read_links(sources: Sources, spec: TableSpec) -> Records:
    """Ids, edges and labels. Rows that are no edges are dropped from `sources.edges`."""
    ids = Ids(sources.db, sources.nodes, sources.id)
    edges = read_edges(sources.edges, spec, ids)
    if not len(ids):
        raise InputError(f"{next(iter(sources.edges.values())).title} has no rows.")
    return Records(ids.text(), ids.num_listed, edges, *read_labels(sources, spec, ids))


def read_columns(sources: Sources, spec: TableSpec, links: Records) -> Records:
    """`links` with the node table's features and keys."""
    if (nodes := sources.nodes) is None:
        return links
    for column in spec.columns:
        nodes.assign(describe(column), column.name)
    keys = {}
    for key in spec.keys:
        nodes.assign("links by", nodes.column(key.name, "The model was trained with it.").name)
        keys[key.name] = read_keys(nodes.blanked(key.name, spec.options.missing), key, spec.format_1)
    columns = {column.name: read_values(nodes, column, spec) for column in spec.columns}
    return replace(links, columns=columns, keys=keys)
