"""Training steps that see only the subgraph around their targets. It is cut out on the host, and uploaded at once."""

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import torch
from torch import Tensor

from gadkit.hooks import Planning, State
from gadkit.scaling import ReceptiveField
from gadkit.training.strategies.strategy import Strategy

T = TypeVar("T")
Memos = dict[Hashable, Callable[[State], object]]

# Reading this many nodes without their neighbours costs less than one target does.
_NODES_PER_TARGET = 4
# A survey reads at least this many nodes at a time, and the second number if it needs no neighbours or no more exist.
_FEWEST_AT_ONCE, _MOST_AT_ONCE = 64, 1 << 15


class SubgraphSteps(Strategy):
    # The whole graph's labels and relations, on the host.
    whole: State

    def subgraph(self, targets: Tensor, seed: int, hops: int | None = None) -> ReceptiveField:
        """For training. Without `hops` it serves the whole recipe."""
        raise NotImplementedError

    def state_of(self, subgraph: ReceptiveField, prepare: Callable[[State], None] = lambda state: None) -> State:
        """After the fixed parts and on the device, with the subgraph's targets. `prepare` sees it on the host."""
        raise NotImplementedError

    def hops_through(self, slot: str) -> int:
        """How far a subgraph must reach for this part's values."""
        raise NotImplementedError

    @cached_property
    def surveys(self) -> dict[Hashable, tuple[int, Any]]:
        """Each with the step at which it is due again. None outlives its epoch, so a checkpoint needs none."""
        return {}

    def end_epoch(self, epoch: int) -> None:
        self.surveys.clear()
        super().end_epoch(epoch)

    def step_loss(self, targets: Tensor, epoch: int, number: int) -> Tensor:
        seed, whole = self.seed_of(epoch, number), self.whole.for_targets(targets)
        included, memos = list[Tensor](), Memos()
        for slot, part in self.network.slots.items():
            if isinstance(part, Planning):
                part.plan(_Step(self, slot, whole, number, seed, included, memos))
        subgraph = self.subgraph(targets, seed).including(included)

        def prepare(state: State) -> None:
            state.companions = torch.searchsorted(subgraph.nodes, torch.cat([targets, *included]).unique())
            for key, compute in memos.items():
                state.memo(key, partial(compute, state))

        state = self.state_of(subgraph, prepare)
        self.network.train()
        return self._objective(state, state.targets)


@dataclass
class _Step:
    """See `gadkit.hooks.Step`."""

    steps: SubgraphSteps
    slot: str
    whole: State
    number: int
    seed: int
    included: list[Tensor]
    memos: Memos

    def affords(self, nodes: Tensor) -> bool:
        return len(nodes) <= _NODES_PER_TARGET * len(self.whole.targets)

    def include(self, nodes: Tensor) -> None:
        self.included.append(nodes)

    def memo(self, key: Hashable, compute: Callable[[State], object]) -> None:
        self.memos[key] = compute

    def survey(self, name: str, nodes: Tensor, summarise: Callable[[Tensor], T]) -> T:
        surveys, hops = self.steps.surveys, self.steps.hops_through(self.slot)
        if self.number >= surveys.get((self.slot, name), (0,))[0]:
            period = math.ceil(len(nodes) / len(self.whole.targets) / (1 if hops else _NODES_PER_TARGET))
            with torch.no_grad():
                surveys[self.slot, name] = (
                    self.number + period,
                    summarise(torch.cat([*self._values(name, nodes, hops)])),
                )
        return surveys[self.slot, name][1]

    def _values(self, name: str, nodes: Tensor, hops: int) -> Iterator[Tensor]:
        bounded = hops and self.whole.num_nodes > _MOST_AT_ONCE
        for some in nodes.split(max(len(self.whole.targets), _FEWEST_AT_ONCE) if bounded else _MOST_AT_ONCE):
            state = self.steps.state_of(self.steps.subgraph(some, self.seed, hops))
            yield self.steps.network.run_through(self.slot, state).at_targets(name)
