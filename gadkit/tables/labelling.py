"""Which type each node has, and which types have labels."""

from dataclasses import replace

import numpy as np

from gadkit.graph.table_spec import TableSpec
from gadkit.io.tables import Records


def type_codes(ids: np.ndarray, spec: TableSpec) -> np.ndarray:
    """(N,) each typed id's place in `spec.types`."""
    codes = np.zeros(len(ids), np.int64)
    for code, kind in enumerate(spec.types[1:], 1):
        codes[np.strings.startswith(ids, f"{kind}:")] = code
    return codes


def of_types(codes: np.ndarray, spec: TableSpec, types: tuple[str, ...]) -> np.ndarray:
    """(N,) bool. Without types of node, all are true."""
    return np.array([kind in types for kind in spec.types] or [True])[codes]


def with_labelled_types(spec: TableSpec, records: Records) -> TableSpec:
    if not spec.types or records.labels is None:
        return spec
    codes = np.unique(type_codes(records.ids[records.labels >= 0], spec))
    return replace(spec, labelled_types=tuple(spec.types[code] for code in codes))


def with_normal_labels(records: Records, spec: TableSpec) -> Records:
    """For `unlabelled_as_normal`, which leaves the types without labels alone."""
    if records.labels is None or not spec.options.unlabelled_as_normal:
        return records
    ranked = of_types(type_codes(records.ids, spec), spec, spec.labelled_types)
    return replace(records, labels=np.where(ranked, np.maximum(records.labels, 0), records.labels))
