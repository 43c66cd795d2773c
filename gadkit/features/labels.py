"""Features from the labels of other nodes. None depends on the node's own label."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import torch
from torch import Tensor

from gadkit import ops
from gadkit.features.family import Family
from gadkit.graph import Relation
from gadkit.graph.adjacency import Adjacency, offsets_of, runs_of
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
_SMOOTHING, _HUB_SMOOTHING, _TWO_STEP_SMOOTHING = 2.0, 0.02, 0.5
# Distances are measured in this many of the first input columns, which are the strongest.
_DISTANCE_COLUMNS = 4
# A run of float64 sums takes this part of a window.
_RUNS_PER_WINDOW = 8


class NeighbourLabels(Family, Filter):
    """Counts and shares of known anomalies nearby, and the distances from both classes: (N, relations, 6).

    Without a neighbour of a class, the distance from it is missing; a network reads 0.
    """

    reads, hops, sides = ("h", "labels"), 2, True
    base_rate: Tensor

    def build(self, state: State) -> None:
        self.register_buffer("base_rate", torch.zeros((), dtype=torch.float64))

    def start(self, state: State) -> None:
        self.base_rate.copy_((state.labels == 1).sum().double() / (state.labels >= 0).sum().clamp(min=1))

    def columns(self, inputs: Sequence[str], relation: str) -> list[str]:
        return [title.format(relation) for title in _TITLES]

    def candidates(self, inputs: int, relation: Relation) -> range:
        return range(len(_TITLES) if relation.structure.symmetric else _ONE_STEP)

    def pick(self, state: State, wanted: Sequence[int]) -> Iterator[tuple[Sequence[int], Tensor]]:
        columns = zip(range(max(wanted) + 1), self._columns(state, Walks.of(state)), strict=False)
        return (([place], values[:, None]) for place, values in columns if place in wanted)

    def run(self, state: State) -> None:
        everyone = torch.arange(state.num_nodes, device=state.labels.device)
        walks = (Walks(relation, relation.degree, state.labels, everyone) for relation in state.relations.values())
        columns = [values.float().nan_to_num(0) for each in walks for values in self._columns(state, each)]
        state["h"] = torch.stack(columns, 1).unflatten(1, (-1, len(_TITLES)))

    def _columns(self, state: State, walks: "Walks") -> Iterator[Tensor]:
        def share(sums: Tensor, smoothing: float) -> Tensor:
            return (sums[:, 0] + smoothing * self.base_rate) / (sums[:, 1] + smoothing)

        near, discounted = walks.one_step[walks.nodes].chunk(2, 1)
        # Out-of-fold counts miss a fold, so others are scaled down to match.
        yield near[:, 0] * state.values.get("graph.count_scale", 1)
        yield share(near, _SMOOTHING)
        yield share(discounted, _HUB_SMOOTHING)
        yield share(walks.two_steps, _TWO_STEP_SMOOTHING)
        h = state["h"].flatten(1)[:, :_DISTANCE_COLUMNS].contiguous()
        means = ops.grouped_mean(walks.relation, h, state.labels + 1, 3)[walks.nodes, 0, 1:]
        distances = (means - h[walks.nodes, None]).norm(dim=2)
        yield distances[:, 0].where(near[:, 1] > near[:, 0], torch.nan)
        yield distances[:, 1].where(near[:, 0] > 0, torch.nan)


class Walks:
    """The anomalies and labelled nodes that walks from `nodes` reach. A step from a node is divided by its degree."""

    def __init__(self, relation: Relation, degree: Tensor, labels: Tensor, nodes: Tensor) -> None:
        self.relation, self.nodes, self.discount = relation, nodes, 1 / degree.clamp(min=1)[:, None]
        self.evidence = torch.stack([labels == 1, labels >= 0], 1).float()

    @classmethod
    def of(cls, state: State) -> "Walks":
        """Over the state's one relation, from its targets. For a side, `degree` is that of the whole relation."""
        (relation,) = state.relations.values()
        return state.memo("walks", lambda: cls(relation, state["degree"], state.labels, state.targets))

    @cached_property
    def one_step(self) -> Tensor:
        """(N, 4): both plain sums, then both discounted ones."""
        return ops.neighbour_sum(self.relation, torch.cat([self.evidence, self.evidence * self.discount], 1))

    @cached_property
    def two_steps(self) -> Tensor:
        """(nodes, 2), without the walks that return. Subtracting those in float64 leaves no trace after rounding."""
        if self.relation.shared_key:
            return self.evidence.new_zeros(len(self.nodes), 2)
        adjacency, evidence, discount = self.relation.adjacency, self.evidence.double(), self.discount.double()
        # Whole numbers add up exactly in float32.
        near = self.one_step[:, :2].double() if adjacency.weights is None else _sums(adjacency, evidence)
        labelled, sums = evidence[self.nodes, 1].nonzero()[:, 0], _sums(adjacency, near * discount, self.nodes)
        sums[labelled] -= _sums(adjacency, discount, self.nodes[labelled], power=2) * evidence[self.nodes[labelled]]
        return sums.clamp_(min=0)

    @property
    def labelled(self) -> Tensor:
        """(nodes,) labelled nodes one and two steps away."""
        return self.one_step[self.nodes, 1] + self.two_steps[:, 1]


def _sums(adjacency: Adjacency, values: Tensor, nodes: Tensor | None = None, power: int = 1) -> Tensor:
    """The neighbour sums of `nodes`, with the weights raised to `power`, in float64, which the kernels lack."""
    nodes = torch.arange(len(values), device=values.device) if nodes is None else nodes
    sums = values.new_empty(len(nodes), values.shape[1])
    for run in runs_of(offsets_of(adjacency.most_of(nodes)), _RUNS_PER_WINDOW):
        lists = adjacency.lists_of(nodes[run])
        terms = values.index_select(0, lists.columns)
        if lists.weights is not None:
            terms *= lists.weights[:, None].double() ** power
        sums[run] = torch.segment_reduce(terms, "sum", offsets=lists.offsets, unsafe=True)
    return sums
