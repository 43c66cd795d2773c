"""Families over paths of two steps, which may change relation: from a user to its merchants, and on to other users."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from gadkit import ops
from gadkit.features.family import Family, run_by_picking
from gadkit.features.labels import TWO_STEP_SMOOTHING, ReadsLabels
from gadkit.features.walks import Walks, discount_of, returning
from gadkit.graph import Relation
from gadkit.hooks import Filter, State

_MOST_PATHS, _MOST_COLUMNS, _COLUMNS_AT_ONCE = 16, 256, 8
# Less than this share of a node's walks is what rounding leaves of those that return.
_NO_WALK = 1e-4


class Paths(Family, Filter):
    """The first step follows the relation that the family runs over. Every relation can be the second."""

    hops = 2

    def build(self, state: State) -> None:
        super().build(state)
        self.seconds = list(state.relations)

    def run(self, state: State) -> None:
        run_by_picking(self, state)

    def busiest(self, state: State, with_own: bool) -> list[int]:
        """The second relations by which most targets reach another node. Many relations share `_MOST_PATHS`."""
        (first,), reached = state.relations.values(), {}
        for number, second in enumerate(state.base_relations[name] for name in self.seconds):
            if second is not first or (with_own and not first.shared_key):
                reached[number] = int(_onward(state, second)[0].isfinite().sum())
        ranked = sorted(filter(reached.__getitem__, reached), key=lambda number: -reached[number])
        return sorted(ranked[: max(1, _MOST_PATHS // len(self.seconds))])


class PathMeans(Paths):
    """Each input's mean over the other nodes at the ends of a path. It is missing where there are none."""

    def columns(self, inputs: Sequence[str], relation: str) -> list[str]:
        return [f"mean {name} of others by {relation} then {second}" for second in self.seconds for name in inputs]

    def candidates(self, state: State) -> list[int]:
        seconds, width = self.busiest(state, with_own=True), state["h"].shape[1]
        strongest = min(width, max(1, _MOST_COLUMNS // len(self.seconds) // max(1, len(seconds))))
        return [second * width + signal for second in seconds for signal in range(strongest)]

    def pick(self, state: State, wanted: Sequence[int]) -> Iterator[tuple[Sequence[int], Tensor]]:
        (first,), h = state.relations.values(), state["h"]
        for number in sorted({place // h.shape[1] for place in wanted}):
            second = state.base_relations[self.seconds[number]]
            onward, back = _onward(state, second)
            places = [place for place in wanted if place // h.shape[1] == number]
            for some in (places[at : at + _COLUMNS_AT_ONCE] for at in range(0, len(places), _COLUMNS_AT_ONCE)):
                block = h[:, [place % h.shape[1] for place in some]].contiguous()
                sums = ops.neighbour_sum(first, ops.neighbour_mean(second, block))[state.targets]
                means = (sums - back * block[state.targets]) / onward.nan_to_num(1)
                yield some, means.masked_fill(onward.isnan(), torch.nan)


class PathLabels(ReadsLabels, Paths):
    """The share of anomalies among the other nodes at the ends of a path that changes relation."""

    def columns(self, inputs: Sequence[str], relation: str) -> list[str]:
        return [f"share of anomalies among others by {relation} then {second}" for second in self.seconds]

    def candidates(self, state: State) -> list[int]:
        return self.busiest(state, with_own=False)

    def pick(self, state: State, wanted: Sequence[int]) -> Iterator[tuple[Sequence[int], Tensor]]:
        for place in wanted:
            sums = Walks.of(state).two_steps(state.base_relations[self.seconds[place]])
            yield [place], self.share(sums, TWO_STEP_SMOOTHING)[:, None]


def _onward(state: State, second: Relation) -> tuple[Tensor, Tensor]:
    """(targets, 1) weights of the walks that end elsewhere, NaN if there are none, and of those that return."""
    (first,) = state.relations.values()
    total = ops.neighbour_sum(first, second.degree[:, None] * discount_of(second.degree))[state.targets]
    back = returning(first, second, state.targets).float()
    return (total - back).where(total - back > _NO_WALK * total, torch.nan), back
