"""Features from the labels of other nodes. None depends on the node's own label."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from gadkit import ops
from gadkit.features.family import Family, run_by_picking
from gadkit.features.walks import Walks
from gadkit.hooks import Filter, State

_TITLES = (
    "known anomalies among {} neighbours",
    "share of anomalies among {} neighbours",
    "share of anomalies among {} neighbours, hubs discounted",
    "share of anomalies two {} steps away",
    "distance from normal {} neighbours",
    "distance from anomalous {} neighbours",
)
_ONE_STEP = 3
# Shares are drawn towards the base rate, as if by this much evidence.
_SMOOTHING, _HUB_SMOOTHING, TWO_STEP_SMOOTHING = 2.0, 0.02, 0.5
# Distances are measured in this many of the first input columns, which are the strongest.
_DISTANCE_COLUMNS = 4


class ReadsLabels(Family):
    """Knows the base rate of the training labels."""

    reads: tuple[str, ...] = ("h", "labels")
    base_rate: Tensor

    def build(self, state: State) -> None:
        super().build(state)
        self.register_buffer("base_rate", torch.zeros((), dtype=torch.float64))

    def start(self, state: State) -> None:
        self.base_rate.copy_((state.labels == 1).sum().double() / (state.labels >= 0).sum().clamp(min=1))

    def share(self, sums: Tensor, smoothing: float) -> Tensor:
        """Of (n, 2) anomalies and labelled nodes."""
        return (sums[:, 0] + smoothing * self.base_rate) / (sums[:, 1] + smoothing)


class NeighbourLabels(ReadsLabels, Filter):
    """Counts and shares of known anomalies nearby, and the distances from the neighbours of each class, if any."""

    hops, sides = 2, True

    def columns(self, inputs: Sequence[str], relation: str) -> list[str]:
        return [title.format(relation) for title in _TITLES]

    def candidates(self, state: State) -> range:
        (relation,) = state.relations.values()
        return range(len(_TITLES) if relation.structure.symmetric else _ONE_STEP)

    def pick(self, state: State, wanted: Sequence[int]) -> Iterator[tuple[Sequence[int], Tensor]]:
        columns = zip(range(max(wanted) + 1), self._columns(state, Walks.of(state)), strict=False)
        return (([place], values[:, None]) for place, values in columns if place in wanted)

    def run(self, state: State) -> None:
        run_by_picking(self, state)

    def _columns(self, state: State, walks: Walks) -> Iterator[Tensor]:
        near, discounted = walks.one_step[walks.nodes].chunk(2, 1)
        # Out-of-fold counts miss a fold, so others are scaled down to match.
        yield near[:, 0] * state.values.get("graph.count_scale", 1)
        yield self.share(near, _SMOOTHING)
        yield self.share(discounted, _HUB_SMOOTHING)
        yield self.share(walks.two_steps(walks.relation), TWO_STEP_SMOOTHING)
        h = state["h"][:, :_DISTANCE_COLUMNS].contiguous()
        means = ops.grouped_mean(walks.relation, h, state.labels + 1, 3)[walks.nodes, 0, 1:]
        distances = (means - h[walks.nodes, None]).norm(dim=2)
        yield distances[:, 0].where(near[:, 1] > near[:, 0], torch.nan)
        yield distances[:, 1].where(near[:, 0] > 0, torch.nan)
