"""What belongs to the past, when tables are split by time."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from gadkit.errors import InputError
from gadkit.graph import Split
from gadkit.io.tables.columns import read_values
from gadkit.io.tables.edges import EdgeRecords
from gadkit.io.tables.kinds import STEPS, infer_kind, is_time, named_as_time
from gadkit.io.tables.layout import Reading
from gadkit.io.tables.roles import present
from gadkit.io.tables.summary import listed
from gadkit.io.tables.table import Table

# Where the labelled nodes, in order of time, pass from training to validation and from there to the test.
_CUTS = 0.4, 0.6


@dataclass(frozen=True)
class Timeline:
    # Masks of what training may see.
    nodes: np.ndarray
    edges: dict[str, np.ndarray]
    # Masks of the nodes that train, validate and test.
    parts: tuple[np.ndarray, np.ndarray, np.ndarray]
    end: float

    @property
    def split(self) -> Split:
        return Split(*self.parts)

    @property
    def past_split(self) -> Split:
        return Split(*(part[self.nodes] for part in self.parts[:2]))


class Clock:
    """Reads the time of each table's rows, and makes sure that all are in the same unit."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.in_steps: bool | None = None

    def column(self, table: Table, dates: list[str]) -> str | None:
        """The column that --time names, or else the only one of `dates`."""
        names = present(table, self.reading.layout.time) or dates
        if len(names) > 1:
            raise InputError(f"Which of {listed(names)} tells when a row of {table.title} arose? Give it to --time.")
        return next(iter(names), None)

    def read(self, table: Table, name: str) -> np.ndarray:
        kind = infer_kind(table, name, self.reading.layout.decimal_comma, as_time=True)
        if not is_time(kind):
            raise InputError(f"{table.title}, column {name!r} holds neither dates nor numbers.")
        self.note(table, name, kind)
        return read_values(self.reading, table, name, kind).numbers

    def note(self, table: Table, name: str, kind: str) -> None:
        if self.in_steps not in (None, kind == STEPS):
            raise InputError(
                f"{table.title}, column {name!r} cannot be compared with the other times: write all as dates."
            )
        self.in_steps = kind == STEPS
        self.reading.summary.assign(table, "time", name)

    def of_edges(self, table: Table, edges: EdgeRecords) -> np.ndarray | None:
        name = self.column(table, [name for name, values in edges.columns.items() if is_time(values.kind)])
        if name is None:
            for other in filter(named_as_time, edges.columns):
                raise InputError(f"Is {other!r} the time of {table.title}? Give it to another --time, or to --ignore.")
            self.reading.summary.warnings.append(
                f"{table.title} has no times, so training sees all its edges between past nodes. If some arose later, "
                "add their times, and name that column with another --time."
            )
            return None
        if name not in edges.columns:
            return self.read(table, name)
        self.note(table, name, edges.columns[name].kind)
        return edges.columns[name].numbers

    def show(self, time: float) -> str:
        return f"{time:.12g}" if self.in_steps else f"{datetime(1970, 1, 1) + timedelta(time):%Y-%m-%d %H:%M:%S}"


def _with_usual_delay(arrivals: np.ndarray, verdicts: np.ndarray) -> np.ndarray:
    """If only anomalies waited for their verdict, they would crowd into the later parts of the split."""
    delays = verdicts - arrivals
    delays = delays[np.isfinite(delays)]
    return np.where(np.isnan(verdicts), arrivals + np.median(delays), verdicts) if len(delays) else verdicts


def split_by_time(
    clock: Clock,
    arrivals: np.ndarray,
    edges: dict[str, tuple[np.ndarray, np.ndarray | None]],
    labels: np.ndarray | None,
    verdicts: np.ndarray,
) -> Timeline:
    """`arrivals` and `verdicts` tell when each node arose and got its label, or NaN. `edges` has indices and times."""
    first_edge = np.full(len(arrivals), np.nan)
    for index, times in edges.values():
        if times is not None:
            np.fmin.at(first_edge, index[0], times)
            np.fmin.at(first_edge, index[1], times)
    arrivals = np.where(np.isnan(arrivals), first_edge, arrivals)
    if np.isnan(arrivals).all():
        arrivals[:] = -np.inf
    elif undated := int(np.isnan(arrivals).sum()):
        clock.reading.summary.warnings.append(f"{undated:,} nodes have no time, and stay out of training.")
    if clock.reading.layout.unlabelled_as_normal:
        verdicts = _with_usual_delay(arrivals, verdicts)
    known = np.fmax(arrivals, verdicts)
    known[np.isnan(arrivals) | ~np.isfinite(known)] = np.nan
    labelled = np.ones(len(known), bool) if labels is None else labels >= 0
    times = known[labelled & ~np.isnan(known)]
    middle, end = np.quantile(times, _CUTS, method="inverted_cdf") if len(times) else (np.inf, np.inf)
    parts = known <= middle, (known > middle) & (known <= end), known > end
    train, val, test = (part & labelled for part in parts)
    if not test.any():
        raise InputError("--time leaves nothing to test on: most labelled nodes have the same time, or none.")
    clock.reading.summary.facts.append(
        f"Split by time: {train.sum():,} nodes train (until {clock.show(middle)}), {val.sum():,} validate "
        f"(until {clock.show(end)}) and {test.sum():,} test."
    )
    past = arrivals <= end
    kept = {name: past[index].all(0) & (times is None or times <= end) for name, (index, times) in edges.items()}
    nobody = np.zeros_like(past)
    return Timeline(past, kept, (nobody, nobody, nobody) if labels is None else (train, val, test), float(end))
