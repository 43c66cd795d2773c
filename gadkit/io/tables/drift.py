"""Signs that later tables have collapsed, or cover another length of time than those of training."""

from collections.abc import Iterator

import numpy as np

from gadkit.io.tables.columns import Values
from gadkit.io.tables.edges import EdgeRecords
from gadkit.io.tables.kinds import STEPS, is_time
from gadkit.io.tables.layout import Layout
from gadkit.io.tables.table import runs

_MORE_GAPS, _OTHER_SPAN = 0.25, 3
_SAMPLE_ROWS = 1_000_000


def gap_shares(columns: dict[str, Values], edges: dict[str, EdgeRecords]) -> dict[str, float]:
    """Of the columns that have gaps. An unseen category is one."""
    named = columns | {
        f"{table}: {name}": values for table, own in edges.items() for name, values in own.columns.items()
    }
    gaps = {name: sum(int(np.isnan(some).sum()) for (some,) in runs(own.numbers)) for name, own in named.items()}
    return {name: round(missing / len(named[name].numbers), 3) for name, missing in gaps.items() if missing}


def time_spans(edges: dict[str, EdgeRecords]) -> dict[str, float]:
    """The time that the middle 80% of the edges cover, per column of times. Evenly spaced rows tell it."""
    samples = {
        f"{table}: {name} ({STEPS if values.kind == STEPS else 'days'})": _evenly_spaced(values.numbers)
        for table, own in edges.items()
        for name, values in own.columns.items()
        if is_time(values.kind)
    }
    return {name: float(np.ptp(np.quantile(times, [0.1, 0.9]))) for name, times in samples.items() if len(times)}


def _evenly_spaced(numbers: np.ndarray) -> np.ndarray:
    step = 1 + len(numbers) // _SAMPLE_ROWS
    return np.concatenate([numbers[:0], *(some[~np.isnan(some)][::step].copy() for (some,) in runs(numbers))])


def drift_warnings(trained: Layout, later: Layout, edges: dict[str, EdgeRecords]) -> Iterator[str]:
    for name, share in later.gaps.items():
        if share > (before := trained.gaps.get(name, 0)) + _MORE_GAPS:
            yield f"{name!r} is empty or new to the model in {share:.0%} of the rows, against {before:.0%} in training."
    for name, own in edges.items():
        if not own.index.size:
            yield f"the model was trained with the edge table {name!r}, which is absent or empty now."
    for name, span in later.spans.items():
        before = trained.spans.get(name, span)
        if max(span, before) > _OTHER_SPAN * min(span, before):
            yield (
                f"most edges span {span:,.1f} in {name!r}, against {before:,.1f} in training. Counts and totals are "
                "comparable only over as long a period."
            )
