"""The whole graph on one device."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gadkit.graph import Graph
from gadkit.graph.feature_store import FeatureStore
from gadkit.graph.transfer import on_host, upload
from gadkit.hooks import Part, Planning, State
from gadkit.hooks.state import is_node_value
from gadkit.scaling import ReceptiveField
from gadkit.training.strategies.subgraphs import SubgraphSteps

# Cutting a subgraph out pays if it has at most this share of the nodes.
_SUBGRAPH_SHARE = 0.4


class Whole(SubgraphSteps):
    """Each step runs on the whole graph or, if that would make the epoch quadratic, on all that its targets read."""

    # Whether the next step on the whole graph checks what the parts read, which may change from epoch to epoch.
    _watches = True

    def prepare(self, training: bool) -> None:
        self.prepared = self.network.prepare(self.graph.to(self.device), self.schema, self.seed, training)

    def losses(self, epoch: int) -> Iterator[Tensor]:
        for number, targets in enumerate(self.network.batches(self.prepared)):
            # The first step, in which parts learn their statistics, sees everything, and so does an only step.
            if number and self._suits_subgraph(targets):
                self._watches = True
                yield self.step_loss(on_host(targets), epoch, number)
            else:
                state = _Watched(**vars(self.prepared)) if self._watches else self.prepared
                self._watches = False
                yield self.network.objective(state, upload(targets, self.device))

    def scores(self, nodes: Tensor) -> Tensor:
        return self.network.scores(self.prepared, nodes.to(self.device)).to(nodes.device)

    def finish(self) -> None:
        self.network.outputs(self.prepared, finish=True)

    def subgraph(self, targets: Tensor, seed: int, hops: int | None = None) -> ReceptiveField:
        hops = int(self._hops) if hops is None else hops
        return ReceptiveField(self._skeleton, targets, hops, sides=self.network.reads_sides)

    def state_of(self, subgraph: ReceptiveField, prepare: Callable[[State], None] = lambda state: None) -> State:
        state = State.of(subgraph.graph, self.schema.category_counts, self.seed).around(subgraph.targets)
        state.values = {}
        prepare(state)
        state, nodes = upload((state, subgraph.nodes), self.device)
        for name, value in self.prepared.values.items():
            state[name] = FeatureStore(value).subset(nodes) if is_node_value(name) else value
        return state

    def hops_through(self, slot: str) -> int:
        return self.network.hops_through(slot, fixed=False)

    @cached_property
    def whole(self) -> State:  # type: ignore[override]
        return State.of(self._skeleton, self.schema.category_counts, self.seed)

    @cached_property
    def _skeleton(self) -> Graph:
        """The labels, and the relations after the fixed parts, on the host."""
        labels = None if self.graph.y is None else on_host(self.prepared.labels)
        return Graph(torch.zeros(self.graph.num_nodes, 1), self.prepared.relations, labels)

    @cached_property
    def _hops(self) -> float:
        """Infinite if a part keeps a row for each node, since a subgraph numbers its nodes anew."""
        modules = (module for part in self.network.parts[self.network.num_fixed :] for module in part.modules())
        kept = (value for module in modules for value in (*vars(module).values(), *module.buffers(recurse=False)))
        rows = {value.shape[0] for value in kept if isinstance(value, Tensor | np.ndarray) and value.ndim}
        return math.inf if self.graph.num_nodes in rows else self.network.step_hops(self.prepared)

    @cached_property
    def _branching(self) -> float:
        return 1 + sum(relation.num_entries for relation in self.prepared.relations.values()) / self.graph.num_nodes

    def _suits_subgraph(self, targets: Tensor) -> bool:
        if math.isinf(self._hops) or self.prepared.memo(_Watched, set):
            return False
        return len(targets) * self._branching**self._hops <= _SUBGRAPH_SHARE * self.graph.num_nodes


class _Watched(State):
    """Lists, in its memo, the parts that look at the training set as a whole. A subgraph would show them a piece."""

    part: Part | None = None

    def running(self, part: Part | None) -> None:
        self.part = None if isinstance(part, Planning) else part

    @property
    def num_nodes(self) -> int:
        return len(vars(self)["labels"])

    @property
    def target_labels(self) -> Tensor:
        return vars(self)["labels"][self.targets]

    def _along_edges(self, name: str) -> bool:
        """A subgraph holds all that the running part reads in that way."""
        return self.part is not None and self.part.safe_hops > 0 and name in self.part.reads

    def __getattribute__(self, name: str) -> Any:
        if name in ("labels", "train_nodes", "memo") and self.part is not None and not self._along_edges(name):
            State.memo(self, _Watched, set[Part]).add(self.part)
        return super().__getattribute__(name)
