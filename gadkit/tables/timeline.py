"""What belongs to the past, when tables are split by time."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from gadkit.errors import InputError
from gadkit.graph import Split
from gadkit.io.tables import Records, Summary
from gadkit.io.tables.clock import Times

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


def _shown(time: float, in_steps: bool) -> str:
    return f"{time:.12g}" if in_steps else f"{datetime(1970, 1, 1) + timedelta(time):%Y-%m-%d %H:%M:%S}"


def _with_usual_delay(arrivals: np.ndarray, verdicts: np.ndarray) -> np.ndarray:
    """If only anomalies waited for their verdict, they would crowd into the later parts of the split."""
    delays = verdicts - arrivals
    delays = delays[np.isfinite(delays)]
    return np.where(np.isnan(verdicts), arrivals + np.median(delays), verdicts) if len(delays) else verdicts


def split_by_time(when: Times, links: Records, unlabelled_as_normal: bool, summary: Summary) -> Timeline:
    arrivals, verdicts, labels = when.arrivals, when.verdicts, links.labels
    first_edge = np.full(len(arrivals), np.nan)
    for name, times in when.edges.items():
        for nodes in links.edges[name].index:
            np.fmin.at(first_edge, nodes, times)
    arrivals = np.where(np.isnan(arrivals), first_edge, arrivals)
    if np.isnan(arrivals).all():
        arrivals[:] = -np.inf
    elif undated := int(np.isnan(arrivals).sum()):
        summary.warnings.append(f"{undated:,} nodes have no time, and stay out of training.")
    if unlabelled_as_normal:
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
    summary.facts.append(
        f"Split by time: {train.sum():,} nodes train (until {_shown(middle, when.in_steps)}), "
        f"{val.sum():,} validate (until {_shown(end, when.in_steps)}) and {test.sum():,} test."
    )
    past = arrivals <= end
    kept = {name: past[own.index].all(0) & (when.edges.get(name, -np.inf) <= end) for name, own in links.edges.items()}
    nobody = np.zeros_like(past)
    return Timeline(past, kept, (nobody, nobody, nobody) if labels is None else (train, val, test), float(end))
