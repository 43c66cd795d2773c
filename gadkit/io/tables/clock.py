"""When nodes, edges and labels arose, for tables that are split by time."""

from dataclasses import dataclass

import numpy as np

from gadkit.errors import InputError
from gadkit.graph.table_spec import STEPS, TableSpec
from gadkit.io.tables.columns import read_values
from gadkit.io.tables.kinds import infer_column, named_as_time
from gadkit.io.tables.labels import label_dates
from gadkit.io.tables.opening import Sources
from gadkit.io.tables.records import Records
from gadkit.io.tables.roles import present
from gadkit.io.tables.summary import listed
from gadkit.io.tables.table import Table


@dataclass(frozen=True)
class Times:
    """In days since 1970 or else `in_steps`, with NaN where a time is missing."""

    # (N,) when each node arose, and when it got its label.
    arrivals: np.ndarray
    verdicts: np.ndarray
    # (rows,) for each edge table that has times.
    edges: dict[str, np.ndarray]
    in_steps: bool


def read_times(sources: Sources, spec: TableSpec, links: Records) -> Times:
    options, in_steps = spec.options, set()

    def read(table: Table, dates: list[str], known: dict[str, np.ndarray]) -> np.ndarray | None:
        """The column that --time names, or else the only one of `dates`."""
        if not (names := present(table, options.time) or dates):
            return None
        if len(names) > 1:
            raise InputError(f"Which of {listed(names)} tells when a row of {table.title} arose? Give it to --time.")
        column, where = infer_column(table, names[0], options, as_time=True), f"{table.title}, column {names[0]!r}"
        if not column.is_time:
            raise InputError(f"{where} holds neither dates nor numbers.")
        in_steps.add(column.kind == STEPS)
        if len(in_steps) > 1:
            raise InputError(f"{where} cannot be compared with the other times: write all as dates.")
        table.assign("time", column.name)
        return known[column.name] if column.name in known else read_values(table, column, spec)

    (arrivals, verdicts), edges, nodes = np.full((2, len(links.ids)), np.nan), {}, links.labelled
    if nodes is not None and (table := sources.labels):
        times = read(table, label_dates(table, options), {})
        np.fmin.at(verdicts, nodes[nodes >= 0], np.nan if times is None else times[nodes >= 0])
    if sources.nodes and (times := read(sources.nodes, [], {})) is not None:
        arrivals[: links.num_listed] = times
    for own in spec.edges:
        table, dates = sources.edges[own.name], [column.name for column in own.columns if column.is_time]
        if (times := read(table, dates, links.edges[own.name].columns)) is not None:
            edges[own.name] = times
            continue
        for other in filter(named_as_time, links.edges[own.name].columns):
            raise InputError(f"Is {other!r} the time of {table.title}? Give it to another --time, or to --ignore.")
        table.warn(
            f"{table.title} has no times, so training sees all its edges between past nodes. If some arose later, "
            "add their times, and name that column with another --time."
        )
    return Times(arrivals, verdicts, edges, True in in_steps)
