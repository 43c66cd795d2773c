"""Labels from a column of the node table, or from a table of their own."""

from contextlib import suppress

import numpy as np

from gadkit.errors import InputError
from gadkit.io.tables.ids import Ids, require_filled
from gadkit.io.tables.kinds import GAPS, NO, YES
from gadkit.io.tables.layout import Reading
from gadkit.io.tables.summary import listed
from gadkit.io.tables.table import Table

_MOST_VALUES = 100


def decode_labels(reading: Reading, table: Table, column: str) -> np.ndarray:
    """(rows,) int8: 1, 0, or -1 for unknown."""
    layout, text = reading.layout, table.text(column)
    reading.summary.assign(table, "label", column)
    lookup = table.distinct(text)
    values = [value for (value,) in table.db.rows(f"FROM {lookup} LIMIT {_MOST_VALUES + 1}")]
    if len(values) > _MOST_VALUES:
        raise InputError(
            f"{table.title}, column {column!r} has over {_MOST_VALUES} different values, so it holds no labels. "
            "Name the label column with --label, or leave this one out with --ignore."
        )
    codes, plain = table.positions(text, lookup), [_plain(value) for value in values]
    if layout.positive is None and layout.negative is not None:
        raise InputError("--negative needs --positive too.")
    meanings = {"1": 1, "0": 0} if layout.positive is None else {_plain(layout.positive): 1}
    if layout.negative is not None and meanings.setdefault(_plain(layout.negative), 0):
        raise InputError("--positive and --negative must differ.")
    for option, given in (("positive", layout.positive), ("negative", layout.negative)):
        if reading.learning and given is not None and _plain(given) not in plain:
            raise InputError(f"--{option} {given} is not in {table.title}, column {column!r}: {listed(values)}.")

    rest = sorted(set(plain) - {*meanings, *GAPS})
    if layout.positive is not None and layout.negative is None:
        layout.other_labels = layout.other_labels or rest
        meanings |= dict.fromkeys(layout.other_labels, 0)
    if layout.negative is None:
        strange = np.array([value in rest and value not in meanings for value in plain] + [False])
        table.refuse(
            column,
            strange[codes],
            f"is {'not 1/0, true/false or yes/no' if layout.positive is None else 'new to the model'}. Say which value "
            f"marks an anomaly with --positive; with --negative too, the others mean unknown. Found: {listed(values)}. "
            "If this is a list of anomalies, and the column holds no labels, leave it out with --ignore.",
        )
    labels = np.array([meanings.get(value, -1) for value in plain] + [-1], np.int8)
    for label, meaning in ((1, "anomaly"), (0, "normal"), (-1, "unknown")):
        for code in np.flatnonzero(labels[:-1] == label):
            reading.summary.assign(table, f"labels read as {meaning}", values[code])
    return labels[codes]


def match_labels(reading: Reading, table: Table, column: str, ids: Ids, labels: np.ndarray) -> np.ndarray:
    """The node of each row of a table of labels, or -1 where the row labels none."""
    reading.summary.assign(table, "id", column)
    require_filled(table, column)
    nodes = ids.rows_of(table, column)
    failed = reading.summary.unmatched_label_ids = int((nodes < 0).sum())
    # Later tables may well hold only a few of the nodes that were ever labelled.
    if failed > len(nodes) / 2 and reading.learning:
        raise ids.mismatch(table, column, nodes < 0, failed, len(nodes))
    if failed:
        reading.summary.warnings.append(f"{failed:,} unmatched ids in {table.title} are no nodes, and were skipped.")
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
