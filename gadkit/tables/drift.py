"""Signs that later tables have collapsed, or cover another length of time than those of training."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gadkit.graph.mapped import runs
from gadkit.graph.table_spec import STEPS, TableSpec
from gadkit.io.tables import Records
from gadkit.tables.labelling import type_codes

_MORE_MISSING, _OTHER_SPAN = 0.25, 3
_SAMPLE_ROWS = 1_000_000


def with_statistics(spec: TableSpec, records: Records) -> TableSpec:
    """With each column's share of missing values or unseen categories, and the time that 80% of the edges cover."""
    named, spans = dict(records.columns), []
    if len(spec.listed_types) > 1:
        # A type's own columns are missing for all the others.
        types = type_codes(records.ids[: records.num_listed], spec)
        for code, kind in enumerate(spec.types):
            named |= {name: named[name][types == code] for name in named if name.startswith(f"{kind}: ")}
    for own in spec.edges:
        for column in own.columns:
            named[name := f"{own.name}: {column.name}"] = records.edges[own.name].columns[column.name]
            if column.is_time and len(times := _evenly_spaced(named[name])):
                unit = STEPS if column.kind == STEPS else "days"
                spans.append((f"{name} ({unit})", float(np.ptp(np.quantile(times, [0.1, 0.9])))))
    missing = {name: sum(int(np.isnan(some).sum()) for (some,) in runs(values)) for name, values in named.items()}
    shares = tuple((name, round(count / len(named[name]), 3)) for name, count in missing.items() if count)
    return replace(spec, missing_shares=shares, spans=tuple(spans))


def _evenly_spaced(numbers: np.ndarray) -> np.ndarray:
    step = 1 + len(numbers) // _SAMPLE_ROWS
    return np.concatenate([numbers[:0], *(some[~np.isnan(some)][::step].copy() for (some,) in runs(numbers))])


def drift_warnings(trained: TableSpec, later: TableSpec, records: Records) -> Iterator[str]:
    for name, share in later.missing_shares:
        if share > (before := dict(trained.missing_shares).get(name, 0)) + _MORE_MISSING:
            yield f"{name!r} is empty or new to the model in {share:.0%} of the rows, against {before:.0%} in training."
    for name, own in records.edges.items():
        if not own.index.size:
            yield f"the model was trained with the edge table {name!r}, which is absent or empty now."
    for name, span in later.spans:
        before = dict(trained.spans).get(name, span)
        if max(span, before) > _OTHER_SPAN * min(span, before):
            yield (
                f"most edges span {span:,.1f} in {name!r}, against {before:,.1f} in training. Counts and totals are "
                "comparable only over as long a period."
            )
