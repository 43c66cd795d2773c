"""Finds features that nearly equal the label, by value, by category or by their gaps."""

import numpy as np
import torch

from gadkit.graph import Graph
from gadkit.graph.mapped import take

_ROWS_PER_CLASS, _LEAST_PER_CLASS = 2000, 5
# One rule on one column is suspect if it reaches either.
_BALANCED_ACCURACY, _F1 = 0.95, 0.9


def find_leaks(graph: Graph) -> list[str]:
    labels, random = graph.labels.cpu().numpy(), np.random.default_rng(0)
    classes = [np.flatnonzero(labels == label) for label in (1, 0)]
    if min(map(len, classes)) < _LEAST_PER_CLASS:
        return []
    anomalies, normals = (random.permutation(nodes)[:_ROWS_PER_CLASS] for nodes in classes)
    columns = take(graph.x, torch.from_numpy(np.concatenate([anomalies, normals])).to(graph.device)).cpu().numpy().T
    names = graph.feature_names or [f"column {index}" for index in range(graph.num_features)]
    odds = len(classes[0]) / len(classes[1])
    return [
        name
        for name, values in zip(names, columns, strict=True)
        if _gives_away(values, len(anomalies), name in graph.categories, odds)
    ]


def leak_warnings(names: list[str]) -> list[str]:
    if not names:
        return []
    return [
        f"possible label leak: {', '.join(map(repr, names[:20]))} nearly {'equals' if len(names) == 1 else 'equal'} "
        "the label. A column that is filled in after the verdict must be left out (for tables, with --ignore)."
    ]


def _gives_away(values: np.ndarray, num_anomalies: int, categorical: bool, odds: float) -> bool:
    """`values` has the anomalies first."""
    distinct, groups = np.unique(values, return_inverse=True)
    counts = np.stack([np.bincount(part, minlength=len(distinct)) for part in np.split(groups, [num_anomalies])])
    shares = counts / counts.sum(1, keepdims=True)
    if categorical:
        # A category with a single anomaly predicts nothing but that one.
        shares[0, counts[0] < 2] = 0
        recall, alarms = shares[:, np.argsort(-shares[0] / (shares.sum(0) + 1e-12))].cumsum(1)
    else:
        # Every threshold, in both directions, with the gaps on either side.
        gaps = shares[:, np.isnan(distinct)].sum(1, keepdims=True)
        known = shares[:, ~np.isnan(distinct)]
        cuts = np.hstack([0 * gaps, known.cumsum(1), known[:, ::-1].cumsum(1)])
        recall, alarms = np.hstack([cuts, cuts + gaps])
    accurate = (recall + 1 - alarms) / 2 >= _BALANCED_ACCURACY
    # Where anomalies are the majority, flagging everyone has a high F1 too.
    precise = (2 * recall / (1 + recall + alarms / odds) >= _F1) & (alarms < 1 - _F1)
    return bool((accurate | precise).any())
