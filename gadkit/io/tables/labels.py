"""Labels from a column of the node table, or from a table of their own."""

from contextlib import suppress

import numpy as np

from gadkit.errors import InputError
from gadkit.graph.table_spec import Options, TableSpec
from gadkit.io.tables.ids import Ids, mismatch, require_filled
from gadkit.io.tables.kinds import infer_column
from gadkit.io.tables.node_types import only, type_of
from gadkit.io.tables.numbers import GAPS, NO, YES
from gadkit.io.tables.opening import Sources
from gadkit.io.tables.roles import find_id, find_label, others, present
from gadkit.io.tables.summary import listed
from gadkit.io.tables.table import Table, literals

_MOST_VALUES = 100


def label_column(sources: Sources, options: Options) -> tuple[Table | None, str | None]:
    """The table with the labels, if any, and their column. A list of anomalies has none."""
    if (table := sources.labels) is None:
        column = sources.nodes and sources.nodes.find(options.label)
        return (sources.nodes, column) if column else (None, None)
    taken = [_id_column(table, options), *options.time, *options.ignore]
    column = table.find(options.label) or find_label(table, [*taken, *label_dates(table, options)])
    if column is None and options.positive is not None:
        raise InputError(f"{table.title} has no column of labels for --positive {options.positive}.")
    return table, column


def label_dates(table: Table, options: Options) -> list[str]:
    """The columns of dates in a table of labels."""
    free = others(table, [_id_column(table, options), options.label, *options.time, *options.ignore])
    return [name for name in free if infer_column(table, name, options).is_time]


def other_labels(table: Table, column: str, options: Options) -> tuple[str, ...]:
    """The training labels that mean normal only because they are not `positive`."""
    values = _values(table, column)
    for option, given in (("positive", options.positive), ("negative", options.negative)):
        if options.positive is not None and given is not None and _plain(given) not in map(_plain, values):
            raise InputError(f"--{option} {given} is not in {table.title}, column {column!r}: {listed(values)}.")
    if options.positive is None or options.negative is not None:
        return ()
    missing = map(_plain, table.missing_in(column, options.missing))
    return tuple(sorted(set(map(_plain, values)) - {_plain(options.positive), *GAPS, *missing}))


def read_labels(sources: Sources, spec: TableSpec, ids: Ids) -> tuple[np.ndarray | None, np.ndarray | None]:
    """(N,) int8 labels, and for a table of labels the node of each row."""
    table, column = label_column(sources, spec.options)
    if table is None:
        return None, None
    if column is None:
        table.db.summary.facts.append(f"Every id in {table.title} is taken as an anomaly.")
    labels = _decoded(table, column, spec) if column else np.ones(table.num_rows, np.int8)
    y, nodes = np.full(len(ids), -1, np.int8), None
    if table is sources.nodes:
        y[: len(labels)] = labels
    else:
        name = _id_column(table, spec.options)
        nodes = _matched(_typed(table, name, sources, spec) if spec.types else table, name, ids, labels)
        y[nodes[nodes >= 0]] = labels[nodes >= 0]
    return y, nodes


def _typed(table: Table, name: str, sources: Sources, spec: TableSpec) -> Table:
    """With each id's type before it. A column may give it, as that of scores.csv does."""
    for types in present(table, ("type", "node_type", "node type")):
        if table.anywhere(f"{table.text(types)} IN ({literals(spec.types)})"):
            table.assign("type", types)
            return table.rewritten(name, f"({table.text(types)} || ':' || {table.text(name)})")
    known, default = dict.fromkeys(spec.types, "") | sources.id_columns, only(spec.labelled_types or spec.listed_types)
    return table.typed(name, type_of(table, name, spec.options, known, default))


