"""Typical feature values, and values as people read them."""

import math

import numpy as np
import torch
from torch import Tensor

from gadkit.graph import Graph

_SAMPLE_VALUES, _SAMPLE_ROWS = 2_000_000, 20_000
_MINUTES_PER_DAY = 24 * 60


def typical_values(graph: Graph, labels: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Per column, the median or commonest category, and the mean distance from it.

    They are taken over evenly spaced rows of the nodes that `labels` calls normal, or of all if there are none.
    A column that is mostly missing is typically missing.
    """
    normal = torch.arange(0) if labels is None else (labels == 0).nonzero()[:, 0]
    count, most = len(normal) or graph.num_nodes, min(_SAMPLE_ROWS, math.ceil(_SAMPLE_VALUES / graph.num_features))
    rows = torch.arange(0, count, math.ceil(count / most), device=graph.device)
    x = graph.at_rows(normal[rows] if len(normal) else rows, {}).x.cpu()
    typical = x.nanmedian(0).values
    for column, name in enumerate(graph.feature_names or ()):
        if name in graph.categories:
            typical[column] = x[:, column].nan_to_num(0).long().bincount(~x[:, column].isnan()).argmax()
    typical[x.isnan().float().mean(0) > 0.5] = torch.nan
    return typical.to(graph.device), (x - typical).abs().nanmean(0).to(graph.device)


def feature_name(graph: Graph, column: int) -> str:
    return f"feature {column}" if graph.feature_names is None else graph.feature_names[column]


def readable(graph: Graph, column: int, value: float) -> str | float | None:
    """A category's name, a date or a number; None if it is missing."""
    name = feature_name(graph, column)
    if math.isnan(value):
        return None
    if name in graph.categories:
        return graph.categories[name][int(value)]
    counted_from = next((age.day for age in graph.spec.ages if age.name == name), None) if graph.spec else None
    if counted_from is not None and name.endswith(" (days ago)"):
        # Rounded to the minute first, so that float32 does not move midnight into the day before.
        day = np.datetime64(round((counted_from - value) * _MINUTES_PER_DAY), "m").astype("datetime64[D]")
        return f"{value:,.0f}, on {day}"
    return as_number(value)


def as_number(value: float) -> float | None:
    """The shortest decimal that gives the same float32."""
    return None if math.isnan(value) else float(str(np.float32(value)))
