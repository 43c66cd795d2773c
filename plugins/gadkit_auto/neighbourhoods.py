"""Features that summarise signals over a node's neighbours, without labels."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from torch import Tensor

from gadkit import Graph, Relation, hooks, ops
from gadkit.graph import is_mapped, release
from gadkit_auto.views import View

HOPS = 2
_COLUMNS_AT_ONCE, _STORED_COLUMNS_AT_ONCE = 16, 8
# Signals have unit spread. Rounding them keeps trees from splitting on float noise, which depends on the row order.
_GRID = 2.0**12

_NAMES = {
    "mean": "mean {signal} of {view} neighbours",
    "gap": "{signal} above the mean of {view} neighbours",
    "spread": "spread of {signal} among {view} neighbours",
    "highest": "highest {signal} among {view} neighbours",
    "lowest": "lowest {signal} among {view} neighbours",
    "second_mean": "mean {signal} two {view} steps away",
    "low_band": "low band of {signal} over {view}",
    "middle_band": "middle band of {signal} over {view}",
    "high_band": "high band of {signal} over {view}",
}


class Feature(NamedTuple):
    view: int
    statistic: str
    signal: int

    def name(self, views: Sequence[View], signals: Sequence[str]) -> str:
        return _NAMES[self.statistic].format(view=views[self.view], signal=signals[self.signal])


def statistics_for(view: View, graph: Graph) -> list[str]:
    """Within a shared key a second step reaches nobody new, and the bands need a symmetric relation."""
    if not view.of(graph).num_entries:
        return []
    if view.side != "both":
        return ["mean", "highest", "lowest"]
    return ["mean", "gap", "spread", "highest", "lowest"] if view.of(graph).shared_key else list(_NAMES)


def fill_neighbourhoods(
    table: Tensor,
    graph: Graph,
    views: Sequence[View],
    signals: Tensor,
    features: Sequence[Feature],
    nodes: Tensor,
    step: Callable[[str], None],
) -> None:
    """Write the `features` of `nodes` into the columns of `table`. Calls `step` once per view."""
    wanted: dict[int, list[tuple[int, Feature]]] = defaultdict(list)
    for column, feature in enumerate(features):
        wanted[feature.view].append((column, feature))
    at_once = _STORED_COLUMNS_AT_ONCE if is_mapped(signals) else _COLUMNS_AT_ONCE
    for index, view in enumerate(views):
        needed = sorted({feature.signal for _, feature in wanted[index]})
        for first in range(0, len(needed), at_once):
            block = needed[first : first + at_once]
            summary = _Summary(view.of(graph), signals[:, block].contiguous())
            for statistic in _NAMES:
                places = [(column, f.signal) for column, f in wanted[index] if f.statistic == statistic]
                if pairs := [(column, block.index(signal)) for column, signal in places if signal in block]:
                    columns, sources = map(list, zip(*pairs, strict=True))
                    table[:, columns] = on_grid(getattr(summary, statistic)[:, sources].index_select(0, nodes)).cpu()
                    release()
        step(str(view))


def on_grid(values: Tensor) -> Tensor:
    return (values * _GRID).round_().div_(_GRID)


class _Summary:
    """Each statistic in `_NAMES` of one block of signals over one view, computed when it is read."""

    def __init__(self, relation: Relation, signals: Tensor) -> None:
        self.relation, self.signals = relation, signals

    @cached_property
    def mean(self) -> Tensor:
        return ops.neighbour_mean(self.relation, self.signals)

    @cached_property
    def bands(self) -> Tensor:
        return hooks.registry().get("filter", "beta-wavelets")(order=HOPS)(self.relation, self.signals)

    gap = property(lambda self: self.signals - self.mean)
    spread = property(lambda self: ops.neighbour_std(self.relation, self.signals))
    highest = property(lambda self: ops.neighbour_max(self.relation, self.signals))
    lowest = property(lambda self: ops.neighbour_min(self.relation, self.signals))
    second_mean = property(lambda self: ops.neighbour_mean(self.relation, self.mean))
    low_band = property(lambda self: self.bands[:, 0])
    middle_band = property(lambda self: self.bands[:, 1])
    high_band = property(lambda self: self.bands[:, 2])