def require_training_labels(sources: Sources, options: Options, ids: np.ndarray, y: np.ndarray | None) -> None:
    """Later tables, by contrast, may well hold only a few of the nodes that were ever labelled, or none."""
    table, failed = sources.labels, sources.db.summary.unmatched_label_ids
    if table and failed > table.num_rows / 2:
        column = _id_column(table, options)
        unmatched = table.positions(table.text(column), table.db.lookup(ids.tolist())) < 0
        raise mismatch(table, column, unmatched, failed, table.num_rows, sources.nodes, ids[0])
    if y is not None and (y < 0).all() and (table := table or sources.nodes):
        raise InputError(f"No node has a label in {table.title}.")


def _id_column(table: Table, options: Options) -> str:
    typed = only(present(table, dict(options.types)))
    return table.find(options.id) or typed or find_id(table, [options.label, *options.time, *options.ignore])


def _values(table: Table, column: str) -> list[str]:
    if len(values := table.distinct_values(column, _MOST_VALUES + 1)) > _MOST_VALUES:
        raise InputError(
            f"{table.title}, column {column!r} has over {_MOST_VALUES} different values, so it holds no labels. "
            "Name the label column with --label, or leave this one out with --ignore."
        )
    return values


def _decoded(table: Table, column: str, spec: TableSpec) -> np.ndarray:
    """(rows,) int8: 1, 0, or -1 for unknown."""
    options, values = spec.options, _values(table, column)
    table.assign("label", column)
    codes, plain = table.positions(table.text(column), table.db.lookup(values)), [_plain(value) for value in values]
    if options.positive is None and options.negative is not None:
        raise InputError("--negative needs --positive too.")
    meanings = {"1": 1, "0": 0} if options.positive is None else {_plain(options.positive): 1}
    if options.negative is not None and meanings.setdefault(_plain(options.negative), 0):
        raise InputError("--positive and --negative must differ.")
    rest = set(plain) - {*meanings, *GAPS, *map(_plain, table.missing_in(column, options.missing))}
    # Only in their own pairs: beside N, an F is a fraud.
    for yes, no in ("yn", "tf") if options.positive is None else ():
        meanings |= {yes: 1, no: 0} if rest <= {yes, no} else {}
    if options.positive is not None and options.negative is None:
        meanings = dict.fromkeys(map(_plain, spec.other_labels or rest), 0) | meanings
    if options.negative is None:
        strange = np.array([value in rest and value not in meanings for value in plain] + [False])
        table.refuse(
            column,
            strange[codes],
            f"is {'not 1/0, true/false or yes/no' if options.positive is None else 'new to the model'}. Say which "
            "value marks an anomaly with --positive; with --negative too, the others mean unknown. Found: "
            f"{listed(values)}. If this is a list of anomalies, and the column holds no labels, leave it out with "
            "--ignore.",
        )
    labels = np.array([meanings.get(value, -1) for value in plain] + [-1], np.int8)
    for label, meaning in ((1, "anomaly"), (0, "normal"), (-1, "unknown")):
        for code in np.flatnonzero(labels[:-1] == label):
            table.assign(f"labels read as {meaning}", values[code])
    return labels[codes]


def _matched(table: Table, column: str, ids: Ids, labels: np.ndarray) -> np.ndarray:
    """The node of each row of a table of labels, or -1 where the row labels none."""
    table.assign("id", column)
    require_filled(table, column)
    nodes = ids.rows_of(table, column)
    failed = table.db.summary.unmatched_label_ids = int((nodes < 0).sum())
    if failed:
        table.warn(f"{failed:,} unmatched ids in {table.title} are no nodes, and were skipped.")
    nodes[labels < 0] = -1
    rows = np.flatnonzero(nodes >= 0)
    _, firsts, groups = np.unique(nodes[rows], return_index=True, return_inverse=True)
    conflicts = np.zeros(len(nodes), bool)
    conflicts[rows] = labels[rows] != labels[rows[firsts]][groups]
    table.refuse(column, conflicts, "has the opposite label in an earlier row.")
    return nodes


def _plain(label: str) -> str:
    """One spelling for +1, 1.0, TRUE and yes."""
    text = label.strip().casefold()
    with suppress(ValueError):
        return f"{float(text):.15g}"
    return "1" if text in YES else "0" if text in NO else text
